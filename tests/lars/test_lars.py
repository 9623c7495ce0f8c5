import pickle
import warnings

import numpy as np
import pytest
from lars_conditions import (
    DESIGNS,
    METHODS,
    assert_flags_only_beyond_float64,
    random_case,
    worst_violation,
)
from scipy import optimize, sparse

import shrinkpath as sp


def noisy(rng, n, p):
    X = rng.standard_normal((n, p)) + rng.standard_normal((n, 1))
    return X, X[:, 0] - X[:, 1] + rng.standard_normal(n)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("design", DESIGNS)
def test_every_knot_meets_its_conditions(design, method):
    for seed in range(15):
        X, y, options = random_case(design, seed)
        with warnings.catch_warnings(action="ignore", category=sp.ConvergenceWarning):
            path = sp.lars_path(X, y, method=method, **options)
        assert path.lambdas[-1] == 0 and worst_violation(X, y, path, method, **options) < 1e-9, seed
        assert_flags_only_beyond_float64(X, y, path)


@pytest.mark.parametrize(
    ("design", "seed"),
    [("twins 1e-4", 220), ("twins 1e-6", 46), ("twins 1e-6", 92), ("vandermonde", 73)],
)
def test_lar_on_a_design_that_is_singular_to_rounding(design, seed):
    X, y, options = random_case(design, seed)
    path = sp.lars_path(X, y, method="lar", **options)
    assert worst_violation(X, y, path, "lar", **options) < 1e-6
    assert {event.feature for event in path.events} == set(path[-1].support)
    assert (np.diff(path.df) >= 0).all() and path.df[-1] <= min(X.shape)
    lam = path.lambdas[-3:-1].mean()
    short = sp.lars_path(X, y, method="lar", lambda_min=lam, **options)
    assert short.lambdas[-1] == lam and worst_violation(X, y, short, "lar", **options) < 1e-6


@pytest.mark.parametrize("seed", [38, 83])
def test_a_saturated_lasso_on_spectra_is_certified(seed):
    X, y, options = random_case("spectra", seed)
    assert sp.lars_path(X, y, **options).converged.all()


@pytest.mark.parametrize(("method", "steps"), [("lar", 10), ("lasso", 12), ("stagewise", 13)])
def test_diabetes_takes_the_published_steps(load, method, steps):
    data = load("diabetes.csv")
    path = sp.lars_path(data.drop(columns="y"), data["y"], method=method)
    assert len(path) == steps + 1
    assert path.lambdas[0] == pytest.approx(45.160, abs=5e-4)
    assert [event.feature for event in path.events[:4]] == [2, 8, 3, 6]


def test_tied_features_enter_together():
    X = np.zeros((2, 5))
    X[0, 3] = X[1, 1] = -1
    path = sp.lars_path(X, [-2.5, -2.5], lambda_min=1e-3, standardize=False, fit_intercept=False)
    np.testing.assert_allclose(path.coef[-1], [0, 2.498, 0, 2.498, 0])
    assert path.events == ((0, 1.25, 1, "enter"), (0, 1.25, 3, "enter"))


def test_paths_end_at_least_squares(rng):
    X, y = rng.standard_normal((600, 540)), rng.standard_normal(600)
    coef = sp.lars_path(X, y, fit_intercept=False)[-1].coef
    np.testing.assert_allclose(coef, np.linalg.lstsq(X, y)[0], atol=1e-10)
    X, y = X[:10, :5], y[:10]
    coef = sp.lars_path(X, y, positive=True, fit_intercept=False)[-1].coef
    np.testing.assert_allclose(coef, optimize.nnls(X, y)[0], atol=1e-12)


@pytest.mark.filterwarnings("ignore::shrinkpath.GridWarning")
@pytest.mark.parametrize("shape", [(60, 20), (40, 2000)])
def test_the_lasso_equals_lasso_path_with_its_folds(rng, shape):
    X, y = noisy(rng, *shape)
    w = rng.random(len(y))
    path = sp.lars_path(X, y, sample_weight=w, lambda_min=0.01)
    grid = sp.lasso_path(X, y, sample_weight=w, lambdas=path.lambdas)
    np.testing.assert_allclose(path.coef, grid.coef, atol=1e-8)
    np.testing.assert_allclose(path.deviance_ratio, grid.deviance_ratio, atol=1e-9)
    np.testing.assert_allclose(sp.cross_validate(path).score, sp.cross_validate(grid).score, 1e-7)
    for lam in (100.0, 0.1234, 0.005):
        ours, theirs = path.at(lam), grid.at(lam)
        np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-8)
        assert ours.df == theirs.df
        assert ours.deviance_ratio == pytest.approx(theirs.deviance_ratio, abs=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_sparse_equals_dense(rng, method):
    X = rng.standard_normal((80, 200)) * (rng.random((80, 200)) < 0.2)
    X[:, 0] += 1e4
    y = X[:, :5].sum(axis=1) + rng.standard_normal(80)
    paths = [sp.lars_path(A, y, method=method, lambda_min=0.02) for A in (X, sparse.csr_array(X))]
    np.testing.assert_allclose(*(path.predict(X) for path in paths), rtol=1e-10)
    np.testing.assert_allclose(*(sp.cross_validate(path).score for path in paths), rtol=1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_at_is_exact_beyond_a_path_that_was_cut_short(rng, method):
    X, y = noisy(rng, 22, 20)
    whole, short = (sp.lars_path(X, y, method=method, max_steps=k) for k in (None, 3))
    assert len(short) == 4 and "max_steps" in short.stop_reason
    for fraction in np.linspace(0, 1, 11):
        fit = short.at(fraction=fraction)
        assert fit.l1_norm == pytest.approx(fraction * whole.l1_norm[-1], rel=1e-9)
        np.testing.assert_allclose(fit.coef, whole.at(fit.lam).coef, atol=1e-9)
    assert [whole.at(n_nonzero=k).n_nonzero for k in range(21)] == list(range(21))
    assert not pickle.loads(pickle.dumps(whole)).at(1e3).coef.any()
    with pytest.raises(ValueError, match="out of reach"):
        short.at(l1_norm=1e9)


@pytest.mark.parametrize("method", METHODS)
def test_df_is_the_rank_of_the_support(rng, method):
    X, y = noisy(rng, 12, 30)
    path = sp.lars_path(X, y, method=method)
    centred = X - X.mean(axis=0)
    assert path.df[1:].tolist() == [
        np.linalg.matrix_rank(centred[:, c != 0]) for c in path.coef[1:]
    ]


@pytest.mark.parametrize("x", ["lambda", "l1_norm", "fraction", "df"])
def test_plots_mark_the_knots(rng, x):
    from matplotlib.figure import Figure

    path = sp.lars_path(*noisy(rng, 10, 8), method="lar")
    ax = path.plot(x, ax=Figure().subplots())
    assert len(ax.collections[-1].get_segments()) == len(path)


def test_nothing_to_fit_gives_one_point(rng):
    X, y = noisy(rng, 10, 3)
    for fit in (sp.lars_path, sp.stagewise_path):
        for path in (fit(X, np.full(10, 0.3)), fit(np.ones((10, 30)), y)):
            assert len(path) == 1 and path[0].df == 0
            assert sp.cross_validate(path, folds=2).best.n_nonzero == 0


@pytest.mark.parametrize("option", [{"method": "ols"}, {"max_steps": -1}, {"lambda_min": -1}])
def test_bad_options_are_named(rng, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        sp.lars_path(*noisy(rng, 10, 3), **option)
