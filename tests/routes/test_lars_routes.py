"""Each route of LARS and of finishing by QR, forced on a small problem."""

import numpy as np
import precise
import pytest
from glm_cases import simulate
from hard_data import year_powers
from lars_conditions import METHODS, worst_violation
from numpy.testing import assert_allclose
from scipy import sparse

import shrinkpath as sp
from shrinkpath._core.routes import trace


def regression(rng, n, p):
    X = rng.standard_normal((n, p)) + rng.standard_normal((n, 1))
    return X, X[:, 0] - X[:, 1] + rng.standard_normal(n)


@pytest.mark.parametrize("factor", ["lars/cholesky", "lars/qr"])
@pytest.mark.parametrize("form", ["stepwise_data/rows", "stepwise_data/gram"])
@pytest.mark.parametrize("method", METHODS)
def test_lars_ends_at_least_squares(rng, method, form, factor):
    X, y = regression(rng, 40, 12)
    with trace(form, factor) as taken:
        path = sp.lars_path(X, y, method=method)
    assert form in taken
    assert {route for route in taken if route.startswith("lars/")} == {factor}
    assert path.converged.all() and worst_violation(X, y, path, method) < 1e-9
    assert_allclose(path[-1].coef, np.linalg.lstsq(np.c_[X, np.ones(40)], y)[0][:-1], atol=1e-12)


@pytest.mark.parametrize("factor", ["lars/cholesky", "lars/qr"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_a_wide_lasso_has_the_knots_of_scikit_learn(rng, form, factor):
    from sklearn.linear_model import lars_path

    X, y = regression(rng, 15, 200)
    with trace(factor) as taken:
        path = sp.lars_path(form(X), y, standardize=False, fit_intercept=False, lambda_min=0.01)
    lambdas, _, coef = lars_path(X, y, method="lasso", alpha_min=0.01)
    assert {factor, "stepwise_data/rows"} <= taken
    assert_allclose(path.lambdas, lambdas, rtol=1e-9)
    assert_allclose(path.coef, coef.T, atol=1e-9)


def test_only_ill_conditioned_columns_need_qr(rng):
    for (X, y), is_needed in [(regression(rng, 40, 4), False), (year_powers(rng, 60), True)]:
        with trace() as taken:
            sp.lars_path(X, y)
            sp.lasso(X, y, 0)
        assert ("lars/qr" in taken) == ("finishing/qr" in taken) == is_needed


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 0.5, "bounds": (0, np.inf)}])
def test_finishing_reaches_the_precise_optimum(rng, family, options):
    X, y = regression(rng, 60, 6)
    y = y if family == "gaussian" else 1.0 * (y > 0)
    with trace("finishing/qr") as taken:
        fit = sp.lasso(X, y, 0.02, family=family, **options)
    assert "finishing/qr" in taken and fit.converged
    assert precise.compare(fit, X, y, family=family, **options)[0] <= 1e-12


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gaussian", {}),
        ("gaussian", {"feature_groups": np.arange(200) // 4}),
        ("multinomial", {}),
        ("cox", {}),
    ],
)
def test_finishing_from_zero_agrees_with_the_kernel(rng, monkeypatch, family, options):
    """On more columns than it takes at once, so that its working set has to grow."""
    from shrinkpath._methods.lasso.finishing.working_set import Finisher

    start = Finisher._start
    monkeypatch.setattr(Finisher, "_start", lambda *given: [0 * part for part in start(*given)])
    X, y = regression(rng, 50, 200)
    y = y if family == "gaussian" else simulate(rng, family, y, 3)
    expected = sp.lasso(X, y, 0.1, family=family, tol=1e-10, **options)
    with trace("finishing/qr") as taken:
        fit = sp.lasso(X, y, 0.1, family=family, **options)
    assert "finishing/qr" in taken and fit.converged and fit.n_nonzero > 0
    assert_allclose(fit.coef, expected.coef, atol=1e-6)
