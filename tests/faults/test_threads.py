"""Fits from many threads at once, and the BLAS limit that they share."""

import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from every_call import CALLS, PATHS, WIDE, lasso, tuned
from threadpoolctl import threadpool_limits

import shrinkpath as sp
from shrinkpath._core import blas_limit
from shrinkpath._core.blas_limit import blas_threads
from shrinkpath._core.threads import run_jobs


@pytest.fixture
def at_once():
    """Runs a call on four threads that start together and take turns as often as they can."""

    def run(call):
        gate = threading.Barrier(4)
        with ThreadPoolExecutor(4, initializer=gate.wait) as pool:
            return [future.result() for future in [pool.submit(call) for _ in range(4)]]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield run
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("name", CALLS)
def test_threads_get_the_same_result(name, at_once):
    with threadpool_limits(1):
        expected = CALLS[name]()
        for found in at_once(CALLS[name]):
            np.testing.assert_array_equal(found, expected)


def read_everything(path):
    seen = [path.coef, path.df, path[1].coef, path.l1_norm]
    if path.lambdas is not None:
        seen += [path.at(0.8 * path.lambdas[1]).coef, tuned(path)]
    return seen


@pytest.mark.parametrize("name", [n for n in PATHS if n not in {"graph", "fused regression"}])
def test_threads_share_one_path(name, at_once):
    with threadpool_limits(1):
        expected, path = read_everything(PATHS[name]()), PATHS[name]()
        for found in at_once(lambda: read_everything(path)):
            np.testing.assert_equal(found, expected)


def test_overlapping_fits_restore_the_limit(at_once, blas_limits):
    for _ in range(5):
        at_once(lambda: tuned(lasso(n_threads=1)))
        assert blas_limits() == {3}


def test_errors_restore_the_limit(blas_limits):
    seen = set()

    def failing_score(y, prediction, *_, **__):
        if np.isin(prediction, y).all():  # made up, to find the direction
            return np.abs(y - prediction).sum()
        seen.update(blas_limits())
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        tuned(lasso(), score=failing_score)
    with pytest.raises(ValueError, match="NaN"):
        sp.ridge_path(WIDE * np.nan, WIDE[:, 0], n_threads=1)
    assert (seen, blas_limits()) == ({1}, {3})


@pytest.mark.parametrize("limits", [(1, 2), (2, 1), (1, 1)])
@pytest.mark.parametrize("leaving", list(itertools.permutations(range(2))))
def test_holds_may_end_in_any_order(limits, leaving, blas_limits):
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        threads, holds = [first, second], [ExitStack(), ExitStack()]
        for thread, hold, limit in zip(threads, holds, limits, strict=True):
            thread.submit(hold.enter_context, blas_threads(limit)).result()
        for k in leaving:
            threads[k].submit(holds[k].close).result()
        assert [thread.submit(blas_limits).result() for thread in threads] == [{3}, {3}]
        assert blas_limits() == {3}


def test_a_fit_leaves_other_threads_free_to_set_the_limit(blas_limits):
    def limited():
        with threadpool_limits(2):
            return blas_limits()

    lasso(n_threads=1)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() == {2}


def test_a_limit_that_belongs_to_each_thread_is_set_in_each(monkeypatch):
    class Pool(threading.local):  # like MKL's
        num_threads = 4

        def set_num_threads(self, count):
            self.num_threads = count

    pool = Pool()
    monkeypatch.setattr(blas_limit, "_limits", lambda: [(pool, pool.num_threads)])
    assert run_jobs([lambda: pool.num_threads] * 3, 2) == [1, 1, 1]
    assert pool.num_threads == 4


def test_a_thread_that_cannot_start_is_a_lack_of_memory(monkeypatch, blas_limits):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    with pytest.raises(MemoryError):
        tuned(lasso())
    assert blas_limits() == {3}
