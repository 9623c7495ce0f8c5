"""Data for the tests of moments, and the comparison with a fit from rows."""

import warnings
from functools import partial

import numpy as np
from numpy.testing import assert_allclose

import shrinkpath as sp

METHODS = {
    "lasso": partial(sp.lasso_path, n_lambdas=30),
    "net": partial(sp.lasso_path, l1_ratio=0.4, n_lambdas=30),
    "lars": sp.lars_path,
    "stagewise": partial(sp.stagewise_path, step=0.02),
    "ridge": partial(sp.ridge_path, n_lambdas=30),
}


def regression(n=600, p=8, mean=0.0, seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, p)) + rng.normal(size=(n, 1))) * rng.uniform(0.5, 3, p)
    y = X[:, :3] @ [1.0, -2.0, 0.5] + 2 * rng.normal(size=n)
    return X + mean, y + mean


def gathered(X, y, weights=None, folds=None, cuts=(1, 70, 70, 333)):
    """Uneven chunks: one has a single row, and one has none."""
    moments = sp.Moments()
    for rows in np.split(np.arange(len(y)), cuts):
        own = [None if values is None else values[rows] for values in (weights, folds)]
        moments.update(X[rows], y[rows], sample_weight=own[0], fold=own[1])
    return moments


def assert_close(found, expected, tolerance=1e-8):
    assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def assert_same_path(found, expected):
    assert found.converged.all()
    for name in ("index", "coef", "intercept", "df", "deviance_ratio"):
        assert_close(getattr(found, name), getattr(expected, name))


def assert_same_tuning(found, expected):
    assert_allclose(found.score, expected.score, rtol=1e-8)
    assert_close(found.se, expected.se, 1e-7)
    assert_close(found.best.coef, expected.best.coef)
    assert found.criterion == expected.criterion


def quietly(function, *args, **options):
    with warnings.catch_warnings(action="ignore", category=sp.GridWarning):
        return function(*args, **options)
