"""The many ways in which a caller may hold the same numbers."""

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

DTYPES = ["?", "i1", "u1", "i2", ">i4", "u8", "i8", "f2", "f4", ">f4", ">f8", "g", "O"]


def _strided(array):
    wide = np.zeros([3 * size for size in array.shape], array.dtype)
    view = wide[(slice(1, None, 3),) * array.ndim]
    view[...] = array
    return view


def _unaligned(array):
    if array.dtype == object:
        return array
    view = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    view[...] = array
    return view


def _read_only(array):
    array.flags.writeable = False
    return array


LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    _strided,
    _unaligned,
    _read_only,
    lambda array: np.flip(np.flip(array).copy()),
    np.ndarray.tolist,
]


def exact_dtypes(array):
    with np.errstate(all="ignore"):
        return [kind for kind in DTYPES if (array.astype(kind).astype(float) == array).all()]


def _untidy_rows(matrix):
    """Each entry stored as two halves, zeros too, in reverse order, with 64-bit indices."""
    n, p = matrix.shape
    columns, starts = np.tile(np.arange(p)[::-1], 2 * n), 2 * p * np.arange(n + 1)
    return sparse.csr_array((np.tile(matrix[:, ::-1] / 2, 2).ravel(), columns, starts), (n, p))


SPARSE = [sparse.csr_array, sparse.csc_array, sparse.coo_array, sparse.csc_matrix, _untidy_rows]
FRAMES = [pd.DataFrame, lambda matrix: pl.DataFrame(matrix, orient="row")]


def state(value):
    """All that a caller could see change."""
    if sparse.issparse(value):
        parts = value.coords if value.format == "coo" else (value.indices, value.indptr)
        return [state(part) for part in (value.data, *parts)]
    array = np.array(value)
    return array, array.dtype, isinstance(value, np.ndarray) and value.flags.writeable
