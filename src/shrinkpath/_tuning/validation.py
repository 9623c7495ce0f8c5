"""Tuning on one held-out set."""

from typing import Any

import numpy as np

from shrinkpath._input.observations import as_observations
from shrinkpath._input.scores import as_score
from shrinkpath._results.tuning import Tuning
from shrinkpath._tuning.selection import Curve, as_paths, choose


def validate(
    path: Any, X: Any, y: Any, *, score: Any = None, sample_weight: Any = None, offset: Any = None
) -> Tuning:
    """Choose the point of a path, or of several, that scores best on held-out rows.

    `score` is as in `cross_validate`. For a score that is a mean over rows, `se` is the standard
    error of that mean, with the effective sample size (Σw)²/Σw²; for the others it is 0.
    """
    curves = []
    for candidate in as_paths("path", path):
        family = candidate._model.family
        scorer = as_score(score, family)
        eta = candidate.predict(X, kind="link", offset=offset)
        rows = as_observations(family, y, len(eta), sample_weight)
        scorer.check_defined(rows)
        mean, se = scorer.evaluate(rows, eta), None
        if scorer.row_losses is not None:
            weights = np.ones(len(rows)) if rows.weights is None else rows.weights
            effective = 1 / np.sum((weights / weights.sum()) ** 2)
            with np.errstate(invalid="ignore", over="ignore"):
                variance = rows.mean((scorer.row_losses(rows, eta) - mean) ** 2)
            se = np.sqrt(np.where(np.isnan(variance), np.inf, variance) / max(effective - 1, 1))
        curves.append(Curve(candidate, mean, se))
    return choose(curves, f"held-out {scorer.name}", scorer.maximize)
