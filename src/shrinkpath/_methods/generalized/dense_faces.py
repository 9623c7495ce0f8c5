"""Faces of the exact path for any D and any design, of any rank."""

from typing import Any

import numpy as np
from scipy.linalg.blas import dger

from shrinkpath._core import lapack
from shrinkpath._core.threads import check_cancelled
from shrinkpath._methods.generalized.design import Design, orthogonalize
from shrinkpath._methods.generalized.graph_prox import GraphProx
from shrinkpath._methods.generalized.homotopy import FUSED, IDLE, Faces, Line
from shrinkpath._types import EPS, BoolArray, FloatArray

_DEPENDENT = 1e-11  # a unit row this close to the span of others lies in it
_STALE = 1e-7  # a correction this large shows that the updates have lost too many digits
_MARGIN = 100  # for the errors that updates leave in the basis
_STRETCHED = 1e3  # a direction this much longer than its fit implies is ill-determined
_UNEVEN = 1e6  # columns this far apart in size are scaled before they are mixed
_SLIGHT_SNAP, _HARMLESS_SNAP = 64 * EPS, 1e-6  # of the terms of the fit, and of the residual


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

    def __init__(self, D: Any, design: Design, prox: GraphProx | None = None) -> None:
        super().__init__(D.shape[0])
        self.design, self.prox = design, prox
        self.rows = D.toarray()
        self.D = self.rows if self.rows.size < 2**15 + 8 * D.nnz else D
        self.transposed = self.D.T
        self.row_lengths = _lengths(self.rows)
        self.column_lengths = np.sqrt(design.metric)
        self.fused = self._independent_rows()
        self.face.state[:] = IDLE
        self.face.state[self.fused] = FUSED
        self._rebuild()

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
        mixing, fits = orthogonalize(self.design.combine(free), np.abs(free) @ self.design.blur)
        Z = mixing @ free
        self.basis = np.ascontiguousarray(np.vstack([Y - (self.design.combine(Y) @ fits.T) @ Z, Z]))
        self.updates = 0

    def move(self, row: int, state: int) -> None:
        if state != FUSED:
            self._release(self.fused.index(row))
        elif not self._fuse(row):
            state = IDLE
        self.face.state[row] = state
        self.updates += 1

    def _fuse(self, row: int) -> bool:
        count = len(self.fused)
        Y, Z = self.basis[:count], self.basis[count:]
        reach = Z @ self.rows[row]
        length = np.linalg.norm(reach)
        if length == 0:
            return False
        # A reflection leaves only the first row of Z with a jump in this row.
        first = -np.copysign(length, reach[0])
        reach[0] -= first
        _subtract_outer(Z, reach, (2 / (reach @ reach)) * (reach @ Z))
        Z[0] /= first
        _subtract_outer(Y, Y @ self.rows[row], Z[0])
        self.fused.append(row)
        return True

    def _release(self, place: int) -> None:
        last = len(self.fused) - 1
        self.basis[[place, last]] = self.basis[[last, place]]
        self.fused[place] = self.fused[last]
        self.fused.pop()
        freed, Z = self.basis[last], self.basis[last + 1 :]
        freed -= (Z @ self.design.correlate(self.design.combine(freed))) @ Z
        fit = self.design.combine(freed)
        length = np.linalg.norm(fit)
        if length <= 8 * EPS * len(fit) * (np.abs(freed) @ self.design.blur):
            self._rebuild()
            return
        freed /= length
        Y = self.basis[:last]
        _subtract_outer(Y, Y @ self.design.correlate(fit / length), freed)

    def solve(self) -> Line:
        design, dual, fused = self.design, self.face.dual, np.array(self.fused, dtype=np.intp)
        Y, Z = self.basis[: len(fused)], self.basis[len(fused) :]
        dual[0], dual[1] = 0, np.where(self.face.state == IDLE, 0, self.face.state)
        beta = np.zeros((2, design.n_features))
        for attempt in range(3):
            parts = self._imbalance(beta)[1] @ self.basis.T
            step = parts[:, len(fused) :] @ Z
            if attempt:
                step -= (self.D @ beta.T)[fused].T @ Y
            beta += step
            dual[:, fused] += parts[:, : len(fused)]
            if attempt == 1 and (_lengths(step) <= 1e-13 * _lengths(beta)).all():
                break
            if (
                attempt == 1
                and self.updates > 8
                and (_lengths(step) > _STALE * _lengths(beta)).any()
            ):
                self._rebuild()
                return self.solve()

        size = np.linalg.norm(design.b) + np.abs(beta[0]) @ self.column_lengths
        self._clear_dual_noise(beta[0], size)
        self.face.jump[:] = self._jumps(beta, step, size)

        residuals, imbalance = self._imbalance(beta)
        defect = _lengths(imbalance @ Z.T) + _lengths(imbalance / self.column_lengths)
        return Line(beta, float(residuals[0] @ residuals[0]), tuple(defect))

    def _clear_dual_noise(self, beta: FloatArray, size: float) -> None:
        """At λ = 0 a fused row's dual is the product of its row of Y's fit with the residual.

        Rounding moves the residual by ε·size, and the fit by ε times the terms that make it. The
        second bound is far smaller if the fit or the residual is what cancellation left.
        """
        design, dual, fused = self.design, self.face.dual[0], np.array(self.fused, dtype=np.intp)
        Y = self.basis[: len(fused)]
        terms, values = np.abs(Y) @ design.blur, np.abs(dual[fused])
        suspects = np.flatnonzero((values <= 8 * EPS * size * terms) & (values > 0))
        if suspects.size:
            residual = np.linalg.norm(design.b - design.combine(beta)) + 8 * EPS * size
            noise = size * _lengths(design.combine(Y[suspects])) + residual * terms[suspects]
            dual[fused[suspects[values[suspects] <= _MARGIN * 8 * EPS * noise]]] = 0

    def _jumps(self, beta: FloatArray, step: FloatArray, size: float) -> FloatArray:
        """Dβ, with zeros where it is within the error that rounding and the last step imply."""
        Z, jump = self.basis[len(self.fused) :], (self.D @ beta.T).T
        last_digits = np.outer(64 * EPS * _lengths(beta), self.row_lengths)
        blur = 8 * _lengths(step)
        blur[0] += 8 * EPS * size * np.linalg.norm(Z) / np.sqrt(max(len(Z), 1))
        noise = last_digits + np.outer(blur, self.row_lengths)
        # That error may lie along a direction which hardly moves this row.
        suspects = np.flatnonzero(((np.abs(jump) <= noise) & (np.abs(jump) > last_digits)).any(0))
        if suspects.size and _lengths(Z).max(initial=0) * self.column_lengths.max() > _STRETCHED:
            fit_error = 8 * _lengths(self.design.combine(step))
            fit_error[0] += 8 * EPS * size
            own = np.outer(fit_error, _lengths(self.rows[suspects] @ Z.T))
            noise[:, suspects] = np.minimum(noise[:, suspects], last_digits[:, suspects] + own)
        return np.where(np.abs(jump) > noise, jump, 0)

    def _imbalance(self, beta: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The residual, and Aᵀr − Dᵀu."""
        check_cancelled()
        residuals = -self.design.combine(beta)
        residuals[0] += self.design.b
        return residuals, self.design.correlate(residuals) - (self.transposed @ self.face.dual.T).T

    def df(self, apart: BoolArray) -> float:
        Z = self.basis[len(self.fused) :]
        touching = ~apart & (self.face.state != FUSED)
        if len(Z) == 0 or not touching.any():
            return len(Z)
        unit = self.rows[touching] / self.row_lengths[touching, None]
        values = np.linalg.svdvals(unit @ (Z / _lengths(Z)[:, None]).T)
        return len(Z) - int(np.count_nonzero(values > 100 * _DEPENDENT))

    def snap(self, beta: FloatArray, apart: BoolArray) -> FloatArray:
        if self.prox is None:
            return beta
        snapped, lengths = self.prox.snap(beta, apart), self.column_lengths
        # A change that is slight beside the largest coefficient may be large in a large column.
        change, slight = np.abs(snapped - beta) @ lengths, _SLIGHT_SNAP * (np.abs(beta) @ lengths)
        if change <= slight:
            return snapped
        residual = np.linalg.norm(self.design.b - self.design.combine(beta))
        moved = np.linalg.norm(self.design.combine(snapped - beta))
        return snapped if moved <= _HARMLESS_SNAP * residual + slight else beta
