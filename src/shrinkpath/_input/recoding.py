"""The indicators that a fit uses, from moments that were gathered for every declared level."""

from dataclasses import replace

import numpy as np

from shrinkpath._input.factors import Coding, Factor, feature_names
from shrinkpath._input.ledger import Ledger, select_columns
from shrinkpath._input.moments import ColumnMoments


def recode(ledger: Ledger, coding: Coding) -> Ledger:
    """The moments of the model matrix that the same rows in memory would have had."""
    schema, columns = ledger.schema, ledger.schema.column_names
    if not schema.factors:
        return ledger
    assert columns is not None
    pairs = list(zip(schema.factors, schema.spans, strict=True))
    factors = coding.apply(columns, [_weighted(*pair, ledger.whole.columns) for pair in pairs])
    names = feature_names(columns, factors)
    recoded = replace(schema, n_features=len(names), _names=names, factors=factors)
    if names == schema.names:
        return replace(ledger, schema=recoded)

    sources = np.searchsorted(schema.column_of_feature, recoded.column_of_feature)
    sources = np.append(sources, schema.n_features + np.arange(ledger.n_targets or 1))
    is_complement = np.zeros(len(sources), dtype=bool)
    for (old, old_span), new, span in zip(pairs, factors, recoded.spans, strict=True):
        place = {level: k - old.drops_first for k, level in enumerate(old.levels)}
        own = np.array([place[level] for level in new.levels[new.drops_first :]], dtype=np.int64)
        # The first of two levels has no indicator yet: it is 1 less that of the second.
        sources[span], is_complement[span] = old_span.start + np.maximum(own, 0), own < 0
    parts = tuple(select_columns(part, sources, is_complement) for part in ledger.parts)
    return replace(ledger, schema=recoded, parts=parts)


def _weighted(factor: Factor, span: slice, moments: ColumnMoments) -> Factor:
    shares = np.where(moments.high[span] > 0, np.maximum(moments.mean[span], 1e-300), 0.0)
    if not factor.drops_first:
        return factor.weighted(shares)
    rest = 0.0 if moments.low[span].any() else max(1 - shares.sum(), 1e-300)
    shares = np.append(rest, shares)
    if len(shares) > 2:  # Moments of format version 1 keep their own indicators.
        return replace(factor, shares=tuple(shares.tolist()))
    return factor.weighted(shares)
