"""The columns that a result was fitted on.

A categorical column's record has `levels` and, for each, `has_indicator`. Its `shares` and
`empty_levels` (see docs/saving.md) are optional: a column from version 1 never has them, and its
first level has no indicator whatever the model.
"""

from shrinkpath._format.record import Codec, Entries, Record, UnknownWord
from shrinkpath._input.factors import Factor, feature_names
from shrinkpath._input.features import Schema


def _write(schema: Schema) -> Entries:
    return {
        "n_features": schema.n_features,
        "columns": schema.column_names,
        "categorical": [_write_factor(factor) for factor in schema.factors] or None,
        "library": schema.library,
    }


def _read(record: Record) -> Schema:
    columns = record.get("columns")
    factors = tuple(_read_factor(part, columns) for part in record.get("categorical", ()))
    names = None if columns is None else feature_names(columns, factors)
    return Schema(record["n_features"], names, factors, record.get("library"))


COLUMNS = Codec(_write, _read)


def _write_factor(factor: Factor) -> Entries:
    return {
        "position": factor.position,
        "levels": factor.levels,
        "has_indicator": _indicators(len(factor.levels), factor.drops_first),
        "shares": factor.shares,
        "empty_levels": factor.unused or None,
    }


def _read_factor(record: Record, columns: tuple[str, ...]) -> Factor:
    position = record["position"]
    levels = record["levels"]
    drops_first = not all(record["has_indicator"])
    if record["has_indicator"] != _indicators(len(levels), drops_first):
        raise UnknownWord(f"another choice of indicators for {columns[position]!r}")
    shares = record.get("shares")
    unused = record.get("empty_levels", ())
    return Factor(columns[position], position, levels, drops_first, shares, unused)


def _indicators(n_levels: int, drops_first: bool) -> tuple[bool, ...]:
    return tuple(place >= drops_first for place in range(n_levels))
