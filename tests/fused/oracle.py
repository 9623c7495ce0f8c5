"""Answers that owe nothing to shrinkpath."""

import warnings
from decimal import Decimal, localcontext

import numpy as np
from scipy import linalg, optimize


def incidence(edges, n, strength=None, sparsity=0.0):
    edges = np.asarray(edges, dtype=int).reshape(-1, 2)
    D = np.eye(n)[edges[:, 0]] - np.eye(n)[edges[:, 1]]
    if strength is not None:
        D *= np.asarray(strength)[:, None]
    return np.vstack([D, sparsity * np.eye(n)]) if sparsity else D


def grid_edges(shape):
    nodes = np.arange(np.prod(shape)).reshape(shape)
    sides = [(np.delete(nodes, -1, a), np.delete(nodes, 0, a)) for a in range(len(shape))]
    return np.vstack([np.c_[low.ravel(), high.ravel()] for low, high in sides])


def differences(x, order):
    D = np.diff(np.eye(len(x)), axis=0)
    for j in range(1, order + 1):
        D = np.diff((j / (x[j:] - x[:-j]))[:, None] * D, axis=0)
    return D


def objective(y, D, lam, beta, X=None, w=None, intercept=0.0):
    beta = np.ravel(beta)
    residual = np.ravel(y) - intercept - (beta if X is None else X @ beta)
    return np.sum((1 if w is None else w) * residual**2) / 2 + lam * np.abs(D @ beta).sum()


def least_objective(y, D, lam, X=None, w=None, fit_intercept=False):
    """The objective of cvxpy's solution."""
    import cvxpy as cp  # It takes seconds to import.

    beta, intercept = cp.Variable(D.shape[1]), cp.Variable()
    residual = np.ravel(y) - (beta if X is None else X @ beta) - fit_intercept * intercept
    loss = cp.sum_squares(cp.multiply(1 if w is None else np.sqrt(w), residual)) / 2
    problem = cp.Problem(cp.Minimize(loss + (lam * cp.norm1(D @ beta) if D.shape[0] else 0)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        problem.solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
    return objective(y, D, lam, beta.value, X, w, fit_intercept * (intercept.value or 0.0))


def _fused_rows(D, beta, y):
    size = max(np.abs(beta).max(), 1e-3 * np.abs(y).max())
    return np.abs(D @ beta) <= 1e-11 * size * np.abs(D).sum(axis=1)


def violation(y, D, fit, X=None, w=None):
    """How far Xᵀr is from λ times the subdifferential of ‖Dβ‖₁, relative to the data."""
    y, beta = np.ravel(y), fit.coef.ravel()
    X, w = np.eye(len(y)) if X is None else X, np.ones(len(y)) if w is None else w
    D = D[D.any(axis=1)]
    fused = _fused_rows(D, beta, y)
    rest = X.T @ (w * (y - fit.intercept - X @ beta))
    rest -= fit.lam * D[~fused].T @ np.sign(D[~fused] @ beta)
    scale = np.abs(X.T).dot(w * np.abs(y)).max() or 1.0
    if fused.any() and fit.lam > 0:
        lengths = linalg.norm(D[fused], axis=1)
        rows, bound = D[fused].T / lengths, fit.lam * lengths / scale
        u = optimize.lsq_linear(rows, rest / scale, (-bound, bound), "bvls", 1e-14, max_iter=999).x
        rest -= scale * rows @ u
    return np.abs(rest).max() / scale


def degrees_of_freedom(y, D, fit, X=None):
    rows = D[_fused_rows(D, fit.coef.ravel(), y)]
    free = linalg.null_space(rows) if len(rows) else np.eye(D.shape[1])
    return np.linalg.matrix_rank(free if X is None else X @ free, 1e-9) if free.size else 0


class _ExactTrend:
    """Trend filtering's dual in decimal arithmetic."""

    def __init__(self, y, x, w, order, lam):
        y, x, w = (np.array([Decimal(float(v)) for v in a]) for a in (y, x, w))
        self.y, self.w, self.lam = y, np.where(w == 0, Decimal("1e-45"), w), Decimal(float(lam))
        D = np.full((len(y), 1), Decimal(1))  # row j covers the points from j on
        for j in range(order + 1):
            D = D * (j / (x[j:] - x[:-j]))[:, None] if j else D
            pad = np.full(len(D) - 1, Decimal(0))
            D = np.c_[pad, D[1:]] - np.c_[D[:-1], pad]
        self.D, self.width = D, order + 2

    def primal(self, u):
        """β and Dβ."""
        beta = self.y.copy()
        for a in range(self.width):
            beta[a : a + len(u)] -= self.D[:, a] * u / self.w[a : a + len(u)]
        return beta, sum(self.D[:, a] * beta[a : a + len(u)] for a in range(self.width))

    def dual(self, signs):
        """The u that is ±λ where the signs are, and leaves no jump in the other rows."""
        D, width = self.D, self.width

        def product(i, j):
            if j >= i + width:
                return Decimal(0)
            return np.sum(D[i, j - i :] * D[j, : width - j + i] / self.w[j : i + width])

        u, free = self.lam * signs.astype(int).astype(object), np.flatnonzero(signs == 0)
        band = [[product(i, j) for j in free[a : a + width]] for a, i in enumerate(free)]
        u[free] = _solve_banded(band, self.primal(u)[1][free])
        return u


def exact_trend(y, x, w, order, lam, signs):
    """β on the face with these signs of Dβ, and its relative duality gap, to 90 digits."""
    with localcontext(prec=90):
        problem = _ExactTrend(y, x, w, order, lam)
        u, lam = problem.dual(signs), problem.lam
        beta, jumps = problem.primal(u)
        squares, penalty = np.sum(problem.w * (problem.y - beta) ** 2), lam * np.abs(jumps).sum()
        share = lam / max(lam, np.abs(u).max())
        gap = (1 - share) ** 2 * squares / 2 + penalty - share * np.sum(u * jumps)
        return beta.astype(float), float(gap / (squares / 2 + penalty))


def exact_trend_optimum(y, x, w, order, lam, guess):
    """The solution, by an active set on the dual in 150 digits. The guess only saves rounds."""
    if lam == 0:
        return y
    D = differences(x, order)
    signs = np.sign(D @ guess) * (abs(D @ guess) > 1e-14 * abs(D) @ abs(guess))
    with localcontext(prec=150):
        problem = _ExactTrend(y, x, w, order, lam)
        bound, u = problem.lam, None
        while True:
            target = problem.dual(signs)
            u = target.clip(-bound, bound) if u is None else u
            if (outside := np.flatnonzero(abs(target) > bound * (1 + Decimal("1e-60")))).size:
                walls = np.array([bound.copy_sign(value) for value in target[outside]])
                shares = (walls - u[outside]) / (target - u)[outside]
                u, first = u + shares.min() * (target - u), shares == shares.min()
                signs[outside[first]] = np.sign(walls[first].astype(float))
                continue
            u, (beta, jumps) = target, problem.primal(target)
            objections = -signs * jumps.astype(float)
            if objections.max() <= 1e-50 * abs(y).max():
                return beta.astype(float)
            signs[objections.argmax()] = 0


def _solve_banded(band, right):
    """For a symmetric matrix whose row a is band[a] from the diagonal on."""
    for a, row in enumerate(band):
        for b in range(1, len(row)):
            right[a + b] -= row[b] / row[0] * right[a]
            for c in range(b, len(row)):
                band[a + b][c - b] -= row[b] / row[0] * row[c]
    for a, row in reversed(list(enumerate(band))):
        right[a] = (right[a] - sum(row[b] * right[a + b] for b in range(1, len(row)))) / row[0]
    return right
