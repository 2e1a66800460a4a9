"""Moments: the cross-products of [1 X y], with a bound on their error."""
