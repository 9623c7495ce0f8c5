"""The plain lasso that finds a held negative binomial size, whatever the user's penalty."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from shrinkpath._data.data import Data
from shrinkpath._data.rows import Rows
from shrinkpath._methods.held_size import may_hold_size, with_held_size
from shrinkpath._methods.lasso.elastic_net import ElasticNetSolver
from shrinkpath._methods.lasso.scaled_penalty import Settings
from shrinkpath._methods.response import prepare
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import FloatArray


def with_lasso_size(data: Data, settings: Settings) -> Data:
    """The same data, but if its size is free and its rows are few, with one size for all λ."""
    if not (isinstance(data, Rows) and may_hold_size(data)):
        return data
    factor = settings.plain_factor
    is_penalized = data.design(settings.fit_intercept).gain > 0
    if factor is not None:
        is_penalized &= factor == 1
    plain = Settings(1.0, True, settings.fit_intercept, factor, None, settings.tol)
    n_penalized = int(np.count_nonzero(is_penalized))
    return with_held_size(data, n_penalized, settings.fit_intercept, partial(_pilot, plain))


def _pilot(plain: Settings, data: Rows, batches: FloatArray) -> Iterator[Solutions]:
    solver = ElasticNetSolver(*prepare(data, plain.fit_intercept), plain)
    for grid in solver.typical_lambda * batches:
        points = solver.solve(grid)
        yield replace(points, df=points.coefficients.n_nonzero().astype(np.float64))
