"""Noise that is correlated through time."""
