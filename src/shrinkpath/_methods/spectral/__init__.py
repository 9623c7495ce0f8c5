"""The one factorization from which ridge takes every λ, every target and every held-out row."""
