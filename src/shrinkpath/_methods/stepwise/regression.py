"""What LARS, forward stagewise and marginal screening share: their data, model and df."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkpath._core import _native
from shrinkpath._core.routes import Choice
from shrinkpath._data.data import Data
from shrinkpath._data.rows import Rows
from shrinkpath._methods.degrees_of_freedom import LARGEST_ORDER, active_df
from shrinkpath._methods.noise import RegressionMethod
from shrinkpath._methods.response import prepare
from shrinkpath._results.model import Model
from shrinkpath._results.steps import StepCoefficients
from shrinkpath._solutions.coefficients import Coefficients
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import FloatArray, IndexArray

STEPWISE_DATA = Choice("stepwise_data", "rows", "gram")

_NARROW = 150  # Up to this many columns, the Gram matrix costs less than the fewest steps.
_PASSES = 100  # A path makes about this many passes over a sparse X, and one for each column.

TOLERANCE = 1e-6  # of the certificate, as for `lasso_path`

# A table of knots, the features and values of their nonzero coefficients, and the events.
Knots = tuple[Any, IndexArray, FloatArray, IndexArray]


class Regression:
    """Least squares on one design, of rows or of moments."""

    def __init__(
        self, data: Data, standardize: bool, fit_intercept: bool, with_sketch: bool = False
    ) -> None:
        self.design, self.response = prepare(data, fit_intercept, with_sketch)
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.n_rows = data.n_rows if self.design.sample is None else len(self.design.sample)
        self.max_rank = self.n_rows - fit_intercept
        self.scale = self.design.penalty_scale(standardize)

    @property
    def products(self) -> FloatArray:
        """Those of the columns of X with y."""
        products = self.design.products if self.design.gram is None else self.design.gram[-1, :-1]
        assert products is not None
        return products

    @property
    def factor(self) -> FloatArray:
        """A coefficient of Z times this is on the penalized scale; 0 for a column left out."""
        return self.scale * self.design.gain

    @property
    def leftover_mean(self) -> FloatArray:
        """The mean of X − centre that the intercept has to take up, as for a sparse column."""
        design = self.design
        if not self.fit_intercept:
            return np.zeros_like(design.centre)
        return (design.moments.shift - design.centre) + design.moments.shifted_mean

    def native(self) -> _native.Regression:
        design = self.design
        factor = self.factor
        factor[factor == 0] = np.inf
        mean = None if design.gram is not None else self.leftover_mean * design.gain
        return _native.Regression(
            design.native(), self.response.native, factor, self.response.size, mean, design.products
        )

    def rank(self, support: IndexArray) -> float:
        return active_df(self.design, support, np.zeros(len(support)), self.fit_intercept)

    def growing_ranks(self, order: IndexArray) -> FloatArray:
        """The rank of the first k of these columns, for k from 0. Bisection finds where it lags."""
        ranks = np.zeros(len(order) + 1)
        ranks[-1] = self.rank(order)
        spans = [(0, len(order))]
        while spans:
            low, high = spans.pop()
            if high - low < 2:
                continue
            if np.isnan(ranks[high]):  # Too large to compute; so is any df that depends on it.
                ranks[min(high, LARGEST_ORDER + 1) : high + 1] = np.nan
                ranks[LARGEST_ORDER] = self.rank(order[:LARGEST_ORDER])
                spans.append((low, LARGEST_ORDER))
                continue
            if ranks[high] - ranks[low] in (0, high - low):
                ranks[low : high + 1] = np.linspace(ranks[low], ranks[high], high - low + 1)
                continue
            middle = (low + high) // 2
            ranks[middle] = self.rank(order[:middle])
            spans += [(low, middle), (middle, high)]
        return ranks


@dataclass(frozen=True, eq=False)
class Stepwise(RegressionMethod):
    """A method that moves the coefficients of the columns most correlated with the residual."""

    standardize: bool
    fit_intercept: bool

    def regression(self, data: Data, with_sketch: bool = False) -> Regression:
        return Regression(data, self.standardize, self.fit_intercept, with_sketch)

    def model(self, data: Data, title: str, by_step: bool) -> Model:
        regression = self.regression(data)
        return Model(
            method=title,
            schema=data.schema,
            family=data.family,
            has_intercept=self.fit_intercept,
            scale=regression.scale,
            column_sd=regression.design.sd,
            by_step=by_step,
            piecewise_linear=not by_step,
        )

    def df(self, data: Data, solutions: Solutions) -> FloatArray:
        """The rank of each support. Supports only grow, but for a coefficient passing zero."""
        regression = self.regression(data)
        coefficients = solutions.coefficients
        order, first_points = _order_of_entry(coefficients)
        n_entered = np.searchsorted(first_points, np.arange(len(solutions)), side="right")
        ranks = regression.growing_ranks(order)
        counts = coefficients.n_nonzero()
        df = np.minimum(ranks[n_entered], counts)
        # With dependent columns, leaving one out may or may not lower the rank.
        if ranks[-1] < len(order):
            known: dict[bytes, float] = {}
            is_saturated = ranks[n_entered] >= regression.max_rank
            is_unknown = (counts < n_entered) & (ranks[n_entered] < n_entered) & ~is_saturated
            for i in np.flatnonzero(is_unknown).tolist():
                support = np.flatnonzero(coefficients.row(i))
                key = support.tobytes()
                if key not in known:
                    known[key] = regression.rank(support)
                df[i] = known[key]
        return df


def with_best_form(data: Data, columns_repaid: int, spare_rows: int = 0) -> Data:
    """The data with its Gram matrix, if the steps will repay that for so many more columns."""
    if not isinstance(data, Rows):
        return data
    p = data.n_features
    most_columns = min(data.n_rows - spare_rows, _NARROW + columns_repaid)
    is_repaid = p <= most_columns and data.allows_gram(_PASSES + p)
    route = STEPWISE_DATA.pick("gram" if is_repaid else "rows")
    return data.with_moments() if route == "gram" else data


def _order_of_entry(coefficients: Coefficients) -> tuple[IndexArray, IndexArray]:
    """The features that are ever nonzero, and the point at which each first is."""
    if isinstance(coefficients, StepCoefficients):
        features = coefficients.features
        points = np.arange(1, coefficients.shape[0])
    else:
        points, features = coefficients.to_sparse().tocoo().coords
    first = np.sort(np.unique(features, return_index=True)[1])
    return features[first].astype(np.int64), points[first]
