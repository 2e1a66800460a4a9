"""Cross-validation: the folds, and the two routes to the error on rows that were held out."""
