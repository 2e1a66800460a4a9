"""What a fit says about new rows."""
