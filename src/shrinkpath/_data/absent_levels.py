"""Held-out rows whose level is in none of a fold's training rows.

The fold's fit gives such a level the coefficient 0, which may be that of an arbitrary reference.
Like a declared level without rows, it is predicted with its column's mean effect instead.
"""

from copy import copy
from dataclasses import replace

import numpy as np

from shrinkpath._data.moments.columns import CrossMoments
from shrinkpath._input.encoding import MeanLevel
from shrinkpath._input.features import Features, Schema
from shrinkpath._types import FloatArray, IndexArray


def holds_whole_level(features: Features, rows: IndexArray) -> bool:
    """Whether these distinct rows are all that some level has."""
    return any(
        (np.bincount(codes[rows] + 1, minlength=len(counts) + 1)[1:] == counts).any()
        for codes, _, counts in features.level_codes
    )


def held_out_features(
    features: Features, train: IndexArray, weights: FloatArray | None
) -> Features:
    """X as a fit to these rows should see it. That is `features` itself if they lack no level."""
    found = []
    own_weights = None if weights is None else weights[train]
    for codes, span, _ in features.level_codes:
        # Rows that have no level, since they have no weight, are counted at 0.
        totals = np.bincount(codes[train] + 1, own_weights, span.stop - span.start + 1)[1:]
        if not totals.all():
            is_absent = (totals == 0)[codes] & (codes >= 0)
            found.append(MeanLevel(is_absent, span, totals / totals.sum()))
    if not found:
        return features
    seen = copy(features)
    seen.mean_levels = (*features.mean_levels, *found)
    return seen


def held_out_moments(test: CrossMoments, train: CrossMoments, schema: Schema) -> CrossMoments:
    """The same for moments: each row gains the mean level times its absent levels' indicators."""
    for span in schema.complete_spans():
        absent = span.start + np.flatnonzero(train.columns.high[span] == 0)
        if absent.size == 0:
            continue
        shares = np.zeros(len(test.covariance))
        shares[span] = train.columns.mean[span]
        covariance = test.covariance + np.outer(shares, test.covariance[absent].sum(axis=0))
        covariance += np.outer(covariance[:, absent].sum(axis=1), shares)
        mean = test.columns.shifted_mean + shares * test.columns.mean[absent].sum()
        columns = replace(test.columns, shifted_mean=mean)
        test = replace(test, columns=columns, covariance=covariance)
    return test
