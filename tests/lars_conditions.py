"""What defines the three LARS paths, in plain NumPy, and designs on which they are hard."""

import numpy as np
from scipy import linalg, sparse

EPS = np.finfo(float).eps
METHODS = ("lasso", "lar", "stagewise")


def worst_violation(
    X,
    y,
    path,
    method="lasso",
    positive=False,
    standardize=True,
    fit_intercept=True,
    sample_weight=None,
):
    """The largest relative violation at any knot, beyond what rounding alone explains."""
    X = np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=float)
    w = np.ones(len(y)) if sample_weight is None else sample_weight
    X, y, w = X[w > 0], y[w > 0], w[w > 0] / w.sum()
    mean = X[0] + w @ (X - X[0])
    sd = np.where(np.ptp(X, axis=0) == 0, 1.0, np.sqrt(w @ (X - mean) ** 2))
    Z, target = (X - mean, (y - y[0]) - w @ (y - y[0])) if fit_intercept else (X, y)
    coef, lambdas = path.coef, path.lambdas
    assert (np.diff(lambdas) < 0).all() and not coef[0].any()
    assert not positive or (coef >= 0).all()

    residual = target - coef @ Z.T
    if fit_intercept:
        residual -= (residual @ w)[:, None]
    correlation = (residual * w) @ Z
    size, sigma = np.sqrt(w @ Z**2), np.sqrt(w @ target**2) or 1.0
    threshold = lambdas[:, None] * (sd if standardize else np.ones_like(sd))
    excess = (correlation if positive else np.abs(correlation)) - threshold
    change = np.diff(coef, axis=0)
    if method == "lasso" or (positive and method == "lar"):
        excess = np.where(coef != 0, np.abs(correlation - np.sign(coef) * threshold), excess)
        assert (np.sign(coef[:-1]) * np.sign(coef[1:]) >= 0).all()
    else:
        for ends in (slice(None, -1), slice(1, None)):
            direction = np.sign(change if method == "stagewise" else correlation[ends])
            gap = np.abs(correlation[ends] - direction * threshold[ends])
            excess[ends] = np.where(change != 0, np.maximum(gap, excess[ends]), excess[ends])
    floor = 64 * EPS * np.outer(sigma + np.abs(coef) @ size, size)
    unit = np.where(threshold > 0, np.minimum(threshold, sd * sigma), sd * sigma)
    return np.max((excess - floor) / unit, initial=0.0)


def assert_flags_only_beyond_float64(X, y, path):
    """A knot may go uncertified only where the terms of its fit are 1e9 times y's spread."""
    terms = np.abs(path.coef) @ np.sqrt((X * X).sum(axis=0))
    assert (terms[~path.converged] >= 1e9 * np.linalg.norm(y - y.mean())).all()


def _near_duplicates(distance):
    def design(rng, n, p):
        half = rng.standard_normal((n, (p + 1) // 2))
        return np.hstack([half, half + distance * rng.standard_normal(half.shape)])

    return design


def _copies(rng, n, p):
    base = rng.standard_normal((n, max(p // 3, 1)))
    return np.hstack([base, -base, 3 * base, base])


def _one_hot(rng, n, p):
    return np.hstack([np.eye(4)[rng.integers(4, size=n)] for _ in range(max(p // 4, 1))])


def _hadamard(rng, n, p):
    rows = linalg.hadamard(2 ** int(np.log2(n))).astype(float)
    return np.hstack([rows, np.eye(len(rows))])[:, :p]


def _spectra(rng, n, p):
    bumps = np.exp(-(((np.linspace(0, 1, p) - rng.random((12, 1))) / 0.2) ** 2))
    return rng.random((n, 12)) @ bumps + 1e-5 * rng.standard_normal((n, p))


DESIGNS = {
    "gaussian": lambda rng, n, p: rng.standard_normal((n, p)),
    "copies": _copies,
    **{f"twins 1e-{k}": _near_duplicates(10.0**-k) for k in (4, 6, 8, 10, 12)},
    "one-hot": _one_hot,
    "binary": lambda rng, n, p: (rng.random((n, p)) < 0.2).astype(float),
    "hadamard": _hadamard,
    "vandermonde": lambda rng, n, p: np.vander(rng.random(n), min(p, 25), increasing=True),
    "spectra": _spectra,
    "low rank": lambda rng, n, p: rng.standard_normal((n, 5)) @ rng.standard_normal((5, p)),
    "repeated rows": lambda rng, n, p: rng.standard_normal((n, p))[np.arange(n) // 2],
    "scales": lambda rng, n, p: rng.standard_normal((n, p)) * 10.0 ** rng.uniform(-8, 11, p),
}


def random_case(name, seed):
    """X, y and options: tall or wide, with a noisy, a noiseless or a tied response."""
    rng = np.random.default_rng(seed)
    n, p = [(8, 6), (40, 12), (16, 40), (30, 200), (64, 60)][seed % 5]
    X = DESIGNS[name](rng, n, p)
    exact = X[:, :3].sum(axis=1)
    responses = exact + rng.standard_normal(len(X)), exact, rng.integers(3, size=len(X)) * 1.0
    options = {
        "positive": rng.random() < 0.2,
        "standardize": rng.random() < 0.6,
        "fit_intercept": rng.random() < 0.7,
        "sample_weight": 1.0 * rng.integers(1, 4, len(X)) if rng.random() < 0.3 else None,
    }
    return sparse.csc_array(X) if rng.random() < 0.3 else X, responses[seed % 3], options
