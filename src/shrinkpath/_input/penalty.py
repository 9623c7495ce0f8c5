"""Checks of the arguments that shape a penalty: its grid, its factors and its bounds."""

from typing import Any

import numpy as np

from shrinkpath._input.arrays import as_floats, check_finite, flatten_column, reject
from shrinkpath._input.options import as_count, as_number
from shrinkpath._types import FloatArray

MAX_GRID_SIZE = 1_000_000


def as_lambdas(lambdas: Any, name: str = "lambdas") -> FloatArray:
    """The user's grid, in decreasing order."""
    grid = np.atleast_1d(as_floats(name, lambdas))
    if grid.ndim != 1 or not 0 < grid.size <= MAX_GRID_SIZE:
        raise ValueError(
            f"{name} must be a list of 1 to {MAX_GRID_SIZE} values, but has shape {grid.shape}"
        )
    check_finite(name, grid, "position")
    reject(name, grid, grid < 0, "must not be negative", "position")
    return np.sort(grid)[::-1].copy()


def as_grid_size(n_lambdas: Any) -> int:
    return as_count("n_lambdas", n_lambdas, high=MAX_GRID_SIZE)


def relative_grid(n_lambdas: Any, lambda_min_ratio: Any, default_ratio: float) -> FloatArray:
    """An automatic grid as multiples of its largest λ, evenly spaced in log λ."""
    count = as_grid_size(n_lambdas)
    ratio = default_ratio
    if lambda_min_ratio is not None:
        ratio = as_number("lambda_min_ratio", lambda_min_ratio, 0.0, 1.0, strict=True)
    return ratio ** (np.arange(count) / max(count - 1, 1))


def _per_feature(name: str, value: Any, n_features: int) -> FloatArray:
    array = as_floats(name, value)
    reject(name, array, np.isnan(array), "must not be NaN", "feature")
    if array.ndim == 0:
        return np.full(n_features, array)
    return flatten_column(name, array, n_features, "feature")


def as_penalty_factor(penalty_factor: Any, n_features: int) -> FloatArray | None:
    """One factor in [0, ∞] per feature, or None for all ones."""
    if penalty_factor is None:
        return None
    factor = _per_feature("penalty_factor", penalty_factor, n_features)
    reject("penalty_factor", factor, factor < 0, "must not be negative", "feature")
    return factor


def as_bounds(bounds: Any, n_features: int) -> tuple[FloatArray, FloatArray] | None:
    """Lower and upper bounds per feature, with 0 between them. A side that is None is open."""
    if bounds is None:
        return None
    try:
        low, high = bounds
    except (TypeError, ValueError):
        raise ValueError("bounds must be a pair (lower, upper)") from None
    lower = _per_feature("bounds[0]", -np.inf if low is None else low, n_features)
    upper = _per_feature("bounds[1]", np.inf if high is None else high, n_features)
    reject("bounds", lower, lower > 0, "must contain 0 (lower <= 0)", "feature")
    reject("bounds", upper, upper < 0, "must contain 0 (upper >= 0)", "feature")
    return lower, upper
