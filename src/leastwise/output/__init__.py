"""Output: a model as text, JSON, tables, scored files, plots and a report."""
