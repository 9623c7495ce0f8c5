"""A method's solutions along a grid, with their certificates."""

from collections.abc import Iterator
from dataclasses import dataclass

from shrinkpath._core.threads import interruptible
from shrinkpath._input.features import Features
from shrinkpath._solutions.coefficients import Coefficients, DenseCoefficients
from shrinkpath._types import BoolArray, FloatArray, IndexArray, lock_arrays


@dataclass(frozen=True, eq=False)
class Solutions:
    """L solutions in the user's units. `df` is None until someone has paid for it."""

    index: FloatArray  # λ, or the step
    coefficients: Coefficients
    intercept: FloatArray
    deviance_ratio: FloatArray
    kkt: FloatArray
    converged: BoolArray
    df: FloatArray | None
    stop_reason: str | None = None
    separated: bool = False  # some point has no finite optimum
    estimates: FloatArray | None = None  # of a parameter that the family profiles out, once known
    is_local_minimum: BoolArray | None = None  # if the model is not convex, and once it is paid for

    def __post_init__(self) -> None:
        lock_arrays(self)

    def __len__(self) -> int:
        return len(self.index)

    def point(self, i: int) -> "Solutions":
        """Point i alone, sharing no memory with the others."""
        return Solutions(
            self.index[[i]],
            self.coefficients.point(i),
            self.intercept[[i]],
            self.deviance_ratio[[i]],
            self.kkt[[i]],
            self.converged[[i]],
            None if self.df is None else self.df[[i]],
            separated=self.separated and not self.converged[i],
            estimates=None if self.estimates is None else self.estimates[[i]],
            is_local_minimum=None if self.is_local_minimum is None else self.is_local_minimum[[i]],
        )

    def views(self) -> Iterator["Solutions"]:
        """Each point alone, in memory that they share. For points that have only a df besides."""
        assert self.df is not None
        coef = self.coefficients.to_dense()
        arrays = self.intercept, self.deviance_ratio, self.kkt, self.converged, self.df
        columns = (array[:, None] for array in (self.index, coef, *arrays))
        for index, row, intercept, ratio, kkt, converged, df in zip(*columns, strict=True):
            yield Solutions(index, DenseCoefficients(row), intercept, ratio, kkt, converged, df)

    def linear_predictor(
        self, features: Features, rows: IndexArray | None, offset: FloatArray | None
    ) -> FloatArray:
        """offset + b₀ + X β on the given rows (all if None), shape (n, L[, K])."""
        n_entries = features.n_entries * (1 if rows is None else len(rows) / features.n_rows)
        work = n_entries * self.intercept.size / 10
        eta = interruptible(lambda: self.coefficients.apply(features, rows), work)
        eta += self.intercept
        if offset is not None:
            eta += (offset if rows is None else offset[rows])[:, None]
        return eta
