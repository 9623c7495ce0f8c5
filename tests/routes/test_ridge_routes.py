"""Each of ridge's routes, forced on a small problem, against 150-digit arithmetic."""

import numpy as np
import pytest
from exact_ridge import ExactRidge
from numpy.testing import assert_allclose
from scipy import sparse

import shrinkpath as sp
from shrinkpath import estimators
from shrinkpath._core.routes import trace
from shrinkpath._methods.spectral import factorization

pytestmark = pytest.mark.filterwarnings("ignore::shrinkpath.GridWarning")

TALL, WIDE = (24, 5), (8, 14)


def problem(rng, shape):
    """One column is large enough to be split off, but harms no route."""
    X = rng.standard_normal(shape) + 1
    X[:, 1] *= 40
    y = X[:, 0] + rng.standard_normal(len(X))
    return X, y, {"standardize": False, "sample_weight": rng.uniform(0.5, 2, len(X))}


def assert_exact(fit, X, y, options, tol=1e-9):
    intercept, coef = ExactRidge(X, y, **options).fit(fit.lam)
    assert fit.converged
    assert_allclose(np.r_[fit.intercept, fit.coef], np.r_[intercept, coef], rtol=0, atol=tol)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("route", "shape"),
    [
        ("conjugate_gradients", TALL),
        ("conjugate_gradients", WIDE),
        ("gram_cholesky", TALL),
        ("kernel_cholesky", WIDE),
        ("split_cholesky", WIDE),
        ("spectrum", TALL),
        ("spectrum", WIDE),
    ],
)
def test_one_lambda(rng, route, shape, store):
    X, y, options = problem(rng, shape)
    with trace(f"ridge/{route}") as taken:
        fit = sp.ridge(store(X), y, 2.0, **options)
        model = estimators.Ridge(2.0).fit(store(X), y, options["sample_weight"])
    assert {name for name in taken if name.startswith("ridge/")} == {f"ridge/{route}"}
    assert_exact(fit, X, y, options, 1e-7 if route == "conjugate_gradients" else 1e-9)
    assert_allclose(model.coef_, fit.coef)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_free", [0, 1])
@pytest.mark.parametrize(
    "route",
    [f"ridge_tall/{name}" for name in ("eigen", "cholesky", "qr")]
    + [f"ridge_wide/{name}" for name in ("eigen", "cholesky", "split", "svd", "qr")],
)
def test_factorizations(rng, route, n_free, store):
    X, y, options = problem(rng, TALL if "tall" in route else WIDE)
    options["penalty_factor"] = 1.0 * (np.arange(X.shape[1]) >= n_free)
    with trace(route) as taken:
        path = sp.ridge_path(store(X), y, lambdas=[2.0, 0.0], **options)
    assert {name for name in taken if name.startswith("ridge")} == {route}
    for fit in path:
        assert_exact(fit, X, y, options)
    held_out = sp.loo(path, keep_predictions=True).predictions[:, 0]
    assert_allclose(held_out, ExactRidge(X, y, **options).held_out(2.0), rtol=0, atol=1e-8)


@pytest.mark.parametrize("route", ["ridge_moments/eigen", "ridge_moments/correlations"])
def test_moments(rng, route):
    X, y, _ = problem(rng, TALL)
    with trace(route) as taken:
        fit = sp.ridge(sp.Moments().update(X, y), 2.0)
    assert {name for name in taken if name.startswith("ridge")} == {route}
    assert_exact(fit, X, y, {})


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("route", ["rows", "small_groups", "large_groups", "refit"])
def test_held_out_errors(rng, route, shape):
    X, y, options = problem(rng, shape)
    groups = None if route == "rows" else np.arange(len(y)) // 2
    path = sp.ridge_path(X, y, lambdas=[2.0], **options)
    with trace(f"ridge_hold_out/{route}") as taken:
        found = sp.loo(path, groups=groups, keep_predictions=True).predictions[:, 0]
    assert {name for name in taken if "hold_out" in name} == {f"ridge_hold_out/{route}"}
    assert_allclose(found, ExactRidge(X, y, **options).held_out(2.0, groups), rtol=0, atol=1e-8)


@pytest.mark.parametrize("route", ["df/columns", "df/rows"])
def test_degrees_of_freedom(rng, route):
    X, y, _ = problem(rng, WIDE)
    with trace(route) as taken:
        df = sp.lasso(X, y, 0.3, l1_ratio=0).df
    assert route in taken
    squares = np.linalg.eigvalsh(np.corrcoef(X.T))
    assert df == pytest.approx(np.sum(squares / (squares + 0.3)))


def test_the_estimator_descends_only_where_ridge_has_no_route(rng, monkeypatch):
    monkeypatch.setattr(factorization, "MAX_ORDER", 3)
    X, y, _ = problem(rng, WIDE)
    expected = ExactRidge(X, y, standardize=False).fit(2.0)[1]
    for forced, solver in (([], "descent"), (["ridge/conjugate_gradients"], "direct")):
        with trace(*forced):
            model = estimators.Ridge(2.0).fit(sparse.csr_array(X), y)
        assert model.solver_ == solver
        assert_allclose(model.coef_, expected, atol=1e-5)
