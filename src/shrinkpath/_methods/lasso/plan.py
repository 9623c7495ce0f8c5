"""Whether a lasso path works from the rows or from one Gram matrix."""

from typing import NamedTuple

import numpy as np

from shrinkpath._core.routes import Choice
from shrinkpath._data.data import Data
from shrinkpath._data.design import Design
from shrinkpath._data.rows import Rows
from shrinkpath._methods.lasso.lanes import suits_lanes
from shrinkpath._methods.lasso.levels import tables_beat_gram
from shrinkpath._methods.lasso.scaled_penalty import Settings
from shrinkpath._methods.lasso.sketched import solve_by_sketch
from shrinkpath._methods.lasso.smooth.solver import suits_dense_primal
from shrinkpath._methods.response import Response, prepare
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import FloatArray

LASSO_DATA = Choice("lasso_data", "rows", "gram", "rows_first")

_PASSES = 30  # A path makes about this many passes over a sparse X,
_PASSES_PER_LAMBDA = 3  # and this many more for each λ.
_NARROW = 150  # The Gram matrix costs less than any path up to this many columns,
_NARROW_PER_LAMBDA = 2  # and this many more for each λ,
_NARROW_PER_TARGET = 40  # and for each further target that shares it.
# A path that ends below this share of its first λ uses most columns of tall data.
_DEEP = 2e-3
# Least squares is refined from real residuals, which a Gram matrix cannot give, up to this work.
_CHEAP_LEAST_SQUARES = 1e9
# Correlated features all look promising, however few will enter, so one λ tries the rows first, if
# they can hold this many. On 20,000 and 40,000 rows, starting again from the Gram matrix was up to
# 2.2 times as fast as going on, and the rows up to 25 times as fast as the Gram matrix.
_LEAST_TRIED = 32
_WORK_PER_ACTIVE = 750  # Each row costs about 750k + k²/2 operations with k features active.


class Plan(NamedTuple):
    data: Data
    design: Design
    response: Response
    largest_set: int | None = None  # past this many variables, start again with `second_plan`
    solutions: Solutions | None = None  # if the sketch has given them, and no solver is needed


def choose_plan(
    data: Data, settings: Settings, grid: FloatArray, is_relative: bool, max_nonzero: int | None
) -> Plan:
    """The Gram matrix if this grid will use much of it, else the rows."""
    route = route_before_reading(data, settings, grid, max_nonzero)
    if route == "gram":
        return gram_plan(data, settings)
    # A ridge alone uses every column, so an open route will end at the Gram matrix.
    may_iterate = route == "rows" and suits_dense_primal(*data.shape, len(grid))
    plan = Plan(data, *prepare(data, settings.fit_intercept, settings.l1_ratio > 0 or may_iterate))
    if len(grid) == 1 and not is_relative and not LASSO_DATA.forced():
        solutions = solve_by_sketch(plan.design, plan.response, settings, grid[0])
        if solutions is not None:
            LASSO_DATA.record("rows")
            return plan._replace(solutions=solutions)
    route = route or _route_by_support(plan.design, settings, grid, is_relative, max_nonzero)
    if route == "gram":
        return gram_plan(data, settings)
    LASSO_DATA.record(route)
    return plan if route == "rows" else plan._replace(largest_set=_break_even_size(data.n_features))


def route_before_reading(
    data: Data, settings: Settings, grid: FloatArray, max_nonzero: int | None
) -> str | None:
    """None if it takes a pass over X to tell."""
    route: str | None = "rows"
    if data.moments is not None:
        route = "gram"
    elif isinstance(data, Rows) and data.family.is_quadratic and data.observations.y.ndim == 1:
        route = LASSO_DATA.forced() or ("rows" if tables_beat_gram(data, settings, grid) else None)
        route = route or _route_by_shape(data, grid, max_nonzero)
        if route != "rows" and not LASSO_DATA.forced():
            route = "rows" if suits_lanes(data, settings, grid, max_nonzero) else route
    return route


def second_plan(first: Plan, settings: Settings, lam: float) -> Plan:
    """For one λ whose working set has outgrown the rows."""
    assert first.largest_set is not None
    if not LASSO_DATA.forced():
        solutions = solve_by_sketch(first.design, first.response, settings, lam, first.largest_set)
        if solutions is not None:
            return first._replace(solutions=solutions)
    return gram_plan(first.data, settings)


def gram_plan(data: Data, settings: Settings) -> Plan:
    LASSO_DATA.record("gram")
    if isinstance(data, Rows):
        data = data.with_moments()
    return Plan(data, *prepare(data, settings.fit_intercept))


def _route_by_shape(data: Rows, grid: FloatArray, max_nonzero: int | None) -> str | None:
    n = data.n_rows
    p = data.n_features
    if p > n or not data.allows_gram(_PASSES + _PASSES_PER_LAMBDA * len(grid)):
        return "rows"
    if grid[-1] == 0 and n * p * p < _CHEAP_LEAST_SQUARES:
        return "rows"
    is_narrow = p <= _NARROW + _NARROW_PER_LAMBDA * len(grid) + _NARROW_PER_TARGET * data.n_siblings
    goes_deep = grid[-1] <= _DEEP * grid[0] and (max_nonzero is None or 3 * max_nonzero > p)
    return "gram" if is_narrow or goes_deep else None


def _route_by_support(
    design: Design, settings: Settings, grid: FloatArray, is_relative: bool, max_nonzero: int | None
) -> str:
    """The Gram matrix if half of the features have a marginal correlation above the last λ."""
    assert design.products is not None
    marginal = np.abs(design.products) / design.penalty_scale(settings.standardize)
    p = len(marginal)
    threshold = grid[-1] * (marginal.max() if is_relative else settings.l1_ratio)
    if 2 * min(int((marginal > threshold).sum()), max_nonzero or p) < p:
        return "rows"
    is_worth_trying = threshold > _DEEP * marginal.max() and _break_even_size(p) >= _LEAST_TRIED
    return "rows_first" if len(grid) == 1 and is_worth_trying else "gram"


def _break_even_size(p: int) -> int:
    """The number of active features at which the rows cost half the Gram matrix's p²/2."""
    return max(int(np.hypot(_WORK_PER_ACTIVE, p / np.sqrt(2)) - _WORK_PER_ACTIVE), 1)
