"""The LARS paths by a QR factorization, for data whose cross-products have too few digits.

The residual is updated by projections, so its error does not grow with β or with the part of y that
is already fitted. The result is backward stable, as least squares by QR is.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from shrinkpath._core._native import KNOT
from shrinkpath._core.blocks import ALL
from shrinkpath._core.threads import check_cancelled
from shrinkpath._data.rows import Rows
from shrinkpath._input.moments import Sample
from shrinkpath._input.products import streamed_qr
from shrinkpath._methods.spectral.design import Columns, Scaling, make_design
from shrinkpath._methods.spectral.factorization import centre_targets
from shrinkpath._methods.spectral.linalg import column_rounding
from shrinkpath._methods.stepwise import TOLERANCE, Knots, Regression
from shrinkpath._types import EPS, BoolArray, FloatArray, IndexArray

_MOST_ELEMENTS = 2**27
_TIE = 1e-12  # A correlation within this share of its threshold has reached it.
# So that rounding cannot make features swap for ever, each may enter only so many times until λ
# falls by this share.
_MOST_ENTRIES, _PROGRESS = 16, 1e-9
_REFINEMENTS = 3
_LARGEST_ROUNDING = 1e3  # of a mixture of columns, over that of one


@dataclass(frozen=True)
class Rule:
    """Which path to follow."""

    method: str
    positive: bool


def is_affordable(regression: Regression) -> bool:
    """It takes a dense copy of a wide X, and as much as the Gram matrix for a tall one."""
    p = len(regression.design.gain)
    return regression.design.gram is not None or min(regression.n_rows, p) * p <= _MOST_ELEMENTS


class _LeastSquares(NamedTuple):
    """The loss as ‖t − Zβ‖², where t and the columns of Z have norm 1."""

    Z: FloatArray
    t: FloatArray
    factor: FloatArray  # a column's threshold over λ
    rounding: FloatArray  # the error in each column
    max_rank: int


def _least_squares(
    regression: Regression, rows: Rows, sample: Sample, positive: bool
) -> tuple[_LeastSquares, Columns]:
    """In at most p + 1 rows."""
    design, has_intercept = regression.design, regression.fit_intercept
    penalty_factor = np.ones(len(design.gain))
    penalty_factor[design.later_twins(negated=not positive)] = np.inf
    columns = Columns.of(
        design.moments, Scaling(regression.standardize, has_intercept, penalty_factor)
    )
    scaled = make_design(rows.features, sample, columns)
    targets = centre_targets(rows.observations.y, sample, has_intercept)[1]
    if scaled.n_rows > scaled.width + 1:
        blocks = ((block, targets[part]) for part, block in scaled.row_blocks())
        triangle, rotated, outside = streamed_qr(blocks, scaled.width, 1)
        Z, t = np.pad(triangle, ((0, 1), (0, 0))), np.r_[rotated[:, 0], np.sqrt(outside)]
    else:
        Z, t = scaled.block(ALL, ALL), targets[:, 0]
    Z /= columns.norm
    share, sizes = column_rounding(columns.norm, columns.magnitude, max(len(sample), scaled.width))
    rounding, max_rank = share * sizes / columns.norm, len(sample) - has_intercept
    t = t / regression.response.size
    return _LeastSquares(Z, t, 1 / columns.norm, rounding, max_rank), columns


class _Factor:
    """The active columns as QR."""

    def __init__(self, n_rows: int) -> None:
        self.Q, self.R = np.empty((n_rows, 0)), np.empty((0, 0))

    def split(self, vectors: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The coordinates in Q, and the rest. The second pass makes that orthogonal to rounding."""
        coordinates = self.Q.T @ vectors
        rest = vectors - self.Q @ coordinates
        correction = self.Q.T @ rest
        return coordinates + correction, rest - self.Q @ correction

    def solve(self, coordinates: FloatArray) -> FloatArray:
        if self.R.size == 0:
            return coordinates
        return linalg.solve_triangular(self.R, coordinates, check_finite=False)

    def append(self, column: FloatArray) -> None:
        coordinates, rest = self.split(column)
        length, size = np.linalg.norm(rest), len(self.R)
        R = np.zeros((size + 1, size + 1), order="F")
        R[:size, :size], R[:size, size], R[size, size] = self.R, coordinates, length
        self.Q, self.R = np.vstack([self.Q.T, rest / length]).T, R

    def delete(self, position: int) -> None:
        Q, R, size = self.Q, self.R, len(self.R) - 1
        if position < size:
            Q, R = linalg.qr_delete(Q, R, position, which="col", check_finite=False)
        self.Q, self.R = Q[:, :size], R[:size, :size]


class _Homotopy:
    """Each piece heads for least squares on the active columns. The place a share t of the way
    along it is given as the odds t/(1 − t), which keep their digits at both ends. Ties are taken
    one at a time, as pieces of length zero."""

    def __init__(self, data: _LeastSquares, rule: Rule) -> None:
        n, p = data.Z.shape
        self.data, self.rule, self.qr = data, rule, _Factor(n)
        self.active = np.empty(0, dtype=np.int64)
        self.beta, self.sign, self.n_entries = np.zeros((3, p))
        self.residual, self.correlation = data.t, data.t @ data.Z
        self.excused = np.zeros(p)  # what rounding explains of a resting column's violation
        self.delta = np.empty(0)
        self.lam = float(np.max(self._size(self.correlation) / data.factor, initial=0.0))
        self._turn()

    def _size(self, correlation: FloatArray) -> FloatArray:
        return correlation if self.rule.positive else np.abs(correlation)

    def _noise(self, beta: FloatArray) -> float:
        """The error of t − Zβ."""
        return min(8 * EPS * (1 + float(np.abs(beta).sum())), TOLERANCE)

    def _remove(self, position: int) -> None:
        self.sign[self.active[position]] = 0
        self.active, self.delta = np.delete(self.active, position), np.delete(self.delta, position)
        self.qr.delete(position)

    def _turn(self) -> None:
        """Find Δ. Lawson and Hanson's inner loop rests the features that may not move that way."""
        while True:
            coordinates, self.last_residual = self.qr.split(self.residual)
            trial, sign = self.qr.solve(coordinates), self.sign[self.active]
            is_blocked = (sign * trial <= 0) & (self.rule.method != "lar")
            if self.rule.method == "lasso":
                is_blocked &= self.beta[self.active] == 0
            if not is_blocked.any():
                break
            blocked = np.flatnonzero(is_blocked)
            before, after = np.maximum(sign * self.delta, 0)[blocked], (sign * trial)[blocked]
            shares = before / np.maximum(before - after, 1e-300)
            self.delta += shares.min() * (trial - self.delta)
            self._remove(int(blocked[np.argmin(shares)]))
        self.delta, self.fall = trial, self.qr.Q @ coordinates
        self.last_beta = self.beta.copy()
        self.last_beta[self.active] += trial

    def _next_drop(self) -> float:
        """The odds at which a lasso coefficient reaches zero."""
        beyond = -self.sign * self.last_beta
        crosses = (beyond > self._noise(self.last_beta)) & (self.rule.method == "lasso")
        return float(np.min(np.abs(self.beta[crosses]) / beyond[crosses], initial=np.inf))

    def _next_entry(self, last: FloatArray, latest: float) -> tuple[float, int] | None:
        """The odds and the feature, from the correlations at the end of the piece."""
        if len(self.active) >= self.data.max_rank:
            return None
        threshold, excess = self.lam * self.data.factor, self._size(last)
        gap = threshold - np.sign(last) * self.correlation
        gap[gap <= _TIE * threshold] = 0
        may_enter = (excess > 0) & (self.sign == 0) & (self.n_entries < _MOST_ENTRIES)
        odds = np.divide(gap, excess, out=np.full(len(gap), np.inf), where=may_enter)
        candidates = np.flatnonzero(odds < latest)
        candidates = candidates[np.argsort(odds[candidates], kind="stable")]
        count = 1
        while candidates.size:
            tried, candidates = candidates[:count], candidates[count:]
            if (is_new := self._adds_to_fit(tried, excess[tried])).any():
                feature = int(tried[np.argmax(is_new)])
                return float(odds[feature]), feature
            count *= 8
        return None

    def _adds_to_fit(self, features: IndexArray, excess: FloatArray) -> BoolArray:
        """Whether each column has a direction of its own, and the residual has a part along it."""
        rounding = self.data.rounding
        coordinates, rest = self.qr.split(self.data.Z[:, features])
        distance = np.linalg.norm(rest, axis=0)
        # A mixture of the active columns inherits their errors.
        mixtures = self.qr.solve(coordinates)
        inherited = np.linalg.norm(mixtures * rounding[self.active, None], axis=0)
        is_dependent = distance <= np.hypot(rounding[features], inherited)
        is_idle = np.abs(self.last_residual @ rest) <= distance * self._noise(self.last_beta)
        # A column that is far from the active ones is no rounding error, however singular they are.
        is_excused = is_idle | (is_dependent & (distance <= _LARGEST_ROUNDING * rounding[features]))
        self.excused[features] = np.maximum(self.excused[features], 2 * excess * is_excused)
        return ~(is_dependent | is_idle)

    def advance(self, lambda_min: float) -> FloatArray:
        """Go to the end of the present piece and turn. Returns the signs along that piece."""
        last, signs = self.last_residual @ self.data.Z, self.sign.copy()
        end = (self.lam - lambda_min) / lambda_min if lambda_min else np.inf
        odds = min(end, self._next_drop())
        if (entry := self._next_entry(last, odds)) is not None:
            odds = entry[0]
        if odds > 0:
            self._move(odds)
            lam = min(self.lam / (1 + odds), np.nextafter(self.lam, 0))
            self.lam = lambda_min if odds == end else max(lam, lambda_min)
        if entry is not None:
            feature = entry[1]
            self.qr.append(self.data.Z[:, feature])
            self.active, self.delta = np.append(self.active, feature), np.append(self.delta, 0.0)
            self.sign[feature] = np.sign(last[feature])
            self.n_entries[feature] += 1
        self._turn()
        return signs

    def _move(self, odds: float) -> None:
        share, rest = odds / (1 + odds) if odds < np.inf else 1.0, 1 / (1 + odds)
        noise = self._noise(self.beta)
        self.beta[self.active] += share * self.delta
        self.residual = self.last_residual + rest * self.fall
        self.correlation = self.residual @ self.data.Z
        if self.rule.method == "lasso":
            sign = self.sign[self.active]
            is_zero = sign * self.beta[self.active] <= noise + 8 * EPS * share * np.abs(self.delta)
            dropped = np.flatnonzero(is_zero & (sign * self.delta < 0))
            self.beta[self.active[dropped]] = 0
            for position in dropped[::-1].tolist():
                self._remove(position)
        if self.rule.method == "lar":
            self._refine()
        self.delta *= rest
        if odds > _PROGRESS:
            self.n_entries[:] = 0

    def _refine(self) -> None:
        """LAR's β may come back from afar, with the rounding errors of its largest values."""
        for _ in range(_REFINEMENTS):
            drift = self.data.t - self.data.Z @ self.beta - self.residual
            if np.linalg.norm(drift) <= self._noise(self.beta):
                return
            self.beta[self.active] += self.qr.solve(self.qr.split(drift)[0])

    def certify(self, signs: FloatArray) -> tuple[float, float, bool]:
        """The deviance ratio, `kkt` and `converged`, given the signs of the last piece.

        The conditions must hold at the projected residual r, but for the columns' rounding. That
        makes β exact for the response Zβ + r, which must be t to within √tol·‖r‖ or its rounding.
        """
        Z, threshold = self.data.Z, self.lam * self.data.factor
        if self.rule.method == "lasso":
            signs = np.sign(self.beta)

        def violations(c: FloatArray) -> FloatArray:
            return np.where(signs, np.abs(c - signs * threshold), self._size(c) - threshold)

        real_residual, size = self.data.t - Z @ self.beta, np.linalg.norm(self.residual)
        allowed = TOLERANCE * threshold + self.data.rounding * size + self.excused
        drift = np.linalg.norm(real_residual - self.residual)
        exact = 8 * self._noise(self.beta)
        converged = np.linalg.norm(real_residual) <= exact or (
            (violations(self.correlation) <= allowed).all()
            and drift <= max(np.sqrt(TOLERANCE) * size, exact)
        )
        unit = np.where(threshold > 0, np.minimum(threshold, 1), 1)
        kkt = np.max(violations(real_residual @ Z) / unit, initial=0.0)
        return 1 - float(real_residual @ real_residual), float(kkt), bool(converged)


def lars_by_qr(
    regression: Regression,
    rows: Rows,
    sample: Sample,
    rule: Rule,
    lambda_min: float,
    max_steps: int,
) -> Knots:
    """What the kernel returns."""
    data, columns = _least_squares(regression, rows, sample, rule.positive)
    design, size, used = regression.design, regression.response.size, columns.used
    # From β to the coefficients of the kernel's columns, which need not be centred.
    units = size / (columns.norm * columns.divisor * design.gain[used])
    mean = (regression.leftover_mean * design.gain)[used] * (design.gram is None)
    homotopy, stop = _Homotopy(data, rule), lambda_min / size
    signs, shown = np.zeros(len(used)), np.inf
    knots, features, values, events, n_values = [], [], [], [], 0
    while True:
        support, lam = np.flatnonzero(homotopy.beta), homotopy.lam
        features.append(used[support])
        values.append(homotopy.beta[support] * units[support])
        n_values += len(support)
        ratio, kkt, converged = homotopy.certify(signs)
        # Knots must differ, also after this product is rounded.
        shown = lambda_min if lam <= stop else min(lam * size, np.nextafter(shown, 0))
        intercept = -mean[support] @ values[-1]
        knots.append((shown, intercept, ratio, kkt, converged, converged, n_values))
        if lam <= stop or len(knots) > max_steps:
            break
        before = signs
        while homotopy.lam == lam:
            check_cancelled()
            signs = homotopy.advance(stop)
        events += [(len(knots) - 1, used[j], signs[j]) for j in np.flatnonzero(signs != before)]
    changes = np.array(events, dtype=np.int64).reshape(-1, 3)
    return np.array(knots, dtype=KNOT), np.concatenate(features), np.concatenate(values), changes
