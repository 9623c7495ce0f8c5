"""Where the default thread count uses threads, and where it does without."""

import os
import threading
import time
from functools import partial

import numpy as np
import pytest
from lasso_cases import regression
from numpy.testing import assert_allclose, assert_array_equal

import shrinkpath as sp
from shrinkpath._core import blas_limit as limits
from shrinkpath._data import workload
from shrinkpath._data.workload import blas_limit
from shrinkpath._tuning import fold_threads


@pytest.mark.parametrize(
    ("n_threads", "shape", "limit"),
    [(None, (3000, 80), 1), (None, (10**7, 50), 1), (None, (5000, 5000), None), (3, (30, 80), 3)],
)
def test_blas_is_left_its_threads_only_on_large_data(n_threads, shape, limit):
    assert blas_limit(n_threads, shape) == limit


@pytest.mark.parametrize(
    ("shape", "seconds", "n_here"), [((50, 5), 0, 4), ((50, 5), 1, 1), ((10**5, 500), 0, 0)]
)
def test_folds_fan_out_once_they_prove_slow(monkeypatch, shape, seconds, n_here):
    finished = []
    monkeypatch.setattr(fold_threads, "default_thread_count", lambda: 2)
    monkeypatch.setattr(time, "thread_time", lambda: seconds * len(finished))

    def job():
        finished.append(None)
        return threading.get_ident()

    places = fold_threads.FoldThreads(None, shape).run([job] * 4)
    assert [place == threading.get_ident() for place in places] == [k < n_here for k in range(4)]


@pytest.mark.parametrize("least_weight", [None, 0.0, 1e-200])
def test_rows_read_in_bands_give_one_result_on_any_threads(rng, monkeypatch, least_weight):
    X, y = regression(rng, 203, 6)
    X[:, 0], X[:, 2], X[:, 3] = X[:, 0] + 1e8, 7.0, X[:, 1]
    weights = None if least_weight is None else np.where(np.arange(203) < 60, least_weight, 2.0)
    fit = partial(sp.lasso_path, X, y, sample_weight=weights, n_lambdas=10)
    whole = fit()
    monkeypatch.setattr(workload, "_LEAST_BAND_ROWS", 30)
    monkeypatch.setattr(workload, "_LEAST_BAND_WORK", 1)
    assert len(workload.row_bands(X.shape)) == 6
    one, three = fit(n_threads=1), fit(n_threads=3)
    assert_array_equal(one.coef, three.coef)
    assert_allclose(one.coef, whole.coef, atol=1e-12)
    assert not one.coef[:, 2:4].any()
    assert three.at(0.01).converged
    X[150, 4] = np.inf
    with pytest.raises(ValueError, match="X has changed"):
        three.at(0.01)
    with pytest.raises(ValueError, match="infinity at row 150, column 4"):
        fit(n_threads=3)


@pytest.mark.parametrize("name", limits._THREAD_VARIABLES)
def test_the_environment_counts_where_threadpoolctl_sees_no_blas(monkeypatch, name):
    monkeypatch.setattr(limits, "_limits", list)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    for other in limits._THREAD_VARIABLES:
        monkeypatch.delenv(other, raising=False)
    for text, count in [("1", 1), ("3,2", 3), ("64", 8), ("0", 8), ("", 8), ("all", 8)]:
        monkeypatch.setenv(name, text)
        assert limits.default_thread_count() == count
    with limits.blas_threads(2), limits.blas_threads(4):
        assert limits.default_thread_count() == 2
    assert limits.default_thread_count() == 8
