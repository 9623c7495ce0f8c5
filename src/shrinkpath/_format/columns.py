"""The columns that a result was fitted on.

A categorical column's record has `levels` and, for each, `has_indicator`. Its `shares` and
`empty_levels` (see docs/saving.md) are optional: a column from version 1 never has them, and its
first level has no indicator whatever the model.
"""

from shrinkpath._format.record import Entries, Record, UnknownWord
from shrinkpath._input.encoding import Factor
from shrinkpath._input.features import Schema


def write_columns(schema: Schema) -> Entries:
    return {
        "n_features": schema.n_features,
        "columns": schema.column_names,
        "categorical": [_write_factor(factor) for factor in schema.factors] or None,
        "library": schema.library,
    }


def read_columns(record: Record) -> Schema:
    columns = record.get("columns")
    factors = tuple(_read_factor(part, columns) for part in record.get("categorical", ()))
    names = None if columns is None else _feature_names(columns, factors)
    return Schema(record["n_features"], names, factors, record.get("library"))


def _write_factor(factor: Factor) -> Entries:
    return {
        "position": factor.position,
        "levels": factor.levels,
        "has_indicator": _all_but_first(len(factor.levels)),
    }


def _read_factor(record: Record, columns: tuple[str, ...]) -> Factor:
    position, levels = record["position"], record["levels"]
    if record["has_indicator"] != _all_but_first(len(levels)):
        raise UnknownWord(f"another choice of indicators for {columns[position]!r}")
    return Factor(columns[position], position, levels)


def _all_but_first(n_levels: int) -> tuple[bool, ...]:
    return tuple(place > 0 for place in range(n_levels))


def _feature_names(columns: tuple[str, ...], factors: tuple[Factor, ...]) -> tuple[str, ...]:
    indicators = {factor.position: factor.feature_names for factor in factors}
    return tuple(name for j, column in enumerate(columns) for name in indicators.get(j, [column]))
