"""Gradient descent: the textbook's, self-tuning and stochastic."""
