"""Scores of predictions on held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shrinkpath._core import _native
from shrinkpath._input.moments import Sample
from shrinkpath._input.observations import Observations
from shrinkpath._input.options import as_choice
from shrinkpath._types import FloatArray, IndexArray
from shrinkpath.families import Binomial, Cox, Family, Gaussian, Multinomial
from shrinkpath.families._cox import sort_by_time

_Scorer = Callable[[Observations, FloatArray], FloatArray]


@dataclass(frozen=True)
class Score:
    """Both functions take the rows and their linear predictor η, shape (n, L[, K])."""

    name: str
    evaluate: _Scorer  # shape (L,)
    row_losses: _Scorer | None = None  # shape (n, L), if the score is their weighted mean
    maximize: bool = False
    is_squared_error: bool = False
    is_concordance: bool = False  # NaN on rows among which no pair can be compared
    is_joint: bool = False  # held-out rows are scored by what they add to the training rows

    def is_defined(self, rows: Observations) -> bool:
        return not (self.is_concordance and np.isnan(self.evaluate(rows, np.zeros((len(rows), 1)))))

    def check_defined(self, rows: Observations) -> None:
        if not self.is_defined(rows):
            needs = "both classes" if self.name == "auc" else "an event that another row outlives"
            raise ValueError(f"score={self.name!r} needs {needs} among the rows that are scored")

    def evaluate_in_blocks(
        self,
        rows: Observations,
        predict: Callable[[IndexArray], FloatArray],
        n_points: int,
        chosen: IndexArray,
        per_target: bool = False,
    ) -> FloatArray:
        """The score of the chosen rows. A mean over rows never holds all of their η at once."""
        evaluate = self.evaluate_per_target if per_target else self.evaluate
        if self.row_losses is None:
            return evaluate(rows.take(chosen), predict(chosen))
        blocks = rows.blocks(n_points, chosen)
        scores, weights = zip(
            *((evaluate(part, predict(numbers)), part.total_weight) for numbers, part in blocks),
            strict=True,
        )
        return np.tensordot(np.divide(weights, sum(weights)), scores, 1)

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
    if errors.ndim == 2:
        return errors
    return errors.sum(axis=2) if isinstance(rows.family, Multinomial) else errors.mean(axis=2)


def _misclassified(rows: Observations, eta: FloatArray) -> FloatArray:
    if eta.ndim == 2:
        return np.where(eta > 0, 1 - rows.y[:, None], rows.y[:, None])
    return 1 - np.take_along_axis(rows.y, eta.argmax(axis=2), axis=1)


def _concordance(y: FloatArray, weights: FloatArray, eta: FloatArray) -> FloatArray:
    """Among the pairs where one row is known to fail first, the share in which it has the larger
    η. A tie in η counts half, and a pair weighs the product of its weights."""
    # At one time, the censored rows outlive the events.
    order, opens = sort_by_time(y, -y[:, 1])
    event, weights = y[order, 1], weights[order] / weights.max()
    ranks = (np.unique(column[order], return_inverse=True)[1].astype(np.int64) for column in eta.T)
    return np.array([_native.concordance(opens, event, weights, rank) for rank in ranks])


def _weights(rows: Observations) -> FloatArray:
    return np.ones(len(rows)) if rows.weights is None else rows.weights


def _cindex(rows: Observations, eta: FloatArray) -> FloatArray:
    return _concordance(rows.y, _weights(rows), eta)


def _auc(rows: Observations, eta: FloatArray) -> FloatArray:
    """The concordance if every success is an event at one time, and every failure outlives it."""
    outcomes = np.array([1 - rows.y, rows.y]) * _weights(rows)
    success, row = np.nonzero(outcomes)
    return _concordance(np.column_stack([0.0 * row, success]), outcomes[success, row], eta[row])


def _partial_deviance(family: Cox, rows: Observations, eta: FloatArray) -> FloatArray:
    sample = Sample.of(len(rows), rows.weights)
    data = sample.pick(rows.y), sample.shares
    loss = _native.Loss(family.native(*data))
    values = np.array([loss.evaluate(column)[0] for column in sample.pick(eta).T.copy()])
    return 2 * (values - family.saturated_loss(*data))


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
    if isinstance(family, Binomial | Multinomial):
        scores["error"] = _mean_of("error", _misclassified)
    if isinstance(family, Binomial):
        scores["auc"] = Score("auc", _auc, maximize=True, is_concordance=True)
    if isinstance(family, Cox):
        scores = {
            "deviance": Score("deviance", partial(_partial_deviance, family), is_joint=True),
            "cindex": Score("cindex", _cindex, maximize=True, is_concordance=True),
        }
    if score is None:
        return scores["deviance"]
    return scores[as_choice(f"score, for the {family.name} family,", score, list(scores))]
