"""Coefficients of low rank, kept as the three factors whose product they are."""

from dataclasses import dataclass

import numpy as np

from shrinkpath._input.features import Features
from shrinkpath._solutions.coefficients import Coefficients
from shrinkpath._types import BoolArray, FloatArray, IndexArray


def expand(left: FloatArray, gains: FloatArray, right: FloatArray) -> FloatArray:
    """left diag(gains[l]) right for each l, shape (n, L[, K]), by one matrix product."""
    if right.ndim == 1:
        return left @ (gains * right).T
    (n, rank) = left.shape
    n_points = len(gains)
    n_targets = right.shape[1]
    if n < n_targets:
        product = (left[:, None] * gains).reshape(n * n_points, rank) @ right
    else:
        product = left @ (gains.T[:, :, None] * right[:, None]).reshape(rank, n_points * n_targets)
    return product.reshape(n, n_points, n_targets)


@dataclass(frozen=True, eq=False)
class FactoredCoefficients(Coefficients):
    """Point l is loadings diag(gains[l]) coordinates."""

    loadings: FloatArray  # (p, rank)
    gains: FloatArray  # (L, rank)
    coordinates: FloatArray  # (rank[, K])

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.gains), len(self.loadings), *self.coordinates.shape[1:]

    def row(self, i: int) -> FloatArray:
        return self.loadings @ (self.gains[i] * self.coordinates.T).T

    def n_nonzero(self) -> IndexArray:
        used = self.coordinates.any(axis=tuple(range(1, self.coordinates.ndim)))
        count = (self.loadings != 0)[:, used].any(axis=1).sum()
        return np.full(len(self.gains), count)

    def used(self) -> BoolArray:
        return np.asarray(self.loadings.any(axis=1))

    def dot(self, rows: FloatArray) -> FloatArray:
        return expand(rows @ self.loadings, self.gains, self.coordinates)

    def apply(self, features: Features, rows: IndexArray | None = None) -> FloatArray:
        return expand(features.multiply(self.loadings, rows), self.gains, self.coordinates)
