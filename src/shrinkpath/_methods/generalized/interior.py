"""A primal-dual interior point for a large D, finished by an exact solve on the face that it finds.

Dβ is split into its two sides, `parts`, whose products with the distances of u from ±λ go to zero.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from shrinkpath._core.locks import cached_property
from shrinkpath._core.threads import check_cancelled
from shrinkpath._methods.generalized.design import Design, orthogonalize
from shrinkpath._methods.generalized.solver import Point
from shrinkpath._methods.spectral.linalg import balanced_cholesky
from shrinkpath._types import EPS, BoolArray, FloatArray

_MAX_DENSE_FEATURES = 8000
_MAX_ITERATIONS = 80
_MAX_REPAIRS = 3
_MILD_CONDITION = 1e8
_SIDES = np.array([[1.0], [-1.0]])

# From the imbalance ρ and the misfit e, the steps with HΔβ + DᵀΔu = ρ and DΔβ − give·Δu = −e.
_Solve = Callable[[FloatArray, FloatArray], tuple[FloatArray, FloatArray]]


def _sparse_lu(matrix: Any, *arguments: Any, **options: Any) -> Any:
    try:
        return splu(matrix, *arguments, **options)
    except RuntimeError as error:  # SuperLU reports some of its failed allocations so.
        if "alloc" in str(error).lower():
            raise MemoryError("not enough memory to factor D") from error
        raise


def _symmetric_lu(matrix: Any) -> Any:
    options = {"SymmetricMode": True}
    return _sparse_lu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options=options)


class InteriorPoint:
    def __init__(self, D: Any, design: Design, tol: float) -> None:
        self.design, self.tol = design, tol
        size = design.n_features
        self.is_sparse = (
            design.weights is not None and np.sum(np.diff(D.indptr) ** 2.0) < size**2 / 4
        )
        if not self.is_sparse and size > _MAX_DENSE_FEATURES:
            raise ValueError(
                f"D may have at most {_MAX_DENSE_FEATURES} columns when it is dense or comes with "
                f"X, unless it is the differences on a graph; it has {size}"
            )
        self.D = D if D.nnz < 0.1 * np.prod(D.shape) or self.is_sparse else D.toarray()
        self.squared_lengths, self.row_sums = D.power(2).sum(axis=1), abs(D).sum(axis=1)
        self.unit = float(design.metric.mean())
        if design.weights is None:
            self.hessian = design.dense() @ design.dense().T
        else:
            self.hessian = sparse.diags_array(design.weights)
        # A wide D, such as higher differences, is often too ill-conditioned to square.
        self.is_careful = self.is_sparse and D.shape[0] < size

    def solve(self, lam: float) -> Point:
        point, apart = self._solve(lam)
        if not point.gap <= self.tol * point.objective and self.is_sparse and not self.is_careful:
            self.is_careful = True
            point, apart = self._solve(lam)
        return replace(point, df=self._df(apart))

    def lambda_max(self) -> float:
        """Any solution with Dβ ≠ 0 gives a larger λ that is not above the one we seek."""
        beta, u = self._all_fused
        if not u.any():
            return 0.0
        gradient = self._imbalance(beta, 0 * u)
        lower, lam = 0.0, 0.9 * float(np.abs(u).max())
        for _ in range(_MAX_ITERATIONS):
            point, apart = self._solve(lam)
            ratio = gradient @ (point.coef - beta) / point.variation if apart.any() else 0.0
            if ratio > lam * (1 + 1e-9):
                lam = lower = float(ratio)
            elif lower:
                break
            else:
                lam /= 2
        return lower

    @cached_property
    def _all_fused(self) -> tuple[FloatArray, FloatArray]:
        zeros = np.zeros(self.D.shape[0])
        beta, u = self._solve_face(np.zeros(self.design.n_features), zeros, zeros != 0)
        return beta, zeros if self.design.is_noise(self._imbalance(beta, zeros)) else u

    def _factor(self, give: FloatArray) -> _Solve:
        """Rows with infinite `give` keep their u. The slight damping only slows the steps."""
        check_cancelled()
        D, damping = self.D, 1e-13 * self.unit
        least = (1e-24 if self.is_careful else 1e-11) * self.squared_lengths / self.unit
        stiffness = 1 / (give + least)
        if self.is_careful:
            return self._factor_augmented(stiffness, damping)
        matrix = self.hessian + D.T @ (sparse.diags_array(stiffness) @ D)
        diagonal = damping + 8 * EPS * matrix.diagonal()
        if self.is_sparse:
            invert = _symmetric_lu(matrix + sparse.diags_array(diagonal)).solve
        else:
            matrix = matrix.toarray() if sparse.issparse(matrix) else matrix
            factor = linalg.lu_factor(matrix + np.diag(diagonal), check_finite=False)

            def invert(right: FloatArray) -> FloatArray:
                return linalg.lu_solve(factor, right, check_finite=False)

        def solve(imbalance: FloatArray, misfit: FloatArray) -> tuple[FloatArray, FloatArray]:
            step = invert(imbalance - D.T @ (stiffness * misfit))
            return step, stiffness * (D @ step + misfit)

        return solve

    def _factor_augmented(self, stiffness: FloatArray, damping: float) -> _Solve:
        """Slower, but it does not square the condition number of D."""
        size, held = self.design.n_features, np.flatnonzero(stiffness)
        scale = self.unit / np.sqrt(self.squared_lengths[held])
        rows = sparse.diags_array(scale) @ self.D[held]
        corner = sparse.diags_array(-(scale**2) / stiffness[held])
        top = self.hessian + damping * sparse.eye_array(size)
        factor = _sparse_lu(sparse.block_array([[top, rows.T], [rows, corner]], format="csc"))

        def solve(imbalance: FloatArray, misfit: FloatArray) -> tuple[FloatArray, FloatArray]:
            both, du = factor.solve(np.r_[imbalance, -scale * misfit[held]]), np.zeros(len(misfit))
            du[held] = scale * both[size:]
            return both[:size], du

        return solve

    def _imbalance(self, beta: FloatArray, u: FloatArray) -> FloatArray:
        return self.design.correlate(self.design.b - self.design.combine(beta)) - self.D.T @ u

    def _jumps(self, beta: FloatArray) -> FloatArray:
        jumps = self.D @ beta
        return np.where(np.abs(jumps) > self._noise(beta) * self.row_sums, jumps, 0)

    def _noise(self, beta: FloatArray) -> float:
        typical = np.sqrt(self.design.b @ self.design.b / self.design.metric.sum())
        return float(16 * EPS * max(np.abs(beta).max(), typical))

    @cached_property
    def _whitening(self) -> FloatArray | None:
        """For a tall X with nearly dependent columns, M such that the residual must move by ‖Mρ‖ to
        take up an imbalance ρ. There the optimum may be far larger than any β that was seen."""
        design = self.design
        if design.weights is not None or len(design.b) <= design.n_features:
            return None
        if balanced_cholesky(self.hessian, np.sqrt(design.metric), _MILD_CONDITION) is not None:
            return None
        return orthogonalize(design.dense(), design.blur)[0]

    def _certify(self, lam: float, beta: FloatArray, u: FloatArray) -> Point:
        u, jumps = np.clip(u, -lam, lam), self._jumps(beta)
        residual, variation = self.design.b - self.design.combine(beta), np.abs(jumps).sum()
        gap = np.sum(lam * np.abs(jumps) - u * jumps)
        imbalance = self._imbalance(beta, u)
        gap += self.design.imbalance_gap(imbalance, beta)
        if self._whitening is not None:
            gap += np.sum((self._whitening @ imbalance) ** 2) / 2
        gap = np.nan_to_num(gap, nan=np.inf)
        return Point(lam, beta, float(residual @ residual), variation, gap, np.nan)

    def _solve(self, lam: float) -> tuple[Point, BoolArray]:
        """The best point found, and which rows have jumps."""
        n_rows, size = self.D.shape
        best, best_apart = self._certify(lam, *self._all_fused), np.zeros(n_rows, dtype=np.bool_)
        if np.abs(self._all_fused[1]).max() <= lam:
            return best, best_apart
        beta, u, null = np.zeros(size), np.zeros(n_rows), float(self.design.b @ self.design.b) / 2
        parts, room = np.full((2, n_rows), null / (lam * n_rows)), np.full((2, n_rows), lam)
        best_inner, bound = None, 0.0
        for _ in range(_MAX_ITERATIONS if null else 0):
            before = parts / room
            beta, u, parts, room = self._advance(beta, u, parts, room)
            inner, slack = self._certify(lam, beta, u), float(np.sum(parts * room))
            if slack > 1e-7 * inner.objective:
                continue
            # Near the end, a jump's part outgrows its room at each step, and any other shrinks.
            apart = (parts / room > before).any(axis=0) & (room.min(axis=0) < 1e-2 * lam)
            exact, is_settled = self._finish(lam, beta, u, apart)
            if is_settled and exact.gap <= self.tol * exact.objective:
                return exact, self._jumps(exact.coef) != 0
            if exact.objective < best.objective * (1 - 1e-14):
                best, best_apart = exact, self._jumps(exact.coef) != 0
            if inner.objective - inner.gap > bound:
                best_inner, bound = (inner, apart), inner.objective - inner.gap
            if slack < 1e-15 * inner.objective:
                break
        # At a knot the face's own dual may not be found, but the interior one bounds it as well.
        best = replace(best, gap=min(best.gap, best.objective - bound))
        if best_inner is None or best.gap <= max(2 * best_inner[0].gap, 1e-14 * best.objective):
            return best, best_apart
        return best_inner

    def _finish(
        self, lam: float, beta: FloatArray, u: FloatArray, apart: BoolArray
    ) -> tuple[Point, bool]:
        """The solution on a face near this one, and whether no row objects to it."""
        start, inner = beta, u
        for _ in range(_MAX_REPAIRS):
            beta, u = self._solve_face(start, np.where(apart, np.copysign(lam, u), inner), apart)
            wrong = np.where(apart, u * self._jumps(beta) < 0, np.abs(u) > lam * (1 + 1e-11))
            if not wrong.any():
                break
            apart = apart ^ wrong
        return self._certify(lam, beta, u), not wrong.any()

    def _advance(
        self, beta: FloatArray, u: FloatArray, parts: FloatArray, room: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        """One step of Mehrotra's predictor and corrector."""
        solve = self._factor((parts / room).sum(axis=0))
        imbalance, jumps = self._imbalance(beta, u), self.D @ beta
        target = np.zeros_like(parts)
        for is_final in (False, True):
            step, du = solve(imbalance, jumps - (_SIDES * target / room).sum(axis=0))
            d_room = -_SIDES * du
            d_parts = (target - parts * d_room) / room - parts
            length = 1 / max(1.0, np.max(-d_parts / parts) / 0.995, np.max(-d_room / room) / 0.995)
            if not is_final:
                now, then = (
                    np.mean(parts * room),
                    np.mean((parts + length * d_parts) * (room + length * d_room)),
                )
                target = now * (then / now) ** 3 - d_parts * d_room
        return (
            beta + length * step,
            u + length * du,
            parts + length * d_parts,
            room + length * d_room,
        )

    def _solve_face(
        self, beta: FloatArray, u: FloatArray, apart: BoolArray
    ) -> tuple[FloatArray, FloatArray]:
        """Fuses the other rows exactly, and moves their u as little as that takes."""
        solve = self._factor(np.where(apart, np.inf, 0.0))
        for number in range(6):
            step, du = solve(
                self._imbalance(beta, u), self.D @ beta if number < 4 else self._jumps(beta)
            )
            beta, u = beta + step, u + du
        return np.where(np.abs(beta) > self._noise(beta) / 16, beta, 0), u

    def _df(self, apart: BoolArray) -> float:
        """The dimension that the fused rows leave free, less the part that the data do not see."""
        design, kept = self.design, np.flatnonzero(~apart)
        unit = sparse.diags_array(self.squared_lengths[kept] ** -0.5) @ self.D[kept]
        gram, fused = unit.T @ unit, sparse.csr_array(unit).sorted_indices()
        free = design.n_features - len(kept)
        # Rows that begin in different columns are independent, however ill-conditioned.
        if len(np.unique(fused.indices[fused.indptr[:-1]])) < len(kept):
            free = self._nullity(gram)
        if design.weights is not None and design.weights.all():
            return free
        return free - self._nullity(gram + self.hessian / self.unit)

    def _nullity(self, gram: Any) -> int:
        shifted = gram - 1e-10 * sparse.eye_array(gram.shape[0])
        if self.is_sparse:  # By the law of inertia, pivots have the signs of eigenvalues.
            return int(np.count_nonzero(_symmetric_lu(shifted).U.diagonal() < 0))
        dense = shifted.toarray() if sparse.issparse(shifted) else shifted
        return int(np.count_nonzero(np.linalg.eigvalsh(dense) < 0))
