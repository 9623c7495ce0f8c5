"""What a linear smoother offers beyond its solutions: ŷ = Hy, where H depends on λ alone."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from shrinkpath._core.blocks import slices
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import FloatArray, IndexArray

_BLOCK_ELEMENTS = 2**16  # of errors, which then stay in the cache


class HeldOut(NamedTuple):
    """The errors y − ŷ of some groups of equal size, each from the fit that left it out."""

    rows: IndexArray  # (groups, size)
    points: slice  # of the grid
    errors: FloatArray  # (groups, size, points, K), for the receiver to overwrite


class MixedErrors(NamedTuple):
    """The held-out errors of single rows for many targets: row i has shares[i] @ terms[i]."""

    rows: IndexArray
    shares: FloatArray  # (rows, L, terms)
    terms: FloatArray  # (rows, terms, K)

    def expanded(self) -> Iterator[HeldOut]:
        width = self.shares.shape[1] * self.terms.shape[2]
        for few in slices(len(self.rows), width, size=_BLOCK_ELEMENTS):
            errors = self.shares[few] @ self.terms[few]
            yield HeldOut(self.rows[few, None], slice(None), errors[:, None])


class Smoother(ABC):
    """The hat matrix H(λ) of one data set, which all targets share."""

    @abstractmethod
    def residual_df(self, grid: FloatArray, power: int = 1) -> FloatArray:
        """The trace of (I − H)^power over the rows that have weight."""

    @abstractmethod
    def held_out(
        self, groups: IndexArray | None, grid: FloatArray, every_row: bool
    ) -> Iterator[HeldOut | MixedErrors]:
        """Leave out each group, or each row. Rows without weight come only with `every_row`."""

    @abstractmethod
    def solve_per_target(self, lambdas: FloatArray) -> Solutions:
        """One point, at which each target has its own λ."""

    @abstractmethod
    def leverage(self, lam: float) -> FloatArray:
        """The diagonal of H."""

    @abstractmethod
    def standard_errors(
        self, lam: float, variance: float | None, spans: list[slice]
    ) -> FloatArray: ...

    @abstractmethod
    def posterior_covariance(
        self, lam: float, variance: float | None, spans: list[slice]
    ) -> FloatArray: ...
