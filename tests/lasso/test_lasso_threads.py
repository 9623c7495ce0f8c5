"""Threads, Ctrl-C and the choice of SIMD variant."""

import _thread
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from lasso_cases import regression
from threadpoolctl import threadpool_info

import shrinkpath as sp
from shrinkpath._core import _native
from shrinkpath._core.threads import run_jobs


def endless_fit():
    """Seconds of work, which an interrupt must cut short from inside the kernel."""
    X, y = regression(np.random.default_rng(0), 1000, 1000)
    return lambda: sp.lasso_path(X, y, l1_ratio=0.5, lambdas=np.geomspace(1e-2, 1e-3, 20_000))


@pytest.fixture
def ctrl_c_raises():
    """A shell starts its background jobs with Ctrl-C ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("ctrl_c_raises")
@pytest.mark.parametrize("n_threads", [1, 2])
def test_ctrl_c_stops_the_kernels(n_threads):
    fit, finished = endless_fit(), []
    limits, threads = threadpool_info(), threading.active_count()
    timer = threading.Timer(0.3, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        run_jobs([lambda: finished.append(fit())] * 3, n_threads)
    timer.join()
    assert not finished
    assert (threadpool_info(), threading.active_count()) == (limits, threads)


def test_many_threads_fit_at_once_and_restore_the_blas_limit(rng):
    X, y = regression(rng, 50, 200)
    limits = threadpool_info()

    def tune(_):
        return sp.cross_validate(sp.lasso_path(X, y, n_threads=1), folds=3, n_threads=2).score

    with ThreadPoolExecutor(4) as pool:
        scores = list(pool.map(tune, range(8)))
    assert all(np.array_equal(score, scores[0]) for score in scores)
    assert threadpool_info() == limits


def test_the_simd_variant_is_the_one_asked_for():
    assert os.environ.get("SHRINKPATH_SIMD", _native.simd_variants()[0]) == _native.SIMD_VARIANT
    unknown = os.environ | {"SHRINKPATH_SIMD": "abacus"}
    command = [sys.executable, "-c", "import shrinkpath"]
    assert b"portable" in subprocess.run(command, env=unknown, capture_output=True).stderr
