"""Whether a problem is large enough for threads, where the user has left that to us."""

from typing import Any

from shrinkpath._input.options import as_thread_count

_FEW_ELEMENTS = 1000  # BLAS starts no threads for these, and a limit would cost a tenth of the fit.
_NARROWEST_FOR_BLAS = 200
_LEAST_WORK_FOR_BLAS = 1e10
_LEAST_WORK_FOR_FOLDS = 5e8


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


def has_long_folds(shape: tuple[int, int]) -> bool:
    """Whether size alone shows that folds are worth a thread each."""
    return _work(shape) >= _LEAST_WORK_FOR_FOLDS
