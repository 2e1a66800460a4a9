"""Arithmetic beyond doubles: exact matrices, and values held as sums of doubles."""
