"""Plots. Each function draws on axes that it is given."""
