"""Arguments with a value per feature, given by position or by name."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shrinkpath._input.arrays import flatten_column
from shrinkpath._input.features import Schema
from shrinkpath._input.frames import listing, repeated_names
from shrinkpath._input.row_labels import named_items
from shrinkpath._types import IndexArray


def by_position(name: str, values: NDArray[Any], schema: Schema) -> NDArray[Any]:
    """One value per feature, from one per feature or one per column of the frame."""
    n_columns = schema.n_columns
    n_features = schema.n_features
    if n_columns == n_features or values.shape[:1] == (n_features,):
        return flatten_column(name, values, n_features, "feature")
    unit = f"feature ({n_features}) or per column of X"
    return flatten_column(name, values, n_columns, unit)[schema.column_of_feature]


def by_name(name: str, value: Any, schema: Schema) -> tuple[list[Any], IndexArray] | None:
    """The values of a dict or a labelled series, and each feature's place among them, or −1.

    A feature's own name overrides that of its column. None means that `value` has no names.
    """
    items = named_items(value)
    if items is None:
        return None
    keys = [key for key, _ in items]
    values = [item for _, item in items]
    columns, features = _features_by_name(schema)
    unknown = [key for key in keys if key not in columns and key not in features]
    if not isinstance(value, Mapping) and _goes_by_position(keys, bool(unknown), schema):
        return None
    repeated = repeated_names(keys)
    if repeated:
        raise ValueError(f"{name} names {listing(repeated)} more than once")
    if unknown:
        _check_absorbed(name, unknown, dict(items), schema)
    places = np.full(schema.n_features, -1)
    for known in (columns, features):
        for place, key in enumerate(keys):
            places[known.get(key, [])] = place
    return values, places


def _goes_by_position(labels: list[str], has_unknown: bool, schema: Schema) -> bool:
    """A series is a plain vector if its labels are only a count, or X has none to match them."""
    if schema.names is None:
        return has_unknown or all(label.isdigit() for label in labels)
    is_count = labels == [str(j) for j in range(len(labels))]
    return (is_count and has_unknown) or tuple(labels) == schema.names


def _features_by_name(schema: Schema) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
    """The features that each name of a column stands for, and each name of a feature."""
    if schema.names is None:
        count = range(schema.n_features)
        return {str(j): [j] for j in count}, {f"x{j}": [j] for j in count}
    columns: dict[str, list[int]] = {}
    features: dict[str, list[int]] = {}
    for j, name in enumerate(schema.names):
        features.setdefault(name, []).append(j)
    for factor, span in zip(schema.factors, schema.spans, strict=True):
        columns[factor.name] = list(range(span.start, span.stop))
        features |= {factor.label(level): [] for level in factor.unused}
    return columns, features


def _check_absorbed(name: str, unknown: list[str], given: dict[str, Any], schema: Schema) -> None:
    """The only name without a feature that may be given is of a reference that is left out."""
    absorbed = {own.label(own.levels[0]): own for own in schema.factors if own.drops_first}
    missing = [key for key in unknown if key not in absorbed]
    if missing:
        known = schema.column_names or [f"x{j}" for j in range(schema.n_features)]
        raise ValueError(
            f"{name} names {listing(missing)}, but X has no such column or feature; its columns "
            f"are {listing(known)}"
        )
    for key in unknown:
        if name != "penalty_factor" or given[key] != np.inf:
            factor = absorbed[key]
            raise ValueError(
                f"{name} names {key!r}, which is the reference level and has no coefficient; "
                f"name {factor.name!r} or {listing(factor.feature_names)}"
            )
