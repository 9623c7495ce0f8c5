"""The optimality conditions of the elastic net in plain NumPy, sharing no code with the package."""

import numpy as np
from scipy import sparse

EPS = np.finfo(float).eps


def violation(
    X,
    y,
    lam,
    coef,
    intercept,
    *,
    l1_ratio=1.0,
    standardize=True,
    fit_intercept=True,
    sample_weight=None,
    offset=None,
    penalty_factor=None,
    bounds=None,
):
    """The Gaussian certificate as the manual defines it, less what rounding alone explains."""
    X = np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=float)
    n, p = X.shape
    w = np.full(n, 1 / n) if sample_weight is None else sample_weight / np.sum(sample_weight)
    y = y if offset is None else y - offset
    X, y, w = X[w > 0], y[w > 0], w[w > 0]
    factor = np.broadcast_to(1.0 if penalty_factor is None else penalty_factor, p)
    lower, upper = (np.broadcast_to(b, p) for b in bounds or (-np.inf, np.inf))
    assert (lower <= coef).all() and (coef <= upper).all()
    assert not coef[np.isinf(factor)].any()

    mean = X[0] + w @ (X - X[0])
    sd = np.where(np.ptp(X, axis=0) == 0, 1.0, np.sqrt(w @ (X - mean) ** 2))
    Z, target = (X - mean, y - w @ y) if fit_intercept else (X, y)
    residual = target - Z @ coef
    sigma = np.sqrt(w @ target**2) or 1.0
    size = np.sqrt(w @ Z**2)
    if fit_intercept:
        terms = np.abs(mean) @ np.abs(coef) + abs(w @ y) + sigma + size @ np.abs(coef)
        assert abs(w @ y - mean @ coef - intercept) <= 1e-9 * sigma + 256 * EPS * terms
        residual -= w @ residual
    else:
        assert intercept == 0

    kept = np.isfinite(factor)
    scale = sd if standardize else np.ones(p)
    threshold = lam * l1_ratio * np.where(kept, factor, 0) * scale
    gradient = (w * residual) @ Z - lam * (1 - l1_ratio) * np.where(
        kept, factor, 0
    ) * scale**2 * coef
    up = np.where(coef < upper, gradient - np.where(coef >= 0, threshold, -threshold), 0)
    down = np.where(coef > lower, -gradient - np.where(coef <= 0, threshold, -threshold), 0)
    floor = 64 * EPS * size * (sigma + size @ np.abs(coef))
    unit = np.where(threshold > 0, np.minimum(threshold, sd * sigma), sd * sigma)
    return np.max(((np.maximum(up, down) - floor) / unit)[kept], initial=0.0)


def worst_violation(X, y, path, **options):
    points = zip(path.lambdas, path.coef, path.intercept, strict=True)
    return max(violation(X, y, lam, coef, b0, **options) for lam, coef, b0 in points)


def assert_optimal(X, y, path, tol=1e-9, **options):
    assert path.converged.all()
    assert worst_violation(X, y, path, **options) <= tol
