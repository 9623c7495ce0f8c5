"""The lasso and the elastic net for any family, and the fits that are made from them."""
