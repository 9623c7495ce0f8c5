"""K-fold cross-validation."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from shrinkpath._input.observations import Observations
from shrinkpath._input.options import as_flag
from shrinkpath._input.source import DEFAULT_FOLDS
from shrinkpath._output.progress import progress_bar
from shrinkpath._results.path import Path
from shrinkpath._results.problem import Fold, FoldFit, Problem
from shrinkpath._results.rowless import Rowless
from shrinkpath._results.solutions import report_unconverged
from shrinkpath._results.tuning import Tuning
from shrinkpath._scores.score import Score, as_score, one_target
from shrinkpath._tuning.fold_errors import summarize
from shrinkpath._tuning.fold_scores import Judge, make_judge
from shrinkpath._tuning.fold_threads import FoldThreads
from shrinkpath._tuning.folds import make_folds
from shrinkpath._tuning.moment_folds import MomentFolds, check_options
from shrinkpath._tuning.selection import Curve, as_paths, choose, tunes_per_target
from shrinkpath._types import BoolArray, FloatArray


class _Outcome(NamedTuple):
    score: Any  # what the judge makes of the fold
    converged: BoolArray
    separated: bool
    predictions: FloatArray | None


def cross_validate(
    path_or_paths: Any,
    *,
    folds: Any = DEFAULT_FOLDS,
    score: Any = None,
    groups: Any = None,
    seed: int | None = 0,
    per_target: bool = False,
    keep_predictions: bool = False,
    n_threads: int | None = None,
    progress: bool = False,
) -> Tuning:
    """Choose a point on a path by refitting it without each fold.

    Centring and scaling are redone inside each fold, and λ is passed to the folds unchanged.
    With sₖ the score of fold k and Wₖ its held-out weight, `score` is s̄ = Σ Wₖsₖ / Σ Wₖ and
    `se` is √(Σ Wₖ(sₖ − s̄)² / Σ Wₖ / (K − 1)). If test sets overlap, so that a row is held out R
    times, K/R takes the place of K: repeats steady `score`, but bring no new rows. A row whose
    class its fold's training rows lack does not count in `se`, nor in a deviance.

    Parameters
    ----------
    path_or_paths
        A path, or several on the same rows. They share the folds, and the best of all wins.
    folds
        A count, one label per row, a scikit-learn splitter, or (train, test) pairs. Dask data
        takes a count or labels, and `Moments` bring their own folds.
    score
        "deviance" (the default), "mse", "mae", "error", "auc", "cindex", a scikit-learn scorer or
        its name, or a function `score(y, prediction)`. Whether a function's larger or smaller
        values are better is found from perfect and constant predictions. It also gets
        `sample_weight=` if the path has weights. If some fold has no score of its own, such as an
        AUC, all held-out rows are scored together, with a jackknife `se` and no `fold_scores`.
    groups
        One label per row. Rows with the same label stay in the same fold. A count of folds still
        spreads classes and events as evenly as it can.
    seed
        Seeds the shuffle when `folds` is a count.
    per_target
        Give each target of a ridge path its own λ.
    keep_predictions
        Keep each row's held-out prediction (NaN for a row that is never held out).
    n_threads
        The default is as many as BLAS would use, or one if the folds are too quick to gain.
    progress
        Show a progress bar.
    """
    paths = as_paths("path_or_paths", path_or_paths)
    per_target = tunes_per_target(per_target, *paths)
    keep_predictions = as_flag("keep_predictions", keep_predictions)
    progress = as_flag("progress", progress)
    problems = [path._verified_problem() for path in paths]
    threads = FoldThreads(n_threads, problems[0].shape)
    if any(isinstance(problem, Rowless) for problem in problems):
        scorer = check_options(score, groups, keep_predictions)
        plan = MomentFolds(problems, folds, seed)
        return _validate_moments(paths, plan, scorer, per_target, threads, progress)
    _check_comparable(problems)
    rows = problems[0].observations
    scorer = as_score(score, one_target(rows, 0) if per_target else rows)
    made = make_folds(problems[0], folds, groups, seed)
    judge = make_judge(scorer, per_target, rows, made)

    curves, converged, separated = [], [], False
    with threads.limit_blas(), progress_bar(progress, len(paths) * len(made), "fold") as tick:
        for path, problem in zip(paths, problems, strict=True):
            assess = partial(_assess_fold, problem.observations, judge, keep_predictions, tick)
            jobs = problem.solve_folds(made, path.index, threads.at_first)
            outcomes = threads.run([partial(assess, k, made[k], job) for k, job in enumerate(jobs)])
            scores, certified, diverged, predictions = zip(*outcomes, strict=True)
            gathered = _gather(len(rows), made, predictions) if keep_predictions else None
            curves.append(Curve(path, *judge.combine(scores), gathered))
            separated |= any(diverged)
            converged.append(np.all(certified, axis=0))
    _report(paths, converged, separated)
    return choose(curves, f"{len(made)}-fold {judge.name}", scorer.maximize)


def _validate_moments(
    paths: list[Path],
    plan: MomentFolds,
    scorer: Score,
    per_target: bool,
    threads: FoldThreads,
    progress: bool,
) -> Tuning:
    count, curves, converged = len(plan.weights), [], []
    with threads.limit_blas(), progress_bar(progress, len(paths) * count, "fold") as tick:
        for path in paths:
            jobs = [partial(plan.assess, path, k, tick) for k in range(count)]
            scores, certified = map(np.array, zip(*threads.run(jobs), strict=True))
            scores = scorer.of_squared_error(scores)
            if scores.ndim == 3 and not per_target:
                scores = scores.mean(axis=2)
            curves.append(Curve(path, *summarize(scores, plan.weights), scores))
            converged.append(certified.all(axis=0))
    _report(paths, converged, separated=False)
    return choose(curves, f"{count}-fold {scorer.name}", scorer.maximize)


def _report(paths: list[Path], converged: list[Any], separated: bool) -> None:
    report_unconverged(
        np.concatenate([path.index for path in paths]),
        np.concatenate(converged),
        "This was in the folds, so the score is approximate there: use a larger λ or tol.",
        separated,
    )


def _check_comparable(problems: list[Problem]) -> None:
    first = problems[0].observations
    for problem in problems[1:]:
        other = problem.observations
        if not (
            other.family.name == first.family.name
            and np.array_equal(other.y, first.y)
            and np.array_equal(other.weights, first.weights)  # type: ignore[arg-type]
        ):
            raise ValueError("path_or_paths: all paths must have the same y, weights and family")


def _assess_fold(
    rows: Observations,
    judge: Judge,
    keep_predictions: bool,
    tick: Callable[[], object] | None,
    number: int,
    fold: Fold,
    job: Callable[[], FoldFit],
) -> _Outcome:
    try:
        fit = job()
        score = judge.assess(number, fit)
        predictions = rows.family.mean(fit.predict(fold.test)) if keep_predictions else None
    except ValueError as error:
        raise ValueError(f"in fold {number}: {error}") from error
    if tick is not None:
        tick()
    return _Outcome(score, fit.converged, fit.separated, predictions)


def _gather(n_rows: int, folds: list[Fold], predictions: Any) -> FloatArray:
    """One prediction per row: the mean over the folds that hold it out."""
    total = np.zeros((n_rows, *predictions[0].shape[1:]))
    counts = np.zeros(n_rows)
    for fold, predicted in zip(folds, predictions, strict=True):
        total[fold.test] += predicted
        counts[fold.test] += 1
    return (total.T / np.where(counts > 0, counts, np.nan)).T
