"""Running jobs on threads, and keeping BLAS from oversubscribing the cores meanwhile."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from shrinkpath._core._native import cancellation

_Result = TypeVar("_Result")


@cache
def _blas_pools() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _SharedLimit:
    """The BLAS limit is process-wide, so overlapping calls hold it jointly: the lowest counts."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.requests: list[int] = []
        self.original: list[int] = []

    def _apply(self) -> None:
        for pool, original in zip(_blas_pools().lib_controllers, self.original, strict=True):
            pool.set_num_threads(min([original, *self.requests]))

    def acquire(self, n_threads: int) -> None:
        with self.lock:
            if not self.requests:
                self.original = [pool.num_threads for pool in _blas_pools().lib_controllers]
            self.requests.append(n_threads)
            self._apply()

    def release(self, n_threads: int) -> None:
        with self.lock:
            self.requests.remove(n_threads)
            self._apply()

    def renew_lock(self) -> None:
        self.lock = threading.Lock()


_limit = _SharedLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.renew_lock)


@contextmanager
def blas_threads(n_threads: int | None) -> Iterator[None]:
    """Hold BLAS to at most `n_threads`; None leaves it as it is."""
    if n_threads is None:
        yield
        return
    _limit.acquire(n_threads)
    try:
        yield
    finally:
        _limit.release(n_threads)


def default_thread_count() -> int:
    """As many as BLAS may use, which respects the affinity mask and `OMP_NUM_THREADS`."""
    pools = _blas_pools().lib_controllers
    return min((int(pool.num_threads) for pool in pools), default=os.cpu_count() or 1)


def run_jobs(jobs: Sequence[Callable[[], _Result]], n_threads: int) -> list[_Result]:
    """The jobs' results in order. The first error, or Ctrl-C, stops the kernels of the others."""
    if n_threads == 1 or len(jobs) <= 1:
        return [job() for job in jobs]
    cancelled = threading.Event()
    pool = ThreadPoolExecutor(n_threads, initializer=cancellation.set, initargs=(cancelled,))
    with blas_threads(1):
        try:
            futures = [pool.submit(job) for job in jobs]
            while True:
                # The timeout lets Ctrl-C through on Windows.
                done, pending = wait(futures, timeout=0.2, return_when=FIRST_EXCEPTION)
                results = [future.result() for future in futures if future in done]
                if not pending:
                    return results
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)


def interruptible(job: Callable[[], _Result], is_long: bool) -> _Result:
    """Run a library call that never polls. Ctrl-C abandons a long one, which ends on its own."""
    if not is_long:
        return job()
    outcome: Future[_Result] = Future()

    def work() -> None:
        try:
            outcome.set_result(job())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    while not wait([outcome], timeout=0.2).done:
        check_cancelled()
    return outcome.result()


def check_cancelled() -> None:
    """Let Ctrl-C through to a loop that runs as one of `run_jobs`' jobs."""
    cancelled = cancellation.get()
    if cancelled is not None and cancelled.is_set():
        raise KeyboardInterrupt
