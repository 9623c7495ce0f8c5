"""Groups of features that are penalized together."""

from typing import Any

import numpy as np

from shrinkpath._input.arrays import as_array, reject
from shrinkpath._input.features import Schema
from shrinkpath._input.labels import as_labels, distinct_labels
from shrinkpath._input.options import as_choice
from shrinkpath._types import FloatArray, IndexArray

# Each group's block of the Hessian is diagonalized, in one step that cannot be interrupted.
LARGEST_GROUP = 1500


def as_feature_groups(
    feature_groups: Any, schema: Schema, penalty_factor: FloatArray | None
) -> IndexArray | None:
    """Each feature's group, known by the group's first feature."""
    if feature_groups is None:
        return None
    codes = _codes(feature_groups, schema)
    _, first, codes, sizes = np.unique(
        codes, return_index=True, return_inverse=True, return_counts=True
    )
    if sizes.max() > LARGEST_GROUP:
        raise ValueError(
            f"feature_groups may put at most {LARGEST_GROUP} features in one group, but the group "
            f"of feature {first[np.argmax(sizes)]} has {sizes.max()}"
        )
    groups = first[codes].astype(np.int64)
    if penalty_factor is not None:
        differs = penalty_factor != penalty_factor[groups]
        rule = "must be the same throughout each of the feature_groups"
        reject("penalty_factor", penalty_factor, differs, rule, "feature")
    return groups


def _codes(feature_groups: Any, schema: Schema) -> IndexArray:
    columns = schema.column_of_feature
    if isinstance(feature_groups, str):
        as_choice("feature_groups", feature_groups, ("columns",))
        return columns
    labels = as_array("feature_groups", feature_groups)
    n_columns = len(schema.column_names or columns)
    by_column = labels.shape == (n_columns,)
    labels = as_labels(
        "feature_groups", labels, n_columns if by_column else len(columns), unit="feature"
    )
    codes = distinct_labels("feature_groups", labels)[1]
    return codes[columns] if by_column else codes
