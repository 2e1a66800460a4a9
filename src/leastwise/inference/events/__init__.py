"""Event studies: staggered adoption, and effects that the data does not identify."""
