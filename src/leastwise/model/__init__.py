"""A fitted model: its statistics, its predictions and its saved form. It holds no rows."""
