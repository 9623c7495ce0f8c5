import io
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from moment_cases import (
    METHODS,
    assert_close,
    assert_same_path,
    assert_same_tuning,
    gathered,
    quietly,
    regression,
)
from numpy.testing import assert_allclose
from scipy import sparse

import shrinkpath as sp

each_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)


def test_moments_equal_numpys_in_extended_precision(rng):
    X, y = regression(mean=1e8)
    weights = rng.integers(0, 4, len(y)).astype(float)
    moments = gathered(X, y, weights)
    exact = np.column_stack([X, y]) - 1e8
    assert_close(moments.covariance, np.cov(exact.T, aweights=weights, ddof=0), 1e-13)
    assert_allclose(moments.mean, 1e8 + np.average(exact, axis=0, weights=weights), rtol=1e-15)
    assert moments.n_rows == np.count_nonzero(weights)


@each_method
@pytest.mark.parametrize("mean", [0, 1e6])
@pytest.mark.parametrize("weighted", [False, True])
def test_paths_and_tuning_equal_those_from_rows(method, mean, weighted, rng):
    X, y = regression(mean=mean)
    weights = rng.integers(0, 4, len(y)).astype(float) if weighted else None
    folds = rng.choice(list("abcde"), len(y))
    found, expected = method(gathered(X, y, weights, folds)), method(X, y, sample_weight=weights)
    assert_same_path(found, expected)
    assert_same_tuning(
        quietly(sp.cross_validate, found), quietly(sp.cross_validate, expected, folds=folds)
    )
    for tune in (sp.gcv, sp.information_criterion):
        assert_same_tuning(quietly(tune, found), quietly(tune, expected))
    place = {"l1_norm": 0.37 * expected.l1_norm[-1]}
    assert_close(found.at(**place).coef, expected.at(**place).coef, 1e-7)


@each_method
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_options_with_constant_and_repeated_columns(method, standardize, fit_intercept):
    X, y = regression(mean=2.0)
    X[:, 4], X[:, 6] = 3.0, X[:, 0]
    options = {"standardize": standardize, "fit_intercept": fit_intercept}
    assert_same_path(method(gathered(X, y), **options), method(X, y, **options))


@pytest.mark.parametrize("name", ["lasso", "net", "ridge"])
@pytest.mark.parametrize("shape", [(600, 8), (20, 50)])
def test_penalty_factors_and_wide_data(name, shape):
    X, y = regression(*shape)
    factor = np.ones(shape[1])
    factor[:3] = 0, np.inf, 2
    found = METHODS[name](gathered(X, y), penalty_factor=factor)
    assert_same_path(found, METHODS[name](X, y, penalty_factor=factor))


@pytest.mark.parametrize("method", ["lasso", "lar", "stagewise"])
def test_lars_on_the_moments_of_wide_data(method):
    X, y = regression(20, 50)
    found, expected = (sp.lars_path(*data, method=method) for data in [(gathered(X, y),), (X, y)])
    assert found.converged.all()
    for share in (0.5, 0.05, 0.001):
        lam = share * expected.lambdas[0]
        assert_close(found.at(lam).coef, expected.at(lam).coef)


def test_groups_of_features():
    X, y = regression()
    options = {"feature_groups": np.arange(8) // 3, "n_lambdas": 10, "tol": 1e-11}
    assert_same_path(sp.lasso_path(gathered(X, y), **options), sp.lasso_path(X, y, **options))


def test_columns_that_swap_chunks_are_not_taken_for_twins(rng):
    X = np.kron(np.eye(4), np.ones((32, 1)))[:, 1:]
    y = X @ [1.0, -2.0, 3.0] + rng.normal(size=128)
    assert_same_path(sp.lasso_path(gathered(X, y, cuts=(32, 64, 96))), sp.lasso_path(X, y))


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_ridge_loses_no_digits_to_units_or_means(fit_intercept):
    X, y = regression()
    scale = np.logspace(-8, 8, 8)
    X += 1e5
    fit = sp.ridge(gathered(X * scale, y), 0, standardize=False, fit_intercept=fit_intercept)
    centre = X.mean(axis=0) * fit_intercept
    assert_close(fit.coef * scale, np.linalg.lstsq(X - centre, y)[0])


def test_ridge_with_several_targets(rng):
    X, y = regression()
    Y, folds = np.column_stack([y, X[:, 5] + 9 * rng.normal(size=len(y))]), np.arange(len(y)) % 4
    moments = gathered(X, Y, folds=folds)
    found, expected = sp.ridge_path(moments), sp.ridge_path(X, Y)
    assert_same_path(found, expected)
    assert_close(found.standard_errors(2.0), expected.standard_errors(2.0))
    for apart in (False, True):
        assert_same_tuning(
            quietly(sp.cross_validate, found, per_target=apart),
            quietly(sp.cross_validate, expected, folds=folds, per_target=apart),
        )
    with pytest.raises(ValueError, match="2 targets"):
        sp.lasso_path(moments)


def test_many_folds_several_paths_and_rows_that_always_train():
    X, y = regression()
    folds = np.arange(500) % 31
    moments = gathered(X[:500], y[:500], folds=folds).update(X[500:], y[500:])
    tests = [np.flatnonzero(folds == k) for k in range(31)]
    pairs = [(np.delete(np.arange(600), test), test) for test in tests]
    found = quietly(
        sp.cross_validate, [sp.lasso_path(moments), sp.ridge_path(moments)], n_threads=2
    )
    expected = quietly(sp.cross_validate, [sp.lasso_path(X, y), sp.ridge_path(X, y)], folds=pairs)
    assert_same_tuning(found, expected)
    assert_close(found.fold_scores, expected.fold_scores)


def test_adding_saving_and_threads():
    X, y = regression()
    chunks = [(X[k::3], y[k::3], k) for k in (2, 0, 1)]
    parts = [sp.Moments().update(a, b, fold=k) for a, b, k in chunks]
    shared, stream = sp.Moments(), io.BytesIO()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda chunk: shared.update(*chunk[:2], fold=chunk[2]), chunks))
    sum(parts).save(stream)
    stream.seek(0)
    expected = quietly(sp.cross_validate, sp.lasso_path(X, y), folds=np.arange(600) % 3)
    for total in (shared, sp.load(stream), pickle.loads(pickle.dumps(sp.Moments() + shared))):
        assert total.folds == (0, 1, 2)
        assert_same_tuning(quietly(sp.cross_validate, sp.lasso_path(total)), expected)
    assert [part.n_rows for part in parts] == [200] * 3
    assert repr(shared).startswith("Moments of 600 rows and 8 features, in 3 folds")
    assert "no rows" in repr(sp.Moments())


def test_a_path_keeps_the_moments_that_it_was_fitted_on():
    X, y = regression()
    moments = sp.Moments().update(X, y)
    path = sp.lasso_path(moments)
    moments.update(X, -y)
    assert_close(path.at(0.123).coef, sp.lasso(X, y, 0.123).coef)
    assert_close(sp.lasso(sp.Moments().update(X, y), lam=0.123).coef, path.at(0.123).coef)
    assert_close(pickle.loads(pickle.dumps(path)).coef, path.coef)


@pytest.mark.parametrize("form", [np.float32, np.int8, np.asfortranarray, sparse.csr_array])
def test_any_form_of_x(form):
    X, y = regression()
    X = X.round()
    assert_same_path(sp.lasso_path(gathered(form(X), y)), sp.lasso_path(X, y))


@pytest.mark.parametrize("density", [0.05, 0.8])
def test_thin_and_full_sparse_rows_in_several_blocks(density, rng, monkeypatch):
    monkeypatch.setattr("shrinkpath._data.moments.by_fold._BLOCK_ELEMENTS", 1)
    X = rng.normal(size=(3000, 20)) * (rng.random((3000, 20)) < density)
    y, weights = X[:, 0] + rng.normal(size=3000), rng.integers(5, size=3000)
    moments = sp.Moments().update(sparse.csr_array(X), y, sample_weight=weights)
    assert_same_path(sp.lasso_path(moments), sp.lasso_path(X, y, sample_weight=weights))


def test_frames_with_a_level_that_the_first_chunk_lacks():
    X, y = regression()
    frame = pd.DataFrame(X[:, :2], columns=["a", "b"])
    frame["town"] = pd.Categorical(np.repeat(list("xyz"), 200))
    moments = sp.Moments().update(frame[:100], y[:100])
    moments.update(frame[100:][["town", "b", "a"]], y[100:])
    found, expected = sp.lasso_path(moments), sp.lasso_path(frame, y)
    assert found.feature_names == ("a", "b", "town=x", "town=y", "town=z")
    assert_close(found.predict(frame), expected.predict(frame))
    with pytest.raises(ValueError, match="same columns"):
        moments + sp.Moments().update(frame[["b", "a", "town"]], y)


@each_method
def test_from_gram(method):
    X, y = regression(mean=3.0)
    X[:, 4], X[:, 6] = 0.1, X[:, 0]
    means = {"x_mean": X.mean(axis=0), "y_mean": y.mean()}
    raw = sp.Moments.from_gram(X.T @ X, X.T @ y, len(y), yty=y @ y, **means)
    assert_same_path(method(raw), method(X, y))
    assert_same_tuning(quietly(sp.gcv, method(raw)), quietly(sp.gcv, method(X, y)))
    plain = {"standardize": False, "fit_intercept": False}
    bare = method(sp.Moments.from_gram(X.T @ X, X.T @ y, len(y)), **plain)
    assert_close(bare.at(l1_norm=1.0).coef, method(X, y, **plain).at(l1_norm=1.0).coef)
    with pytest.raises(ValueError, match="give yty"):
        sp.gcv(bare)


def test_centred_products_merge_with_rows():
    X, y = regression(mean=1e6)
    Z, v = X[:200] - X[:200].mean(axis=0), y[:200] - y[:200].mean()
    means = {"x_mean": X[:200].mean(axis=0), "y_mean": y[:200].mean()}
    known = sp.Moments.from_gram(Z.T @ Z, Z.T @ v, 200, yty=v @ v, centred=True, **means)
    assert_same_path(sp.lasso_path(known.update(X[200:], y[200:])), sp.lasso_path(X, y))
    with pytest.raises(ValueError, match="centred=True"):
        sp.Moments.from_gram(X[:200].T @ X[:200], X[:200].T @ y[:200], 200, **means)


@pytest.mark.parametrize(
    ("xtx", "xty", "yty", "message"),
    [
        ([[1, 2]], [1], None, "square"),
        ([[1, 0.5], [0, 1]], [1, 1], None, "symmetric"),
        ([[1, 2], [2, 1]], [1, 1], None, "semidefinite"),
        ([[1, 0], [0, -1]], [1, 1], None, "negative"),
        ([[1, 0], [0, np.nan]], [1, 1], None, "finite"),
        (np.eye(2), [1, 1, 1], None, "xty must have shape"),
        (np.eye(2), [1, 1], 1.0, "yty is too small"),
    ],
)
def test_products_that_no_rows_have_are_refused(xtx, xty, yty, message):
    with pytest.raises(ValueError, match=message):
        sp.Moments.from_gram(xtx, xty, 10, yty=yty)


def test_what_needs_rows_is_refused_with_the_reason():
    X, y = regression()
    moments = gathered(X, y, folds=np.arange(600) % 5)
    path = sp.ridge_path(moments)
    for call, message in [
        (lambda: sp.loo(path), "loo needs the training rows"),
        (lambda: path.leverage(1.0), "needs the training rows"),
        (lambda: sp.lasso_path(moments, family="binomial"), "binomial family needs the rows"),
        (lambda: sp.cross_validate(path, score="mae"), "'mae' needs the training rows"),
        (lambda: sp.cross_validate(path, keep_predictions=True), "keep_predictions needs"),
        (lambda: sp.cross_validate(path, groups=y), "groups needs"),
        (lambda: sp.cross_validate(path, folds=3), "hold the 5"),
        (lambda: sp.cross_validate([path, sp.ridge_path(X, y)]), "same X, y and folds"),
        (lambda: sp.cross_validate(sp.ridge_path(gathered(X, y))), "hold no folds"),
        (lambda: sp.cross_validate(sp.ridge_path(gathered(X, y, folds=0 * y))), "only fold"),
        (lambda: sp.lasso_path(sp.Moments()), "empty"),
        (lambda: sp.lasso_path(moments, y), "y cannot be given"),
        (lambda: sp.ridge_path(moments, sample_weight=y), "pass it to update"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()


def test_a_bad_chunk_is_refused_and_changes_nothing():
    X, y = regression()
    moments, holed = sp.Moments().update(X, y, fold=1), X.copy()
    holed[7, 2] = np.nan
    for arguments, options, message in [
        ((holed, y), {"fold": np.arange(600) % 3}, "NaN at row 7, column 2"),
        ((holed, y), {"sample_weight": np.arange(600) != 7}, "NaN at row 7, column 2"),
        ((X, holed[:, 2]), {}, "y must be finite"),
        ((X[:, 1:], y), {}, "7 columns"),
        ((X, X[:, :2]), {}, "y has shape"),
        ((X, y[1:]), {}, "one value per row"),
        ((X, y), {"sample_weight": y}, "negative"),
        ((X, y), {"fold": "a"}, "one type"),
        ((X, y), {"fold": np.nan}, "missing"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            moments.update(*arguments, **options)
    assert (moments.n_rows, moments.folds) == (600, (1,))


def test_a_gram_matrix_that_cannot_fit_is_refused_before_it_is_allocated():
    X = np.broadcast_to(1.0, (2, 3_000_000))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="3000000 features takes 72,000 GB"):
            sp.Moments().update(X, [1, 2])
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()
