"""The feature matrix: a checked reference to the user's X, and what a result remembers of it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from shrinkpath._core import _native
from shrinkpath._core.locks import cached_property
from shrinkpath._core.threads import may_be_long
from shrinkpath._input.arrays import as_numeric, with_plain_type_code
from shrinkpath._input.encoding import Factor, encode
from shrinkpath._input.frames import Frame, Names, as_frame, is_frame, resolve
from shrinkpath._types import FloatArray, IndexArray

MAX_DIMENSION = 2**31 - 1
_BLOCK_ELEMENTS = 2**18


@dataclass(frozen=True, eq=False)
class Schema:
    """The columns that a model was fitted on."""

    n_features: int
    _names: Names | None = None
    factors: tuple[Factor, ...] = ()
    library: str | None = None  # of the data frame, if X was one

    @classmethod
    def of_frame(cls, frame: Frame, n_features: int, factors: tuple[Factor, ...]) -> "Schema":
        names = frame.names()
        for factor in reversed(factors):
            j, others = factor.position, resolve(names)
            names = (*others[:j], *factor.feature_names, *others[j + 1 :])
        return cls(n_features, names, factors, frame.library)

    @cached_property
    def names(self) -> tuple[str, ...] | None:
        """Those of the features, so one for each indicator column."""
        return None if self._names is None else resolve(self._names)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)} | {
            "_names": self.names
        }

    @property
    def column_of_feature(self) -> IndexArray:
        """The position in the user's X of each feature's column, which indicators share."""
        n_columns = self.n_features - sum(len(factor.levels) - 2 for factor in self.factors)
        widths = np.ones(n_columns, dtype=np.int64)
        for factor in self.factors:
            widths[factor.position] = len(factor.levels) - 1
        return np.repeat(np.arange(n_columns), widths)

    @property
    def column_names(self) -> tuple[str, ...] | None:
        """The names of the frame's columns, before any was encoded."""
        if self.names is None or not self.factors:
            return self.names
        names = dict(zip(self.column_of_feature.tolist(), self.names, strict=True))
        names |= {factor.position: factor.name for factor in self.factors}
        return tuple(names[j] for j in range(len(names)))

    def read(self, X: Any) -> "Features":
        """New data in the model's columns, known to be finite. A frame's are matched by name."""
        features = self.match(X)
        features.check_finite()
        return features

    def match(self, X: Any) -> "Features":
        """`read`, for a caller that multiplies first and calls `check_finite` afterwards."""
        features = SparseRows(X) if sparse.issparse(X) else as_features(X, self)
        if features.n_features != self.n_features:
            raise ValueError(
                f"X has {features.n_features} columns, but the model has {self.n_features}"
            )
        return features


class Features:
    """X as the kernels read it: a strided array in its own dtype, or a canonical CSC matrix.

    Values are not checked on construction, because a solver's first pass over X does that for
    free. It hands its fingerprint to `accept`; any other user calls `verify`.
    """

    _fingerprint: FloatArray | None = None
    _bands: Sequence[range] = ()  # of rows, whose own fingerprints were added up
    _is_finite = False  # as a product has shown

    def __init__(self, values: Any, schema: Schema) -> None:
        self.values = values
        self.schema = schema
        self.shape: tuple[int, int] = values.shape
        self.n_rows, self.n_features = self.shape
        self.is_sparse = not isinstance(values, np.ndarray)
        self.native = _native.Matrix(values)

    @property
    def is_known(self) -> bool:
        """Whether X has been checked once, and has a fingerprint to compare with."""
        return self._fingerprint is not None

    def check_finite(self) -> None:
        if not (self._is_finite or self.is_known):
            self.verify()

    def verify(self) -> None:
        """Raise if X is not finite, or has changed since it was first read."""
        bands = self._bands or [range(self.n_rows)]
        with np.errstate(invalid="ignore", over="ignore"):
            self.accept(reduce(np.add, map(self.native.fingerprint, bands)), bands)

    def accept(self, fingerprint: FloatArray, bands: Sequence[range]) -> None:
        """Do what `verify` does, given Xᵀu for the kernels' fixed pseudo-random vector u."""
        if self._fingerprint is None:
            finite = np.isfinite(fingerprint)
            if not finite.all():
                self._reject_column(int(np.argmin(finite)))
            self._bands, self._fingerprint = bands, fingerprint.copy()
        elif bands == self._bands and not np.array_equal(fingerprint, self._fingerprint):
            raise ValueError("X has changed since this path was fitted; fit the path again")

    def _reject_column(self, j: int) -> None:
        column = self.values[:, [j]].toarray()[:, 0] if self.is_sparse else self.values[:, j]
        name = f"{j} ({self.schema.names[j]!r})" if self.schema.names else f"{j}"
        bad = np.flatnonzero(~np.isfinite(column))
        if bad.size == 0:
            raise ValueError(f"X has values too large for float64 arithmetic in column {name}")
        what = "NaN" if np.isnan(column[bad[0]]) else "infinity"
        raise ValueError(f"X must be finite, but has {what} at row {bad[0]}, column {name}")

    def multiply(
        self, coef: FloatArray, rows: IndexArray | None = None, columns: IndexArray | None = None
    ) -> FloatArray:
        """X[rows][:, columns] @ coef in float64, through blocks of bounded size."""
        if len(coef) != (self.n_features if columns is None else len(columns)):
            raise ValueError(f"X has {self.n_features} columns, but the model has {len(coef)}")
        if self.is_sparse:
            part = self.values if columns is None else self.values[:, columns]
            return (part if rows is None else part[rows]) @ coef
        if rows is None and columns is None:
            if coef.size == self.n_features:
                product = self.native.times(np.ascontiguousarray(coef, np.float64).ravel())
                self._is_finite = bool(np.isfinite(product).all())
                return product.reshape(-1, *coef.shape[1:])
            if self.values.dtype == np.float64:
                return self.values @ coef
        if rows is None:
            rows = np.arange(self.n_rows)
        product = np.empty((len(rows), *coef.shape[1:]))
        step = max(_BLOCK_ELEMENTS // max(len(coef), 1), 64)
        for start in range(0, len(rows), step):
            block = self.native.pack(rows[start : start + step], columns)
            np.matmul(block, coef, out=product[start : start + step])
        return product


class SparseRows(Features):
    """A sparse X that is only multiplied, for which SciPy needs no copy in canonical form."""

    def __init__(self, X: Any) -> None:
        self.values, self.is_sparse = _compressed(_checked_shape(X)), True
        self.n_rows, self.n_features = self.shape = X.shape
        self.schema = Schema(self.n_features)

    def verify(self) -> None:
        if not np.isfinite(self.values.data).all():
            as_features(self.values).verify()


def as_features(X: Any, like: Schema | None = None, all_levels: bool = False) -> Features:
    """Refer to X without copying it, unless the kernels cannot read its dtype or format.

    A frame is encoded afresh, or as the one that `like` came from.
    """
    if isinstance(X, Features):
        return X
    if not is_frame(X):
        values = _checked(X)
        return Features(values, Schema(values.shape[1]))
    frame = as_frame(X)
    if like is not None and (names := like.column_names) is not None:
        frame = frame.select(names)
    values, factors = encode(frame, None if like is None else like.factors, all_levels)
    return _of_frame(frame, values, factors)


def numeric_features(X: Any) -> Features | None:
    """`as_features`, if X is a frame of plain numbers whose names are all text."""
    if not is_frame(X) or not (frame := as_frame(X)).has_text_names():
        return None
    values = frame.numbers()
    return None if values is None else _of_frame(frame, values, ())


def _of_frame(frame: Frame, values: Any, factors: tuple[Factor, ...]) -> Features:
    values = _checked(values)
    return Features(values, Schema.of_frame(frame, values.shape[1], factors))


def _checked(X: Any) -> Any:
    if sparse.issparse(X):
        return _canonical_csc(_compressed(_checked_shape(X)))
    return _readable(_checked_shape(as_numeric("X", X)))


def _checked_shape(values: Any) -> Any:
    if values.ndim != 2:
        raise ValueError(
            f"X must be two-dimensional (rows, features), but has shape {values.shape}"
        )
    if 0 in values.shape:
        raise ValueError(f"X is empty: it has shape {values.shape}")
    if max(values.shape) > MAX_DIMENSION:
        raise ValueError(f"X may have at most {MAX_DIMENSION} rows or columns, not {values.shape}")
    return values


def _readable(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype in _native.ELEMENT_TYPES and array.flags.aligned:
        return array
    return array.astype(np.float64)


def _compressed(matrix: Any) -> Any:
    """A valid float64 CSR or CSC array, which shares what memory it can with the matrix."""
    if matrix.dtype.kind not in "fiub":
        raise TypeError(f"X must hold real numbers, not {matrix.dtype}")
    kind = sparse.csr_array if matrix.format == "csr" else sparse.csc_array
    # Sums of duplicate entries must not wrap around, so the dtype changes first.
    compressed = kind(matrix.astype(np.float64, copy=False))
    compressed.data = with_plain_type_code(compressed.data)
    try:
        compressed.check_format()
    except ValueError as error:
        raise ValueError(f"X is not a valid sparse matrix: {error}") from None
    return compressed


@may_be_long(lambda compressed: 100.0 * compressed.nnz)
def _canonical_csc(compressed: Any) -> Any:
    csc = compressed.tocsc()
    if not csc.has_canonical_format:
        csc = csc.copy()
        csc.sum_duplicates()
    return csc
