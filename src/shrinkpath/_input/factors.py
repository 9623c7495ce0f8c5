"""Categorical columns in a model: their levels, and which of those have an indicator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from shrinkpath._input.categories import Categories, Level, as_levels, check_is_category
from shrinkpath._input.frames import listing
from shrinkpath._input.row_labels import named_items
from shrinkpath._types import FloatArray

_Column = TypeVar("_Column")


@dataclass(frozen=True)
class Factor:
    """A categorical column, with one 0/1 feature per level."""

    name: str
    position: int  # among the frame's columns
    levels: tuple[Level, ...]
    drops_first: bool = True  # the first level has no feature, since an intercept absorbs it
    # Each level's share of the training weight. Moments leave that to the fit.
    shares: tuple[float, ...] | None = field(default=None, compare=False)
    unused: tuple[Level, ...] = ()  # known to the training frame, but in no row with weight
    has_order: bool = field(default=False, compare=False)  # declared, not sorted; never saved

    @property
    def width(self) -> int:
        return len(self.levels) - self.drops_first

    @property
    def feature_names(self) -> list[str]:
        return [self.label(level) for level in self.levels[self.drops_first :]]

    def label(self, level: Level) -> str:
        return f"{self.name}={level}"

    def including(self, levels: Sequence[Level]) -> "Factor":
        """For moments, with these levels too. Sorted levels stay sorted; else new ones go last."""
        known = set(self.levels)
        new = [level for level in dict.fromkeys(levels) if level not in known]
        if not new:
            return self
        joined = [*self.levels, *new]
        if len({isinstance(level, str) for level in joined}) > 1:
            raise TypeError(
                f"X column {self.name!r} mixes text with other values: it has {listing(new)}, but "
                f"the earlier rows had {listing(self.levels)}"
            )
        if self.drops_first and len(self.levels) > 2:  # Format version 1 has a fixed reference.
            return replace(self, levels=tuple(joined))
        if list(self.levels) == sorted(self.levels):
            joined.sort()
        return replace(self, levels=tuple(joined), drops_first=len(joined) == 2)

    def weighted(self, totals: FloatArray, keeps_empty: bool = False) -> "Factor":
        """With an indicator for each level whose total weight is positive, or for every one."""
        if keeps_empty:
            return replace(self, drops_first=False, shares=tuple((totals / totals.sum()).tolist()))
        pairs = list(zip(self.levels, totals.tolist(), strict=True))
        return replace(
            self,
            levels=tuple(level for level, total in pairs if total > 0),
            drops_first=False,
            shares=tuple((totals[totals > 0] / totals.sum()).tolist()),
            unused=tuple(level for level, total in pairs if total <= 0),
        )


def redundant(complete: list[_Column], has_constant: bool) -> list[_Column]:
    """Those of these columns that need a reference level, whose coefficient is fixed at 0.

    Each has all its levels free, so its indicators sum to 1 and repeat the model's constant. If
    the model has none, the first of them stands in for it and keeps all its levels.
    """
    return complete if has_constant else complete[1:]


def declared_factor(name: str, position: int, column: Categories) -> Factor:
    """With every level that the column knows: in their declared order, or else sorted."""
    try:
        labels = column.order or sorted(set(column.labels))
    except TypeError:
        raise TypeError(f"X column {name!r} mixes text with other values") from None
    if column.is_text:
        check_is_category(name, column.labels, len(column.codes))
    levels = tuple(dict.fromkeys(as_levels(labels)))
    return Factor(name, position, levels, len(levels) == 2, has_order=column.order is not None)


def feature_names(columns: Sequence[str], factors: Sequence[Factor]) -> tuple[str, ...]:
    """The names of the columns, with those of its indicators in place of each factor's."""
    indicators = {factor.position: factor.feature_names for factor in factors}
    return tuple(name for j, column in enumerate(columns) for name in indicators.get(j, [column]))


@dataclass(frozen=True, eq=False)
class Coding:
    """The options of a fit that decide which of a column's levels have indicators."""

    has_constant: bool = True  # an intercept, or Cox's baseline
    penalty_factor: Any = None  # as the user gave it
    joined: tuple[str, ...] = ()  # columns in which a level without rows follows its neighbours

    def apply(self, columns: Sequence[str], factors: Sequence[Factor]) -> tuple[Factor, ...]:
        """A constant absorbs one of two levels: the first, or the one that the user leaves out."""
        coded = [
            replace(factor, drops_first=self.has_constant) if len(factor.levels) == 2 else factor
            for factor in factors
        ]
        left_out = self._left_out()
        for k, factor in enumerate(tuple(coded)):
            if not (factor.drops_first and factor.width == 1 and factor.shares):
                continue
            first, second = map(factor.label, factor.levels)
            if second in left_out and first not in left_out and self._picks(factor, columns, coded):
                coded[k] = replace(factor, levels=factor.levels[::-1], shares=factor.shares[::-1])
        return tuple(coded)

    def _named(self) -> dict[str, Any]:
        return dict(named_items(self.penalty_factor) or ())

    def _left_out(self) -> set[str]:
        named = self._named().items()
        return {name for name, value in named if isinstance(value, Real) and value == np.inf}

    def _picks(self, factor: Factor, columns: Sequence[str], factors: Sequence[Factor]) -> bool:
        """Whether `inf` picks a reference level. In a vector over all features it drops one."""
        names = feature_names(columns, factors)
        if len(names) == 1 or not set(names) <= set(self._named()):
            return True
        if isinstance(self.penalty_factor, Mapping):
            raise ValueError(
                f"penalty_factor names every feature, so inf for {factor.feature_names[0]!r} is "
                f"ambiguous. Give it to {factor.name!r} to leave the column out, or declare that "
                "level first to make it the reference"
            )
        return False
