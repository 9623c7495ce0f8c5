"""A signal: data without an X, whose coefficients are its fitted values."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from shrinkpath._data.data import Split
from shrinkpath._data.folds import Fold, make_folds
from shrinkpath._data.observations import Observations
from shrinkpath._data.rows import Observed
from shrinkpath._input.arrays import LARGEST_VALUE, as_floats, as_numeric, as_weights, reject
from shrinkpath._input.features import Schema
from shrinkpath._input.frames import names_of
from shrinkpath._input.row_labels import check_row_labels
from shrinkpath._solutions.generalized import MergingCoefficients
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import FloatArray, IndexArray
from shrinkpath.families import Gaussian

_BLOCK_ELEMENTS = 2**16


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
        self.schema = Schema(len(observations))
        self.shape = len(observations), len(observations)

    def design(
        self, centred: bool, residual: FloatArray | None = None, with_sketch: bool = False
    ) -> NoReturn:
        raise TypeError("a signal has no X, and so no design")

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

    def _split(self, fold: Fold) -> Split:
        return Split(
            train=Signal(self.observations, self.x, lambda: fold.train, fold.test),
            test=Signal(self.observations, self.x, lambda: fold.test, fold.test),
        )

    def linear_predictor(self, solutions: Solutions, rows: IndexArray | None) -> FloatArray:
        assert self.test is not None and rows is not None
        return solutions.coefficients.to_dense().T[np.searchsorted(self.test, rows)]

    def squared_error(self, solutions: Solutions) -> FloatArray:
        """A few solutions at a time, since an exact path has about as many as it has values."""
        rows = self.observations if self.test is None else self.observations.take(self.test)
        store = solutions.coefficients
        if isinstance(store, MergingCoefficients):
            last = rows.mean(np.square(store.row(len(solutions) - 1) - rows.y))
            return last + store.added_squared_error() / rows.total_weight
        blocks = store.blocks(max(_BLOCK_ELEMENTS // len(rows), 1))
        return np.concatenate([rows.mean(np.square(fits - rows.y).T) for fits in blocks])


def as_signal(y: Any, sample_weight: Any) -> tuple[Observations, tuple[int, ...]]:
    """The flattened signal, and its shape. Where the weight is zero, y may be missing."""
    names = names_of(y) or ()
    if len(names) > 1:
        raise ValueError(
            f"y is a frame of {len(names)} columns, but a signal is one series. Fit each column by "
            "itself, or pass y.to_numpy() if they form an image"
        )
    labels = check_row_labels(y=y, sample_weight=sample_weight)
    values = as_floats("y", y)
    if values.ndim == 0 or values.size == 0:
        raise ValueError(
            f"y must be an array with at least one value, but has shape {values.shape}"
        )
    weights = None
    if sample_weight is not None:
        given = as_numeric("sample_weight", sample_weight)
        if given.shape not in (values.shape, (values.size,), (values.size, 1)):
            raise ValueError(
                f"sample_weight must have y's shape {values.shape}, but has shape {given.shape}"
            )
        weights = as_weights(given.ravel(), values.size)
        assert weights is not None
        values[(weights == 0).reshape(values.shape) & ~np.isfinite(values)] = 0
    if not np.vdot(values, values) < LARGEST_VALUE**2:
        try:
            reject("y", values, ~np.isfinite(values), "must be finite")
        except ValueError as error:
            raise ValueError(
                f"{error}. To leave such points out and have them filled in, give them zero "
                "weight: sample_weight=np.isfinite(y)"
            ) from None
        reject(
            "y", values, np.abs(values) > LARGEST_VALUE, f"must be smaller than {LARGEST_VALUE:g}"
        )
    return Observations(Gaussian(), values.ravel(), weights, row_labels=labels), values.shape
