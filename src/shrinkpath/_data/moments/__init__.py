"""Weighted means and cross-products: of rows in memory, of Dask data, or as given."""
