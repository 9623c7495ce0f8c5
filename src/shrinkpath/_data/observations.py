"""Everything about the rows other than X."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from shrinkpath._core.blocks import slices
from shrinkpath._data.sample import Sample
from shrinkpath._input.arrays import as_numeric, as_weights, check_magnitude
from shrinkpath._input.row_labels import RowLabels, check_row_labels
from shrinkpath._types import FloatArray, IndexArray
from shrinkpath.families import Family, Gaussian
from shrinkpath.families._base import Outliers

_BLOCK_ELEMENTS = 2**21


@dataclass(frozen=True, eq=False)
class Observations:
    """The encoded response, with weights and offsets where the user gave them."""

    family: Family
    y: FloatArray
    weights: FloatArray | None = None
    offset: FloatArray | None = None
    row_labels: RowLabels = field(default_factory=RowLabels)
    # If a profiled parameter is instead held at one value for all λ: the family at that value.
    held: Callable[[Sample], Family] | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def total_weight(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum())

    @property
    def n_weighted(self) -> int:
        return len(self) if self.weights is None else int(np.count_nonzero(self.weights))

    @property
    def target(self) -> FloatArray:
        """What squared error fits, for which an offset just moves y."""
        return self.y if self.offset is None else self.y - self.offset

    def mean(self, values: FloatArray) -> FloatArray:
        """The weighted mean over rows. A row without weight does not count, even if infinite."""
        if self.weights is None:
            return values.mean(axis=0)
        kept = self.weights > 0
        return np.tensordot(self.weights[kept] / self.total_weight, values[kept], 1)

    def family_for(self, sample: Sample) -> Family:
        """The family with the defaults that it takes from these training rows."""
        if self.held is not None:
            return self.held(sample)
        if not self.family.adapts:
            return self.family
        offset = 0.0 if self.offset is None else sample.pick(self.offset)
        return self.family.adapted(sample.pick(self.y), sample.shares, offset)

    def outliers(self) -> Outliers | None:
        weights = np.ones(len(self)) if self.weights is None else self.weights
        return self.family.outliers(self.y, weights, 0.0 if self.offset is None else self.offset)

    def take(self, rows: IndexArray) -> "Observations":
        weights = None if self.weights is None else self.weights[rows]
        offset = None if self.offset is None else self.offset[rows]
        return Observations(self.family, self.y[rows], weights, offset, self.row_labels)

    def blocks(
        self, n_points: int, rows: IndexArray | None = None
    ) -> Iterator[tuple[IndexArray, "Observations"]]:
        """All rows or the given ones, in parts whose predictions along a path take little memory.

        Parts without weight are left out.
        """
        rows = np.arange(len(self)) if rows is None else rows
        for block in slices(len(rows), n_points * self.y[0].size, 256, _BLOCK_ELEMENTS):
            part = self.take(rows[block])
            if part.n_weighted:
                yield rows[block], part


def as_training_observations(
    family: Family, y: Any, n_rows: int, sample_weight: Any, offset: Any, X: Any = None
) -> Observations:
    """Check the rows of a fit, and bind the family to them. X is given for its row labels."""
    labels = check_row_labels(X=X, y=y, sample_weight=sample_weight, offset=offset)
    labels = labels.including(**family.row_arguments())
    family, y = family.bind(y, n_rows)
    weights = as_weights(sample_weight, n_rows)
    offset = None if offset is None else family.encode_offset(offset, n_rows)
    family.check_informative(y if weights is None else y[weights > 0])
    rows = Observations(family, y, weights, offset, labels)
    if family.adapts:
        check_response(y)
        return replace(rows, family=rows.family_for(Sample.of(n_rows, weights)))
    return rows


def as_observations(
    family: Family, y: Any, n_rows: int, sample_weight: Any, X: Any = None
) -> Observations:
    """Check the rows for a family that is already bound to its training response."""
    labels = check_row_labels(X=X, y=y, sample_weight=sample_weight)
    y = family.encode(y, n_rows)
    return Observations(family, y, as_weights(sample_weight, n_rows), row_labels=labels)


def as_targets(y: Any, n_rows: int, sample_weight: Any = None, X: Any = None) -> Observations:
    """Check a Gaussian response of one or several targets."""
    labels = check_row_labels(X=X, y=y, sample_weight=sample_weight)
    values = as_numeric("y", y)
    if values.ndim > 2 or 0 in values.shape[1:]:
        raise ValueError(
            f"y must have shape (rows,) or (rows, targets), but has shape {values.shape}"
        )
    family = Gaussian.of_targets(y, values.shape[1]) if values.ndim == 2 else Gaussian()
    rows = as_observations(family, values, n_rows, sample_weight)
    check_response(rows.y)
    return replace(rows, row_labels=labels)


def check_response(y: FloatArray) -> None:
    """Refuse a training response whose squares float64 cannot hold."""
    if y.ndim == 1:  # Plain numbers are checked several times as fast as arrays of one.
        check_magnitude("y", float(y[y.argmin()]), float(y[y.argmax()]))
        return
    columns = y.reshape(len(y), -1)
    check_magnitude("y", columns.min(axis=0), columns.max(axis=0))
