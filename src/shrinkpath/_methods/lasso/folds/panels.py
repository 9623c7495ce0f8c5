"""The whole data's Z after a column of ones, with its rows sorted by the fold that tests them."""

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from shrinkpath._core import _native
from shrinkpath._core.blocks import ALL
from shrinkpath._core.threads import check_cancelled
from shrinkpath._data.design import Design
from shrinkpath._data.folds import Fold
from shrinkpath._types import FloatArray, IndexArray

_DEPTH = 128  # rows of a panel. It stays in the second-level cache, beside the next one.
_ENTRIES_PER_PRODUCT = 2**17
_LEAST_PANELS = 4  # in a product, for BLAS to run at full speed
_LEAST_ROOT = 1e-8  # A row with less curvature adds only subnormal numbers, which are slow.
_LINE = 16  # entries in a cache line
NO_BLOCK = -1  # what the whole data leaves out

_Entry = TypeVar("_Entry", np.float32, np.float64, np.int32)


class Panels:
    """Block k is the test rows of fold k, and the last block those that no fold tests.

    Each entry is held as a float32 and the rest of its float64 bits, so one copy serves in both.
    """

    def __init__(self, design: Design, folds: Sequence[Fold], has_ones: bool) -> None:
        assert design.sample is not None
        labels = np.full(folds[0].n_rows, len(folds))
        for k, fold in enumerate(folds):
            labels[fold.test] = k
        labels = labels[design.rows]
        order = np.argsort(labels, kind="stable")
        self.rows = design.rows[order]
        self.shares = design.sample.shares[order]
        self.labels = labels[order]
        sizes = np.bincount(labels, minlength=len(folds) + 1)
        counts = -(-sizes // _DEPTH)
        self.blocks = np.repeat(np.arange(len(sizes)), counts)
        self._first_panels = np.concatenate([[0], np.cumsum(counts)])
        place = np.arange(len(self.blocks)) - self._first_panels[self.blocks]
        lengths = (sizes[self.blocks] + place) // counts[self.blocks]
        self.starts = np.concatenate([[0], np.cumsum(lengths)])
        self.width = design.width + 1
        depth = -(-int(lengths.max()) // _native.PANEL_RUN) * _native.PANEL_RUN
        shape = len(lengths), self.width, depth
        self._high = _aligned(shape, np.float32)
        self._is_row = np.arange(depth) < lengths[:, None]
        self.native = _native.Panels(
            self._high, _aligned(shape, np.int32), self.starts, self.blocks
        )
        self._sums = np.zeros((5, len(sizes), self.width))  # of w, wz, wz², u and uz in each block
        probe = np.random.default_rng(0).uniform(-1, 1, len(order))  # u
        unweighted = design.with_weights(np.ones(design.n_rows))
        whole = np.empty(shape[1:])
        for t, block in enumerate(self.blocks):
            rows = slice(*self.starts[t : t + 2])
            whole[:, lengths[t] :] = 0.0
            panel = whole[:, : lengths[t]]
            panel[0] = has_ones
            panel[1:] = unweighted.block(order[rows]).T
            self.native.store(t, whole)
            shares = self.shares[rows]
            self._sums[0, block] += shares.sum()
            self._sums[1, block] += panel @ shares
            self._sums[3, block] += probe[rows].sum()
            self._sums[4, block] += panel @ probe[rows]
            self._sums[2, block] += np.square(panel, out=panel) @ shares

    def training_moments(self) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        """Each fold's share of the weight, and its columns' means, mean squares and fingerprints.

        A fingerprint is the centred column's product with a random vector of length about 1.
        """
        n_blocks = self._sums.shape[1]
        weight, sums, squares, probe, probed = (1 - np.eye(n_blocks - 1, n_blocks)) @ self._sums
        mean = sums / weight
        fingerprint = (probed - mean * probe) / np.sqrt(len(self.rows))
        return weight[:, 0], mean, squares / weight, fingerprint

    def lane_rows(self, n_lanes: int) -> FloatArray:
        """Room for each lane's η and residuals, which an exact pass fills."""
        return _aligned((n_lanes, len(self.blocks), 2, self._high.shape[2]), np.float64)

    def eta_of(self, rows: FloatArray) -> FloatArray:
        """From what an exact pass has left of one lane."""
        return rows[:, 0][self._is_row]

    def times(self, coef: FloatArray) -> FloatArray:
        """Zβ, in single precision."""
        used = np.flatnonzero(coef) if 4 * np.count_nonzero(coef) < len(coef) else ALL
        product = coef[used].astype(np.float32) @ self._high[:, used]
        return product[self._is_row].astype(np.float64)

    def hessians(
        self, curvature: FloatArray, columns: IndexArray, left_out: int
    ) -> tuple[float, NDArray[np.float32]]:
        """A unit, and each block's part of a Hessian. It only chooses steps, so float32 will do."""
        largest = curvature.max()
        roots = np.zeros(self._is_row.shape, np.float32)
        roots[self._is_row] = np.sqrt(curvature / largest)
        roots[roots < _LEAST_ROOT] = 0.0
        chosen = ALL if len(columns) == self.width else columns
        step = max(_ENTRIES_PER_PRODUCT // (len(columns) * roots.shape[1]), _LEAST_PANELS)
        parts = np.zeros((len(self._first_panels) - 1, len(columns), len(columns)), np.float32)
        for block, (first, end) in enumerate(pairwise(self._first_panels)):
            for start in range(first, end, step) if block != left_out else ():
                check_cancelled()
                own = slice(start, min(start + step, end))
                scaled = np.multiply(self._high[own, chosen].swapaxes(0, 1), roots[own], order="C")
                scaled = scaled.reshape(len(columns), -1)
                parts[block] += scaled @ scaled.T
        return float(largest), parts


def _aligned(shape: tuple[int, ...], dtype: type[_Entry]) -> NDArray[_Entry]:
    memory = np.zeros(prod(shape) + _LINE, dtype)
    first = -(memory.ctypes.data // memory.itemsize) % _LINE
    return memory[first : first + prod(shape)].reshape(shape)
