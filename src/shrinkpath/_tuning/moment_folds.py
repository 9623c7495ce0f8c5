"""Folds that are known only by their moments."""

from collections.abc import Callable, Sequence
from math import isqrt
from typing import Any

import numpy as np

from shrinkpath._input.absent_levels import held_out_moments
from shrinkpath._input.moments import CrossMoments
from shrinkpath._input.source import Source, same_rows
from shrinkpath._results.path import Path
from shrinkpath._results.problem import Problem
from shrinkpath._results.rowless import Rowless, mean_squared_error, refuse_rows
from shrinkpath._scores.score import Score, built_in_score
from shrinkpath._scores.user_scores import name_of
from shrinkpath._types import BoolArray, FloatArray
from shrinkpath.families import Gaussian


def check_options(score: Any, groups: Any, keep_predictions: bool) -> Score:
    """The score, if moments are enough for it and for the other options."""
    scorer = built_in_score(score, Gaussian())
    if scorer is None or not scorer.is_squared_error:
        refuse_rows(f"the score {name_of(score) if callable(score) else score!r}")
    if keep_predictions:
        refuse_rows("keep_predictions")
    if groups is not None:
        raise ValueError(
            "groups needs the training rows, but the path was fitted from their moments. Give "
            "each group one fold label instead, such as its number modulo 10"
        )
    return scorer


class MomentFolds:
    """Each fold trains on the merged moments of the others: nothing is subtracted."""

    def __init__(self, problems: Sequence[Problem], folds: Any, seed: Any) -> None:
        source = _shared_source(problems)
        ledger = source.by_fold(folds, seed)
        if len(ledger.parts) < 2:
            raise ValueError("folds: the only fold leaves no weighted rows to train on")
        self._parts = parts = ledger.parts
        self.weights = np.array([part.total_weight for part in parts[: ledger.n_folds]])
        # With runs of √K folds merged beforehand, K training sets cost K√K merges and not K².
        self._run = run = isqrt(len(parts)) if len(parts) > 20 else 1
        self._runs = [CrossMoments.merge(parts[k : k + run]) for k in range(0, len(parts), run)]

    def assess(
        self, path: Path, k: int, tick: Callable[[], object] | None
    ) -> tuple[FloatArray, BoolArray]:
        """The held-out squared error of fold k at each point, and whether each is certified."""
        assert isinstance(path._problem, Rowless)
        train = self._without(k)
        solutions = path._problem.refit(train, path.index)
        points = np.minimum(np.arange(len(path)), len(solutions) - 1)
        error = mean_squared_error(
            solutions, held_out_moments(self._parts[k], train, path._model.schema)
        )
        if tick is not None:
            tick()
        return error[points], solutions.converged[points]

    def _without(self, k: int) -> CrossMoments:
        own, place = divmod(k, self._run)
        beside = self._parts[k - place : k] + self._parts[k + 1 : k - place + self._run]
        return CrossMoments.merge([*self._runs[:own], *beside, *self._runs[own + 1 :]])


def _shared_source(problems: Sequence[Problem]) -> Source:
    sources = [problem.source for problem in problems if isinstance(problem, Rowless)]
    first = sources[0]
    if len(sources) < len(problems) or not all(
        source.ledger.labels == first.ledger.labels and same_rows(first, source.ledger)
        for source in sources[1:]
    ):
        raise ValueError("path_or_paths: paths from moments must all have the same X, y and folds")
    first.check_residuals_known()
    return first
