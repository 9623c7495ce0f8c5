"""The lasso and the stepwise methods, each forced to work from the rows and from a Gram matrix."""

import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model

import shrinkpath as sp
from shrinkpath._core.routes import trace

PLAIN = {"standardize": False, "fit_intercept": False}


@pytest.fixture(params=[(60, 8), (20, 30)])
def data(request, rng):
    X = rng.normal(size=request.param)
    return X, X[:, :3].sum(axis=1) + rng.normal(size=len(X))


@pytest.mark.parametrize("route", ["lasso data/rows", "lasso data/gram"])
def test_the_lasso(data, route):
    with trace(route) as taken:
        fit = sp.lasso(*data, 0.1, standardize=False)
    assert {name for name in taken if name.startswith("lasso data/")} == {route}
    assert_allclose(fit.coef, linear_model.Lasso(0.1, tol=1e-14).fit(*data).coef_, atol=1e-9)


@pytest.mark.parametrize("route", ["stepwise data/rows", "stepwise data/gram"])
def test_lars(data, route):
    with trace(route) as taken:
        path = sp.lars_path(*data, max_steps=6, **PLAIN)
    assert {name for name in taken if name.startswith("stepwise data/")} == {route}
    assert_allclose(
        path.coef.T, linear_model.lars_path(*data, method="lasso", max_iter=6)[2], atol=1e-9
    )


def test_an_unknown_route_is_refused():
    with pytest.raises(ValueError, match="no such routes"), trace("lasso data/magic"):
        pass
