"""Whether a lasso path works from the rows or from one Gram matrix."""

from typing import NamedTuple

import numpy as np

from shrinkpath._core.routes import Choice
from shrinkpath._data.data import Data
from shrinkpath._data.rows import Rows
from shrinkpath._methods.design import Design
from shrinkpath._methods.response import Response, prepare
from shrinkpath._methods.scaled_penalty import Settings
from shrinkpath._types import FloatArray

LASSO_DATA = Choice("lasso data", "rows", "gram")

# A path makes about this many passes over a sparse X: a fixed number, and some for each λ.
_PASSES, _PASSES_PER_LAMBDA = 30, 3
# Up to this many columns, and some more for each λ, the Gram matrix costs less than any path.
_NARROW, _NARROW_PER_LAMBDA = 150, 2
# A path that ends below this share of its first λ uses most columns of tall data.
_DEEP = 2e-3
# Least squares is refined from real residuals, which a Gram matrix cannot give, up to this work.
_CHEAP_LEAST_SQUARES = 1e9
# Correlated features all look promising, however few will enter. So from this many columns on, one
# λ that is not deep goes by the rows. On 500 and 1,500 columns that took 0.04 to 1.9 times as long.
_WIDE_FOR_ONE_LAMBDA = 314


class Plan(NamedTuple):
    data: Data
    design: Design
    response: Response


def choose_plan(
    data: Data, settings: Settings, grid: FloatArray, is_relative: bool, max_nonzero: int | None
) -> Plan:
    """The Gram matrix if this grid will use much of it, else the rows."""

    def plan(given: Data) -> Plan:
        return Plan(given, *prepare(given, settings.fit_intercept, with_sketch=True))

    if not isinstance(data, Rows):
        return plan(data)
    route = "rows"
    if data.family.is_quadratic and data.observations.y.ndim == 1:
        route = LASSO_DATA.forced() or _route_by_shape(data, grid, max_nonzero)
    by_rows = None if route == "gram" else plan(data)
    if by_rows is not None and route == "undecided":
        is_dense = _has_large_support(by_rows.design, settings, grid, is_relative, max_nonzero)
        route = "gram" if is_dense else "rows"
    LASSO_DATA.record(route)
    return by_rows if by_rows is not None and route == "rows" else plan(data.with_moments())


def _route_by_shape(data: Rows, grid: FloatArray, max_nonzero: int | None) -> str:
    n, p = data.n_rows, data.n_features
    if p > n or not data.allows_gram(_PASSES + _PASSES_PER_LAMBDA * len(grid)):
        return "rows"
    if grid[-1] == 0 and n * p * p < _CHEAP_LEAST_SQUARES:
        return "rows"
    is_narrow = p <= _NARROW + _NARROW_PER_LAMBDA * len(grid)
    goes_deep = grid[-1] <= _DEEP * grid[0] and (max_nonzero is None or 3 * max_nonzero > p)
    return "gram" if is_narrow or goes_deep else "undecided"


def _has_large_support(
    design: Design, settings: Settings, grid: FloatArray, is_relative: bool, max_nonzero: int | None
) -> bool:
    """Whether half of the features have a marginal correlation above the last λ."""
    assert design.products is not None
    marginal = np.abs(design.products) / design.penalty_scale(settings.standardize)
    p = len(marginal)
    threshold = grid[-1] * (marginal.max() if is_relative else settings.l1_ratio)
    if len(grid) == 1 and threshold > _DEEP * marginal.max() and p >= _WIDE_FOR_ONE_LAMBDA:
        return False
    return 2 * min(int((marginal > threshold).sum()), max_nonzero or p) >= p
