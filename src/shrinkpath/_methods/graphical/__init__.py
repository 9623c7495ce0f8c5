"""The graphical lasso: a sparse inverse of a covariance matrix."""
