"""A covariance matrix, from rows or as given."""

from typing import Any

import numpy as np

from shrinkpath._data.moments.columns import cross_moments
from shrinkpath._data.sample import Sample
from shrinkpath._input.arrays import as_weights, reject
from shrinkpath._input.features import Features, Schema, as_features
from shrinkpath._types import FloatArray

MOST_COLUMNS = 10_000


def as_covariance(
    X: Any, sample_weight: Any, precomputed: bool
) -> tuple[Schema, FloatArray, FloatArray]:
    """The columns, their means (zero if unknown) and their covariance, with positive variances."""
    features = as_features(X)
    n, p = features.shape
    if p > MOST_COLUMNS:
        raise ValueError(f"X may have at most {MOST_COLUMNS} columns here, but has {p}")
    if precomputed:
        if sample_weight is not None:
            raise ValueError("sample_weight needs rows, so it cannot be used with precomputed=True")
        mean = np.zeros(p)
        covariance = _given(features)
    else:
        cross = cross_moments(features, np.zeros(n), Sample.of(n, as_weights(sample_weight, n)))
        mean = cross.columns.mean[:p]
        covariance = cross.covariance[:p, :p]
    variance = covariance.diagonal()
    reject("X", variance, variance <= 0, "must have a positive variance in each column", "column")
    return features.schema, mean, covariance


def _given(features: Features) -> FloatArray:
    features.verify()
    if features.n_rows != features.n_features:
        raise ValueError(f"X must be square if it is precomputed, but has shape {features.shape}")
    matrix = np.ascontiguousarray(features.block(None, np.arange(features.n_features)))
    sd = np.sqrt(np.abs(matrix.diagonal()))
    reject("X", matrix, abs(matrix - matrix.T) > 1e-6 * np.outer(sd, sd), "must be symmetric")
    return (matrix + matrix.T) / 2
