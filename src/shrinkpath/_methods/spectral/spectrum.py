"""Ridge at any λ, given the SVD.

With the intercept and the free columns projected out, the penalized columns are U diag(d) Vᵀ and
c = Uᵀy. Then β = V diag(d / (d² + λ)) c, and the residual keeps the share λ / (d² + λ) of c. Every
quantity is a sum of such shares; none is formed by subtraction. Here weights sum to one, so λ is
the user's over Σw.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from shrinkpath._core.blocks import BLOCK_ELEMENTS, slices
from shrinkpath._core.locks import cached_property
from shrinkpath._methods.spectral.scaling import Columns
from shrinkpath._solutions.coefficients import Coefficients, DenseCoefficients
from shrinkpath._solutions.factored import FactoredCoefficients
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import EPS, FloatArray

_TOL = 1e-6  # of `kkt`
_LIMIT_OF_ZERO = 1e-40  # as a share of the least d², for ratios that are 0/0 at λ = 0
_GRID_MARGIN = 1e3  # df runs from under 0.001 to over 99.9% of the rank


@dataclass(frozen=True, eq=False)
class Response:
    """The targets' centres and mean squares about them, and the rows that they come from."""

    centre: FloatArray
    mean_square: FloatArray
    is_vector: bool
    n_rows: int
    total_weight: float

    def solutions(
        self,
        columns: Columns,
        index: FloatArray,
        coefficients: Coefficients,
        residual: FloatArray,
        df: FloatArray,
        gradient: FloatArray,
        size: FloatArray | float = 0.0,
    ) -> Solutions:
        """`residual` has mean squares: (L, K) by target, or (L,) summed over targets. `gradient`
        and `size` are the largest gradient and Σ|βⱼ| at each point and target."""
        centre = np.zeros(len(columns.sd))
        centre[columns.used] = columns.moments.mean[columns.used] * columns.has_intercept
        intercept = self.centre - coefficients.dot(centre[None])[0]

        total = self.mean_square if residual.ndim == 2 else self.mean_square.sum()
        explained = np.maximum(total - residual, 0) / np.where(total > 0, total, 1.0)

        rms = np.sqrt(np.where(self.mean_square > 0, self.mean_square, 1.0))
        kkt = gradient / rms
        floor = 100 * EPS * (1 + size / rms)
        converged = np.asarray((kkt <= np.clip(floor, _TOL, 1e-2)).all(axis=1))
        return Solutions(index, coefficients, intercept, explained, kkt.max(axis=1), converged, df)


@dataclass(frozen=True, eq=False)
class FreePart:
    """Z_free @ whitening is an orthonormal basis F of the unpenalized columns."""

    whitening: FloatArray
    coupling: FloatArray  # Fᵀ Z_penalized
    coordinates: FloatArray  # Fᵀy


@dataclass(frozen=True, eq=False)
class RowSpace:
    """U, and a basis of the residuals that no λ can shrink, with y's coordinates in it."""

    left: FloatArray
    null: FloatArray
    null_coordinates: FloatArray
    is_graded: bool = False  # Even the small entries of U are accurate.


@dataclass(frozen=True, eq=False)
class PenalizedPart:
    """The SVD of the penalized columns.

    For weights W with one row per singular value, `directions(W)` is VW. `backward_error(W)` has
    two numbers for each column β of VW: the largest error that the factorization leaves in a
    feature's gradient, and Σ|βⱼ|, both for columns of unit norm. `error_at_zero` is the first of
    them at β = 0.
    """

    values: FloatArray
    coordinates: FloatArray
    unexplained: FloatArray  # each target's mean square outside the span of the columns
    directions: Callable[[FloatArray], FloatArray]
    backward_error: Callable[[FloatArray], FloatArray]
    error_at_zero: FloatArray
    condition: float  # The singular vectors err by about ε times this.
    row_space: RowSpace | None = None  # Only a wide design has one.


@dataclass(frozen=True, eq=False)
class Spectrum:
    """All that ridge needs of the data. A grid is in the user's units."""

    columns: Columns
    response: Response
    free: FreePart
    penalized: PenalizedPart
    least_lambda: float = 0.0  # Below this, a fit depends on digits that moments have lost.

    @property
    def free_rank(self) -> int:
        return len(self.free.coordinates)

    @property
    def rank(self) -> int:
        return len(self.penalized.values)

    @property
    def n_unreachable(self) -> int:
        """The residual degrees of freedom of least squares."""
        return self.response.n_rows - self.columns.has_intercept - self.free_rank - self.rank

    def gains(self, grid: FloatArray) -> FloatArray:
        """d / (d² + λ), shape (L, rank)."""
        d = self.penalized.values
        with np.errstate(over="ignore"):
            return 1 / (d + grid[:, None] / self.response.total_weight / d)

    def residual_shares(self, grid: FloatArray) -> FloatArray:
        """λ / (d² + λ), shape (L, rank)."""
        d = self.penalized.values
        with np.errstate(over="ignore", divide="ignore"):
            root = np.sqrt(grid[:, None]) / np.sqrt(self.response.total_weight)
            root = np.maximum(root, np.sqrt(_LIMIT_OF_ZERO) * d[-1:])
            return 1 / (1 + (d / root) ** 2)

    def df(self, grid: FloatArray) -> FloatArray:
        return self.free_rank + self.gains(grid) @ self.penalized.values

    def residual_df(self, grid: FloatArray, power: int = 1) -> FloatArray:
        """The trace of (I − H)^power."""
        return self.n_unreachable + (self.residual_shares(grid) ** power).sum(axis=1)

    def mean_squared_residual(self, grid: FloatArray) -> FloatArray:
        """Shape (L, K)."""
        part = self.penalized
        return part.unexplained + self.residual_shares(grid) ** 2 @ part.coordinates**2

    def automatic_grid(self, count: int) -> FloatArray:
        """Even in log λ over the range of df, and further down if the noise is that small."""
        d = self.penalized.values
        if self.rank == 0:
            high = _GRID_MARGIN
            low = 1 / _GRID_MARGIN
        else:
            high = _GRID_MARGIN * float(d @ d)
            low = float(d[-1]) ** 2 * min(1 / _GRID_MARGIN, self._least_useful_share() / 30)
        high *= self.response.total_weight
        low *= self.response.total_weight
        if self.least_lambda < high:
            low = max(low, self.least_lambda)
        if not 0 < low < high < np.inf:
            raise ValueError(
                "the lambda that suit this X and sample_weight are beyond float64; rescale"
            )
        return np.geomspace(high, low, count)

    def _least_useful_share(self) -> float:
        """Where GCV has its minimum, over the least d², supposing that this is small."""
        part = self.penalized
        noisy = part.unexplained > 1e-24 * self.response.mean_square
        if not (self.n_unreachable and noisy.any()):
            return np.inf
        ratios = (part.values[-1] / part.values) ** 2
        curvature = ratios**2 @ part.coordinates[:, noisy] ** 2 / part.unexplained[noisy]
        return float(ratios.sum() / max(self.n_unreachable * curvature.max(), 1e-300))

    def embed(self, penalized: FloatArray, free: FloatArray | float = 0.0) -> FloatArray:
        """Coefficients of Z whose fit is the penalized columns' projected one, plus F @ free."""
        if self.columns.n_free == 0:
            return penalized
        return np.vstack([self.free.whitening @ (free - self.free.coupling @ penalized), penalized])

    def loadings(self) -> FloatArray:
        """Coefficients of Z for the fits [F, U diag(d)]."""
        right = self._of_each_direction(self.penalized.directions)
        if self.free_rank:
            right = np.pad(right, ((0, 0), (self.free_rank, 0)))
        return self.embed(right, np.eye(self.free_rank, right.shape[1]))

    def _of_each_direction(self, function: Callable[[FloatArray], FloatArray]) -> FloatArray:
        """Its value at the identity matrix, in pieces between which Ctrl-C gets through."""
        parts = [*slices(self.rank, self.rank, 512)] or [slice(0, 0)]
        values = [function(np.eye(self.rank, s.stop - s.start, -s.start)) for s in parts]
        return values[0] if len(values) == 1 else np.hstack(values)

    @cached_property
    def user_loadings(self) -> FloatArray:
        return self.columns.to_user_units(self.loadings())

    def _factored(self, gains: FloatArray, coordinates: FloatArray) -> Coefficients:
        coordinates = np.vstack([self.free.coordinates, coordinates])
        return FactoredCoefficients(
            self.user_loadings,
            np.hstack([np.ones((len(gains), self.free_rank)), gains]),
            coordinates[:, 0] if self.response.is_vector else coordinates,
        )

    def _is_lazy(self, n_points: int) -> bool:
        """Whether the loadings are smaller than the coefficients themselves."""
        n_targets = len(self.response.centre)
        if n_targets > 1:
            return n_points * n_targets > self.rank
        return n_points > 2 * self.rank and n_points * len(self.columns.sd) > BLOCK_ELEMENTS

    def coefficients(self, grid: FloatArray) -> Coefficients:
        coordinates = self.penalized.coordinates
        gains = self.gains(grid)
        if self._is_lazy(len(grid)):
            return self._factored(gains, coordinates)
        free = np.tile(self.free.coordinates, len(grid)) if self.free_rank else 0.0
        coef = self.weighted_sum(_outer(gains, coordinates), free).T
        if not self.response.is_vector:
            coef = coef.reshape(len(grid), coordinates.shape[1], -1).mT
        return DenseCoefficients(np.ascontiguousarray(coef))

    def weighted_sum(self, weights: FloatArray, free: FloatArray | float) -> FloatArray:
        """In the user's units, the coefficients for V @ weights and F @ free."""
        return self.columns.to_user_units(self.embed(self.penalized.directions(weights), free))

    @cached_property
    def _unit_backward_errors(self) -> FloatArray:
        return self._of_each_direction(self.penalized.backward_error)

    def _errors(self, gains: FloatArray, coordinates: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The largest gradient and Σ|βⱼ|, each (L, K). They are measured, or for many solutions
        bounded by the triangle inequality."""
        part = self.penalized
        if len(gains) * coordinates.shape[1] > self.rank:
            errors = (self._unit_backward_errors[:, None] * gains) @ np.abs(coordinates)
        else:
            errors = part.backward_error(_outer(gains, coordinates)).reshape(2, len(gains), -1)
        return errors[0] + part.error_at_zero, errors[1]

    def solve(self, grid: FloatArray) -> Solutions:
        residual = self.mean_squared_residual(grid).sum(axis=1)
        errors = self._errors(self.gains(grid), self.penalized.coordinates)
        found = self.response.solutions(
            self.columns, grid, self.coefficients(grid), residual, self.df(grid), *errors
        )
        return replace(found, converged=found.converged & (grid >= self.least_lambda))

    def solve_per_target(self, lambdas: FloatArray) -> Solutions:
        """One point, at which each target has its own λ."""
        part = self.penalized
        distinct, which = np.unique(lambdas, return_inverse=True)
        weights = self.gains(distinct).T[:, which] * part.coordinates
        ones = np.ones((1, self.rank))
        if self._is_lazy(1):
            coefficients = self._factored(ones, weights)
        else:
            coef = self.weighted_sum(weights, self.free.coordinates)
            coefficients = DenseCoefficients(coef[None])
        kept = self.residual_shares(distinct).T[:, which] * part.coordinates
        residual = part.unexplained + (kept**2).sum(axis=0)
        df = self.df(distinct)[None, which]
        errors = self._errors(ones, weights)
        found = self.response.solutions(
            self.columns, lambdas[None], coefficients, residual[None], df, *errors
        )
        return replace(found, converged=found.converged & (distinct[0] >= self.least_lambda))


def _outer(gains: FloatArray, coordinates: FloatArray) -> FloatArray:
    """Weights (rank, L·K)."""
    weights = gains.T[:, :, None] * coordinates[:, None]
    return weights.reshape(len(coordinates), len(gains) * coordinates.shape[1])
