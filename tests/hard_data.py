"""Data on which a small gradient proves little."""

import numpy as np

KINDS = "years", "twins", "heavy rows", "heavy weights", "dominant column", "offset", "units"


def year_powers(rng, n=500, degree=4):
    year = rng.integers(1990, 2021, n).astype(float)
    t = (year - 2005) / 15
    return year[:, None] ** np.arange(1, degree + 1), np.cos(4 * t) + t + 0.3 * rng.normal(size=n)


def hard_regression(rng, kind, n, p):
    """X, y and the weights or None. The optimum is within float64's reach."""
    X, noise, weights = rng.normal(size=(n, p)), rng.normal(size=n), None
    y = X[:, :3].sum(axis=1) + noise
    few = rng.choice(n, rng.integers(1, 4), replace=False)
    if kind == "years":
        degree = min(p, rng.integers(2, 5))
        X[:, :degree], trend = year_powers(rng, n, degree)
        y = trend + X[:, degree : degree + 2].sum(axis=1)
    elif kind == "twins":
        X[:, -1] = X[:, 0] + 10 ** -rng.uniform(4, 10) * (noise + rng.normal(size=n))
    elif kind == "heavy rows":
        size = 10 ** rng.uniform(4, 9)
        X[few] = size * (rng.normal(size=(len(few), p)) if rng.random() < 0.5 else 1)
        y[few] = size
    elif kind == "heavy weights":
        weights = np.ones(n)
        weights[few] = 10 ** rng.uniform(6, 16)
    elif kind == "dominant column":
        y += 10 ** rng.uniform(4, 10) * X[:, 0]
    elif kind == "offset":
        y += 10 ** rng.uniform(6, 12)
    elif kind == "units":
        X = (X + 10 ** rng.uniform(0, 4, p)) * 10 ** rng.uniform(-4, 4, p)
    return X, y, weights


def hard_signal(rng, kind, n):
    """x, y and the weights or None."""
    x, weights = np.arange(float(n)), None
    y = rng.normal(size=n) + 3 * (x > n / 2)
    if kind == "years":
        x = 1990.0 + np.cumsum(rng.integers(1, 4, n))
        y += x ** rng.integers(4)
    elif kind == "twins":
        x[3] = x[2] + 10 ** -rng.uniform(4, 9)
    elif kind == "heavy rows":
        y[rng.integers(n)] = 10 ** rng.uniform(4, 11)
    elif kind == "heavy weights":
        weights = np.ones(n)
        weights[rng.choice(n, 2)] = 10 ** rng.uniform(6, 16)
    elif kind == "dominant column":
        y += 10 ** rng.uniform(4, 10) * x
    elif kind == "offset":
        y += 10 ** rng.uniform(6, 12)
    elif kind == "units":
        x, y = 1.7e9 + 86400 * x, y * 10 ** rng.uniform(-8, 8)
    return x, y, weights
