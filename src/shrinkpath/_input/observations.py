"""Everything about the rows other than X."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkpath._input.arrays import as_weights
from shrinkpath._types import FloatArray, IndexArray
from shrinkpath.families import Family


@dataclass(frozen=True, eq=False)
class Observations:
    """The encoded response, with weights and offsets where the user gave them."""

    family: Family
    y: FloatArray
    weights: FloatArray | None = None
    offset: FloatArray | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def total_weight(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum())

    def mean(self, values: FloatArray) -> FloatArray:
        """The weighted mean over rows. A row without weight does not count, even if infinite."""
        if self.weights is None:
            return values.mean(axis=0)
        kept = self.weights > 0
        return np.tensordot(self.weights[kept] / self.total_weight, values[kept], 1)

    def take(self, rows: IndexArray) -> "Observations":
        return replace(
            self,
            y=self.y[rows],
            weights=None if self.weights is None else self.weights[rows],
            offset=None if self.offset is None else self.offset[rows],
        )


def as_observations(
    family: Family, y: Any, n_rows: int, sample_weight: Any = None, offset: Any = None
) -> Observations:
    """Check the rows for a family that is already bound to its training response."""
    return Observations(
        family,
        family.encode(y, n_rows),
        as_weights(sample_weight, n_rows),
        None if offset is None else family.encode_offset(offset, n_rows),
    )
