"""The LARS paths of ‖t − Zβ‖², from an updated QR factorization of the active columns.

It follows the pieces as csrc/lars/state.h describes. The residual is updated by projections, so its
error does not grow with β or with the part of t that is already fitted. The result is backward
stable, as least squares by QR is.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shrinkpath._core._native import GRADIENT_FLOOR, GRADIENT_NOISE
from shrinkpath._core.updated_qr import UpdatedQR
from shrinkpath._types import EPS, BoolArray, FloatArray, IndexArray

_NOISE = 2 * GRADIENT_NOISE  # of a residual, per unit of size, as in the kernel
_TIE = 1e-12  # A correlation within this share of its threshold has reached it.
# So that rounding cannot make features swap for ever, each may enter only so many times until λ
# falls by this share.
_MOST_ENTRIES = 16
_PROGRESS = 1e-9
_REFINEMENTS = 3  # of LAR's β at a knot
_LARGEST_ROUNDING = 1e3  # of a combination of columns, over that of one


@dataclass(frozen=True)
class Rule:
    """Which path to follow."""

    method: str
    positive: bool


class Reduced(NamedTuple):
    """Least squares in at most p + 1 rows, where t and the columns of Z have norm 1."""

    Z: FloatArray
    t: FloatArray
    factor: FloatArray  # a column's threshold over λ
    rounding: FloatArray  # the error in each column
    max_rank: int


class _Entry(NamedTuple):
    odds: float
    feature: int


class QRHomotopy:
    """Each piece heads for least squares on the active columns, whose β and residual are `final`.

    The place a share s of the way along it is given as the odds s/(1 − s), which keep their digits
    at both ends. Ties are taken one at a time, as pieces of length zero.
    """

    def __init__(self, data: Reduced, rule: Rule, tol: float) -> None:
        n, p = data.Z.shape
        self.data = data
        self.rule = rule
        self.tol = tol
        self.qr = UpdatedQR(n)
        self.active = np.empty(0, dtype=np.int64)
        self.delta = np.empty(0)
        self.beta = np.zeros(p)
        self.sign = np.zeros(p)
        self.n_entries = np.zeros(p)
        self.residual = data.t
        self.correlation = data.t @ data.Z
        self.excused = np.zeros(p)  # what rounding explains of a resting column's violation
        self.ignores_noise = True  # whether a column stays out if it fits only noise by itself
        self.lam = float(np.max(self._magnitude(self.correlation) / data.factor, initial=0.0))
        self._turn()

    def advance(self, lambda_min: float) -> FloatArray:
        """Goes to the end of the present piece and turns. Returns the signs along that piece."""
        signs = self.sign.copy()
        final = self.final_residual @ self.data.Z
        end = (self.lam - lambda_min) / lambda_min if lambda_min else np.inf
        odds = min(end, self._next_drop())
        entry = self._next_entry(final, odds)
        if entry is None and odds == end and self.ignores_noise and self._fit_more_together(final):
            self.ignores_noise = False
            entry = self._next_entry(final, odds)
        if entry is not None:
            odds = entry.odds
        if odds > 0:
            self._move(odds)
            lam = min(self.lam / (1 + odds), np.nextafter(self.lam, 0))
            self.lam = lambda_min if odds == end else max(lam, lambda_min)
        if entry is not None:
            self._add(entry.feature, np.sign(final[entry.feature]))
        self._turn()
        return signs

    def certify(self, signs: FloatArray) -> tuple[float, float, bool]:
        """The deviance ratio, `kkt` and `converged`, given the signs of the last piece.

        The conditions must hold at the projected residual r, but for the columns' rounding. That
        makes β exact for the response Zβ + r, which must be t to within √tol·‖r‖ or its rounding.
        """
        threshold = self.lam * self.data.factor
        if self.rule.method == "lasso":
            signs = np.sign(self.beta)

        def violations(c: FloatArray) -> FloatArray:
            return np.where(signs, np.abs(c - signs * threshold), self._magnitude(c) - threshold)

        length = np.linalg.norm(self.residual)
        allowed = self.tol * threshold + self.data.rounding * length + self.excused
        is_stationary = (violations(self.correlation) <= allowed).all()
        actual = self.data.t - self.data.Z @ self.beta
        floor = self._noise(self.beta) * (GRADIENT_FLOOR / _NOISE)
        is_close = np.linalg.norm(actual - self.residual) <= max(np.sqrt(self.tol) * length, floor)
        square = float(actual @ actual)
        converged = square <= floor**2 or (is_stationary and is_close)
        unit = np.where(threshold > 0, np.minimum(threshold, 1), 1)
        kkt = np.max(violations(actual @ self.data.Z) / unit, initial=0.0)
        return 1 - square, float(kkt), bool(converged)

    def _magnitude(self, correlation: FloatArray) -> FloatArray:
        return correlation if self.rule.positive else np.abs(correlation)

    def _noise(self, beta: FloatArray) -> float:
        """The error of t − Zβ."""
        return min(_NOISE * (1 + float(np.abs(beta).sum())), self.tol)

    def _add(self, feature: int, sign: float) -> None:
        self.qr.append(self.data.Z[:, feature])
        self.active = np.append(self.active, feature)
        self.delta = np.append(self.delta, 0.0)
        self.sign[feature] = sign
        self.n_entries[feature] += 1

    def _remove(self, position: int) -> None:
        self.qr.delete(position)
        self.sign[self.active[position]] = 0
        self.active = np.delete(self.active, position)
        self.delta = np.delete(self.delta, position)

    def _turn(self) -> None:
        """Finds Δ. Lawson and Hanson's inner loop rests the features that may not move that way."""
        while True:
            inside = self.qr.split(self.residual)[0]
            trial = self.qr.solve(inside)
            sign = self.sign[self.active]
            is_blocked = (sign * trial <= 0) & (self.rule.method != "lar")
            if self.rule.method == "lasso":
                is_blocked &= self.beta[self.active] == 0
            if not is_blocked.any():
                break
            blocked = np.flatnonzero(is_blocked)
            before = np.maximum(sign * self.delta, 0)[blocked]
            after = (sign * trial)[blocked]
            shares = before / np.maximum(before - after, 1e-300)
            self.delta += shares.min() * (trial - self.delta)
            self._remove(int(blocked[np.argmin(shares)]))
        self.delta = trial
        # Rotating the whole residual there and back would build up Q's error from knot to knot.
        basis = self.qr.q[:, : len(inside)]
        self.fit_delta = basis @ inside
        rest = self.residual - self.fit_delta
        self.final_residual = rest - basis @ (rest @ basis)
        self.final_coordinates = self.qr.split(self.final_residual)[1]
        self.final_beta = self.beta.copy()
        self.final_beta[self.active] += trial
        self.final_noise = self._noise(self.final_beta)

    def _next_drop(self) -> float:
        """The odds at which a lasso coefficient reaches zero."""
        if self.rule.method != "lasso":
            return np.inf
        beyond = -self.sign * self.final_beta
        crosses = beyond > self.final_noise
        return float(np.min(np.abs(self.beta[crosses]) / beyond[crosses], initial=np.inf))

    def _next_entry(self, final: FloatArray, latest: float) -> _Entry | None:
        """The first before the odds `latest`, from the final correlations."""
        if len(self.active) >= self.data.max_rank:
            return None
        threshold = self.lam * self.data.factor
        gap = threshold - np.sign(final) * self.correlation
        gap[gap <= _TIE * threshold] = 0
        excess = self._magnitude(final)
        may_enter = (excess > 0) & (self.sign == 0) & (self.n_entries < _MOST_ENTRIES)
        odds = np.divide(gap, excess, out=np.full(len(gap), np.inf), where=may_enter)
        candidates = np.flatnonzero(odds < latest)
        candidates = candidates[np.argsort(odds[candidates], kind="stable")]
        # Nearly always the first will do. Otherwise there may be many, so the batches grow.
        count = 1
        while candidates.size:
            tried = candidates[:count]
            is_new = self._adds_to_fit(tried, excess[tried])
            if is_new.any():
                feature = int(tried[np.argmax(is_new)])
                return _Entry(float(odds[feature]), feature)
            candidates = candidates[count:]
            count *= 8
        return None

    def _adds_to_fit(self, features: IndexArray, excess: FloatArray) -> BoolArray:
        """Whether each column has a direction of its own, and the residual has a part along it."""
        rounding = self.data.rounding
        inside, outside = self.qr.split(self.data.Z[:, features])
        distance = np.linalg.norm(outside, axis=0)
        # A combination of the active columns inherits their errors.
        inherited = np.linalg.norm(self.qr.solve(inside) * rounding[self.active, None], axis=0)
        is_dependent = distance <= np.hypot(rounding[features], inherited)
        noise = self.final_noise
        if not self.ignores_noise and np.linalg.norm(self.final_residual) > noise:
            noise = EPS * float(np.linalg.norm(self.final_residual))
        fits_noise = np.abs(self.final_coordinates @ outside) <= distance * noise
        # A column that is far from the active ones is no rounding error, however singular they are.
        is_near = distance <= _LARGEST_ROUNDING * rounding[features]
        is_excused = fits_noise | (is_dependent & is_near)
        self.excused[features] = np.maximum(self.excused[features], 2 * excess * is_excused)
        return ~(is_dependent | fits_noise)

    def _fit_more_together(self, final: FloatArray) -> bool:
        """Whether the columns whose final correlations are noise still explain a part of the
        residual, as two near-duplicates may although neither does alone."""
        features = np.flatnonzero((self.sign == 0) & (np.abs(final) <= 2 * self.final_noise))
        length = np.linalg.norm(self.final_residual)
        negligible = max(np.sqrt(self.tol) * length, self.final_noise * (GRADIENT_FLOOR / _NOISE))
        if features.size < 2 or length <= negligible:
            return False
        outside = self.qr.split(self.data.Z[:, features])[1] / self.data.rounding[features]
        directions, sizes, _ = np.linalg.svd(outside, full_matrices=False)
        is_real = sizes > np.sqrt(len(features))
        return bool(np.linalg.norm(self.final_coordinates @ directions[:, is_real]) > negligible)

    def _move(self, odds: float) -> None:
        share = odds / (1 + odds) if odds < np.inf else 1.0
        rest = 1 / (1 + odds)
        noise = self._noise(self.beta) + _NOISE * share * np.abs(self.delta)
        self.beta[self.active] += share * self.delta
        self.residual = self.final_residual + rest * self.fit_delta
        self.correlation = self.residual @ self.data.Z
        if self.rule.method == "lasso":
            sign = self.sign[self.active]
            is_dropped = (sign * self.beta[self.active] <= noise) & (sign * self.delta < 0)
            self.beta[self.active[is_dropped]] = 0
            for position in np.flatnonzero(is_dropped)[::-1].tolist():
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
