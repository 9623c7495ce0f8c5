"""K-fold cross-validation."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from shrinkpath._input.observations import Observations
from shrinkpath._input.options import as_flag
from shrinkpath._input.scores import Score, as_score, one_target
from shrinkpath._input.source import DEFAULT_FOLDS
from shrinkpath._output.progress import progress_bar
from shrinkpath._results.path import Path
from shrinkpath._results.problem import Fold, FoldFit, Problem
from shrinkpath._results.rowless import Rowless
from shrinkpath._results.solutions import report_unconverged
from shrinkpath._results.tuning import Tuning
from shrinkpath._tuning.fold_threads import FoldThreads
from shrinkpath._tuning.folds import make_folds
from shrinkpath._tuning.moment_folds import MomentFolds, check_options
from shrinkpath._tuning.selection import Curve, as_paths, choose, tunes_per_target
from shrinkpath._types import BoolArray, FloatArray

_JACKKNIFE_GROUPS = 20


class _Outcome(NamedTuple):
    score: FloatArray  # or, for a score that is pooled, the held-out η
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
    `se` is √(Σ Wₖ(sₖ − s̄)² / Σ Wₖ / (K − 1)).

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
        One label per row. Rows with the same label stay in the same fold.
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
    examined = one_target(rows, 0) if per_target else rows
    scorer = as_score(score, examined)
    made = make_folds(problems[0], folds, groups, seed)
    fold_weights = np.array([rows.take(fold.test).total_weight for fold in made])

    is_pooled = scorer.is_defined is not None and not all(
        scorer.is_defined(examined.take(fold.test)) for fold in made
    )
    if is_pooled:
        scorer.check_defined(examined.take(np.concatenate([fold.test for fold in made])))
    score_fold = _comparable_eta if is_pooled else partial(_score_fold, scorer, per_target)

    curves, converged, separated = [], [], False
    with threads.limit_blas(), progress_bar(progress, len(paths) * len(made), "fold") as tick:
        for path, problem in zip(paths, problems, strict=True):
            assess = partial(_assess_fold, problem.observations, score_fold, keep_predictions, tick)
            jobs = problem.solve_folds(made, path.index, threads.at_first)
            outcomes = threads.run([partial(assess, k, made[k], job) for k, job in enumerate(jobs)])
            scores, certified, diverged, predictions = zip(*outcomes, strict=True)
            gathered = _gather(len(rows), made, predictions) if keep_predictions else None
            if is_pooled:
                curves.append(
                    Curve(path, *_pool(scorer, per_target, rows, made, scores), None, gathered)
                )
            else:
                by_fold = np.array(scores)
                curves.append(Curve(path, *summarize(by_fold, fold_weights), by_fold, gathered))
            separated |= any(diverged)
            converged.append(np.all(certified, axis=0))
    _report(paths, converged, separated)
    return choose(curves, f"{len(made)}-fold {'pooled ' * is_pooled}{scorer.name}", scorer.maximize)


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


def summarize(fold_scores: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The weighted mean of the fold scores, and its standard error (0 for a single fold)."""
    shares = weights / weights.sum()
    with np.errstate(invalid="ignore", over="ignore"):
        mean = np.tensordot(shares, fold_scores, 1)
        variance = np.tensordot(shares, (fold_scores - mean) ** 2, 1)
    return mean, np.sqrt(np.where(np.isnan(variance), np.inf, variance) / max(len(weights) - 1, 1))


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
    score_fold: Callable[[Observations, Fold, FoldFit], FloatArray],
    keep_predictions: bool,
    tick: Callable[[], object] | None,
    number: int,
    fold: Fold,
    job: Callable[[], FoldFit],
) -> _Outcome:
    try:
        fit = job()
        score = score_fold(rows, fold, fit)
        predictions = rows.family.mean(fit.predict(fold.test)) if keep_predictions else None
    except ValueError as error:
        raise ValueError(f"in fold {number}: {error}") from error
    if tick is not None:
        tick()
    return _Outcome(score, fit.converged, fit.separated, predictions)


def _score_fold(
    scorer: Score, per_target: bool, rows: Observations, fold: Fold, fit: FoldFit
) -> FloatArray:
    if scorer.is_squared_error and fit.squared_error is not None:
        score = scorer.of_squared_error(fit.squared_error)
        return score if per_target or score.ndim == 1 else score.mean(axis=1)
    if scorer.is_joint:
        both = np.concatenate([fold.train, fold.test])
        eta, train = fit.predict(both), rows.take(fold.train)
        with_test = scorer.evaluate(rows.take(both), eta)
        without = scorer.evaluate(train, eta[: len(train)])
        odds = train.total_weight / rows.take(fold.test).total_weight
        return with_test + odds * (with_test - without)
    return scorer.evaluate_in_blocks(rows, fit.predict, len(fit.converged), fold.test, per_target)


def _comparable_eta(rows: Observations, fold: Fold, fit: FoldFit) -> FloatArray:
    """Held-out η. Where the loss ignores its level, each fold's training mean is taken as 0."""
    eta = fit.predict(fold.test)
    if rows.family.has_intercept:
        return eta
    return eta - rows.take(fold.train).mean(fit.predict(fold.train))


def _pool(
    scorer: Score, per_target: bool, rows: Observations, folds: list[Fold], etas: Any
) -> tuple[FloatArray, FloatArray]:
    """The score of all held-out rows together, and its jackknife error over groups of folds."""
    held_out, eta = np.concatenate([fold.test for fold in folds]), np.concatenate(etas)
    n_groups = min(len(folds), _JACKKNIFE_GROUPS)
    group = np.repeat(np.arange(len(folds)) % n_groups, [len(fold.test) for fold in folds])
    rests = ((rows.take(held_out[group != g]), eta[group != g]) for g in range(n_groups))
    evaluate = scorer.evaluate_per_target if per_target else scorer.evaluate
    partial_scores = [evaluate(*rest) for rest in rests if per_target or scorer.can_score(rest[0])]
    score = evaluate(rows.take(held_out), eta)
    return score, np.std(partial_scores or [score], axis=0) * np.sqrt(n_groups - 1)


def _gather(n_rows: int, folds: list[Fold], predictions: Any) -> FloatArray:
    """One prediction per row: the mean over the folds that hold it out."""
    total = np.zeros((n_rows, *predictions[0].shape[1:]))
    counts = np.zeros(n_rows)
    for fold, predicted in zip(folds, predictions, strict=True):
        total[fold.test] += predicted
        counts[fold.test] += 1
    return (total.T / np.where(counts > 0, counts, np.nan)).T
