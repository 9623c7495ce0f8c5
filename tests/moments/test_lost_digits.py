"""Moments that have lost the digits which a fit needs are refused, or the fit is not certified."""

import numpy as np
import pytest
from hard_data import year_powers
from numpy.testing import assert_allclose

import shrinkpath as sp


def of_raw_products(X, y, with_yty=True):
    means = {"x_mean": X.mean(axis=0), "y_mean": y.mean()}
    return sp.Moments.from_gram(X.T @ X, X.T @ y, len(y), yty=y @ y if with_yty else None, **means)


@pytest.mark.parametrize("with_yty", [True, False])
@pytest.mark.parametrize("n_columns", [1, 4])
@pytest.mark.parametrize("ratio", [1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11])
def test_a_column_whose_variance_is_lost(rng, ratio, n_columns, with_yty):
    X = rng.normal(size=(500, n_columns))
    y = X.sum(axis=1) + rng.normal(size=500)
    X[:, 0] += ratio
    for response in (y, y + ratio):
        with pytest.raises(ValueError, match=r"column 0 .* centred=True"):
            of_raw_products(X, response, with_yty)


@pytest.mark.parametrize("with_yty", [True, False])
@pytest.mark.parametrize("constant", [0.0, 0.1, 1.0, 1e7 / 3])
def test_constant_and_dependent_columns_are_kept(rng, constant, with_yty):
    X = np.c_[np.eye(3)[np.arange(600) % 3], rng.normal(50, 1, 600), np.full(600, constant)]
    y = X[:, 0] + X[:, 3] + rng.normal(size=600)
    moments, expected = of_raw_products(X, y, with_yty), sp.ridge(X, y, 0)
    assert_allclose(sp.ridge(moments, 0).coef, expected.coef, atol=1e-8)
    assert_allclose(sp.lars_path(moments)[-1].predict(X), expected.predict(X))


def test_other_losses_in_raw_products(rng):
    X, y = rng.normal(size=(500, 3)), rng.normal(size=500)
    for arguments in [
        (X, y + 1e7),
        (X, y + 1e13, False),
        ((X + 300).astype(np.float32), y.astype(np.float32)),
        year_powers(rng, degree=3),
    ]:
        with pytest.raises(ValueError, match="centred=True"):
            of_raw_products(*arguments)


@pytest.mark.parametrize("kind", ["quartic", "heavy row"])
def test_least_squares_beyond_moments_is_not_certified(rng, kind):
    X, y = year_powers(rng)
    if kind == "heavy row":
        X, y = 0.01 * rng.normal(size=(250, 60)), 0.01 * rng.normal(size=250)
        X[0] = y[0] = 1e7
    moments = sp.Moments().update(X, y)
    for fit in (lambda: sp.ridge(moments, 0), lambda: sp.lars_path(moments)[-1]):
        with pytest.warns(sp.ConvergenceWarning, match="moments have lost"):
            assert not fit().converged
    path = sp.ridge_path(moments)
    assert_allclose(
        path.predict(X), sp.ridge_path(X, y, lambdas=path.lambdas).predict(X), atol=1e-5
    )
