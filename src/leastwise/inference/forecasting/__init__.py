"""The model of noise through time that is behind a forecast."""
