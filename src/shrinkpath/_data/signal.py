"""A signal: data without an X, whose coefficients are its fitted values."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from shrinkpath._data.data import Shared, Split
from shrinkpath._data.folds import Fold, make_folds
from shrinkpath._data.rows import Observed
from shrinkpath._input.features import Schema
from shrinkpath._input.observations import Observations
from shrinkpath._results.solutions import Solutions
from shrinkpath._types import FloatArray, IndexArray


class Signal(Observed):
    """The values y of its points, which lie at the positions x or else in their own order.

    The solutions of a fold hold values at its held-out points only, which are its `test`.
    """

    def __init__(
        self,
        observations: Observations,
        x: FloatArray | None = None,
        subset: Callable[[], IndexArray] | None = None,
        test: IndexArray | None = None,
    ) -> None:
        super().__init__(observations, subset)
        self.x = x
        self.test = test

    @property
    def schema(self) -> Schema:
        return Schema(len(self.observations))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.observations), len(self.observations)

    def folds(self, folds: Any, groups: Any, seed: Any) -> list[Fold]:
        return make_folds(self.observations, folds, groups, seed, self._interleave)

    def _interleave(self, count: int) -> IndexArray:
        """The inner points go to the folds in turn. The ends always train, and get the label −1."""
        weights = self.observations.weights
        labels = np.full(len(self.observations), -1)
        points = np.arange(len(labels)) if weights is None else np.flatnonzero(weights)
        if self.x is not None:
            points = points[np.argsort(self.x[points], kind="stable")]
        inner = points[1:-1]
        labels[inner] = np.arange(len(inner)) % count
        return labels

    def split(
        self, folds: Sequence[Fold], shared: Shared, n_threads: int
    ) -> list[Callable[[], Split]]:
        return [partial(self._split, fold) for fold in folds]

    def _split(self, fold: Fold) -> Split:
        return Split(
            train=Signal(self.observations, self.x, lambda: fold.train, fold.test),
            test=Signal(self.observations, self.x, lambda: fold.test, fold.test),
        )

    def linear_predictor(self, solutions: Solutions, rows: IndexArray | None) -> FloatArray:
        assert self.test is not None and rows is not None
        return solutions.coefficients.to_dense().T[np.searchsorted(self.test, rows)]

    def squared_error(self, solutions: Solutions) -> FloatArray:
        """One solution at a time, since an exact path has about as many as it has values."""
        rows = self.observations if self.test is None else self.observations.take(self.test)
        fits = map(solutions.coefficients.row, range(len(solutions)))
        return np.array([rows.mean(np.square(fit - rows.y)) for fit in fits])
