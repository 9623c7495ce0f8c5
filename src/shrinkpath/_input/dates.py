"""Dates and times as positions along a signal, measured in days."""

import datetime
from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from shrinkpath._input.arrays import as_array, as_floats, flatten_column, reject
from shrinkpath._input.frames import is_a
from shrinkpath._types import FloatArray

_DAY = np.timedelta64(1, "D")


@dataclass(frozen=True, eq=False)
class Dates:
    values: NDArray[np.datetime64]  # in UTC, if there is a zone
    zone: str | None = None

    def days_since(self, origin: "Dates") -> FloatArray:
        """From the earliest of `origin`, which keeps the digits of closely spaced times."""
        if (self.zone is None) != (origin.zone is None):
            need = "no time zone" if origin.zone is None else "a time zone"
            raise ValueError(f"x must have {need}, like the x of the fit")
        return (self.values - origin.values.min()) / _DAY

    def shown(self, places: Any = slice(None)) -> NDArray[Any]:
        """As datetime64 or, since that knows no zones, as objects that have one."""
        values = self.values[places]
        if self.zone is None:
            return values
        zone = datetime.UTC if self.zone == "UTC" else ZoneInfo(self.zone)
        times = values.astype("datetime64[us]").tolist()
        return np.array([time.replace(tzinfo=datetime.UTC).astimezone(zone) for time in times])

    def is_evenly_spaced(self) -> bool:
        """In elapsed time, or on the local clock, which daylight saving sets apart."""
        if is_even(self.values):
            return True
        if self.zone is None:
            return False
        return is_even(np.array([time.replace(tzinfo=None) for time in self.shown()]))


def is_even(values: NDArray[Any]) -> bool:
    steps = np.diff(values)
    return bool((steps == steps[:1]).all())


def as_dates(name: str, value: Any) -> Dates | None:
    """The dates or times that `value` holds, or None if it holds something else."""
    dtype = getattr(value, "dtype", None)
    if is_a(dtype, "pandas", "PeriodDtype"):
        value = value.array.to_timestamp()
    zone = getattr(dtype, "tz", None) or getattr(dtype, "time_zone", None)
    zone = zone or getattr(getattr(value, "type", None), "tz", None)
    if is_a(dtype, "pandas", "DatetimeTZDtype"):
        value = getattr(value, "array", value).tz_convert(None)
    values = np.atleast_1d(as_array(name, value))
    if values.dtype == object and values.size and isinstance(values.flat[0], _DATE_OBJECTS):
        values, zone = _of_objects(name, values)
    if values.dtype.kind != "M":
        return None
    values = flatten_column(name, values, len(values))
    reject(name, values, np.isnat(values), "must have no missing dates")
    if np.datetime_data(values.dtype)[0] not in ("ms", "us", "ns"):
        values = values.astype("datetime64[ms]")  # Every data frame library has this unit.
    return Dates(values.copy(), None if zone is None else _zone_name(zone))


_DATE_OBJECTS = (datetime.date, np.datetime64)


def _of_objects(name: str, items: NDArray[Any]) -> tuple[NDArray[np.datetime64], Any]:
    """The times, in UTC if they have zones, and the zone of the first."""
    zone = getattr(items.flat[0], "tzinfo", None)
    times = []
    for row, item in enumerate(items.flat):
        is_date = isinstance(item, _DATE_OBJECTS) and item == item
        if not is_date or (getattr(item, "tzinfo", None) is None) != (zone is None):
            raise ValueError(
                f"{name} must hold dates, all with a time zone or all without, but has {item!r} "
                f"at row {row}"
            )
        times.append(item if zone is None else item.astimezone(datetime.UTC).replace(tzinfo=None))
    return np.array(times, dtype="datetime64[us]").reshape(items.shape), zone


def _zone_name(zone: Any) -> str:
    """Its name in the time zone database. A fixed offset has none, and is shown as UTC."""
    name = zone if isinstance(zone, str) else getattr(zone, "key", getattr(zone, "zone", None))
    return name if name and name[0] not in "+-" else "UTC"


def as_durations(name: str, value: Any) -> FloatArray:
    """Numbers as they are, and durations in days."""
    values = as_array(name, value)
    if values.dtype == object and values.size and isinstance(values.flat[0], datetime.timedelta):
        values = values.astype("timedelta64[us]")
    return as_floats(name, values / _DAY if values.dtype.kind == "m" else values)
