"""½ Σ wᵢ(yᵢ − b₀ − xᵢᵀβ)² + λ‖Dβ‖₁ in 200-digit arithmetic, by an active set on its dual."""

from decimal import Decimal, localcontext

import numpy as np
from exact_ridge import _exact, _solve

DIGITS = 200


def _box_minimum(H, g, low, high):
    """The u in [low, high] that minimizes ½uᵀHu − gᵀu, for a positive definite H."""
    u, free = 0 * g + high, np.zeros(len(g), bool)
    while True:
        slope = H @ u - g
        push = np.where(free, 0, np.where(u == high, slope, -slope))
        if push.max() <= Decimal("1e-90") * abs(g).max():
            return u
        free[np.argmax(push)] = True
        while free.any():
            step = _solve(H[np.ix_(free, free)], (g - H @ u)[free])[:, 0]
            ends = np.where(step > 0, high, low)
            room = np.array(
                [(e - v) / s if s else 2 for e, v, s in zip(ends, u[free], step, strict=True)]
            )
            u[free] += min(room.min(), 1) * step
            if room.min() > 1:
                break
            stopped = np.flatnonzero(free)[np.argmin(room)]
            u[stopped], free[stopped] = ends[np.argmin(room)], False


class ExactLasso:
    """D may hold Decimals. With `positive`, Dβ must not be negative."""

    def __init__(self, X, y, D, sample_weight=None, fit_intercept=True, positive=False):
        self.w = _exact(np.ones(len(y)) if sample_weight is None else sample_weight)
        self.X, self.y, self.positive = _exact(X), _exact(y), positive
        self.D = D if D.dtype == object else _exact(D)
        with localcontext(prec=DIGITS):
            if fit_intercept:
                self.X = self.X - self.w @ self.X / self.w.sum()
                self.y = self.y - self.w @ self.y / self.w.sum()
            gram = (self.X.T * self.w) @ self.X
            # Vanishing ridges make both the primal and the dual strictly convex.
            gram += np.diag(gram.diagonal() + gram.trace() * Decimal("1e-20")) * Decimal("1e-55")
            solved = _solve(gram, np.column_stack([self.y * self.w @ self.X, self.D.T]))
            self.least_squares, self.response = solved[:, 0], solved[:, 1:]
            self.H = self.D @ self.response
            self.H += np.diag(self.H.diagonal()) * Decimal("1e-100")

    def coef(self, lam):
        if lam == 0 and not self.positive:
            return self.least_squares
        with localcontext(prec=DIGITS):
            low = Decimal("-1e60") if self.positive else -Decimal(lam)
            dual = _box_minimum(self.H, self.D @ self.least_squares, low, Decimal(lam))
            return self.least_squares - self.response @ dual

    def objective(self, coef, lam):
        """At the best intercept."""
        coef = coef if coef.dtype == object else _exact(coef)
        with localcontext(prec=DIGITS):
            squares = self.w @ (self.y - self.X @ coef) ** 2
            return squares / 2 + Decimal(lam) * abs(self.D @ coef).sum()

    def miss(self, coef, lam):
        """How far the objective is above the least, as a share of that, beyond what the rounding of
        the coefficients explains."""
        best = self.coef(lam)
        with localcontext(prec=DIGITS):
            least = self.objective(best, lam)
            digit = abs(best) * Decimal(64 * np.finfo(float).eps)
            rounding = self.w @ (abs(self.X) @ digit) ** 2
            rounding += 2 * Decimal(lam) * (abs(self.D) @ digit).sum()
            if least < Decimal("1e-40") * (null := self.w @ self.y**2):
                rounding += Decimal("1e-20") * null  # an exact fit
            excess = self.objective(coef, lam) - least
            return float(max(excess - rounding, 0) / (least + rounding + Decimal("1e-300")))


def exact_differences(x, order):
    """Trend filtering's D."""
    D, x = _exact(np.diff(np.eye(len(x)), axis=0)), _exact(x)
    with localcontext(prec=DIGITS):
        for j in range(1, order + 1):
            D = np.diff(D * (j / (x[j:] - x[:-j]))[:, None], axis=0)
    return D
