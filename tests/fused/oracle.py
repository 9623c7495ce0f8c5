"""Answers that owe nothing to shrinkpath."""

import warnings

import cvxpy as cp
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
