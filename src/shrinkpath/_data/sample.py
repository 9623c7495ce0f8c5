"""The rows that have weight, of all the data or of a fold."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shrinkpath._types import FloatArray, IndexArray


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows with positive weight, as the kernels take them."""

    rows: IndexArray | None  # None is every row, in order
    shares: FloatArray  # their weights, scaled to sum to one
    total_weight: float

    @classmethod
    def of(
        cls, n_rows: int, weights: FloatArray | None, rows: IndexArray | None = None
    ) -> "Sample":
        """All rows or the given ones; a row that is listed twice has twice its weight."""
        if rows is not None:
            counts: NDArray[Any] = np.ones(len(rows))
            if not (rows[1:] > rows[:-1]).all():
                rows, counts = np.unique(rows, return_counts=True)
            weights = counts if weights is None else counts * weights[rows]
        if weights is None:
            return cls(None, np.full(n_rows, 1 / n_rows), float(n_rows))
        largest = weights.max()
        shares = weights / largest
        total = shares.sum()
        shares /= total
        if not shares.all():
            kept = np.flatnonzero(shares)
            rows = kept if rows is None else rows[kept]
            shares = shares[kept]
        return cls(None if len(shares) == n_rows else rows, shares, float(total) * float(largest))

    def __len__(self) -> int:
        return len(self.shares)

    def pick(self, values: FloatArray) -> FloatArray:
        return values if self.rows is None else values[self.rows]
