"""How the folds' fits are scored: each on its own test rows, or all of those together."""

from collections.abc import Sequence

import numpy as np

from shrinkpath._input.observations import Observations
from shrinkpath._results.problem import Fold, FoldFit
from shrinkpath._scores.score import Score, one_target
from shrinkpath._tuning.fold_errors import count_repeats, foreseeable_rows, jackknife, summarize
from shrinkpath._types import FloatArray, IndexArray

_Combined = tuple[FloatArray, FloatArray | None, FloatArray | None]  # score, se, fold scores


class Judge:
    """Scores each fold apart. `assess` is thread-safe, and `combine` takes what it returns."""

    def __init__(
        self, scorer: Score, per_target: bool, rows: Observations, folds: Sequence[Fold]
    ) -> None:
        self.scorer, self.per_target, self.rows, self.folds = scorer, per_target, rows, folds
        self.name = scorer.name
        self._foreseeable = [
            kept if len(kept) in (0, len(fold.test)) or self.can_score(kept) else fold.test
            for fold, kept in zip(folds, foreseeable_rows(rows, folds), strict=True)
        ]

    def can_score(self, chosen: IndexArray) -> bool:
        if self.scorer.is_defined is None:
            return True
        rows = self.rows.take(chosen)
        return self.scorer.is_defined(one_target(rows, 0) if self.per_target else rows)

    def assess(self, k: int, fit: FoldFit) -> FloatArray:
        """The score of fold k, stacked on that of its foreseeable rows."""
        fold, kept = self.folds[k], self._foreseeable[k]
        score = self._score(fold, fit, fold.test)
        if len(kept) == len(fold.test) or not self._weight(kept):
            return np.array([score, score])
        steady = self._score(fold, fit, kept)
        return np.array([steady if self.scorer.is_likelihood else score, steady])

    def combine(self, assessed: Sequence[FloatArray]) -> _Combined:
        scores, steady = map(np.array, zip(*assessed, strict=True))
        weights = np.array([self._weight(kept) for kept in self._foreseeable])
        mean, se = summarize(steady, weights, count_repeats(self._foreseeable))
        has_strays = sum(map(len, self._foreseeable)) < sum(len(fold.test) for fold in self.folds)
        if has_strays and not self.scorer.is_likelihood:
            mean = summarize(scores, np.array([self._weight(fold.test) for fold in self.folds]))[0]
        return mean, se, scores

    def _weight(self, chosen: IndexArray) -> float:
        weights = self.rows.weights
        return float(len(chosen) if weights is None else weights[chosen].sum())

    def _score(self, fold: Fold, fit: FoldFit, test: IndexArray) -> FloatArray:
        scorer, rows = self.scorer, self.rows
        if scorer.is_squared_error and fit.squared_error is not None:
            score = scorer.of_squared_error(fit.squared_error)
            return score if self.per_target or score.ndim == 1 else score.mean(axis=1)
        if scorer.is_joint:
            both = np.concatenate([fold.train, test])
            eta, train = fit.predict(both), rows.take(fold.train)
            with_test = scorer.evaluate(rows.take(both), eta)
            without = scorer.evaluate(train, eta[: len(train)])
            odds = train.total_weight / self._weight(test)
            return with_test + odds * (with_test - without)
        n_points = len(fit.converged)
        return scorer.evaluate_in_blocks(rows, fit.predict, n_points, test, self.per_target)


class PooledJudge(Judge):
    """Scores all held-out rows together, for a score that some fold lacks."""

    def assess(self, k: int, fit: FoldFit) -> FloatArray:
        """Held-out η. Where the loss ignores its level, each fold's training mean is taken as 0."""
        fold = self.folds[k]
        eta = fit.predict(fold.test)
        if self.rows.family.has_intercept:
            return eta
        return eta - self.rows.take(fold.train).mean(fit.predict(fold.train))

    def combine(self, assessed: Sequence[FloatArray]) -> _Combined:
        held_out = np.concatenate([fold.test for fold in self.folds])
        eta = np.concatenate(assessed)
        evaluate = self.scorer.evaluate_per_target if self.per_target else self.scorer.evaluate

        def score_of(places: IndexArray) -> FloatArray | None:
            chosen = held_out[places]
            return evaluate(self.rows.take(chosen), eta[places]) if self.can_score(chosen) else None

        return evaluate(self.rows.take(held_out), eta), jackknife(self.folds, score_of), None


def make_judge(scorer: Score, per_target: bool, rows: Observations, folds: Sequence[Fold]) -> Judge:
    judge = Judge(scorer, per_target, rows, folds)
    if all(judge.can_score(fold.test) for fold in folds):
        return judge
    held_out = rows.take(np.concatenate([fold.test for fold in folds]))
    scorer.check_defined(one_target(held_out, 0) if per_target else held_out)
    pooled = PooledJudge(scorer, per_target, rows, folds)
    pooled.name = f"pooled {scorer.name}"
    return pooled
