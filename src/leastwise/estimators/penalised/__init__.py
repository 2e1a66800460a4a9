"""Ridge, lasso, elastic net and cross-validation."""
