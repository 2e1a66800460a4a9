"""A fit's prediction as one expression, for a database or a spreadsheet."""
