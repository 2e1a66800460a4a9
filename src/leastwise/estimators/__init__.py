"""Ways to estimate the coefficients, one a file."""
