"""Absorbed effects."""
