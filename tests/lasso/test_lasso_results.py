"""What a path and a fit offer."""

import gc
import pickle
import weakref

import numpy as np
import pytest
from lasso_cases import regression
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from optimality import violations
from scipy import sparse

import shrinkpath as sp


@pytest.fixture(params=[(60, 8), (25, 60)], ids=["tall", "wide"])
def data(request, rng):
    X, y = regression(rng, *request.param, 0.3)
    return X * rng.uniform(0.5, 4, X.shape[1]) + 2, y


def test_the_summaries_follow_from_the_coefficients(data):
    X, y = data
    path = sp.lasso_path(X, y)
    assert path.coef.shape == (100, X.shape[1])
    assert path.lambdas[-1] / path.lambdas[0] == pytest.approx(
        1e-4 if len(X) > X.shape[1] else 0.01
    )
    assert path.stop_reason is None
    assert_array_equal(path.coef_sparse.toarray(), path.coef)
    assert_array_equal(path.n_nonzero, (path.coef != 0).sum(axis=1))
    assert_allclose(path.l1_norm, np.abs(path.coef) @ X.std(axis=0))
    assert_allclose(path.predict(X), X @ path.coef.T + path.intercept)
    residuals = y[:, None] - path.predict(X)
    assert_allclose(path.deviance_ratio, 1 - (residuals**2).mean(axis=0) / y.var(), atol=1e-12)
    assert path[-1].score(X, y) == pytest.approx(np.mean(residuals[:, -1] ** 2))
    assert path[40].score(X, y, "mae") == pytest.approx(np.abs(residuals[:, 40]).mean())
    assert_array_equal(path[40].support, np.flatnonzero(path.coef[40]))


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0.02])
def test_df_is_the_trace_of_the_hat_matrix(data, hold, l1_ratio, rng):
    X, y = data
    X = X * (rng.random(X.shape) < 0.2)
    X[0] += 1
    w, factor = rng.random(len(y)), np.where(np.arange(X.shape[1]) < 2, 0, 1.5)
    path = sp.lasso_path(
        hold(X), y, l1_ratio=l1_ratio, sample_weight=w, penalty_factor=factor, n_lambdas=8
    )
    Z = np.sqrt(w / w.sum())[:, None] * (X - np.average(X, axis=0, weights=w))
    Z /= np.linalg.norm(Z, axis=0)
    for fit, df in zip(list(path), path.df, strict=True):
        A = Z[:, fit.support]
        ridge = np.diag(fit.lam * (1 - l1_ratio) * factor[fit.support])
        expected = np.trace(A @ np.linalg.pinv(A.T @ A + ridge) @ A.T)
        assert fit.df == pytest.approx(expected, abs=1e-7) == df


def test_at_solves_on_off_above_and_below_the_grid(data):
    X, y = data
    path = sp.lasso_path(X, y, n_lambdas=5, lambda_min_ratio=0.1)
    for lam in (1e3, path.lambdas[2], path.lambdas[2] * 0.9, 1e-5, 0):
        fit = path.at(lam)
        assert fit.lam == lam
        assert violations(X, y, fit) <= 1e-9


@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
def test_lambda_zero_is_the_limit_of_the_path(data, l1_ratio):
    path = sp.lasso_path(*data, l1_ratio=l1_ratio, lambdas=[1e-7])
    for fit in (path.at(0), sp.lasso(*data, 0, l1_ratio=l1_ratio)):
        assert_allclose(fit.coef, path.coef[0], atol=1e-4)


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_at_finds_a_norm_a_fraction_a_df_and_a_count(data, l1_ratio):
    X, y = data
    path = sp.lasso_path(X, y, l1_ratio=l1_ratio, lambdas=[1.5, 1.2])
    sd = X.std(axis=0)
    for t in (0, 0.1, 13):
        fit = path.at(l1_norm=t)
        assert np.abs(fit.coef) @ sd == pytest.approx(t, abs=1e-8)
        assert violations(X, y, fit, l1_ratio=l1_ratio) <= 1e-9
    assert np.linalg.norm(path.at(l2_norm=3).coef * sd) == pytest.approx(3)
    assert path.at(fraction=0.4).l1_norm == pytest.approx(0.4 * path.at(0).l1_norm)
    assert path.at(fraction=1).lam == 0
    assert [path.at(n_nonzero=k).n_nonzero for k in (0, 2, 7)] == [0, 2, 7]
    if l1_ratio == 1:
        assert path.at(df=6).df == 6


def test_at_never_clamps(data):
    path = sp.lasso_path(*data)
    for place in ({"l1_norm": 1e6}, {"n_nonzero": 500}):
        with pytest.raises(ValueError, match="out of reach"):
            path.at(**place)
    with pytest.raises(ValueError, match="jumps past"):
        path.at(df=2.5)
    with pytest.raises(TypeError, match="exactly one"):
        path.at(0.1, df=2)


def test_max_nonzero_ends_only_an_automatic_grid(data):
    full, short = sp.lasso_path(*data), sp.lasso_path(*data, max_nonzero=3)
    assert len(short) == np.argmax(full.n_nonzero > 3)
    assert "max_nonzero" in short.stop_reason
    with pytest.warns(sp.GridWarning, match="solved in full"):
        assert len(sp.lasso_path(*data, lambdas=full.lambdas, max_nonzero=3)) == 100


def test_a_given_grid_is_sorted_and_solved_in_full(data):
    path = sp.lasso_path(*data, lambdas=[0.1, 1e9, 0, 0.1, 1])
    assert_array_equal(path.lambdas, [1e9, 1, 0.1, 0.1, 0])
    assert path.converged.all()


@pytest.mark.parametrize("edit", ["one entry", "two rows swapped", "a column negated"])
def test_a_path_notices_that_x_has_changed(data, edit):
    X, y = data
    path = sp.lasso_path(X, y)
    if edit == "one entry":
        X[3, 2] += 1e-9
    elif edit == "two rows swapped":
        X[[0, 1]] = X[[1, 0]]
    else:
        X[:, 4] *= -1
    for action in (lambda: path.at(0.123), lambda: sp.cross_validate(path)):
        with pytest.raises(ValueError, match="X has changed"):
            action()
    assert path[5].lam == path.lambdas[5]


def test_a_search_along_the_path_leaves_no_cycle_that_holds_x(rng):
    X, y = regression(rng, 50, 4)
    reference = weakref.ref(X)
    gc.disable()
    try:
        sp.lasso_path(X, y, n_lambdas=10).at(l1_norm=0.123)
        del X
        assert reference() is None
    finally:
        gc.enable()


def test_fits_and_pickles_hold_no_training_data(rng):
    X, y = regression(rng, 5000, 4)
    path = sp.lasso_path(X, y, l1_ratio=0.5, n_lambdas=10)
    fit, dumped, reference = path[5], pickle.dumps(path), weakref.ref(X)
    del X, path
    gc.collect()
    assert reference() is None
    assert len(dumped) < 10_000
    loaded = pickle.loads(dumped)
    assert loaded[5].df == fit.df
    with pytest.raises(ValueError, match="training data"):
        loaded.at(0.123)


def test_results_are_immutable(data):
    path = sp.lasso_path(*data)
    for array in (path.coef, path.lambdas, path.intercept, path.kkt, path.df, path[3].coef):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
    with pytest.raises(AttributeError):
        path.coef = None


def test_prediction_checks_its_arguments(data):
    X, y = data
    fit = sp.lasso(X, y, 0.1, offset=y / 2)
    assert_allclose(fit.predict(X, offset=y), X @ fit.coef + fit.intercept + y)
    with pytest.raises(ValueError, match="offset is required"):
        fit.predict(X)
    with pytest.raises(ValueError, match="X has 2 columns"):
        fit.predict(X[:, :2], offset=y)
    with pytest.raises(ValueError, match="NaN at row 0, column 0"):
        fit.predict(X * np.nan, offset=y)
    with pytest.raises(ValueError, match="kind"):
        fit.predict(X, kind="class", offset=y)


def test_text_says_what_was_fitted(data):
    path = sp.lasso_path(*data)
    assert f"lasso, 100 points, {data[0].shape[1]} features, all certified" in repr(path)
    assert f"{path[30].coef[4]:.5g}" in repr(path[30])


@pytest.mark.parametrize("x", ["lambda", "l1_norm", "fraction", "df"])
def test_the_plot_draws_the_largest_coefficient_against_each_axis(data, x):
    X, y = data
    path = sp.lasso_path(X, y)
    ax = Figure().subplots()
    assert path.plot(x, ax=ax) is ax
    scaled = path.coef * X.std(axis=0)
    expected = {"lambda": path.lambdas, "fraction": path.l1_norm / path.l1_norm[-1]}
    positions, curve = ax.lines[1].get_data()
    assert_allclose(positions, expected[x] if x in expected else getattr(path, x))
    assert_allclose(curve, scaled[:, np.abs(scaled).max(axis=0).argmax()])
