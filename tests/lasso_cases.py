"""Seeded designs on which lasso solvers are known to fail, and random options to go with them."""

import numpy as np
from scipy.linalg import hadamard


def regression(rng, n, p, correlation=0.0, noise=1.0):
    X = np.sqrt(1 - correlation) * rng.normal(size=(n, p))
    X += np.sqrt(correlation) * rng.normal(size=(n, 1))
    return X, X[:, :5] @ np.arange(1.0, 6.0)[: min(p, 5)] + noise * rng.normal(size=n)


def _copies(rng, n, p):
    return rng.normal(size=(n, p // 3 + 1))[:, rng.integers(0, p // 3 + 1, p)]


def _spectra(rng, n, p):
    bands = np.exp(-20 * (np.linspace(0, 1, p) - rng.random((6, 1))) ** 2)
    return rng.random((n, 6)) @ bands + 10.0 ** -rng.integers(2, 8) * rng.normal(size=(n, p))


def _near_copies(gap):
    return lambda rng, n, p: _copies(rng, n, p) + gap * rng.normal(size=(n, p))


DESIGNS = {
    "gaussian": lambda rng, n, p: rng.normal(size=(n, p)),
    "duplicates": _copies,
    "negated": lambda rng, n, p: _copies(rng, n, p) * rng.choice([1, -1, 2], p),
    **{f"near {gap:g}": _near_copies(gap) for gap in (1e-4, 1e-6, 1e-8, 1e-10, 1e-12)},
    "dummies": lambda rng, n, p: np.hstack(
        [np.eye(4)[rng.integers(0, 4, n)] for _ in range(p // 4 + 1)]
    ),
    "binary": lambda rng, n, p: (rng.random((n, p)) < 0.3).astype(float),
    "hadamard": lambda rng, n, p: np.hstack([hadamard(32), np.eye(32)])[:, : max(p, 2)],
    "vandermonde": lambda rng, n, p: np.vander(rng.random(n), min(p, 25) + 1),
    "spectra": _spectra,
    "collinear": lambda rng, n, p: 0.01 * rng.normal(size=(n, p)) + rng.normal(size=(n, 1)),
    "low rank": lambda rng, n, p: rng.normal(size=(n, 3)) @ rng.normal(size=(3, p)),
    "heavy tails": lambda rng, n, p: rng.standard_cauchy((n, p)),
    "counts": lambda rng, n, p: rng.poisson(0.08, (n, p)).astype(float),
}


def response(rng, X):
    """Sometimes noiseless, and sometimes whole numbers, which make exact ties."""
    if rng.random() < 0.2:
        return np.round(rng.normal(size=len(X)))
    signal = X[:, :3] @ rng.integers(1, 3, min(X.shape[1], 3))
    return signal + rng.choice([0, 0.1, 1]) * rng.normal(size=len(X))


def random_options(rng, n, p):
    weights = rng.random(n) ** rng.choice([1, 6]) * (rng.random(n) > 0.1)
    weights[0] = 1
    lower = -rng.random(p) * (rng.random(p) > 0.3)
    choices = {
        "l1_ratio": rng.choice([0, 0.01, 0.1, 0.5, 0.99]),
        "standardize": False,
        "fit_intercept": False,
        "sample_weight": weights,
        "offset": rng.normal(size=n),
        "penalty_factor": rng.choice([0, 0.5, 1, 1, 1, 1, 2, np.inf], p),
        "bounds": [(0, np.inf), (-0.3, 0.5), (lower, rng.random(p))][rng.integers(3)],
    }
    return {name: value for name, value in choices.items() if rng.random() < 0.25}
