"""The generalized lasso, with its fast special cases: the fused lasso and trend filtering."""
