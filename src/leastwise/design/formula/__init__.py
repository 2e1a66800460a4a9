"""Formulas: text to terms, by a grammar of our own that evaluates no Python."""
