"""A covariance matrix, from rows or as given, split into scales and correlations."""

from typing import Any

import numpy as np

from shrinkpath._core import _native
from shrinkpath._data.moments.columns import cross_moments
from shrinkpath._data.sample import Sample
from shrinkpath._input.arrays import as_weights, reject
from shrinkpath._input.features import Features, Schema, as_features
from shrinkpath._types import FloatArray

MOST_COLUMNS = 10_000
_MOST_ASYMMETRY = 1e-6  # in a correlation


def as_correlation(
    X: Any, sample_weight: Any, precomputed: bool
) -> tuple[Schema, FloatArray, FloatArray, FloatArray]:
    """The columns, their means (zero if unknown), their positive sd and their correlation."""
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
    sd = np.sqrt(np.abs(variance))
    correlation, asymmetry = _native.to_correlation(covariance, sd)
    if asymmetry > _MOST_ASYMMETRY:
        is_uneven = abs(covariance - covariance.T) > _MOST_ASYMMETRY * np.outer(sd, sd)
        reject("X", covariance, is_uneven, "must be symmetric")
    reject("X", variance, variance <= 0, "must have a positive variance in each column", "column")
    return features.schema, mean, sd, correlation


def _given(features: Features) -> FloatArray:
    features.verify()
    if features.n_rows != features.n_features:
        raise ValueError(f"X must be square if it is precomputed, but has shape {features.shape}")
    return features.block(None, np.arange(features.n_features))
