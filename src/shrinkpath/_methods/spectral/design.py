"""The design in which ridge is plain: Z = √w (X − mean) / divisor, under the penalty λ‖β‖².

Weights are shares that sum to one. Z is never formed whole, unless it is asked for as a block.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from shrinkpath._core import _native, lapack
from shrinkpath._core.threads import check_cancelled
from shrinkpath._input.features import Features
from shrinkpath._input.ledger import SPARSE_PRODUCT_DENSITY
from shrinkpath._input.moments import ColumnMoments, Sample
from shrinkpath._types import FloatArray, IndexArray

BLOCK_ELEMENTS = 2**18
ALL = slice(None)
Selection = slice | IndexArray

_LEAST_DEPTH = 256  # of a block, for BLAS to run at full speed
_NEAR_ZERO = 100  # Centring after a product loses two digits of a column this many sd from zero.


def slices(count: int, width: int, least: int = 1) -> Iterator[slice]:
    """Pieces of range(count) that, at `width` numbers per item, make blocks of bounded size."""
    step = max(BLOCK_ELEMENTS // max(width, 1), least)
    for start in range(0, count, step):
        check_cancelled()
        yield slice(start, min(start + step, count))


@dataclass(frozen=True, eq=False)
class Scaling:
    """The user's options that decide what Z is."""

    standardize: bool
    has_intercept: bool
    penalty_factor: FloatArray | None
    fixed_scale: FloatArray | None = None  # in place of these rows' own
    spans: Sequence[slice] = ()  # of indicators that sum to 1


@dataclass(frozen=True, eq=False)
class Columns:
    """The columns of Z: first the free (unpenalized) ones, then the penalized ones."""

    has_intercept: bool
    sd: FloatArray  # this and `scale` have one value per column of X
    scale: FloatArray
    used: IndexArray
    n_free: int
    shift: FloatArray  # the centre is shift + remainder, which keeps a large mean's digits
    remainder: FloatArray
    divisor: FloatArray
    norm: FloatArray
    magnitude: FloatArray  # the norm before centring, on which the data's own rounding depends
    dependent: IndexArray  # penalized indicators that other columns of Z determine exactly

    @classmethod
    def of(cls, moments: ColumnMoments, scaling: Scaling) -> "Columns":
        sd, centred = moments.sd, scaling.has_intercept
        scale = sd if scaling.standardize else np.ones_like(sd)
        scale = scale if scaling.fixed_scale is None else scaling.fixed_scale
        factor = np.ones_like(sd) if scaling.penalty_factor is None else scaling.penalty_factor
        spread = np.where(moments.constant, 0.0, np.sqrt(moments.variance))
        magnitude = np.where(spread > 0, np.sqrt(spread**2 + moments.mean**2), np.abs(moments.mean))
        norm = spread if centred else magnitude
        counts = (norm > 0) & (factor < np.inf)
        free = np.flatnonzero(counts & (factor == 0))
        used = np.concatenate([free, np.flatnonzero(counts & (factor > 0))])
        kept = ALL if len(used) == len(sd) and len(free) == 0 else used
        divisor = scale[kept]
        if scaling.penalty_factor is not None:
            divisor = divisor * np.sqrt(np.where(factor > 0, factor, 1.0))[kept]
        return cls(
            centred,
            sd,
            scale,
            used,
            len(free),
            moments.shift[kept] * centred,
            moments.shifted_mean[kept] * centred,
            divisor,
            norm[kept] / divisor,
            magnitude[kept] / divisor,
            _dependent(scaling, used, len(free)),
        )

    @property
    def free(self) -> slice:
        return slice(0, self.n_free)

    @property
    def penalized(self) -> slice:
        return slice(self.n_free, len(self.used))

    @property
    def n_penalized(self) -> int:
        return len(self.used) - self.n_free

    @property
    def is_plain(self) -> bool:
        """Whether they are X's columns, in order."""
        return self.n_free == 0 and len(self.used) == len(self.sd)

    def to_user_units(self, coef: FloatArray) -> FloatArray:
        """Coefficients of X's columns, from those of Z's, which are overwritten."""
        coef /= self.divisor[:, None]
        if self.is_plain:
            return coef
        user = np.zeros_like(coef, shape=(len(self.sd), coef.shape[1]))
        user[self.used] = coef
        return user


def _dependent(scaling: Scaling, used: IndexArray, n_free: int) -> IndexArray:
    """One place in Z for each span. Without an intercept, the first span is the constant."""
    penalized, places = used[n_free:], []
    for span in scaling.spans[not scaling.has_intercept :]:
        first, end = np.searchsorted(penalized, [span.start, span.stop])
        if first < end:
            places.append(n_free + first)
    return np.array(places, dtype=np.int64)


class Design(ABC):
    """Products with Z. Its rows are those of the sample."""

    def __init__(self, features: Features, sample: Sample, columns: Columns) -> None:
        self._features = features
        self.sample = sample
        self.columns = columns
        self.roots = np.sqrt(sample.shares)
        self.n_rows = len(sample)
        self.width = len(columns.used)

    @abstractmethod
    def block(self, rows: Selection, columns: Selection) -> FloatArray:
        """A dense part of Z."""

    def without(self, places: IndexArray) -> "Design":
        """Z with zeros in these columns."""
        divisor = self.columns.divisor.copy()
        divisor[places] = np.inf
        return type(self)(self._features, self.sample, replace(self.columns, divisor=divisor))

    def row_blocks(self) -> Iterator[tuple[slice, FloatArray]]:
        for rows in slices(self.n_rows, self.width, _LEAST_DEPTH):
            yield rows, self.block(rows, ALL)

    def column_blocks(self, first: int) -> Iterator[tuple[slice, FloatArray]]:
        """The columns from `first` on, with their places counted from there."""
        for part in slices(self.width - first, self.n_rows, _LEAST_DEPTH):
            yield part, self.block(ALL, slice(first + part.start, first + part.stop))

    def times(self, matrix: FloatArray, rows: Selection) -> FloatArray:
        """Z[rows] @ matrix."""
        return self.block(rows, ALL) @ matrix

    def transposed_times(self, matrix: FloatArray) -> FloatArray:
        """Zᵀ @ matrix."""
        product = np.zeros((matrix.shape[1], self.width))
        if self.n_rows > self.width:
            for rows, block in self.row_blocks():
                product += matrix[rows].T @ block
        else:
            for part, block in self.column_blocks(0):
                np.matmul(matrix.T, block, out=product[:, part])
        return product.T

    def gram(self) -> FloatArray:
        """ZᵀZ."""
        return _sum_of_squares((block for _, block in self.row_blocks()), self.width, 0)

    def kernel(self) -> FloatArray:
        """ZZᵀ over the penalized columns."""
        blocks = (block for _, block in self.column_blocks(self.columns.n_free))
        return _sum_of_squares(blocks, self.n_rows, 1)


def _sum_of_squares(blocks: Iterator[FloatArray], size: int, axis: int) -> FloatArray:
    """The sum of the blocks' products with themselves along `axis`."""
    upper = np.zeros((size, size), order="F")
    for block in blocks if size else ():
        lapack.add_square(upper, block, axis)
    return _mirrored(upper)


def _mirrored(half: FloatArray) -> FloatArray:
    whole = half + half.T
    np.fill_diagonal(whole, half.diagonal())
    return whole


class _DenseDesign(Design):
    def __init__(self, features: Features, sample: Sample, columns: Columns) -> None:
        super().__init__(features, sample, columns)
        self._rows = np.arange(self.n_rows) if sample.rows is None else sample.rows

    def block(self, rows: Selection, columns: Selection) -> FloatArray:
        of = self.columns
        scaling = of.shift[columns], of.remainder[columns], 1 / of.divisor[columns]
        return self._features.native.pack_scaled(
            self._rows[rows], of.used[columns], self.roots[rows], *scaling
        )

    def transposed_times(self, matrix: FloatArray) -> FloatArray:
        """From X as it lies, where that costs neither a copy nor digits."""
        of, values = self.columns, self._features.values
        suits_blas = values.dtype == np.float64 and values.flags.forc
        is_direct = matrix.shape[1] == 1 or (suits_blas and 4 * matrix.shape[1] < self.width)
        if not (is_direct and (of.magnitude <= _NEAR_ZERO * of.norm).all()):
            return super().transposed_times(matrix)
        weighted = np.zeros((matrix.shape[1], len(values)))
        weighted[:, self._rows] = matrix.T * self.roots
        if len(weighted) == 1:
            product = _native.Matrix(values.T).times(weighted[0])[None]
        else:
            product = weighted @ values
        product = product if of.is_plain else product[:, of.used]
        sums, centre = weighted.sum(axis=1), of.shift + of.remainder
        for part in slices(len(sums), 8 * self.width):
            product[part] -= sums[part, None] * centre
            product[part] /= of.divisor
        return product.T


class _SparseDesign(Design):
    """Z = S − √w centreᵀ, with S as sparse as X."""

    def __init__(self, features: Features, sample: Sample, columns: Columns) -> None:
        super().__init__(features, sample, columns)
        values = features.values if columns.is_plain else features.values[:, columns.used]
        values = values if sample.rows is None else values[sample.rows]
        # A column far from zero is dense already, and centring it later would cancel its digits.
        shift = np.where(columns.magnitude > 10 * columns.norm, columns.shift, 0.0)
        if shift.any():
            values = values - sparse.csc_array(np.ones((self.n_rows, 1))) @ sparse.csc_array(
                [shift]
            )
        self._centre = ((columns.shift - shift) + columns.remainder) / columns.divisor
        data = np.repeat(1 / columns.divisor, np.diff(values.indptr))
        data *= values.data
        data *= self.roots.take(values.indices)
        scaled = sparse.csc_array((data, values.indices.copy(), values.indptr.copy()), values.shape)
        self._values: Any = scaled.tocsr() if self.n_rows > self.width else scaled
        self._transposed = self._values.T

    def block(self, rows: Selection, columns: Selection) -> FloatArray:
        block = self._values[rows, columns].toarray(order="C")
        block -= np.outer(self.roots[rows], self._centre[columns])
        return block

    def times(self, matrix: FloatArray, rows: Selection) -> FloatArray:
        values = self._values if rows is ALL else self._values[rows]
        return values @ matrix - self.roots[rows, None] * (self._centre @ matrix)

    def transposed_times(self, matrix: FloatArray) -> FloatArray:
        return self._transposed @ matrix - self._centre[:, None] * (self.roots @ matrix)

    def gram(self) -> FloatArray:
        square = _centred_square(self._transposed.tocsc(), self._centre, self.roots)
        return super().gram() if square is None else square

    def kernel(self) -> FloatArray:
        penalized = self.columns.penalized
        values = self._values[:, penalized] if self.columns.n_free else self._values
        square = _centred_square(values.tocsc(), self.roots, self._centre[penalized])
        return super().kernel() if square is None else square


def _centred_square(csc: Any, left: FloatArray, right: FloatArray) -> FloatArray | None:
    """AAᵀ for A = csc − left rightᵀ, or None if that is too full to gain from its zeros."""
    density = np.diff(csc.indptr) / max(len(left), 1)
    if density @ density >= SPARSE_PRODUCT_DENSITY**2 * len(density):
        return None
    square = _mirrored(_native.Matrix(csc).half_square())
    half = csc @ right - (right @ right / 2) * left
    for rows in slices(len(left), len(left)):
        square[rows] -= np.outer(half[rows], left) + np.outer(left[rows], half)
    return square


def make_design(features: Features, sample: Sample, columns: Columns) -> Design:
    return (_SparseDesign if features.is_sparse else _DenseDesign)(features, sample, columns)
