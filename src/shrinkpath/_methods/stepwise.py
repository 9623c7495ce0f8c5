"""What LARS and forward stagewise share: their data, their kernel's view of it, and their df."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkpath._core import _native
from shrinkpath._input.factors import Coding
from shrinkpath._input.features import Features
from shrinkpath._input.moments import CrossMoments, Sample, cross_moments
from shrinkpath._input.options import as_flag
from shrinkpath._input.source import Rows, Source
from shrinkpath._methods.degrees_of_freedom import LARGEST_ORDER, active_df
from shrinkpath._methods.design import Design
from shrinkpath._methods.response import Response
from shrinkpath._methods.training import FoldData, allows_gram, fold_data, from_moments, from_rows
from shrinkpath._results.coefficients import Coefficients
from shrinkpath._results.moments import as_source
from shrinkpath._results.problem import Fold, Problem
from shrinkpath._results.solutions import Model, Solutions
from shrinkpath._results.steps import StepCoefficients
from shrinkpath._types import FloatArray, IndexArray
from shrinkpath.families import Gaussian

TOLERANCE = 1e-6  # of the certificate, as for `lasso_path`

# A table of knots, the features and values of their nonzero coefficients, and the events.
Knots = tuple[Any, IndexArray, FloatArray, IndexArray]


@dataclass(frozen=True, eq=False)
class Regression:
    """Least squares on one design, of rows or of moments."""

    design: Design
    response: Response
    standardize: bool
    fit_intercept: bool
    n_rows: int  # or an upper bound

    @property
    def factor(self) -> FloatArray:
        """A coefficient of Z times this is on the penalized scale; 0 for a column left out."""
        return self.design.penalty_scale(self.standardize) * self.design.gain

    @property
    def leftover_mean(self) -> FloatArray:
        """The mean of X − centre that the intercept has to take up, as for a sparse column."""
        design = self.design
        if not self.fit_intercept:
            return np.zeros_like(design.centre)
        return (design.moments.shift - design.centre) + design.moments.shifted_mean

    def native(self) -> _native.Regression:
        design, response, factor = self.design, self.response, self.factor
        factor[factor == 0] = np.inf
        mean = None if design.gram is not None else self.leftover_mean * design.gain
        return _native.Regression(
            design.native(), response.native, factor, response.size, mean, design.products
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


def read_data(X: Any, y: Any, sample_weight: Any, fit_intercept: Any) -> Rows | Source:
    coding = Coding(as_flag("fit_intercept", fit_intercept))
    source = as_source(X, y, sample_weight, coding)
    return source or Rows.read(X, y, sample_weight, None, Gaussian(), coding)


@dataclass(eq=False)
class Training:
    """The checked data of a call."""

    data: Rows | Source
    regression: Regression

    @classmethod
    def of(
        cls,
        given: Rows | Source,
        standardize: Any,
        fit_intercept: Any,
        wants_gram: Callable[[int, int], bool],
        sketch: bool,
    ) -> "Training":
        """`wants_gram(n, p)` says whether the method would repay a Gram matrix."""
        standardize = as_flag("standardize", standardize)
        fit_intercept = as_flag("fit_intercept", fit_intercept)
        if isinstance(given, Source):
            data = from_moments(given.single_target(), fit_intercept)
            return cls(given, Regression(*data, standardize, fit_intercept, given.n_rows))
        features, rows = given
        sample = Sample.of(features.n_rows, rows.weights)
        n, p = len(sample), features.n_features
        if wants_gram(n, p) and allows_gram(features, n_passes=100 + p):
            data = from_moments(cross_moments(features, rows.y, sample), fit_intercept)
        else:
            data = from_rows(features, rows, sample, fit_intercept, sketch)
        return cls(given, Regression(*data, standardize, fit_intercept, n))

    def model(self, method: str, by_step: bool) -> Model:
        regression = self.regression
        return Model(
            method=method,
            schema=self.data.schema,
            family=self.data.family,
            has_intercept=regression.fit_intercept,
            scale=regression.design.penalty_scale(regression.standardize),
            column_sd=regression.design.sd,
            by_step=by_step,
            piecewise_linear=not by_step,
        )


class StepwiseProblem(Problem):
    features: Features

    def __init__(self, training: Training) -> None:
        if isinstance(training.data, Rows):
            self.features, self.observations = training.data
        else:
            self.source = training.data
        self.regression = regression = training.regression
        if regression.design.sketch is not None:  # It is an eighth of X.
            self.regression = replace(regression, design=replace(regression.design, sketch=None))

    @property
    def gram(self) -> FloatArray | None:
        return self.regression.design.gram

    def verify(self) -> None:
        self.features.verify()

    def fold_data(self, folds: Sequence[Fold], n_threads: int) -> list[Callable[[], FoldData]]:
        centred, use_gram = self.regression.fit_intercept, self.regression.design.gram is not None
        return fold_data(self.features, self.observations, folds, centred, use_gram, n_threads)

    def fold_regression(self, fold: Fold, data: FoldData) -> Regression:
        n_rows = fold.n_train if data.design.sample is None else len(data.design.sample)
        return replace(self.regression, design=data.design, response=data.response, n_rows=n_rows)

    def regression_of(self, train: CrossMoments) -> Regression:
        design, response = from_moments(train, self.regression.fit_intercept)
        return replace(self.regression, design=design, response=response, n_rows=train.n_rows)

    def degrees_of_freedom(self, solutions: Solutions) -> FloatArray:
        """The rank of each support. Supports only grow, but for a coefficient passing zero."""
        coefficients = solutions.coefficients
        order, first_points = _order_of_entry(coefficients)
        n_entered = np.searchsorted(first_points, np.arange(len(solutions)), side="right")
        ranks, counts = self.regression.growing_ranks(order), coefficients.n_nonzero()
        df = np.minimum(ranks[n_entered], counts)
        # With dependent columns, leaving one out may or may not lower the rank.
        if ranks[-1] < len(order):
            known: dict[bytes, float] = {}
            is_saturated = (
                ranks[n_entered] >= self.regression.n_rows - self.regression.fit_intercept
            )
            in_doubt = (counts < n_entered) & (ranks[n_entered] < n_entered) & ~is_saturated
            for i in np.flatnonzero(in_doubt).tolist():
                support = np.flatnonzero(coefficients.row(i))
                if (key := support.tobytes()) not in known:
                    known[key] = self.regression.rank(support)
                df[i] = known[key]
        return df


def _order_of_entry(coefficients: Coefficients) -> tuple[IndexArray, IndexArray]:
    """The features that are ever nonzero, and the point at which each first is."""
    if isinstance(coefficients, StepCoefficients):
        features, points = coefficients.features, np.arange(1, coefficients.shape[0])
    else:
        points, features = coefficients.to_sparse().tocoo().coords
    first = np.sort(np.unique(features, return_index=True)[1])
    return features[first].astype(np.int64), points[first]
