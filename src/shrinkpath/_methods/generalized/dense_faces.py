"""Faces of the exact path for any D and any X, of any rank."""

from typing import Any

import numpy as np
from scipy.linalg.blas import dger

from shrinkpath._core import lapack
from shrinkpath._core.threads import check_cancelled
from shrinkpath._methods.generalized.graph_prox import GraphProx
from shrinkpath._methods.generalized.homotopy import FUSED, IDLE, Faces, FaceSolution
from shrinkpath._methods.generalized.least_squares import LeastSquares, orthogonalize
from shrinkpath._types import EPS, BoolArray, FloatArray, IndexArray

_DEPENDENT = 1e-11  # a unit row this close to the span of others lies in it
_STALE = 1e-7  # a correction this large shows that the updates have lost too many digits
_MARGIN = 100  # for the errors that updates leave in the basis
_STRETCHED = 1e3  # a direction this much longer than its fit implies is ill-determined
_UNEVEN = 1e6  # columns this far apart in size are scaled before they are mixed
_SLIGHT_SNAP = 64 * EPS  # of the terms of the fit
_HARMLESS_SNAP = 1e-6  # of the residual
_FRESH = 8  # with no more updates than this, a new basis would be no better


def _lengths(rows: FloatArray) -> FloatArray:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))


def _inverse_and_null_space(rows: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Y with rows·Yᵀ = I, and an orthonormal basis of what the rows take to zero."""
    count = len(rows)
    Q, R = np.linalg.qr(rows.T, mode="complete")
    return lapack.solve_triangle(R[:count], Q[:, :count].T), Q[:, count:].T


def _subtract_outer(rows: FloatArray, left: FloatArray, right: FloatArray) -> None:
    if rows.size:
        dger(-1.0, right, left, a=rows.T, overwrite_a=True)


class DenseFaces(Faces):
    """Keeps a basis of the coefficients that splits each face's equations in two.

    Its first rows, Y, go with the fused rows: D_fused·Yᵀ = I. The others, Z, span what those leave
    free, and their fits are orthonormal and orthogonal to Y's. So for a gradient g the solution is
    β = ZᵀZg and the dual is Yg. A direction that neither A nor D sees is left out. Along the path
    no other direction without curvature comes free, so p > n needs no ridge.
    """

    def __init__(self, D: Any, loss: LeastSquares, prox: GraphProx | None = None) -> None:
        super().__init__(D.shape[0])
        self.loss = loss
        self.prox = prox
        self.rows = D.toarray()
        self.D = self.rows if self.rows.size < 2**15 + 8 * D.nnz else D
        self.transposed = self.D.T
        self.row_lengths = _lengths(self.rows)
        self.column_lengths = np.sqrt(loss.metric)
        self.fused = self._independent_rows()
        self.face.state[:] = IDLE
        self.face.state[self.fused] = FUSED
        self._rebuild()

    def _split_basis(self) -> tuple[FloatArray, FloatArray]:
        """Y and Z."""
        return self.basis[: len(self.fused)], self.basis[len(self.fused) :]

    def _independent_rows(self) -> list[int]:
        if len(self.rows) == 0:
            return []
        unit = self.rows / self.row_lengths[:, None]
        pivots, order = lapack.pivoted_qr(unit.T)
        return order[: np.count_nonzero(np.abs(pivots) > _DEPENDENT)].tolist()

    def _rebuild(self) -> None:
        lengths = self.column_lengths
        if lengths.max() <= _UNEVEN * lengths.min():
            Y, free = _inverse_and_null_space(self.rows[self.fused])
        else:
            # In the units of X, every free direction would be drowned by the largest column.
            order = np.argsort(lengths)
            parts = _inverse_and_null_space(self.rows[self.fused][:, order] / lengths[order])
            Y, free = (part[:, np.argsort(order)] / lengths for part in parts)
        mixing, fits = orthogonalize(self.loss.times(free), np.abs(free) @ self.loss.rounding_scale)
        Z = mixing @ free
        self.basis = np.ascontiguousarray(np.vstack([Y - (self.loss.times(Y) @ fits.T) @ Z, Z]))
        self.updates = 0

    def move(self, row: int, state: int) -> None:
        if state != FUSED:
            self._release(self.fused.index(row))
        elif not self._fuse(row):
            state = IDLE
        self.face.state[row] = state
        self.updates += 1

    def _fuse(self, row: int) -> bool:
        Y, Z = self._split_basis()
        normal = Z @ self.rows[row]
        length = np.linalg.norm(normal)
        if length == 0:
            return False
        # A reflection leaves only the first row of Z with a jump in this row.
        first = -np.copysign(length, normal[0])
        normal[0] -= first
        _subtract_outer(Z, normal, (2 / (normal @ normal)) * (normal @ Z))
        Z[0] /= first
        _subtract_outer(Y, Y @ self.rows[row], Z[0])
        self.fused.append(row)
        return True

    def _release(self, place: int) -> None:
        last = len(self.fused) - 1
        self.basis[[place, last]] = self.basis[[last, place]]
        self.fused[place] = self.fused[last]
        self.fused.pop()
        Y = self.basis[:last]
        freed = self.basis[last]
        Z = self.basis[last + 1 :]
        freed -= (Z @ self.loss.transposed_times(self.loss.times(freed))) @ Z
        fit = self.loss.times(freed)
        length = np.linalg.norm(fit)
        if length <= 8 * EPS * len(fit) * (np.abs(freed) @ self.loss.rounding_scale):
            self._rebuild()
            return
        freed /= length
        _subtract_outer(Y, Y @ self.loss.transposed_times(fit / length), freed)

    def solve(self) -> FaceSolution:
        """By one solve, and one or two steps of iterative refinement."""
        fused = np.array(self.fused, dtype=np.intp)
        Y, Z = self._split_basis()
        dual = self.face.dual
        dual[0] = 0
        dual[1] = np.where(self.face.state == IDLE, 0, self.face.state)
        beta = np.zeros((2, self.loss.n_features))
        for attempt in range(3):
            parts = self._dual_residual(beta)[1] @ self.basis.T
            step = parts[:, len(fused) :] @ Z
            if attempt:
                step -= (self.D @ beta.T)[fused].T @ Y
            beta += step
            dual[:, fused] += parts[:, : len(fused)]
            if attempt != 1:
                continue
            if (_lengths(step) <= 1e-13 * _lengths(beta)).all():
                break
            if self.updates > _FRESH and (_lengths(step) > _STALE * _lengths(beta)).any():
                self._rebuild()
                return self.solve()

        size = np.linalg.norm(self.loss.b) + np.abs(beta[0]) @ self.column_lengths
        self._clear_dual_noise(fused, beta[0], size)
        self.face.jump[:] = self._jumps(beta, step, size)

        residuals, dual_residual = self._dual_residual(beta)
        defect = _lengths(dual_residual @ Z.T) + _lengths(dual_residual / self.column_lengths)
        return FaceSolution(beta, float(residuals[0] @ residuals[0]), tuple(defect))

    def _clear_dual_noise(self, fused: IndexArray, beta: FloatArray, size: float) -> None:
        """At λ = 0 a fused row's dual is the product of its row of Y's fit with the residual.

        Rounding moves the residual by ε·size, and the fit by ε times the terms that make it. The
        second bound is far smaller if the fit or the residual is what cancellation left.
        """
        dual = self.face.dual[0]
        Y, _ = self._split_basis()
        terms = np.abs(Y) @ self.loss.rounding_scale
        values = np.abs(dual[fused])
        suspects = np.flatnonzero((values <= 8 * EPS * size * terms) & (values > 0))
        if suspects.size:
            residual = np.linalg.norm(self.loss.residual(beta)) + 8 * EPS * size
            noise = size * _lengths(self.loss.times(Y[suspects])) + residual * terms[suspects]
            dual[fused[suspects[values[suspects] <= _MARGIN * 8 * EPS * noise]]] = 0

    def _jumps(self, beta: FloatArray, step: FloatArray, size: float) -> FloatArray:
        """Dβ, with zeros where it is within the error that rounding and the last step imply."""
        _, Z = self._split_basis()
        jump = (self.D @ beta.T).T
        last_digits = np.outer(64 * EPS * _lengths(beta), self.row_lengths)
        error = 8 * _lengths(step)
        error[0] += 8 * EPS * size * np.linalg.norm(Z) / np.sqrt(max(len(Z), 1))
        noise = last_digits + np.outer(error, self.row_lengths)
        # That error may lie along a direction which hardly moves this row.
        suspects = np.flatnonzero(((np.abs(jump) <= noise) & (np.abs(jump) > last_digits)).any(0))
        if suspects.size and _lengths(Z).max(initial=0) * self.column_lengths.max() > _STRETCHED:
            fit_error = 8 * _lengths(self.loss.times(step))
            fit_error[0] += 8 * EPS * size
            own = np.outer(fit_error, _lengths(self.rows[suspects] @ Z.T))
            noise[:, suspects] = np.minimum(noise[:, suspects], last_digits[:, suspects] + own)
        return np.where(np.abs(jump) > noise, jump, 0)

    def _dual_residual(self, beta: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The residual, and Aᵀr − Dᵀu."""
        check_cancelled()
        residuals = -self.loss.times(beta)
        residuals[0] += self.loss.b
        gradients = self.loss.transposed_times(residuals)
        return residuals, gradients - (self.transposed @ self.face.dual.T).T

    def df(self, has_jump: BoolArray) -> float:
        _, Z = self._split_basis()
        touching = ~has_jump & (self.face.state != FUSED)
        if len(Z) == 0 or not touching.any():
            return len(Z)
        unit = self.rows[touching] / self.row_lengths[touching, None]
        values = np.linalg.svdvals(unit @ (Z / _lengths(Z)[:, None]).T)
        return len(Z) - int(np.count_nonzero(values > 100 * _DEPENDENT))

    def snap(self, beta: FloatArray, has_jump: BoolArray) -> FloatArray:
        if self.prox is None:
            return beta
        snapped = self.prox.snap(beta, has_jump)
        # A change that is slight beside the largest coefficient may be large in a large column.
        slight = _SLIGHT_SNAP * (np.abs(beta) @ self.column_lengths)
        if np.abs(snapped - beta) @ self.column_lengths <= slight:
            return snapped
        residual = np.linalg.norm(self.loss.residual(beta))
        moved = np.linalg.norm(self.loss.times(snapped - beta))
        return snapped if moved <= _HARMLESS_SNAP * residual + slight else beta
