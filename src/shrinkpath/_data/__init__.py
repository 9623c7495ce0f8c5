"""Training data, of rows or of moments: how it is read, split into folds and scored."""
