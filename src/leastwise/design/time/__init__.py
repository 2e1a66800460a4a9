"""Rows in order of time: steps, series and lags."""
