"""Tables that people and programs write as text: their layout, their spellings, and the rows that are not data."""
