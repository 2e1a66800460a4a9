"""Inference beyond the coefficient table. What needs the rows again is one more fold over their blocks."""
