"""LARS, ridge and the generalized lasso on ill-conditioned data, against 150 digits or more."""

import json
from decimal import localcontext
from pathlib import Path

import numpy as np
import pytest
from exact_lasso import ExactLasso, exact_differences
from exact_ridge import ExactRidge, _exact, penalty_scale
from hard_data import KINDS, hard_regression, hard_signal, year_powers
from numpy.testing import assert_allclose
from scipy import optimize, sparse

import shrinkpath as sp
from shrinkpath._methods.generalized import routes

FINDINGS = Path(__file__).parent / "findings"


def hard_draw(draw, rows=(9, 20, 60, 200)):
    X, y, w = hard_regression(draw.rng, draw.pick(*KINDS), draw.pick(*rows), draw.pick(2, 4, 7, 12))
    return X, y, {"sample_weight": w, "fit_intercept": draw.chance(0.8)}


@pytest.mark.cases(60)
def test_lars_reaches_the_optimum(draw):
    X, y, options = hard_draw(draw)
    method, w = draw.pick("lasso", "lasso", "lar", "stagewise"), options["sample_weight"]
    standardize, positive = draw.chance(0.7), method == "lasso" and draw.chance(0.4)
    given = sparse.csc_array(X) if draw.chance(0.2) else X
    rule = {"method": method, "positive": positive, "standardize": standardize}
    path = sp.lars_path(given, y, **rule, **options)
    D = np.diag(penalty_scale(X, w) if standardize else np.ones(X.shape[1]))
    exact = ExactLasso(X, y, D, positive=positive, **options)
    inner = [path[draw.pick(*range(len(path)))], path.at(path.lambdas[-2:].mean())]
    for fit in [path[-1], *inner * (method == "lasso")]:
        assert exact.miss(fit.coef, fit.lam * (len(y) if w is None else w.sum())) <= 1e-6


@pytest.mark.parametrize("file", sorted(FINDINGS.glob("lars_*.npz")), ids=lambda file: file.stem)
def test_lars_findings(file):
    with np.load(file) as arrays:
        X, y, options = arrays["X"], arrays["y"], json.loads(str(arrays["options"]))
    exact = ExactLasso(
        X, y, np.eye(X.shape[1]), None, options["fit_intercept"], options["positive"]
    )
    fit = sp.lars_path(X, y, **options)[-1]
    assert fit.converged and exact.miss(fit.coef, 0.0) <= 1e-6


@pytest.mark.parametrize("method", ["lasso", "lar", "stagewise"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_lars_on_a_quartic_in_the_year(rng, method, form):
    X, y = year_powers(rng)
    path = sp.lars_path(form(X), y, method=method)
    assert_allclose(path[-1].coef, ExactRidge(X, y).fit(0)[1], rtol=1e-5)
    assert_allclose(path[-1].predict(X), sp.ridge(X, y, 0).predict(X), atol=1e-4)
    with_folds = sp.cross_validate(path, folds=np.arange(500) % 3).score[-1]
    exact = ExactRidge(X, y).held_out(0, np.arange(500) % 3)
    assert with_folds == pytest.approx(np.mean((y - exact) ** 2), rel=1e-5)


def test_positive_lars_beside_one_huge_row(rng):
    X = 0.01 * rng.normal(size=(250, 60))
    y = X[:, :5].mean(axis=1) + 0.001 * rng.normal(size=250)
    X[0] = y[0] = 1e7
    fit = sp.lars_path(X, y, positive=True, fit_intercept=False)[-1]
    assert np.linalg.norm(y - X @ fit.coef) <= optimize.nnls(X, y)[1] * (1 + 1e-6)


@pytest.mark.cases(40)
def test_ridge_reaches_the_optimum(draw):
    X, y, options = hard_draw(draw)
    n_free = min(draw.pick(0, 1, 3), X.shape[1] - 1)
    options["penalty_factor"] = (np.arange(X.shape[1]) >= n_free) * 1.0
    exact, scale = ExactRidge(X, y, **options), penalty_scale(X, options["sample_weight"])
    for lam in (0.0, 10 ** draw.rng.uniform(-12, 3)):
        expected = (exact.fit(lam)[1] * scale)[n_free:]
        for fit in (
            sp.ridge(X, y, lam, **options),
            sp.ridge_path(X, y, lambdas=[lam], **options)[0],
        ):
            error = (fit.coef * scale)[n_free:] - expected
            assert np.linalg.norm(error) <= 1e-3 * np.linalg.norm(expected)


@pytest.mark.cases(30)
def test_the_generalized_lasso_reaches_the_optimum(draw, monkeypatch):
    X, y, options = hard_draw(draw)
    identity = np.eye(X.shape[1])
    chain = np.diff(identity, axis=0)
    D = draw.pick(
        chain, np.r_[chain, identity / 2], identity[1:], draw.rng.normal(size=chain.shape)
    )
    if draw.chance(0.3):  # as for a large D
        monkeypatch.setattr(routes, "_CHEAP_HOMOTOPY", 0)
    path = sp.generalized_lasso_path(y, D, X=X, exact=draw.chance(0.5), n_lambdas=3, **options)
    small = sp.generalized_lasso(y, D, 10 ** draw.rng.uniform(-8, 2), X=X, **options)
    exact = ExactLasso(X, y, D, **options)
    assert max(exact.miss(fit.coef, fit.lam) for fit in (path[-1], small)) <= 1e-6


@pytest.mark.cases(25)
def test_trends_reach_the_optimum(draw):
    x, y, w = hard_signal(draw.rng, draw.pick(*KINDS), draw.pick(6, 12, 20))
    options = {"order": draw.pick(0, 1, 2, 3), "x": x, "sample_weight": w}
    path = sp.trend_filter_path(y, exact=draw.chance(0.3), n_lambdas=5, **options)
    exact = ExactLasso(np.eye(len(y)), y, exact_differences(x, options["order"]), w, False)
    for fit in (path[len(path) // 2], sp.trend_filter(y, 10 ** draw.rng.uniform(-3, 2), **options)):
        assert exact.miss(fit.coef, fit.lam) <= 1e-6


@pytest.mark.parametrize("file", sorted(FINDINGS.glob("generalized_*.npz")), ids=lambda f: f.stem)
def test_generalized_findings(file, monkeypatch):
    with np.load(file) as arrays:
        X, y, D, w, lam = (arrays[name] for name in ("X", "y", "D", "w", "lam"))
        options = {"sample_weight": w, "fit_intercept": bool(arrays["fit_intercept"])}
    if "interior" in file.stem:
        monkeypatch.setattr(routes, "_CHEAP_HOMOTOPY", 0)
    fits = [sp.generalized_lasso(y, D, float(lam), X=X, **options)]
    fits.append(sp.generalized_lasso_path(y, D, X=X, exact=True, **options)[-1])
    assert max(ExactLasso(X, y, D, **options).miss(fit.coef, fit.lam) for fit in fits) <= 1e-6


@pytest.mark.filterwarnings("ignore::shrinkpath.ConvergenceWarning")
def test_a_graphical_fit_with_a_large_gap_is_not_certified():
    with np.load(FINDINGS / "graphical_large_gap.npz") as arrays:
        fit = sp.graphical_lasso(arrays["X"], float(arrays["lam"]))
    assert fit.converged == (fit.duality_gap <= 1e-5)


def test_the_graphical_gap_is_a_bound_where_its_terms_cancel():
    """At λ = 0 the objective is above its minimum by tr(SΘ) − log det(SΘ) − p."""
    with np.load(FINDINGS / "graphical_gap_lost_in_rounding.npz") as arrays:
        X = arrays["X"]
    with pytest.warns(sp.ConvergenceWarning):
        fit = sp.graphical_lasso(X, 0)
    with localcontext(prec=100):
        centred = _exact(X) - _exact(X).sum(axis=0) / len(X)
        product = centred.T @ centred / len(X) @ _exact(fit.precision)
        excess = product.trace() - len(product)
        while product.size:
            excess -= abs(product[0, 0]).ln()
            product = (product - np.outer(product[:, 0], product[0]) / product[0, 0])[1:, 1:]
    assert 1e-5 < excess <= fit.duality_gap
