"""The relaxed lasso: a blend of each solution with the unpenalized fit on its support."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, overload
from weakref import WeakKeyDictionary

import numpy as np

from shrinkpath._input.arrays import as_array
from shrinkpath._input.options import as_number
from shrinkpath._methods.design import Design
from shrinkpath._methods.elastic_net import ElasticNetSolver
from shrinkpath._methods.gram_folds import squared_error
from shrinkpath._methods.lasso_problem import LassoProblem
from shrinkpath._methods.refit import accurate_on, refit, without_references
from shrinkpath._methods.response import Response
from shrinkpath._methods.training import FoldData
from shrinkpath._results.coefficients import SparseCoefficients
from shrinkpath._results.cox import CoxPath
from shrinkpath._results.path import Path
from shrinkpath._results.problem import Fold, FoldFit, Problem
from shrinkpath._results.relaxed import RelaxedCoxPath, RelaxedPath
from shrinkpath._results.solutions import Solutions, report_unconverged
from shrinkpath._types import FloatArray


@overload
def relax(path: Path, gamma: float = 0.0) -> RelaxedPath: ...
@overload
def relax(path: Path, gamma: Sequence[float] | FloatArray) -> list[RelaxedPath]: ...
def relax(path: Path, gamma: Any = 0.0) -> RelaxedPath | list[RelaxedPath]:
    """The relaxed lasso: γ·β(λ) + (1 − γ)·(the unpenalized fit on the support of β(λ)).

    The refit keeps the weights, offset and bounds, and frees every class or target of a selected
    feature. Where the support has dependent columns it is one of the equally good fits. `kkt` is
    the larger of the two parts' certificates, and `df` is their blend.

    Parameters
    ----------
    path
        What `lasso_path` returned, for any family and penalty.
    gamma
        γ, from 0 (the refit) to 1 (the path itself). A list gives a list of paths, with which
        `cross_validate` tunes γ and λ together. Each fold selects and refits once for all γ.
    """
    if not isinstance(path, Path):
        raise TypeError(f"path must be a Path from lasso_path, not {type(path).__name__}")
    is_list = as_array("gamma", gamma).ndim > 0
    gammas = [as_number("gamma", value, 0.0, 1.0) for value in (gamma if is_list else [gamma])]
    if not gammas:
        raise ValueError("gamma must not be empty")
    problem = path._verified_problem()
    if type(problem) is not LassoProblem:
        raise ValueError("path must be one that lasso_path fitted to X and y")
    if path not in _REFITS:
        _REFITS[path] = _Refits(problem, path._solutions)
    shared, kind = _REFITS[path], RelaxedCoxPath if isinstance(path, CoxPath) else RelaxedPath

    def relaxed(value: float) -> RelaxedPath:
        own = RelaxedProblem(shared, value)
        model = replace(path._model, method=f"relaxed {path._model.method} (gamma {value:g})")
        return kind(model, own.complete(shared.whole), own, gamma=value)

    paths = [relaxed(value) for value in gammas]
    worst = paths[int(np.argmin(gammas))]._solutions
    _report(worst)
    return paths if is_list else paths[0]


def _report(solutions: Solutions) -> None:
    advice = "The refit is very ill-conditioned there: use a larger λ."
    if solutions.separated:
        advice = (
            "The cause is separation: the selected features predict some rows perfectly, so their "
            "refit grows without limit. Use a larger λ, or gamma=1."
        )
    report_unconverged(solutions.index, solutions.converged, advice)


class _Pair(NamedTuple):
    penalized: Solutions
    refitted: Solutions

    def blend(self, gamma: float) -> Solutions:
        """Without its deviance ratio and df."""
        penalized, refitted = self
        if gamma == 1:
            return penalized
        first, second = (part.coefficients.to_sparse() for part in self)
        return replace(
            penalized,
            coefficients=SparseCoefficients.of(
                gamma * first + (1 - gamma) * second, penalized.coefficients.shape[1:]
            ),
            intercept=gamma * penalized.intercept + (1 - gamma) * refitted.intercept,
            kkt=np.maximum(penalized.kkt, refitted.kkt),
            converged=penalized.converged & refitted.converged,
            df=None,
            separated=penalized.separated or refitted.separated,
        )


_FoldJob = Callable[[], tuple[_Pair, Any]]


class _Refits:
    """What all relaxations of one path share."""

    def __init__(self, problem: LassoProblem, solutions: Solutions) -> None:
        used = np.unique(solutions.coefficients.supports()[1])
        _, used = without_references((np.array([0, len(used)]), used), problem)
        self.lasso = accurate_on(problem, used)
        self.whole = self.pair(solutions, self.lasso.design, self.lasso.response)
        unexplained = 1 - solutions.deviance_ratio[0]
        deviance = problem.training_deviance(solutions.point(0))[0]
        self.null_deviance = deviance / unexplained if unexplained > 0 else 0.0
        self._fold_results: WeakKeyDictionary[Fold, tuple[_Pair, Any]] = WeakKeyDictionary()

    def pair(self, solutions: Solutions, design: Design, response: Response) -> _Pair:
        rows, settings = self.lasso.observations, self.lasso.settings
        supports = without_references(solutions.coefficients.supports(), self.lasso)
        return _Pair(solutions, refit(design, response, rows, settings, solutions.index, supports))

    def penalized_at(self, lam: float) -> Solutions:
        known = self.whole.penalized
        above = max(int(np.searchsorted(-known.index, -lam, side="right")) - 1, 0)
        start = known.point(above)
        return start if start.index[0] == lam else self.lasso.solve(np.array([lam]), start)

    def fold_jobs(self, folds: Sequence[Fold], grid: FloatArray, n_threads: int) -> list[_FoldJob]:
        """Each fold's result is kept for the other γ, for as long as the fold exists."""
        lasso, results = self.lasso, self._fold_results

        def fit(fold: Fold, job: Callable[[], FoldData]) -> tuple[_Pair, Any]:
            design, response, held_out = job()
            solutions = ElasticNetSolver(design, response, lasso.settings).solve(grid)
            return results.setdefault(fold, (self.pair(solutions, design, response), held_out))

        if all(fold in results for fold in folds):
            return [partial(results.__getitem__, fold) for fold in folds]
        jobs = lasso.fold_data(folds, n_threads)
        return [partial(fit, fold, job) for fold, job in zip(folds, jobs, strict=True)]


_REFITS: WeakKeyDictionary[Path, _Refits] = WeakKeyDictionary()


class RelaxedProblem(Problem):
    def __init__(self, shared: _Refits, gamma: float) -> None:
        self.shared, self.lasso, self.gamma = shared, shared.lasso, gamma
        self.features, self.observations = self.lasso.features, self.lasso.observations

    @property
    def gram(self) -> FloatArray | None:
        return self.lasso.gram

    def verify(self) -> None:
        self.lasso.verify()

    def complete(self, pair: _Pair) -> Solutions:
        blend, null = pair.blend(self.gamma), self.shared.null_deviance
        if self.gamma == 1 or null == 0:
            return blend
        return replace(blend, deviance_ratio=1 - self.training_deviance(blend) / null)

    def solve(self, grid: FloatArray, start: Solutions | None = None) -> Solutions:
        lasso, shared = self.lasso, self.shared
        solutions = shared.penalized_at(grid[0]) if len(grid) == 1 else lasso.solve(grid)
        return self.complete(shared.pair(solutions, lasso.design, lasso.response))

    def solve_folds(
        self, folds: Sequence[Fold], grid: FloatArray, n_threads: int
    ) -> Sequence[Callable[[], FoldFit]]:
        def fit(fold: Fold, job: _FoldJob) -> FoldFit:
            pair, held_out = job()
            blend = pair.blend(self.gamma)
            error = squared_error(blend, held_out, len(fold.test))
            return self.fold_fit(fold, blend, error)

        jobs = self.shared.fold_jobs(folds, grid, n_threads)
        return [partial(fit, fold, job) for fold, job in zip(folds, jobs, strict=True)]

    def degrees_of_freedom(self, solutions: Solutions) -> FloatArray:
        df = np.zeros(len(solutions))
        for i, lam in enumerate(solutions.index):
            if self.gamma > 0:
                point = self.shared.penalized_at(lam)
                own = self.lasso.degrees_of_freedom(point) if point.df is None else point.df
                df[i] += self.gamma * own[0]
            if self.gamma < 1:
                df[i] += (1 - self.gamma) * self.lasso.unpenalized_df(solutions.point(i))
        return df
