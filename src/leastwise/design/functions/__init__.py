"""What a term does to its columns: arithmetic, conditions, seasons and splines."""
