"""Tuning on many rows or many folds: the same scores, in memory that does not multiply them."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shrinkpath as sp

pytestmark = pytest.mark.filterwarnings("ignore::shrinkpath.GridWarning")


def with_peak_bytes(job):
    tracemalloc.start()
    try:
        return job(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_scores_never_hold_every_prediction(rng):
    n, n_lambdas = 30_000, 1000
    X, offset, weights = rng.normal(size=(n, 2)), rng.normal(size=n), rng.random(n)
    weights[:5000] = 0
    y = X[:, 0] + offset + rng.normal(size=n) * np.linspace(1, 3, n)
    options = {"sample_weight": weights, "offset": offset}
    path = sp.lasso_path(X, y, n_lambdas=n_lambdas, **options)
    rows = np.arange(n)

    (held_out, gcv, split), peak = with_peak_bytes(
        lambda: (
            sp.validate(path, X, y, **options),
            sp.gcv(path),
            sp.cross_validate(path, folds=[(rows, rows)], score="mae"),
        )
    )
    assert peak < 8 * n * n_lambdas / 2

    shares, k = weights / weights.sum(), 300
    errors = y - offset - path.intercept[k] - X @ path.coef[k]
    mse = shares @ errors**2
    se = np.sqrt(shares @ (errors**2 - mse) ** 2 / (1 / (shares @ shares) - 1))
    assert_allclose([held_out.score[k], held_out.se[k]], [mse, se], rtol=1e-11)
    assert_allclose(gcv.score[k], mse / (1 - (path.df[k] + 1) / 25_000) ** 2, rtol=1e-11)
    assert_allclose(split.score[k], shares @ np.abs(errors), rtol=1e-11)


@pytest.mark.parametrize("n_folds", [23, 500])
@pytest.mark.parametrize("method", [sp.lasso_path, sp.ridge_path])
def test_many_folds_equal_refits(rng, method, n_folds):
    X, weights = rng.normal(size=(500, 3)), rng.random(500)
    y = X[:, 0] + rng.normal(size=500)
    X[2, 1], X[:, 2], X[21, 2] = 1e8, 0.3, 1.0
    labels, grid = np.arange(500) % n_folds, [0.3, 0.01]
    path = method(X, y, lambdas=grid, sample_weight=weights)
    tuning = sp.cross_validate(path, folds=labels)
    for k in (0, 2, 10, 21, n_folds - 1):
        train, test = labels != k, labels == k
        refit = method(X[train], y[train], lambdas=grid, sample_weight=weights[train])
        errors = (y[test, None] - refit.predict(X[test])) ** 2
        assert_allclose(tuning.fold_scores[k], np.average(errors, 0, weights[test]), rtol=1e-8)


def test_many_folds_do_not_each_keep_their_training_rows(rng):
    n, n_folds = 20_000, 200
    X = rng.normal(size=(n, 2))
    path = sp.lasso_path(X, X[:, 0] + rng.normal(size=n), n_lambdas=3)
    _, peak = with_peak_bytes(lambda: sp.cross_validate(path, folds=n_folds, n_threads=1))
    assert peak < 8 * n * n_folds / 8
