"""Every way of choosing a point, against real refits and the manual's formulas."""

import warnings
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from properties import checks
from properties.draws import TAME

import shrinkpath as sp

FAMILIES = {
    "binomial": sp.families.Binomial,
    "multinomial": sp.families.Multinomial,
    "poisson": sp.families.Poisson,
    "gamma": sp.families.Gamma,
}


def assert_chosen(draw, tuning, scores, slack):
    assert isinstance(tuning, sp.Tuning) and repr(tuning)
    assert_allclose(checks.copy_of(draw, tuning).score, scores, rtol=1e-6, atol=slack)
    assert tuning.score[tuning.best_index] == pytest.approx(tuning.score.min(), rel=1e-9)
    assert tuning.best.lam == tuning.lambdas[tuning.best_index] <= tuning.one_se.lam


def squared_error(predicted, y, w):
    return np.average((predicted.T - y) ** 2, axis=1, weights=w)


@pytest.mark.cases(30)
def test_cross_validation_equals_refits(draw):
    """The penalties are strictly convex, so that a fold's predictions are unique."""
    n, p, k = draw.size(8, 130), draw.size(most=33), draw.pick(2, 3)
    family = draw.pick(None, None, None, *FAMILIES)
    X, y = draw.regression(n, p, family or "gaussian", TAME, decades=0 if family else 6)
    method = draw.pick(sp.ridge_path, partial(sp.lasso_path, l1_ratio=0.5, tol=1e-10))
    if family:
        X = X.clip(np.median(X) - 5, np.median(X) + 5)  # A held-out mean must not overflow.
        y[:12] = y[:4].repeat(3)[:n]  # Each fold gets every class.
        y[y > y[:12].max()] = y[0]
        method = partial(sp.lasso_path, l1_ratio=0.5, tol=1e-10, family=FAMILIES[family]())
    w, labels = draw.weights(n, positive=12), np.arange(n) % k
    method = partial(method, **draw.some(fit_intercept=False))
    path = method(draw.matrix(X), draw.array(y), sample_weight=draw.array(w), n_lambdas=4)
    pairs = [(np.flatnonzero(labels != j), labels == j) for j in range(k)]
    tuning = sp.cross_validate(
        path, folds=draw.pick(draw.array(labels), pairs), n_threads=draw.pick(1, 2)
    )
    scores = 0
    for train, test in pairs:
        refit = method(X[train], y[train], sample_weight=w[train], lambdas=path.lambdas)
        own = [fit.score(X[test], y[test], sample_weight=w[test]) for fit in refit]
        scores += w[test].sum() / w.sum() * np.array(own)
    assert_chosen(draw, tuning, scores, 1e-6 * scores.min() + 1e-20 * (y @ y))


def flags_allowed_if_out_of_reach(X):
    """Coefficients in float64 cannot hold a fit on columns that differ in their last digits."""
    centred = X - X.mean(axis=0)
    size = np.linalg.norm(X, axis=0)
    values = np.linalg.svd(centred / np.where(size > 0, size, 1), compute_uv=False)
    is_out_of_reach = ((values > 1e-15) & (values < 1e-10)).any()
    action = "ignore" if is_out_of_reach else "error"
    return warnings.catch_warnings(action=action, category=sp.ConvergenceWarning)


@pytest.mark.cases(30)
def test_any_path_can_be_cross_validated(draw):
    n, p = draw.size(8), draw.size(most=17)
    (X, y), w = draw.regression(n, p, decades=2), draw.weights(n, positive=8)
    rows = {"y": draw.array(y), "sample_weight": draw.array(w)}
    both = {"X": draw.matrix(X), **rows}
    make_path = draw.pick(
        lambda: sp.lasso_path(**both, n_lambdas=5),
        lambda: sp.relax(sp.lasso_path(**both, n_lambdas=5), 0.5),
        lambda: sp.lars_path(**both, method=draw.pick("lasso", "lar", "stagewise")),
        lambda: sp.stagewise_path(**both, n_steps=50),
        lambda: sp.marginal_path(**both),
        lambda: sp.fused_lasso_path(**draw.pick(rows, both), n_lambdas=3),
        lambda: sp.trend_filter_path(**rows, order=draw.pick(0, 1, 2), n_lambdas=3),
    )
    with flags_allowed_if_out_of_reach(X):
        path = make_path()
        tuning = sp.cross_validate(path, folds=draw.pick(2, 3), score="mae", keep_predictions=True)
    held = ~np.isnan(tuning.predictions[:, 0]) & (w > 0)
    expected = np.average(abs(tuning.predictions[held].T - y[held]), axis=1, weights=w[held])
    assert_allclose(tuning.score, expected, rtol=1e-9, atol=1e-12 * abs(y).max())


@pytest.mark.cases(30)
def test_scores_without_refits(draw):
    n, p = draw.size(31, 130), draw.size(most=17)
    (X, y), options = draw.regression(n, p, kinds=TAME), draw.basic_options(n, positive=20)
    y += 1e-6 * abs(y).max() * np.sin(np.arange(n))  # It must vary by more than rounding.
    method = draw.pick(sp.lars_path, partial(draw.pick(sp.lasso_path, sp.ridge_path), n_lambdas=6))
    path = method(draw.matrix(X), draw.array(y), **draw.options(options))
    w = options.pop("sample_weight", np.ones(n))
    Z, t, scale = checks.standardized(X, y, sample_weight=w, **options)
    error = np.sum((t - (path.coef * scale) @ Z.T) ** 2, axis=1)
    count, k = np.count_nonzero(w), path.df + options.get("fit_intercept", True)
    slack, variance = 1e-5 * (t @ t), (t @ t) * w.mean() or 1.0
    assert_chosen(draw, sp.gcv(path), error / (1 - k / count) ** 2, slack * count)
    bic = sp.information_criterion(path, "bic", variance=variance)
    assert_chosen(draw, bic, error * w.sum() / variance + k * np.log(count), 1e-5 * n)
    X_new, y_new = X[::-1][:7], y[:7]
    tuning = sp.validate(path, draw.matrix(X_new, frames=False), draw.array(y_new))
    expected = squared_error(path.predict(X_new), y_new, None)
    assert_chosen(draw, tuning, expected, 1e-5 * expected.max() + 1e-20 * (y @ y))
