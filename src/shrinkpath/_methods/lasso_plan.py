"""Whether a lasso path works from the rows or from one Gram matrix."""

from typing import NamedTuple

import numpy as np

from shrinkpath._input.features import Features
from shrinkpath._input.moments import Sample, cross_moments
from shrinkpath._input.observations import Observations
from shrinkpath._methods.design import Design
from shrinkpath._methods.response import Response, gaussian_target
from shrinkpath._methods.scaled_penalty import Settings
from shrinkpath._methods.training import allows_gram, from_moments_of_rows, from_rows
from shrinkpath._types import FloatArray
from shrinkpath.families import Gaussian

# A path that ends below this share of its first λ uses most columns of tall data.
_DEEP = 2e-3


class Plan(NamedTuple):
    design: Design
    response: Response
    largest_set: int | None = None  # past this many variables, start again with `gram_plan`


def gram_plan(features: Features, rows: Observations, settings: Settings, sample: Sample) -> Plan:
    cross = cross_moments(features, gaussian_target(rows), sample)
    return Plan(*from_moments_of_rows(cross, features, rows, None, settings.fit_intercept))


def choose_plan(
    features: Features,
    rows: Observations,
    settings: Settings,
    grid: FloatArray,
    is_relative: bool,
    max_nonzero: int | None,
) -> Plan:
    """The Gram matrix if this grid will use much of it, else the rows."""
    sample = Sample.of(features.n_rows, rows.weights)
    n, p = len(sample), features.n_features
    can_use_gram = (
        isinstance(rows.family, Gaussian)
        and rows.y.ndim == 1
        and allows_gram(features, 30 + 3 * len(grid))
    )
    # Least squares is refined from real residuals, which the Gram matrix cannot give.
    if not can_use_gram or p > n or (grid[-1] == 0 and n * p * p < 1e9):
        return Plan(*from_rows(features, rows, sample, settings.fit_intercept))

    is_cheap = p <= 150 + 2 * len(grid)
    goes_deep = grid[-1] <= _DEEP * grid[0] and (max_nonzero is None or 3 * max_nonzero > p)
    if is_cheap or goes_deep:
        return gram_plan(features, rows, settings, sample)
    design, response = from_rows(features, rows, sample, settings.fit_intercept)
    assert design.products is not None
    marginal = np.abs(design.products) / design.penalty_scale(settings.standardize)
    threshold = grid[-1] * (marginal.max() if is_relative else settings.l1_ratio)
    if 2 * min(int((marginal > threshold).sum()), max_nonzero or p) < p:
        return Plan(design, response)
    # Correlated features all look promising, however few will enter, so one λ is worth a try.
    largest_set = _break_even_size(p)
    if len(grid) == 1 and threshold > _DEEP * marginal.max() and largest_set >= 32:
        return Plan(design, response, largest_set)
    return gram_plan(features, rows, settings, sample)


def _break_even_size(p: int) -> int:
    """The k at which the rows, at about 750k + k²/2 operations each, cost half the Gram's p²/2."""
    return int(np.hypot(750, p / np.sqrt(2)) - 750)
