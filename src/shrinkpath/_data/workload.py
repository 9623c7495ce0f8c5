"""Whether a problem is large enough for threads, where the user has left that to us."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

from shrinkpath._core.blas_limit import blas_threads, default_thread_count
from shrinkpath._input.options import as_thread_count

_FEW_ELEMENTS = 1000  # BLAS starts no threads for these, and a limit would cost a tenth of the fit.
_NARROWEST_FOR_BLAS = 200
_LEAST_WORK_FOR_BLAS = 1e10
_LEAST_WORK_FOR_FOLDS = 5e8
_LEAST_BAND_WORK, _LEAST_BAND_ROWS, _MOST_BANDS = 2e8, 16384, 32
_WIDEST_IN_BANDS = 400  # Beyond this, BLAS makes good use of threads itself.

band_threads: ContextVar[int] = ContextVar("band_threads", default=1)


def _work(shape: tuple[int, int]) -> float:
    """The multiplications that reduce X to its smaller side; reading an entry counts as 50."""
    return float(shape[0]) * shape[1] * (min(shape) + 50)


def blas_limit(n_threads: Any, shape: tuple[int, int]) -> int | None:
    """The most BLAS threads for an X of this shape, or None to leave BLAS as it is.

    On short calls its threads cost more than they save, and NumPy's and SciPy's pools, which spin
    after each call, take the cores from each other.
    """
    if n_threads is not None:
        return as_thread_count(n_threads)
    is_large = min(shape) >= _NARROWEST_FOR_BLAS and _work(shape) >= _LEAST_WORK_FOR_BLAS
    return None if is_large or shape[0] * shape[1] < _FEW_ELEMENTS else 1


def row_bands(shape: tuple[int, int]) -> list[range]:
    """Rows for threads to read side by side. Shape alone decides, so that results repeat."""
    n_rows, width = shape
    if n_rows < 2 * _LEAST_BAND_ROWS:
        return [range(n_rows)]
    count = min(n_rows // _LEAST_BAND_ROWS, int(_work(shape) / _LEAST_BAND_WORK), _MOST_BANDS)
    if count < 2 or width > _WIDEST_IN_BANDS:
        return [range(n_rows)]
    count -= count % 2
    return [range(k * n_rows // count, (k + 1) * n_rows // count) for k in range(count)]


def threads_for(n_threads: Any, shape: tuple[int, int]) -> AbstractContextManager[None]:
    """The threads of one fit: those of BLAS, and those that read the `row_bands`."""
    limit = blas_limit(n_threads, shape)
    if len(row_bands(shape)) == 1:
        return blas_threads(limit)
    return _with_bands(as_thread_count(n_threads) or default_thread_count(), limit)


@contextmanager
def _with_bands(count: int, limit: int | None) -> Iterator[None]:
    token = band_threads.set(count)
    try:
        with blas_threads(limit):
            yield
    finally:
        band_threads.reset(token)


def has_long_folds(shape: tuple[int, int]) -> bool:
    """Whether size alone shows that folds are worth a thread each."""
    return _work(shape) >= _LEAST_WORK_FOR_FOLDS
