"""Design: columns to blocks of the design matrix, and the coding of categories."""
