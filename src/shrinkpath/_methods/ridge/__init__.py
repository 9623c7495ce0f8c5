"""Ridge regression, from the factorization in `spectral`."""
