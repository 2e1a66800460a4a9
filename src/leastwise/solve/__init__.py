"""Solve: moments, or rows, to coefficients. One solver a file."""
