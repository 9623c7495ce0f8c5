"""Holding BLAS to fewer threads for a while.

Depending on the BLAS and on threadpoolctl's version, a limit belongs to the process or to one
thread, and a second thread's attempt to set it may be ignored. One rule suits them all: a hold only
lowers the limit, and on its way out raises it to at least what it found. However holds overlap, the
first value is the one that remains.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from shrinkpath._core.locks import fork_safe_lock, register_at_fork

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
)
# A BLAS that threadpoolctl cannot see cannot be held, but our own threads still heed the hold.
_unseen_hold: ContextVar[int | None] = ContextVar("unseen_hold", default=None)

_lock = fork_safe_lock()
# For each hold, its thread and the limits that it found.
_holds: dict[object, tuple[int, list[tuple[Any, int]]]] = {}


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def _limits() -> list[tuple[Any, int]]:
    limits = [(pool, pool.num_threads) for pool in _blas().lib_controllers]
    return [(pool, count) for pool, count in limits if count]


def _in_control() -> Any:
    """A thread that sets OpenBLAS's limit shuts out all others until it leaves a `limit` block."""
    return _blas().select(user_api=[]).limit()


def _restore(hold: object) -> None:
    with _lock:
        _, limits = _holds.pop(hold, (0, []))
        for pool, found in limits:
            if pool.num_threads < found:
                pool.set_num_threads(found)


def _drop_holds_of_lost_threads() -> None:
    for hold, (thread, _) in list(_holds.items()):
        if thread != threading.get_ident():
            with _in_control():
                _restore(hold)


register_at_fork(after_in_child=_drop_holds_of_lost_threads)


@contextmanager
def blas_threads(n_threads: int | None) -> Iterator[None]:
    """Hold BLAS to at most `n_threads`; None leaves it as it is."""
    if n_threads is None:
        yield
        return
    limits = _limits()
    if not limits:
        token = _unseen_hold.set(min(n_threads, _unseen_hold.get() or n_threads))
        try:
            yield
        finally:
            _unseen_hold.reset(token)
        return
    if all(count <= n_threads for _, count in limits):
        yield
        return
    hold = object()
    with _in_control():
        try:
            with _lock:
                above = [(pool, count) for pool, count in _limits() if count > n_threads]
                _holds[hold] = threading.get_ident(), above
                for pool, _ in above:
                    pool.set_num_threads(n_threads)
            yield
        finally:
            _restore(hold)


def default_thread_count() -> int:
    """As many as BLAS may use, which respects the affinity mask and `OMP_NUM_THREADS`."""
    counts = [count for _, count in _limits()]
    return min(counts) if counts else _count_by_environment()


def _count_by_environment() -> int:
    """What a BLAS would choose, for one that does not say, such as Apple's Accelerate."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # OpenMP allows a list, with one count for each level of nesting.
    settings = [os.environ.get(name, "").split(",")[0].strip() for name in _THREAD_VARIABLES]
    counts = [cores, _unseen_hold.get(), *(int(text) for text in settings if text.isdecimal())]
    return min(filter(None, counts), default=1)
