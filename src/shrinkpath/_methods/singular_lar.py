"""LAR once more, for columns that are dependent to within rounding.

LAR cannot drop a near-duplicate, and then the kernel's Cholesky factor has no digits left. Here the
active columns are orthogonalized, each with a row of its own that adds a ridge at rounding level.
That keeps β finite, and moves no correlation by more than the certificate's floor.
"""

import numpy as np
from scipy import linalg

from shrinkpath._core._native import KNOT
from shrinkpath._core.lapack import pivoted_cholesky, solve_triangle
from shrinkpath._core.threads import check_cancelled
from shrinkpath._methods.degrees_of_freedom import weighted_columns
from shrinkpath._methods.stepwise import TOLERANCE, Knots, Regression
from shrinkpath._types import EPS, FloatArray, IndexArray

_MOST_ELEMENTS = 2**27
_RIDGE = 8 * EPS
_NOISE, _FLOOR, _FLOOR_CAP = 16 * EPS, 64 * EPS, 1e-6  # the last two as in the kernel


def is_affordable(regression: Regression) -> bool:
    """It takes a dense copy of X."""
    design = regression.design
    return design.sample is None or len(design.sample) * len(design.gain) <= _MOST_ELEMENTS


def _least_squares(regression: Regression, usable: IndexArray) -> tuple[FloatArray, FloatArray]:
    """Z and t whose plain squared error is the loss, with t of length 1."""
    design, size = regression.design, regression.response.size
    if design.sample is None:
        assert design.gram is not None
        gain, kept = np.r_[design.gain[usable], 1 / size], np.r_[usable, -1]
        gram = design.gram[np.ix_(kept, kept)] * gain * gain[:, None]
        factor, pivots = pivoted_cholesky(gram, _RIDGE)
        rows = solve_triangle(factor, gram[pivots], transposed=True)
        return rows[:, :-1], rows[:, -1]
    columns, root = weighted_columns(design, usable), np.sqrt(design.sample.shares)
    columns = columns if isinstance(columns, np.ndarray) else columns.toarray()
    columns -= np.outer(root, (regression.leftover_mean * design.gain)[usable])
    assert regression.response.null_residual is not None
    return columns, regression.response.null_residual / (root * size)


class _Walk:
    """The residual is updated by projections, so its error does not grow with β."""

    def __init__(self, Z: FloatArray, t: FloatArray, factor: FloatArray) -> None:
        self.Z, self.t, self.factor = Z, t, factor
        self.residual, self.basis = t.copy(), np.empty((0, len(t)))
        self.triangle, self.fitted = np.empty((0, 0)), np.empty(0)
        self.active: list[int] = []
        self.sign = np.zeros(len(factor))
        self.lam = float(np.max(np.abs(t @ Z) / factor))

    def enter(self, feature: int, sign: float) -> None:
        basis = np.pad(self.basis, ((0, 0), (0, 1)))
        column = np.r_[self.Z[:, feature], np.zeros(len(basis)), np.sqrt(_RIDGE)]
        self.triangle = np.pad(self.triangle, (0, 1))
        for _ in range(2):
            parts = basis @ column
            column -= parts @ basis
            self.triangle[:-1, -1] += parts
        self.triangle[-1, -1] = length = np.linalg.norm(column)
        self.basis = np.vstack([basis, column / length])
        self.residual, self.fitted = np.r_[self.residual, 0], np.r_[self.fitted, 0]
        self.active.append(feature)
        self.sign[feature] = sign

    def coefficients(self, fitted: FloatArray) -> FloatArray:
        return linalg.solve_triangular(self.triangle, fitted) if self.active else fitted

    def advance(self, lambda_min: float) -> None:
        """Go to the end of the present piece, and let in the feature that ends it."""
        n, parts = len(self.t), self.basis @ self.residual
        fall = parts @ self.basis
        now, last = np.array([self.residual[:n], (self.residual - fall)[:n]]) @ self.Z
        last[self.active] = 0
        gap = np.maximum(self.lam * self.factor - np.sign(last) * now, 0)
        gap[gap <= 1e-12 * self.lam * self.factor] = 0
        # The share of λ that is left when each feature enters.
        rests = np.abs(last) / np.maximum(gap + np.abs(last), 1e-300)
        entering = int(np.argmax(rests))
        noise = _NOISE * (1 + np.abs(self.coefficients(self.fitted + parts)).sum())
        is_last = np.abs(last).max() <= noise or rests[entering] * self.lam <= lambda_min
        rest = lambda_min / self.lam if is_last else float(rests[entering])
        rest = 1.0 if rest > 1 - 4 * EPS and not is_last else rest  # Knots must differ.
        self.residual = (self.residual - fall) + rest * fall
        self.fitted += (1 - rest) * parts
        self.lam = lambda_min if is_last else rest * self.lam
        if not is_last:
            self.enter(entering, np.sign(last[entering]))

    def certify(self, beta: FloatArray) -> tuple[float, float, bool]:
        """The deviance ratio, `kkt` and `converged`, from the real residual."""
        residual, threshold = self.t - self.Z[:, self.active] @ beta, self.lam * self.factor
        c = residual @ self.Z
        excess = np.where(self.sign, np.abs(c - self.sign * threshold), np.abs(c) - threshold)
        relative = excess / np.where(threshold > 0, np.minimum(threshold, 1), 1)
        floor = min(_FLOOR * (1 + np.abs(beta).sum()), _FLOOR_CAP)
        passes = (relative <= TOLERANCE) | (excess <= floor)
        return 1 - float(residual @ residual), max(relative.max(), 0), bool(passes.all())


def singular_lar(regression: Regression, lambda_min: float, max_steps: int) -> Knots:
    """What the kernel returns for LAR."""
    design, size, factor = regression.design, regression.response.size, regression.factor
    factor[design.later_twins(negated=True)] = 0
    usable = np.flatnonzero(factor)
    walk = _Walk(*_least_squares(regression, usable), factor[usable])
    mean = (regression.leftover_mean * design.gain)[usable] * (design.gram is None)
    points, features, values, events = [], [], [], list[tuple[int, int, float]]()
    end, stop, n_values = False, lambda_min / size, 0
    while not end:
        check_cancelled()
        beta, lam = walk.coefficients(walk.fitted), walk.lam
        used = np.array(walk.active, dtype=np.int64)[beta != 0]
        features.append(usable[used])
        values.append(size * beta[beta != 0])
        n_values += len(used)
        intercept = -mean[used] @ values[-1]
        shown = lambda_min if lam <= stop else lam * size
        points.append((shown, intercept, *walk.certify(beta), n_values))
        end = lam <= stop or len(points) > max_steps
        while not end and walk.lam == lam:
            moving = walk.active[len(events) :]
            events += [(len(points) - 1, int(usable[j]), float(walk.sign[j])) for j in moving]
            walk.advance(stop)
    knots = np.array(points, dtype=KNOT)
    changes = np.array(events, dtype=np.int64).reshape(-1, 3)
    return knots, np.concatenate(features), np.concatenate(values), changes
