"""Scores of predictions on held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shrinkpath._input.observations import Observations
from shrinkpath._input.options import as_choice
from shrinkpath._types import FloatArray
from shrinkpath.families import Family, Gaussian

_Scorer = Callable[[Observations, FloatArray], FloatArray]


@dataclass(frozen=True)
class Score:
    """Both functions take the rows and their linear predictor η, shape (n, L[, K])."""

    name: str
    evaluate: _Scorer  # shape (L,)
    row_losses: _Scorer | None = None  # shape (n, L), if the score is their weighted mean
    maximize: bool = False
    is_squared_error: bool = False

    def evaluate_per_target(self, rows: Observations, eta: FloatArray) -> FloatArray:
        """Shape (L, K), for K Gaussian targets."""
        targets = (replace(rows, family=Gaussian(), y=y) for y in rows.y.T)
        return np.column_stack([self.evaluate(one, eta[..., k]) for k, one in enumerate(targets)])


def _mean_of(name: str, losses: _Scorer, is_squared_error: bool = False) -> Score:
    return Score(
        name, lambda rows, eta: rows.mean(losses(rows, eta)), losses, False, is_squared_error
    )


def _deviance(rows: Observations, eta: FloatArray) -> FloatArray:
    return rows.family.deviance(rows.y, eta)


def _error(power: int, rows: Observations, eta: FloatArray) -> FloatArray:
    errors = np.abs(rows.family.mean(eta) - rows.y[:, None]) ** power
    return errors if errors.ndim == 2 else errors.mean(axis=2)


def _call_user_score(score: Callable[..., Any], rows: Observations, eta: FloatArray) -> FloatArray:
    keywords = {} if rows.weights is None else {"sample_weight": rows.weights}
    predictions = np.moveaxis(rows.family.mean(eta), 1, 0)
    return np.array([float(score(rows.y, predicted, **keywords)) for predicted in predictions])


def as_score(score: Any, family: Family) -> Score:
    """The score of that name, or a callable `score(y, prediction)` that is to be minimized."""
    if callable(score):
        return Score(getattr(score, "__name__", "score"), partial(_call_user_score, score))
    gaussian = isinstance(family, Gaussian)
    scores = {
        "deviance": _mean_of("deviance", _deviance, gaussian),
        "mse": _mean_of("mse", partial(_error, 2), gaussian),
        "mae": _mean_of("mae", partial(_error, 1)),
    }
    if score is None:
        return scores["deviance"]
    return scores[as_choice(f"score, for the {family.name} family,", score, list(scores))]
