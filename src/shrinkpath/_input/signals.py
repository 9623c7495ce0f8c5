"""The response of the generalized lasso, and its penalty matrix."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from shrinkpath._input.arrays import as_floats, as_numeric, as_weights, reject
from shrinkpath._input.frames import names_of
from shrinkpath._input.graphs import as_sparse_rows
from shrinkpath._input.observations import Observations
from shrinkpath._input.row_labels import check_row_labels
from shrinkpath.families import Gaussian

_LARGEST = 1e140  # sums of squares must not overflow


def as_signal(y: Any, sample_weight: Any) -> tuple[Observations, tuple[int, ...]]:
    """The flattened signal, and its shape. Where the weight is zero, y may be missing."""
    names = names_of(y) or ()
    if len(names) > 1:
        raise ValueError(
            f"y is a frame of {len(names)} columns, but a signal is one series. Fit each column by "
            "itself, or pass y.to_numpy() if they form an image"
        )
    labels = check_row_labels(y=y, sample_weight=sample_weight)
    values = as_floats("y", y)
    if values.ndim == 0 or values.size == 0:
        raise ValueError(
            f"y must be an array with at least one value, but has shape {values.shape}"
        )
    weights = None
    if sample_weight is not None:
        given = as_numeric("sample_weight", sample_weight)
        if given.shape not in (values.shape, (values.size,), (values.size, 1)):
            raise ValueError(
                f"sample_weight must have y's shape {values.shape}, but has shape {given.shape}"
            )
        weights = as_weights(given.ravel(), values.size)
        assert weights is not None
        values[(weights == 0).reshape(values.shape) & ~np.isfinite(values)] = 0
    if not np.vdot(values, values) < _LARGEST**2:
        try:
            reject("y", values, ~np.isfinite(values), "must be finite")
        except ValueError as error:
            raise ValueError(
                f"{error}. To leave such points out and have them filled in, give them zero "
                "weight: sample_weight=np.isfinite(y)"
            ) from None
        reject("y", values, np.abs(values) > _LARGEST, f"must be smaller than {_LARGEST:g}")
    return Observations(Gaussian(), values.ravel(), weights, row_labels=labels), values.shape


def decades(array: Any) -> float:
    """How many powers of ten the largest entry of a dense or sparse array is from 1."""
    values = array.data if sparse.issparse(array) else array
    largest = max(float(values.max()), -float(values.min())) if values.size else 0.0
    return abs(math.log10(largest or 1.0))


def check_units(decades_by_name: dict[str, float]) -> None:
    """The solvers square products and ratios of their arguments, in the units given."""
    if sum(decades_by_name.values()) > math.log10(_LARGEST):
        name = max(decades_by_name, key=decades_by_name.__getitem__)
        raise ValueError(
            f"{name} is on too large or too small a scale for float64, taken together with the "
            "other arguments; rescale it"
        )


def as_penalty_matrix(D: Any, n_columns: int, unit: str) -> Any:
    """D in CSR form, without its rows of zeros. A column is a `unit`."""
    matrix = D if sparse.issparse(D) else as_numeric("D", D)
    if matrix.ndim != 2 or matrix.shape[1] != n_columns:
        raise ValueError(
            f"D must be a matrix with one column per {unit} ({n_columns}), "
            f"but has shape {matrix.shape}"
        )
    rows = as_sparse_rows("D", matrix)
    return rows[np.flatnonzero(np.diff(rows.indptr))]
