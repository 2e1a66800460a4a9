"""Questions put to a finished fit: means, slopes, functions of the coefficients, calibration and forecasts."""
