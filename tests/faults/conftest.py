import gc
import os
import signal
import subprocess
import sys
import textwrap
import warnings

import pytest
from threadpoolctl import ThreadpoolController

import shrinkpath as sp


@pytest.fixture(autouse=True)
def any_grid_will_do():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sp.GridWarning)
        yield


@pytest.fixture
def no_collector():
    """Memory must come back at once, not when a reference cycle is next collected."""
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def ctrl_c_raises():
    """A shell starts its background jobs with Ctrl-C ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def blas_limits():
    """Sets BLAS to three threads, whatever the machine has, and gives a way to read the limits."""
    pools = ThreadpoolController().select(user_api="blas")

    def read():
        return {pool.num_threads for pool in pools.lib_controllers}

    def set_to(limits):
        pools.limit(limits=limits)
        with pools.limit():  # Leaving such a block lets other threads set the limit again.
            pass

    before = pools.info()
    set_to(3)
    if read() != {3}:
        pytest.skip("this BLAS has no thread limit")
    yield read
    set_to(before)


@pytest.fixture
def run_script():
    """Runs Python code in a new process that can import the test helpers."""

    def run(code, **variables):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | variables
        command = [sys.executable, "-c", textwrap.dedent(code)]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)

    return run
