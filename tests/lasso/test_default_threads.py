"""Where the default thread count uses threads, and where it does without."""

import threading
import time

import pytest

from shrinkpath._input.workload import blas_limit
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
    monkeypatch.setattr(time, "perf_counter", lambda: seconds * len(finished))

    def job():
        finished.append(None)
        return threading.get_ident()

    places = fold_threads.FoldThreads(None, shape).run([job] * 4)
    assert [place == threading.get_ident() for place in places] == [k < n_here for k in range(4)]
