"""Where the points of a signal lie: the x of a trend filter, and the index of a pandas y."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shrinkpath._input.arrays import as_vector, check_length
from shrinkpath._input.dates import Dates, as_dates, as_durations, is_even
from shrinkpath._input.frames import is_a
from shrinkpath._input.row_labels import index_of
from shrinkpath._types import FloatArray


@dataclass(frozen=True, eq=False)
class SignalIndex:
    """The labels of a signal's points: dates, numbers or text."""

    name: str | None
    labels: Dates | NDArray[Any]

    def shown(self) -> NDArray[Any]:
        return self.labels.shown() if isinstance(self.labels, Dates) else self.labels


def signal_index(y: Any) -> SignalIndex | None:
    """The index of a pandas y, unless that only counts the rows."""
    index = index_of(y)
    if index is None:
        return None
    name = None if index.name is None else str(index.name)
    labels = index.to_numpy(copy=True)
    if labels.dtype.kind in "fiu":
        return None if np.array_equal(labels, np.arange(len(labels))) else SignalIndex(name, labels)
    is_plain = index.nlevels == 1 and not (index.hasnans or index.inferred_type.startswith("mixed"))
    dates = as_dates("y.index", index) if is_plain else None
    return SignalIndex(name, dates or np.array([str(label) for label in index]))


def as_positions(
    x: Any, y: Any, index: SignalIndex | None, size: int
) -> tuple[FloatArray, Dates | None]:
    """The x of a trend filter as numbers, with the dates that they stand for, if any."""
    if x is None:
        _check_evenly_spaced(y, index)
        return np.arange(float(size)), None
    dates = as_dates("x", x)
    if dates is None:
        return as_vector("x", as_durations("x", x), size, "value of y"), None
    check_length("x", dates.values, size, "value of y")
    return dates.days_since(dates), dates


def _check_evenly_spaced(y: Any, index: SignalIndex | None) -> None:
    if index is None:
        return
    if is_a(y.index, "pandas", "PeriodIndex") or is_a(y.index, "pandas", "TimedeltaIndex"):
        if is_even(y.index.asi8):
            return
    elif not isinstance(index.labels, Dates) or index.labels.is_evenly_spaced():
        return
    raise ValueError(
        "y's index is of unevenly spaced dates or times. To fit against time, pass x=y.index; to "
        "take the points as evenly spaced, pass y.to_numpy()"
    )


def as_new_positions(x: Any, fitted: Dates | None) -> FloatArray:
    """Where to evaluate a trend filter, on the scale of `as_positions`."""
    dates = as_dates("x", x)
    if dates is not None and fitted is not None:
        return dates.days_since(fitted)
    if dates is not None:
        raise TypeError("x holds dates, but the fit's x was numbers; fit with x=y.index for dates")
    if fitted is not None:
        raise TypeError("x must hold dates or times, like the x of the fit")
    positions = np.atleast_1d(as_durations("x", x))
    return as_vector("x", positions, len(positions))
