"""The indicators that a fit uses, from moments that were gathered for every declared level."""

from dataclasses import replace

import numpy as np

from shrinkpath._data.moments.by_fold import MomentsByFold, with_indicators
from shrinkpath._data.moments.columns import ColumnMoments
from shrinkpath._input.factors import Coding, Factor


def recode(gathered: MomentsByFold, coding: Coding) -> MomentsByFold:
    """The moments of the model matrix that the same rows in memory would have had."""
    schema, columns = gathered.schema, gathered.schema.column_names
    if not schema.factors:
        return gathered
    assert columns is not None
    pairs = list(zip(schema.factors, schema.spans, strict=True))
    factors = coding.apply(columns, [_weighted(*pair, gathered.whole.columns) for pair in pairs])
    return with_indicators(gathered, schema.with_factors(factors))


def _weighted(factor: Factor, span: slice, moments: ColumnMoments) -> Factor:
    shares = np.where(moments.high[span] > 0, np.maximum(moments.mean[span], 1e-300), 0.0)
    if not factor.drops_first:
        return factor.weighted(shares)
    rest = 0.0 if moments.low[span].any() else max(1 - shares.sum(), 1e-300)
    shares = np.append(rest, shares)
    if len(shares) != 2:  # Moments of format version 1 keep their own indicators.
        return replace(factor, shares=tuple(shares.tolist()))
    return factor.weighted(shares)
