"""The elastic net on a frame's codes, by csrc/levels, for as far as that proves its points."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shrinkpath._core import _native
from shrinkpath._core.locks import cached_property
from shrinkpath._core.routes import Choice
from shrinkpath._data.level_table import LevelTable
from shrinkpath._data.rows import Rows
from shrinkpath._input.coded_features import CodedFeatures
from shrinkpath._input.features import Features
from shrinkpath._methods.lasso.elastic_net import ElasticNetSolver, Remainder, Saturation, too_many
from shrinkpath._methods.lasso.scaled_penalty import Settings
from shrinkpath._solutions.coefficients import SparseCoefficients
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import FloatArray
from shrinkpath.families import Family

LEVELS = Choice("levels", "path_solver", "tables")

# One entry of X in one pass took as long as this much of p³ in a Gram matrix's path, twice over.
_PASS_OVER_FACTOR = 60
# With 19 cells of the table for each entry of X, paths took twice as long as the path solver's.
_MOST_PRODUCTS_PER_ENTRY = 4


def suits_tables(features: Features | None, family: Family | None, settings: Settings) -> bool:
    """Whether `LevelSolver` can take this problem, if it has one output."""
    if not isinstance(features, CodedFeatures) or LEVELS.forced() == "path_solver":
        return False
    is_thin = features.coded.n_products > _MOST_PRODUCTS_PER_ENTRY * features.n_entries
    return (
        features.coded.has_small_table
        and (LEVELS.forced() == "tables" or not is_thin)
        and settings.fit_intercept
        and settings.kind.table == "l1"
        and not settings.has_finite_bounds
        and (family is None or family.has_intercept)
    )


def tables_beat_gram(data: Rows, settings: Settings, grid: FloatArray) -> bool:
    """For squared error: whether a pass at each λ costs less than factoring the cross-products."""
    if grid[-1] == 0 or not suits_tables(data.features, None, settings):
        return False
    assert isinstance(data.features, CodedFeatures)
    size = data.features.n_entries + 2 * data.features.coded.n_products
    return data.n_features**3 > _PASS_OVER_FACTOR * len(grid) * size


_Kernel = _native.LevelSolver


class _Point(NamedTuple):
    coef: FloatArray
    intercept: float
    loss: float
    kkt: float
    mean_curvature: float
    largest_gradient: float


class _FreeFit(NamedTuple):
    """The fit of what is unpenalized."""

    largest_lambda: float
    loss: float
    trace: float  # of the inverse Hessian
    remainder: Remainder


# Tells the kernel to take these from its first pass.
_UNKNOWN = _FreeFit(np.nan, np.nan, np.nan, Remainder(np.nan, np.nan, np.nan, np.nan))


class LevelSolver(ElasticNetSolver):
    """The path solver fits unpenalized features, and goes on from the first point that fails."""

    def _fit_unpenalized(self) -> None:
        self._start: Solutions | None = None  # the latest point, if the path solver is not there
        self._kernel: _Kernel | None = None
        self._latest: _Point | None = None  # the kernel's
        self._free = free = self._fit_constant() or self._fit_by_path_solver()
        self._has_failed = not (free.remainder.null_loss > 0 and free.trace < np.inf)
        self._has_failed |= free.largest_lambda == 0

    def _fit_constant(self) -> _FreeFit | None:
        """The kernel's first pass tells all, if the response knows the best constant."""
        if not self.penalty.l1_factor.all():
            return None
        kernel = self._new_kernel(_UNKNOWN)
        found = kernel.take_as_null()
        if found is None:
            return None
        self._kernel = kernel
        largest_lambda, loss, trace, *left = found
        remainder = Remainder(loss - self.response.saturated_loss, *left)
        return _FreeFit(largest_lambda, loss, trace, remainder)

    def _fit_by_path_solver(self) -> _FreeFit:
        remainder = Remainder(*self._native.remainder())
        return _FreeFit(self._native.largest_lambda, *self._native.free_fit(), remainder)

    @cached_property
    def _native(self) -> _native.PathSolver:  # type: ignore[override]
        """It holds up to nine numbers for each row, so it waits until it is needed."""
        return self._new_native()

    @property
    def largest_lambda(self) -> float:
        return self._free.largest_lambda

    def remainder(self) -> Remainder:
        if self._kernel is None or self._latest is None:
            return super().remainder() if self._has_failed else self._free.remainder
        null_loss = self._free.remainder.null_loss
        return Remainder(null_loss, self._kernel.residual_rms(), *self._latest[-2:])

    def start_from(self, start: Solutions) -> None:
        if start.converged[0]:
            self._start, self._kernel, self._latest = start, None, None

    def solve(
        self,
        grid: FloatArray,
        max_nonzero: int | None = None,
        saturation: Saturation = Saturation(),  # noqa: B008
        largest_set: int | None = None,
    ) -> Solutions:
        head = (
            None
            if self._has_failed or grid[0] == 0
            else self._follow(grid, max_nonzero, saturation)
        )
        if head is not None:
            LEVELS.record("tables")
            self._start = head.point(len(head) - 1)
            if len(head) == len(grid) or head.stop_reason:
                return replace(head, df=self._count_df(head)) if self._df_is_rank else head
        LEVELS.record("path_solver")
        self._kernel = self._latest = None
        if self._start is not None:
            super().start_from(self._start)
        self._start = None
        self._has_failed = True
        if head is None:
            return super().solve(grid, max_nonzero, saturation)
        tail = super().solve(grid[len(head) :], max_nonzero, saturation)
        if max_nonzero is not None and tail.coefficients.n_nonzero()[0] > max_nonzero:
            return replace(head, stop_reason=too_many(max_nonzero))
        return _joined(head, tail)

    def _new_kernel(self, free: _FreeFit) -> _Kernel:
        design, response, penalty = self.design, self.response, self.penalty
        assert response.native is not None and response.intercept is not None
        l1_ratio = self.settings.l1_ratio
        lam = free.largest_lambda / l1_ratio if l1_ratio else np.inf
        intercept, coef = response.intercept[0], np.zeros(design.width)
        if self._start is not None:
            lam, coef = self._start.index[0], self._start.coefficients.row(0)
            intercept = self._start.intercept[0] - response.shift
        return _Kernel(
            design.native(),
            response.native,
            mean=design.moments.mean,
            sd=design.sd,
            l1_factor=penalty.l1_factor / penalty.gain,
            l2_factor=penalty.l2_factor / penalty.gain / penalty.gain,
            l1_ratio=l1_ratio,
            tol=self.settings.tol,
            saturated_loss=response.saturated_loss,
            response_size=response.size,
            largest_lambda=free.largest_lambda,
            sigma=free.remainder.residual_rms,
            free_trace=free.trace,
            is_patient=LEVELS.forced() == "tables",
            lam=lam,
            intercept=intercept,
            coef=coef,
        )

    def _follow(
        self, grid: FloatArray, max_nonzero: int | None, saturation: Saturation
    ) -> Solutions | None:
        """The first points of the grid, if any is proved."""
        kernel = self._kernel = self._kernel or self._new_kernel(self._free)
        saturated = self.response.saturated_loss
        enough = saturated + (1 - saturation.deviance_ratio) * (self._free.loss - saturated)
        points: list[_Point] = []
        stop_reason = None
        for lam in grid[grid > 0].tolist():
            found = kernel.solve(lam)
            if found is None:
                break
            point = _Point(*found)
            self._latest = point
            count = np.count_nonzero(point.coef)
            if points and max_nonzero is not None and count > max_nonzero:
                stop_reason = too_many(max_nonzero)
                break
            if not points and self._has_separation(self._of_points(grid, [point], None)):
                break
            points.append(point)
            if self._tick is not None:
                self._tick()
            if len(points) < len(grid) and point.loss <= enough and count >= saturation.n_nonzero:
                stop_reason = saturation.reason
                break
        return self._of_points(grid, points, stop_reason) if points else None

    def _count_df(self, solutions: Solutions) -> FloatArray | None:
        """The ranks, if the only dependence among the used features is that of whole factors."""
        assert self._kernel is not None and self.design.features is not None
        is_used = solutions.coefficients.to_dense() != 0
        is_used = np.vstack([is_used, is_used.any(axis=0)])
        ranks = is_used.sum(axis=1, dtype=np.float64)
        is_absent = self.design.moments.high == 0
        for span in self.design.features.schema.complete_spans():
            ranks -= (is_used[:, span] | is_absent[span]).all(axis=1)
        union = np.flatnonzero(is_used[-1])
        rank = LevelTable(*self._kernel.table_moments()).trace(union, np.zeros(len(union)))
        return ranks[:-1] if rank == ranks[-1] else None

    def _has_separation(self, point: Solutions) -> bool:
        """By the unpenalized features, which are the same at every λ."""
        free = np.flatnonzero(self.penalty.l1_factor == 0)
        if free.size == 0 or self.response.y is None:
            return False
        return bool(
            self._separated(point, np.zeros(1, bool), np.zeros(1, np.int64), lambda _: free)[0]
        )

    def _of_points(
        self, grid: FloatArray, points: list[_Point], stop_reason: str | None
    ) -> Solutions:
        coef, intercept, loss, kkt = map(np.array, list(zip(*points, strict=True))[:4])
        unexplained = (loss - self.response.saturated_loss) / self._free.remainder.null_loss
        return Solutions(
            index=grid[: len(points)].copy(),
            coefficients=SparseCoefficients.of(sparse.csr_array(coef), coef.shape[1:]),
            intercept=intercept + self.response.shift,
            deviance_ratio=np.where(coef.any(axis=1), np.minimum(1 - unexplained, 1.0), 0.0),
            kkt=kkt,
            converged=np.ones(len(points), dtype=bool),
            df=None,
            stop_reason=stop_reason,
        )


def _joined(head: Solutions, tail: Solutions) -> Solutions:
    names = "index", "intercept", "deviance_ratio", "kkt", "converged"
    arrays = {name: np.r_[getattr(head, name), getattr(tail, name)] for name in names}
    matrix = sparse.vstack([part.coefficients.to_sparse() for part in (head, tail)], format="csr")
    coefficients = SparseCoefficients.of(matrix, head.coefficients.shape[1:])
    return replace(tail, coefficients=coefficients, df=None, **arrays)
