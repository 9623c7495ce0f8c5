"""The optimum to 30 digits, by Newton's method in decimal arithmetic, for small problems.

It shares no code, no scaling and no rounding with the package, and it proves its own answer.
"""

from decimal import MAX_EMAX, MIN_EMIN, Decimal, localcontext

import numpy as np

DIGITS = 90
ZERO, ONE, INFINITY = Decimal(0), Decimal(1), Decimal("Infinity")
exact = np.vectorize(lambda value: Decimal(float(value)), otypes=[object])
exp = np.vectorize(Decimal.exp, otypes=[object])
log = np.vectorize(lambda value: value.ln() if value else ZERO, otypes=[object])


def unit_loss(family, y, eta):
    """Half the unit deviance, minus its derivative, and its second derivative."""
    if family == "gaussian":
        return (y - eta) ** 2 / 2, y - eta, np.full(len(y), ONE)
    mean = exp(eta)
    if family == "binomial":
        return log(1 + mean) - y * eta, y - mean / (1 + mean), mean / (1 + mean) ** 2
    if family == "poisson":
        return mean - y - y * (eta - log(y)), y - mean, mean
    return y / mean - 1 + eta - log(y), y / mean - 1, y / mean


def solve(matrix, right):
    """Gaussian elimination, for a positive definite matrix."""
    table = np.column_stack([matrix, right])
    for i in range(len(table)):
        table[i] = table[i] / table[i, i]
        others = np.arange(len(table)) != i
        table[others] -= np.outer(table[others, i], table[i])
    return table[:, -1]


class Problem:
    """The objective of `lasso`, with the intercept as a last column."""

    def __init__(
        self,
        X,
        y,
        lam,
        family="gaussian",
        l1_ratio=1.0,
        standardize=True,
        fit_intercept=True,
        sample_weight=None,
        penalty_factor=1.0,
        bounds=(-np.inf, np.inf),
    ):
        n, p = X.shape
        self.family, self.y = family, exact(y)
        self.X = exact(np.column_stack([X, np.ones(n)]))
        with localcontext(prec=DIGITS):
            w = exact(np.ones(n) if sample_weight is None else sample_weight)
            self.w = w / w.sum()
            variance = self.w @ (self.X - self.w @ self.X) ** 2
            is_scaled = (np.ptp(self.X, axis=0) > 0) & standardize
            scale = np.where(is_scaled, np.sqrt(variance), ONE)
            strength = Decimal(lam) * exact(np.r_[np.broadcast_to(penalty_factor, p), 0])
            self.l1 = strength * Decimal(l1_ratio) * scale
            self.l2 = strength * (1 - Decimal(l1_ratio)) * scale**2
        reach = np.inf if fit_intercept else 0
        self.lower = exact(np.r_[np.broadcast_to(bounds[0], p), -reach])
        self.upper = exact(np.r_[np.broadcast_to(bounds[1], p), reach])

    def objective(self, beta):
        with localcontext(prec=DIGITS, Emax=MAX_EMAX, Emin=MIN_EMIN):
            loss = self.w @ unit_loss(self.family, self.y, self.X @ beta)[0]
            return loss + self.l1 @ abs(beta) + self.l2 @ beta**2 / 2

    def minimize(self, beta):
        """From any start. It ends when the exact minimum of the quadratic model is no lower."""
        with localcontext(prec=DIGITS, Emax=MAX_EMAX, Emin=MIN_EMIN):
            value = self.objective(beta)
            for _ in range(200):
                _, residual, curvature = unit_loss(self.family, self.y, self.X @ beta)
                hessian = (self.X.T * (self.w * curvature)) @ self.X + np.diag(self.l2)
                gradient = (self.w * residual) @ self.X - self.l2 * beta
                step = self._minimize_model(hessian, gradient + hessian @ beta, beta) - beta
                if self.family == "gaussian" or step @ hessian @ step <= value * Decimal("1e-30"):
                    return beta + step
                while (lower := self.objective(beta + step)) > value:
                    step = step / 2
                beta, value = beta + step, lower
        raise AssertionError("the precise solve did not converge")

    def _minimize_model(self, hessian, linear, beta):
        """βᵀHβ/2 − linear·β plus the ℓ1 term, by the classical active-set method."""
        # This makes a trade between dependent columns a very long step, not an infinite one.
        hessian = hessian + np.diag(hessian.diagonal() * Decimal("1e-55") + Decimal("1e-200"))
        beta, sign = beta.copy(), np.where(beta < 0, -1, 1)
        free = (beta != 0) & (self.lower < beta) & (beta < self.upper)
        for _ in range(2000):
            slope = linear - hessian @ beta - sign * self.l1
            step = np.full(len(beta), ZERO)
            step[free] = solve(hessian[np.ix_(free, free)], slope[free])
            low = np.where((self.l1 > 0) & (sign > 0), ZERO, self.lower)
            high = np.where((self.l1 > 0) & (sign < 0), ZERO, self.upper)
            ends = np.where(step > 0, high, low)
            times = [
                (e - b) / s if s else INFINITY for e, b, s in zip(ends, beta, step, strict=True)
            ]
            if times[j := int(np.argmin(times))] < 1:
                beta = beta + times[j] * step
                beta[j], free[j] = ends[j], False
                continue
            beta = beta + step
            gradient = linear - hessian @ beta
            up = (gradient - np.where(beta >= 0, self.l1, -self.l1)) * (beta < self.upper)
            down = (-gradient - np.where(beta <= 0, self.l1, -self.l1)) * (beta > self.lower)
            noise = (abs(hessian) @ abs(beta) + abs(linear)) * Decimal("1e-50")
            violation = (np.maximum(up, down) - noise) * ~free
            if violation[j := int(np.argmax(violation))] <= 0:
                return beta
            free[j] = True
            sign[j] = sign[j] if beta[j] else 1 if up[j] > down[j] else -1
        raise AssertionError("the precise active-set method did not end")


def compare(fit, X, y, **options):
    """How far a fit's objective is above the minimum, as a share of that, and the optimal coef."""
    problem = Problem(X, y, float(fit.lam), **options)
    found = exact(np.r_[fit.coef, fit.intercept])
    best = problem.minimize(found)
    least = problem.objective(best)
    # An exact fit has no objective to speak of, but rounding leaves this much of y.
    rounding = Decimal("1e-20") * (problem.w @ problem.y**2 if problem.family == "gaussian" else 1)
    excess = problem.objective(found) - least
    # Nor can float64 hold the terms of a prediction to more than their last bit.
    with localcontext(Emax=MAX_EMAX, Emin=MIN_EMIN, prec=DIGITS):
        curvature = problem.w * unit_loss(problem.family, problem.y, problem.X @ best)[2]
    last_bit = curvature @ (abs(problem.X) @ abs(best) * Decimal(2) ** -52) ** 2
    is_exact = least <= 64**2 * last_bit
    excess -= last_bit * (64**2 if is_exact else 1)
    excess /= least + rounding
    return float(excess), best[:-1].astype(float)
