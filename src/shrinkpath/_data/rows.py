"""Training data in memory."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shrinkpath._core import _native
from shrinkpath._core.blocks import slices
from shrinkpath._core.locks import cached_property
from shrinkpath._data.absent_levels import held_out_features, holds_whole_level
from shrinkpath._data.data import Data, Shared, Split
from shrinkpath._data.design import Design, make_sketch
from shrinkpath._data.fold_moments import FoldJob, fold_moments
from shrinkpath._data.folds import Fold, make_folds
from shrinkpath._data.moments.columns import CrossMoments, cross_moments
from shrinkpath._data.moments.squared_error import squared_error
from shrinkpath._data.observations import Observations
from shrinkpath._data.sample import Sample
from shrinkpath._input.features import Features
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import FloatArray, IndexArray
from shrinkpath.families import Family

_BLOCK_ELEMENTS = 2**20  # of the predictions that are held at once
_LEAST_BLOCK_ROWS = 8

# Size limits of a Gram matrix: 2 GB, and for a sparse X 128 MB.
_LARGEST_GRAM = 16_000
_LARGEST_SPARSE_GRAM = 4000


class Observed(Data):
    """Data that has a response for each row. With `subset`, it is the rows which that lists."""

    def __init__(
        self, observations: Observations, subset: Callable[[], IndexArray] | None = None
    ) -> None:
        super().__init__()
        self.observations = observations
        self.subset = subset
        self.family = observations.family
        self.has_offset = observations.offset is not None

    @cached_property
    def sample(self) -> Sample:
        rows = None if self.subset is None else self.subset()
        return Sample.of(len(self.observations), self.observations.weights, rows)

    @property
    def n_rows(self) -> int:
        if self.subset is None:
            return self.observations.n_weighted
        return len(self.sample) if self.moments is None else self.moments.n_rows

    @property
    def total_weight(self) -> float:
        return self.observations.total_weight if self.subset is None else self.sample.total_weight

    def observed(self, purpose: str = "this") -> Observations:
        return self.observations

    def with_estimates(self, solutions: Solutions) -> Solutions:
        if not self.family.is_profiled or solutions.estimates is not None:
            return solutions
        sample = self.sample
        if self.observations.held is not None:
            (value,) = self.observations.held(sample).parameter_values()
            return replace(solutions, estimates=np.full(len(solutions), value))
        points = map(solutions.point, range(len(solutions)))
        etas = (self.linear_predictor(point, sample.rows).ravel() for point in points)
        y = self.family.attainable(sample.pick(self.observations.y))
        return replace(solutions, estimates=self.family.estimate(y, sample.shares, etas))

    def fitted_family(self, solutions: Solutions) -> Family:
        if self.family.adapts:
            return self.observations.family_for(self.sample)
        estimates = self.with_estimates(solutions).estimates
        return self.family if estimates is None else self.family.with_estimates(estimates)

    def check_comparable(self, other: Data) -> None:
        ours = self.observations
        theirs = other.observed()
        if not (
            ours.family.name == theirs.family.name
            and np.array_equal(ours.y, theirs.y)
            and np.array_equal(ours.weights, theirs.weights)  # type: ignore[arg-type]
        ):
            raise ValueError("path_or_paths: all paths must have the same y, weights and family")

    def folds(self, folds: Any, groups: Any, seed: Any) -> list[Fold]:
        return make_folds(self.observations, folds, groups, seed)


class Rows(Observed):
    """The user's X, which is referred to and never copied, with its observations."""

    n_siblings = 0  # the other targets that `with_moments` serves in the same pass

    def __init__(
        self,
        features: Features,
        observations: Observations,
        subset: Callable[[], IndexArray] | None = None,
        moments: CrossMoments | None = None,
        sketch: _native.Sketch | None = None,
    ) -> None:
        super().__init__(observations, subset)
        self.features = features
        self.sketch = sketch  # of all rows, which the folds share
        self.moments = moments
        self.schema = features.schema
        self.shape = features.shape

    def verify(self) -> None:
        self.features.verify()

    def design(
        self, centred: bool, residual: FloatArray | None = None, with_sketch: bool = False
    ) -> Design:
        if self.moments is not None:
            return Design.of_gram(self.moments, centred)
        return Design.of_rows(self.features, self.sample, centred, residual, with_sketch)

    def any_sketch(self) -> _native.Sketch | None:
        """The one that the folds share, or for all the rows a new one."""
        return make_sketch(self.features) if self.subset is None else self.sketch

    def allows_gram(self, n_passes: int) -> bool:
        """Whether a Gram matrix fits and, if X is sparse, can beat so many passes over X."""
        n, p = self.shape
        if not self.features.is_sparse:
            return p <= _LARGEST_GRAM
        count = self.features.n_entries
        return (
            p <= _LARGEST_SPARSE_GRAM
            and count / n <= 2 * n_passes
            and 6 * p * p <= n_passes * (count + 2 * n)
        )

    def with_moments(self) -> "Rows":
        """The same rows, after one pass for their moments."""
        moments = cross_moments(self.features, self.observations.target, self.sample)
        return Rows(self.features, self.observations, self.subset, moments)

    def without_moments(self) -> "Rows":
        return Rows(self.features, self.observations, self.subset)

    def split(
        self, folds: Sequence[Fold], shared: Shared, n_threads: int
    ) -> list[Callable[[], Split]]:
        if shared == "moments":
            jobs = fold_moments(self.features, self.observations, folds, n_threads)
            return [partial(self._split, *pair) for pair in zip(folds, jobs, strict=True)]
        sketch = make_sketch(self.features) if shared == "sketch" else None
        return [partial(self._split, fold, sketch=sketch) for fold in folds]

    def _split(
        self, fold: Fold, moments: FoldJob | None = None, sketch: _native.Sketch | None = None
    ) -> Split:
        of_train, of_test = (None, None) if moments is None else moments()
        seen = self.fold_features(fold)
        if seen is not self.features or len(fold.test) <= self.n_features:
            of_test = None  # They are of another X, or cost more to use than the rows.
        return Split(
            train=Rows(self.features, self.observations, lambda: fold.train, of_train, sketch),
            test=Rows(seen, self.observations, lambda: fold.test, of_test),
        )

    def fold_features(self, fold: Fold) -> Features:
        """X as the fit to this fold should see it, which differs if the fold lacks a level."""
        features, weights = self.features, self.observations.weights
        # Where the held-out rows can tell, they are far fewer to count than the others.
        is_plain = fold.listed_train is None and weights is None
        if not features.level_codes or (is_plain and not holds_whole_level(features, fold.test)):
            return features
        return held_out_features(features, fold.train, weights)

    def linear_predictor(self, solutions: Solutions, rows: IndexArray | None) -> FloatArray:
        return solutions.linear_predictor(self.features, rows, self.observations.offset)

    def squared_error(self, solutions: Solutions) -> FloatArray:
        if self.moments is not None:
            error, is_accurate = squared_error(solutions, self.moments)
            if is_accurate:
                return error
        sample = self.sample
        rows = np.arange(len(sample)) if sample.rows is None else sample.rows
        error = np.zeros_like(solutions.intercept)
        for block in slices(len(rows), error.size, _LEAST_BLOCK_ROWS, _BLOCK_ELEMENTS):
            residuals = self.linear_predictor(solutions, rows[block])
            residuals -= self.observations.y[rows[block], None]
            error += np.tensordot(sample.shares[block], np.square(residuals, out=residuals), 1)
        return error
