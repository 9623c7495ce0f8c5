"""Closed-form and K-fold tuning of ridge against real refits."""

import warnings

import numpy as np
import pytest
from exact_ridge import ExactRidge
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import RidgeCV

import shrinkpath as sp
from shrinkpath._methods.spectral.dual import Dual

pytestmark = pytest.mark.filterwarnings("ignore::shrinkpath.GridWarning")

SHAPES = [(16, 4), (8, 7), (7, 11)]


def assert_equals_refits(X, y, groups=None, lambdas=(10, 1e-10, 1e-15, 0), given=None, **options):
    path = sp.ridge_path(X if given is None else given, y, lambdas=lambdas, **options)
    oracle, tuning = ExactRidge(X, y, **options), sp.loo(path, groups=groups, keep_predictions=True)
    expected = np.stack([oracle.held_out(lam, groups) for lam in lambdas], axis=1)
    assert_allclose(tuning.predictions, expected, atol=1e-8 * np.abs(expected).max())
    squares = ((expected - y[:, None]) ** 2).reshape(len(y), len(lambdas), -1).mean(axis=2)
    score = np.average(squares, axis=0, weights=options.get("sample_weight"))
    assert_allclose(tuning.score, score, rtol=1e-7)
    assert_allclose(sp.loo(path, groups=groups).score, score, rtol=1e-7)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("group_size", [None, 2, 6])
def test_loo_equals_real_refits(rng, shape, group_size):
    n, p = shape
    X, y = rng.standard_normal(shape), rng.standard_normal(n)
    groups = None if group_size is None else np.arange(n) // group_size
    assert_equals_refits(X, y, groups)
    assert_equals_refits(X, rng.random((n, 2)), groups, given=sparse.csc_array(X))
    assert_equals_refits(X, y, groups, fit_intercept=False, penalty_factor=np.arange(p) / 2)
    assert_equals_refits(X, y, groups, sample_weight=np.geomspace(2e5, 2e11, n))
    assert_equals_refits(X, y, groups, sample_weight=np.r_[0, rng.random(n - 1)])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("grouped", [False, True])
def test_loo_with_rows_of_leverage_one(rng, shape, grouped):
    n, p = shape
    X, y = rng.standard_normal(shape), rng.standard_normal(n)
    X[:, 0], X[2] = np.arange(n) == 0, X[1]
    X[2, 0] = 0
    groups = np.arange(n) // 2 if grouped else None
    assert_equals_refits(X, y, groups)
    assert_equals_refits(X, y, groups, penalty_factor=np.r_[0, np.ones(p - 1)])
    X[:, 1] = X[:, 0] + 1e-4 * X[:, 1]
    assert_equals_refits(X, y, groups)


@pytest.mark.parametrize(("p", "n_groups"), [(400, 2), (400, 12), (5, 2), (40, 12)])
def test_large_groups_equal_cross_validation(rng, p, n_groups):
    X, y = rng.standard_normal((300, p)), rng.standard_normal(300)
    groups = np.arange(300) % n_groups
    path = sp.ridge_path(X, y, standardize=False)
    assert_allclose(sp.loo(path, groups=groups).score, sp.cross_validate(path, folds=groups).score)


@pytest.mark.parametrize("shape", SHAPES)
def test_n_fold_cross_validation_equals_loo(rng, shape):
    X, y, w = rng.standard_normal(shape), rng.standard_normal(shape[0]), rng.random(shape[0])
    path = sp.ridge_path(X, y, standardize=False, sample_weight=w)
    closed, refitted = sp.loo(path), sp.cross_validate(path, folds=np.arange(len(y)))
    for name in ("score", "se", "fold_scores", "best_index", "one_se_index"):
        assert_allclose(getattr(closed, name), getattr(refitted, name), rtol=1e-7)


@pytest.mark.parametrize("shape", [(200, 5), (20, 40)])
@pytest.mark.parametrize("targets", [(), (3,), (40,)])
def test_cross_validation_equals_fits_on_copies(rng, shape, targets):
    X, y = rng.standard_normal(shape), rng.standard_normal((shape[0], *targets))
    labels, w = np.arange(len(y)) % 4, rng.random(len(y))
    X[0, 0], X[labels != 1, 1] = 1e8, 2.0
    grid = [100, 1, 0.01]
    tuning = sp.cross_validate(sp.ridge_path(X, y, lambdas=grid, sample_weight=w), folds=labels)
    for k, scores in enumerate(tuning.fold_scores):
        train, test = labels != k, labels == k
        path = sp.ridge_path(X[train], y[train], lambdas=grid, sample_weight=w[train])
        assert_allclose(
            scores, [fit.score(X[test], y[test], sample_weight=w[test]) for fit in path]
        )


@pytest.mark.parametrize("shape", [(60, 8), (25, 70)])
@pytest.mark.parametrize(
    "tune",
    [sp.loo, sp.gcv, sp.cross_validate, lambda *a, **k: sp.cross_validate(*a, score="mae", **k)],
)
def test_each_target_is_tuned_as_if_alone(rng, shape, tune):
    X = rng.standard_normal(shape)
    Y = X[:, :3] @ rng.random((3, 40)) + rng.standard_normal((len(X), 40)) * np.geomspace(
        0.1, 3, 40
    )
    path = sp.ridge_path(X, Y)
    tuning = tune(path, per_target=True)
    assert_allclose(tune(path).score, tuning.score.mean(axis=1))
    assert "40 targets" in repr(tuning)
    for k in (0, 20, 39):
        alone = tune(sp.ridge_path(X, Y[:, k], lambdas=path.lambdas))
        assert_allclose(tuning.score[:, k], alone.score, rtol=1e-10)
        assert_allclose(tuning.se[:, k], alone.se, rtol=1e-8)
        for name in ("lam", "coef", "intercept", "df", "deviance_ratio"):
            assert_allclose(getattr(tuning.one_se, name)[..., k], getattr(alone.one_se, name))
        assert_allclose(tuning.best.predict(X)[:, k], alone.best.predict(X))


@pytest.mark.parametrize("shape", [(3000, 30), (40, 90)])
def test_ridge_cv_agrees(rng, shape):
    X, Y = rng.standard_normal(shape), rng.standard_normal((shape[0], 20))
    Y += X[:, :20]
    path = sp.ridge_path(X, Y, standardize=False, lambdas=np.geomspace(1e4, 0.1, 60))
    peer = RidgeCV(path.lambdas, alpha_per_target=True, store_cv_results=True).fit(X, Y)
    tuning = sp.loo(path, per_target=True)
    assert_allclose(tuning.score, peer.cv_results_.mean(axis=0).T, rtol=1e-9)
    assert_allclose(tuning.best.coef, peer.coef_.T, atol=1e-9)


@pytest.mark.parametrize("shape", [(301, 6), (70, 90)])
def test_scores_of_many_targets_need_no_stored_errors(rng, shape):
    X, Y = rng.standard_normal(shape), rng.standard_normal((shape[0], 163)) * np.arange(163)
    path = sp.ridge_path(X, Y, n_lambdas=97, sample_weight=rng.random(len(X)))
    fused, stored = (sp.loo(path, per_target=True, keep_predictions=keep) for keep in (False, True))
    assert fused.fold_scores is None
    assert_allclose(fused.score, stored.score, rtol=1e-12)
    assert_allclose(fused.se, stored.se, rtol=1e-10)


@pytest.mark.parametrize(("x_scale", "noise"), [(1e-3, 1.0), (1e4, 3.0), (1.0, 1e-3), (1.0, 1e-6)])
def test_the_automatic_grid_contains_the_best_lambda(rng, x_scale, noise):
    X = rng.standard_normal((200, 20))
    y = X @ rng.standard_normal(20) + noise * rng.standard_normal(200)
    path = sp.ridge_path(X * x_scale, y, standardize=False)
    assert path.lambdas[-1] < (noise * x_scale) ** 2 < path.lambdas[0]
    assert not sp.gcv(path).at_grid_end


def test_published_fmri_decoding(load):
    data = load("fmri_mitchell_pca.npz")
    X, Y = (np.array([data[k][data["word_id"] == w].mean(axis=0) for w in range(60)]) for k in "Xy")
    path = sp.ridge_path(X, Y, lambdas=[1.0], standardize=False)
    right = 0
    for turn in range(59):  # a round robin, which pairs every word with every other once
        order = np.r_[np.roll(np.arange(59), turn), 59]
        a, b = order[:30], order[:29:-1]
        groups = np.empty(60, dtype=int)
        groups[a] = groups[b] = np.arange(30)
        guess = sp.loo(path, groups=groups, keep_predictions=True).predictions[:, 0]
        distance = np.linalg.norm(guess[:, None] - Y, axis=2)
        right += np.sum(distance[a, a] + distance[b, b] < distance[a, b] + distance[b, a])
    assert right / 1770 == pytest.approx(0.9215, abs=5e-5)


def test_impossible_requests_are_explained(rng):
    X, y = rng.random((9, 2)), rng.random(9)
    with pytest.raises(TypeError, match="must be a ridge path"):
        sp.loo(sp.lasso_path(X, y))
    with pytest.raises(TypeError, match="path must be a Path"):
        sp.loo(sp.ridge(X, y, 1.0))
    with pytest.raises(ValueError, match="groups has only one"):
        sp.loo(sp.ridge_path(X, y), groups=["a"] * 9)


def test_plots_show_every_feature_and_target(rng):
    from matplotlib.figure import Figure

    X = rng.standard_normal((30, 4))
    path = sp.ridge_path(X, X[:, :2] + rng.standard_normal((30, 2)))
    assert path.plot("df", ax=Figure().subplots()).get_xlabel() == "degrees of freedom"
    tuning = sp.loo(path, per_target=True)
    assert_allclose(tuning.plot(ax=Figure().subplots()).lines[-1].get_xdata(), tuning.best.lam)


@pytest.mark.parametrize("decades", [3, 6])
@pytest.mark.parametrize("options", [{}, {"penalty_factor": np.r_[0, np.ones(19)]}])
def test_very_uneven_weights_on_wide_data_need_no_svd_of_x(rng, monkeypatch, decades, options):
    X, y = rng.standard_normal((10, 20)) + 3, rng.standard_normal(10)
    options = options | {"sample_weight": rng.permutation(np.logspace(-decades, decades, 10))}
    monkeypatch.delattr(Dual, "from_svd")
    path, oracle = sp.ridge_path(X, y, lambdas=[1e5, 1, 0], **options), ExactRidge(X, y, **options)
    with warnings.catch_warnings(action="ignore", category=sp.GridWarning):
        found = sp.loo(path, keep_predictions=True).predictions
    for i, lam in enumerate(path.lambdas):
        assert_allclose(path.coef[i], oracle.fit(lam)[1], rtol=0, atol=1e-11)
        assert_allclose(sp.ridge(X, y, lam, **options).coef, path.coef[i], rtol=0, atol=1e-11)
        assert_allclose(found[:, i], oracle.held_out(lam), rtol=0, atol=1e-10)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("penalty_factor", [None, np.r_[0, np.inf, np.ones(18)]])
def test_a_few_huge_columns_of_wide_data_need_no_svd_of_x(rng, monkeypatch, store, penalty_factor):
    X, y = rng.standard_normal((10, 20)), rng.standard_normal((10, 2))
    X[:, [3, 7]] *= [1e5, 1e9]
    options = {"standardize": False, "penalty_factor": penalty_factor}
    monkeypatch.delattr(Dual, "from_svd")
    path, oracle = (
        sp.ridge_path(store(X), y, lambdas=[1e5, 1, 0], **options),
        ExactRidge(X, y, **options),
    )
    with warnings.catch_warnings(action="ignore", category=sp.GridWarning):
        found = sp.loo(path, keep_predictions=True).predictions
    sd = X.std(axis=0)[:, None]
    for i, lam in enumerate(path.lambdas):
        alone = sp.ridge(store(X), y, lam, **options)
        for fit in (path[i], alone):
            assert_allclose(fit.coef * sd, oracle.fit(lam)[1] * sd, rtol=0, atol=1e-11)
            assert fit.kkt < 1e-10
        assert_allclose([alone.df, alone.deviance_ratio], [path.df[i], path.deviance_ratio[i]])
        assert_allclose(found[:, i], oracle.held_out(lam), rtol=0, atol=1e-9)
