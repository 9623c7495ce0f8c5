"""A covariance matrix, from rows or as given."""

from typing import Any

import numpy as np

from shrinkpath._input.arrays import as_floats, as_weights, reject
from shrinkpath._input.features import Features, Schema, as_features
from shrinkpath._input.moments import Sample, cross_moments
from shrinkpath._types import FloatArray

MOST_COLUMNS = 10_000


def as_covariance(
    X: Any, sample_weight: Any, precomputed: bool
) -> tuple[Schema, FloatArray, FloatArray]:
    """The columns, their means (zero if unknown) and their covariance, with positive variances."""
    features = as_features(X)
    n, p = features.n_rows, features.n_features
    if p > MOST_COLUMNS:
        raise ValueError(f"X may have at most {MOST_COLUMNS} columns here, but has {p}")
    if precomputed:
        if features.is_sparse:
            features = Features(features.values.toarray(), features.schema)
        if sample_weight is not None:
            raise ValueError("sample_weight needs rows, so it cannot be used with precomputed=True")
        mean, covariance = np.zeros(p), _given(features)
    else:
        cross = cross_moments(features, np.zeros(n), Sample.of(n, as_weights(sample_weight, n)))
        mean, covariance = cross.columns.mean[:p], cross.covariance[:p, :p]
    variance = covariance.diagonal()
    reject("X", variance, variance <= 0, "must have a positive variance in each column", "column")
    return features.schema, mean, covariance


def _given(features: Features) -> FloatArray:
    features.verify()
    matrix = as_floats("X", features.values)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"X must be square if it is precomputed, but has shape {matrix.shape}")
    sd = np.sqrt(np.abs(matrix.diagonal()))
    reject("X", matrix, abs(matrix - matrix.T) > 1e-6 * np.outer(sd, sd), "must be symmetric")
    return (matrix + matrix.T) / 2
