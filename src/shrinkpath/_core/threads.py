"""Running jobs on threads, so that Ctrl-C is never kept waiting."""

import atexit
import contextvars
import functools
import itertools
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from shrinkpath._core._native import cancellation
from shrinkpath._core._native import check_cancelled as check_cancelled
from shrinkpath._core.blas_limit import blas_threads, default_thread_count
from shrinkpath._core.locks import register_at_fork

_Result = TypeVar("_Result")
_Function = TypeVar("_Function", bound=Callable[..., Any])

LONG_WORK = 1e9  # LAPACK may take a second from about this many multiplications
ROW_WORK = 500.0  # A sort, or a pass in random order, costs about as much per row.
_SECONDS_BETWEEN_POLLS = 0.1  # Windows cannot interrupt a wait.
_SECONDS_TO_WIND_UP = 0.3

# For each thread at work, the events that tell that it is cancelled and that it is done.
_at_work: dict[int, tuple[threading.Event, threading.Event]] = {}


def _wait_for_abandoned() -> None:
    """OpenBLAS shuts its threads down at a fork or an exit, and crashes or hangs if it is busy."""
    for thread, (cancelled, done) in _at_work.copy().items():
        if cancelled.is_set() and thread != threading.get_ident():
            done.wait()


@atexit.register
def _before_exit() -> None:
    # A script that dies of Ctrl-C ends by the signal itself, which shuts nothing down.
    error = getattr(sys, "last_value", None)
    if not isinstance(error, KeyboardInterrupt) or hasattr(sys, "ps1"):
        _wait_for_abandoned()


register_at_fork(before=_wait_for_abandoned, after_in_child=_at_work.clear)


class _Pool:
    """Threads that take jobs in turn, in the context of whoever starts them."""

    def __init__(self, jobs: Sequence[Callable[[], Any]], blas_limit: int) -> None:
        self.jobs = jobs
        self.blas_limit = blas_limit
        self.next_job = itertools.count()
        self.results: list[Any] = [None] * len(jobs)
        self.errors: list[BaseException] = []
        self.cancelled = threading.Event()
        self.workers: list[tuple[threading.Thread, threading.Event]] = []

    def run(self, n_threads: int) -> list[Any]:
        try:
            for _ in range(n_threads):
                self._start_one()
            for thread, done in self.workers:
                while not done.wait(_SECONDS_BETWEEN_POLLS):
                    check_cancelled()
                thread.join()
        except BaseException:
            self._abandon()
            raise
        if self.errors:
            del self.errors[1:]
            raise self.errors.pop()
        return self.results

    def _start_one(self) -> None:
        done = threading.Event()
        context = contextvars.copy_context()
        thread = threading.Thread(target=context.run, args=(self._work, done), daemon=True)
        try:
            thread.start()
        except RuntimeError as error:
            raise MemoryError("not enough memory to start a thread") from error
        self.workers.append((thread, done))

    def _work(self, done: threading.Event) -> None:
        cancellation.set(self.cancelled)
        _at_work[threading.get_ident()] = self.cancelled, done
        try:
            with blas_threads(self.blas_limit):
                for k in self.next_job:
                    if k >= len(self.jobs) or self.cancelled.is_set():
                        break
                    self.results[k] = self.jobs[k]()
        except BaseException as error:
            if not self.cancelled.is_set():
                self.errors.append(error)
                self.cancelled.set()
        finally:
            _at_work.pop(threading.get_ident(), None)
            done.set()

    def _abandon(self) -> None:
        """Kernels stop at their next poll. A thread inside a library ends when that returns."""
        self.cancelled.set()
        deadline = time.monotonic() + _SECONDS_TO_WIND_UP
        for thread, done in self.workers:
            if done.wait(max(deadline - time.monotonic(), 0)):
                thread.join()


def run_jobs(jobs: Sequence[Callable[[], _Result]], n_threads: int) -> list[_Result]:
    """The jobs' results in order. The first error, or Ctrl-C, stops the kernels of the others."""
    if n_threads == 1 or len(jobs) <= 1:
        return [job() for job in jobs]
    with blas_threads(1):
        return _Pool(jobs, 1).run(min(n_threads, len(jobs)))


def interruptible(job: Callable[[], _Result], work: float) -> _Result:
    """Run a job whose longest library call takes about `work` multiplications.

    Such a call never looks for Ctrl-C, so the main thread hands over a long one and waits. That
    helps only if the call releases the GIL, as NumPy's, SuperLU and `_core.lapack` do. Most of
    `scipy.linalg` does not.
    """
    check_cancelled()
    if work <= LONG_WORK or threading.current_thread() is not threading.main_thread():
        return job()
    return _Pool([job], default_thread_count()).run(1)[0]


def may_be_long(work: Callable[[Any], float]) -> Callable[[_Function], _Function]:
    """Makes a function `interruptible`, with the work that its first argument implies."""

    def decorate(function: _Function) -> _Function:
        @functools.wraps(function)
        def run(first: Any, *others: Any, **options: Any) -> Any:
            return interruptible(lambda: function(first, *others, **options), work(first))

        return cast(_Function, run)

    return decorate
