import numpy as np
import pytest
from glm_cases import FAMILIES, problem
from numpy.testing import assert_allclose
from optimality import cox_terms
from scipy import sparse
from sklearn import metrics

import shrinkpath as sp

pytestmark = pytest.mark.filterwarnings("ignore::shrinkpath.GridWarning")
GRID = [0.2, 0.05, 0.01]


def held_out_deviance(family, y, mean, weights):
    if family in ("binomial", "multinomial"):
        return 2 * metrics.log_loss(y, mean, sample_weight=weights)
    power = {"poisson": 1, "gamma": 2}[family]
    return metrics.mean_tweedie_deviance(y, mean, sample_weight=weights, power=power)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_folds_are_refits(rng, family, store):
    X, y = problem(rng, family, 120)
    w, labels = rng.uniform(0.5, 2, 120), np.arange(120) % 3
    offset = rng.normal(0, 0.3, (120, 4) if family == "multinomial" else 120)
    options = {"family": family, "lambdas": GRID}
    path = sp.lasso_path(store(X), y, sample_weight=w, offset=offset, **options)
    cv = sp.cross_validate(path, folds=labels, keep_predictions=True)
    for k, found in enumerate(cv.fold_scores):
        test, train = labels == k, labels != k
        refit = sp.lasso_path(
            X[train], y[train], sample_weight=w[train], offset=offset[train], **options
        )
        means = refit.predict(X, offset=offset)
        assert_allclose(cv.predictions[test], means[test], rtol=1e-7)
        if family == "cox":
            added = [
                cox_terms(y, w, eta)[0] - cox_terms(y, w * train, eta)[0] for eta in np.log(means.T)
            ]
            assert_allclose(np.diff(found), 2 * np.diff(added) / w[test].sum(), atol=1e-8)
        else:
            expected = [
                held_out_deviance(family, y[test], means[test, i], w[test]) for i in range(3)
            ]
            assert_allclose(found, expected, rtol=1e-7)


@pytest.mark.parametrize("family", FAMILIES)
def test_deviance_ratio_agrees_with_the_score(rng, family):
    X, y = problem(rng, family)
    path = sp.lasso_path(X, y, family=family, n_lambdas=4)
    deviance = np.array([fit.score(X, y) for fit in path])
    assert_allclose(path.deviance_ratio, 1 - deviance / deviance[0], atol=1e-12)


def test_classification_scores(rng):
    X, y = problem(rng, "binomial")
    X, w = np.round(X), rng.integers(3, size=80)
    fit = sp.lasso(X, y, 0.1, family="binomial")
    chance = fit.predict(X)
    for name, expected in {
        "auc": metrics.roc_auc_score(y, chance, sample_weight=w),
        "error": metrics.zero_one_loss(y, chance > 0.5, sample_weight=w),
        "mse": metrics.brier_score_loss(y, chance, sample_weight=w),
    }.items():
        assert fit.score(X, y, name, sample_weight=w) == pytest.approx(expected)
    with pytest.raises(ValueError, match="both classes"):
        fit.score(X, np.ones(80), "auc")
    with pytest.raises(ValueError, match="binomial family"):
        fit.score(X, y, "cindex")


def test_concordance_counts_pairs(rng):
    X, y = problem(rng, "cox")
    X, w, strata = np.round(X), rng.random(80), rng.integers(3, size=80)
    y = sp.censored(*y.T, strata=strata)
    fit = sp.lasso(X, y, 0.1, family="cox")
    eta, time, event = fit.predict(X, kind="link"), y["time"], y["event"]
    outlives = (time > time[:, None]) | ((time == time[:, None]) & (event == 0))
    pairs = outlives * np.outer(w * event, w) * (strata == strata[:, None])
    expected = np.sum(pairs * (1 + np.sign(eta[:, None] - eta)) / 2) / pairs.sum()
    assert fit.score(X, y, "cindex", sample_weight=w) == pytest.approx(expected)


def test_auc_is_maximized_over_stratified_folds(rng):
    X = rng.standard_normal((100, 4))
    y = np.argsort(np.argsort(X[:, 0] + rng.standard_normal(100))) >= 90
    cv = sp.cross_validate(sp.lasso_path(X, y, family="binomial", n_lambdas=9), score="auc")
    assert cv.fold_scores.shape == (10, 9) and (cv.fold_scores[:, -1] > 0).all()
    assert cv.score[cv.best_index] > max(cv.score.max() - 1e-12, 0.7)


@pytest.mark.parametrize("score", ["deviance", "error", "auc"])
def test_two_rows_in_the_rare_class(rng, score):
    X, y = rng.standard_normal((66, 5)), np.arange(66) < 2
    path = sp.lasso_path(X, y, family="binomial", lambdas=GRID)
    cv = sp.cross_validate(path, score=score, keep_predictions=True)
    assert np.isfinite(cv.score).all() and np.isfinite(cv.se).all()
    if score == "auc":
        assert "pooled" in cv.criterion
        assert_allclose(cv.score, [metrics.roc_auc_score(y, column) for column in cv.predictions.T])


def test_pooled_concordance_ignores_the_origin_of_x(rng):
    X, y = problem(rng, "cox", 30)
    paths = (sp.lasso_path(X + origin, y, family="cox", lambdas=GRID) for origin in (0, 100))
    near, far = (sp.cross_validate(path, folds=30, score="cindex").score for path in paths)
    assert_allclose(near, far)


@pytest.mark.parametrize(
    ("family", "y"),
    [
        ("binomial", np.arange(30) < 2),
        ("binomial", np.arange(30) >= 2),
        ("poisson", 3 * (np.arange(30) < 2)),
        ("multinomial", np.r_[0, 1 + np.arange(29) % 2]),
        ("multinomial", np.r_[2, np.arange(29) % 2]),
        ("cox", np.column_stack([np.arange(30), np.arange(30) < 2])),
    ],
)
def test_a_fold_that_holds_every_rare_row(rng, family, y):
    X, labels = rng.standard_normal((30, 4)), np.arange(30) // 10
    path = sp.lasso_path(X, y, family=family, lambdas=GRID)
    cv = sp.cross_validate(path, folds=labels, keep_predictions=True)
    assert np.isfinite(cv.fold_scores).all()
    if family == "multinomial":
        refit = sp.lasso_path(X[10:], y[10:], family=family, lambdas=GRID)
        assert_allclose(cv.predictions[:10, :, refit.classes], refit.predict(X[:10]), atol=1e-8)
    else:
        assert_allclose(cv.predictions[:10], 1 if family == "cox" else y[-1], atol=1e-12)


def test_an_error_names_its_fold(rng):
    def refuse(y, prediction):
        if np.isin(prediction, y).all():  # made up, to find the direction
            return np.abs(y - prediction).sum()
        raise ValueError("no")

    path = sp.lasso_path(*problem(rng, "poisson"), lambdas=GRID)
    with pytest.raises(ValueError, match="in fold 0: no"):
        sp.cross_validate(path, score=refuse, n_threads=1)


def test_separation_in_a_fold_is_named():
    x = np.r_[np.linspace(-1, 1, 20), 0.5][:, None]
    path = sp.lasso_path(x, np.r_[x[:20, 0] > 0, 0], family="binomial", lambdas=[0.1, 0])
    with pytest.warns(sp.ConvergenceWarning, match="separation"):
        sp.cross_validate(path, folds=3)
