"""Closed-form held-out errors for a group that holds every row of some level.

The fit without the group G gives that level the coefficient 0, where it should have its column's
mean effect aᵀβ, for the other rows' shares a. That fit is also the fit to all rows once G's
held-out errors e are taken from y, so its β is V diag(d / (d² + λ)) (c − U_Gᵀ √w e).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shrinkpath._core.locks import cached_property
from shrinkpath._input.encoding import LevelCodes
from shrinkpath._methods.ridge.hat import Hat
from shrinkpath._methods.ridge.holdout import HoldOut
from shrinkpath._results.hat import HeldOut, MixedErrors
from shrinkpath._types import BoolArray, FloatArray, IndexArray


class _Column(NamedTuple):
    codes: IndexArray
    features: slice
    is_lone: BoolArray  # whether all rows of this row's level are in its group


class LoneLevels:
    """Rows count within the sample, which is `weighted`. `labels` are those of their groups."""

    def __init__(
        self,
        hat: Hat,
        level_codes: tuple[LevelCodes, ...],
        weighted: IndexArray,
        labels: IndexArray,
    ) -> None:
        self._hat = hat
        self._labels = labels
        self._columns: list[_Column] = []
        self._is_lone = np.zeros(len(labels), dtype=bool)
        for all_codes, span, _ in level_codes:
            codes = all_codes[weighted].astype(np.int64)
            some_group = np.zeros(span.stop - span.start, dtype=np.int64)
            some_group[codes] = labels
            is_lone = np.bincount(codes, labels != some_group[codes])[codes] == 0
            if is_lone.any():
                self._columns.append(_Column(codes, span, is_lone))
                self._is_lone |= is_lone

    def groups_to_refit(self) -> IndexArray:
        """The formula has no term for a column with unpenalized levels."""
        columns = self._hat.spectrum.columns
        free = columns.used[columns.free]
        rows = np.zeros(len(self._labels), dtype=bool)
        for _, span, is_lone in self._columns:
            rows |= is_lone & ((span.start <= free) & (free < span.stop)).any()
        return np.unique(self._labels[rows])

    def solve(
        self, hold_out: HoldOut, members: IndexArray, grid: FloatArray
    ) -> Iterator[HeldOut | MixedErrors]:
        """`hold_out.groups`, with the mean effect for each level that a group takes away."""
        if not self._columns:
            yield from hold_out.groups(members)
            return
        is_affected = self._is_lone[members].any(axis=1)
        yield from hold_out.groups(members[~is_affected])
        for part in hold_out.groups(members[is_affected]):
            for piece in [part] if isinstance(part, HeldOut) else part.expanded():
                yield self._with_mean_effects(piece, grid)

    def _with_mean_effects(self, part: HeldOut, grid: FloatArray) -> HeldOut:
        if part.rows.size == 0:
            return part
        spectrum = self._hat.spectrum
        roots = self._hat.design.roots[part.rows]
        left = self._hat.rows(part.rows.ravel()).left.reshape(*part.rows.shape, spectrum.rank)
        gains = spectrum.gains(grid[part.points])
        errors = part.errors.copy()
        for (codes, _, is_lone), (loadings, total) in zip(self._columns, self._means, strict=True):
            own = np.einsum("gi,gir->gr", roots**2, loadings[codes[part.rows]])
            mean = (total - own) / (1 - (roots**2).sum(axis=1, keepdims=True))
            influence = (left * (mean[:, None] * roots[..., None])) @ gains.T
            effect = np.einsum(
                "gr,lr,rk->glk", mean, gains, spectrum.penalized.coordinates, optimize=True
            )
            effect -= np.einsum("gil,gilk->glk", influence, part.errors)
            errors -= is_lone[part.rows][..., None, None] * effect[:, None]
        return part._replace(errors=errors)

    @cached_property
    def _means(self) -> list[tuple[FloatArray, FloatArray]]:
        """For each column, its levels' rows of V in the user's units, and their mean."""
        spectrum = self._hat.spectrum
        shares = self._hat.design.roots**2
        loadings = spectrum.user_loadings[:, spectrum.free_rank :]
        return [
            (loadings[span], np.bincount(codes, shares, span.stop - span.start) @ loadings[span])
            for codes, span, _ in self._columns
        ]
