"""The relaxed lasso: a blend of each solution with the unpenalized fit on its support."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, overload
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from shrinkpath._data.data import Data
from shrinkpath._data.rows import Rows
from shrinkpath._input.arrays import as_array
from shrinkpath._input.options import as_number
from shrinkpath._methods.generalized.relaxed import relax_fused
from shrinkpath._methods.lasso.lanes import with_spared_gram
from shrinkpath._methods.lasso.method import Lasso
from shrinkpath._methods.lasso.penalties import Grouped
from shrinkpath._methods.lasso.quantile.method import QuantileLasso
from shrinkpath._methods.lasso.refit import accurate_on, refit, without_references
from shrinkpath._methods.noise import RegressionMethod
from shrinkpath._results.convergence import report_unconverged
from shrinkpath._results.cox import CoxPath
from shrinkpath._results.generalized import GeneralizedPath
from shrinkpath._results.model import Model
from shrinkpath._results.path import Path
from shrinkpath._results.problem import Problem, mean_deviance
from shrinkpath._results.relaxed import RelaxedCoxPath, RelaxedPath
from shrinkpath._solutions.coefficients import SparseCoefficients
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import BoolArray, FloatArray, IndexArray


@overload
def relax(path: Path, gamma: float = 0.0) -> RelaxedPath: ...
@overload
def relax(path: Path, gamma: Sequence[float] | FloatArray) -> list[RelaxedPath]: ...
def relax(path: Path, gamma: ArrayLike = 0.0) -> RelaxedPath | list[RelaxedPath]:
    """The relaxed lasso: γ·β(λ) + (1 − γ)·(the unpenalized fit on the support of β(λ)).

    The refit keeps the weights, offset, bounds and constraints, and frees every class or target of
    a selected feature. Where the support has dependent columns it is one of the equally good fits.
    `kkt` is the larger of the two parts' certificates, and `df` is their blend.

    Parameters
    ----------
    path
        What `lasso_path` returned, for any family and penalty. Or what `fused_lasso_path`
        returned: its refit has one free level for each segment that `sparsity` does not hold at 0.
    gamma
        γ, from 0 (the refit) to 1 (the path itself). A list gives a list of paths, with which
        `cross_validate` tunes γ and λ together. Each fold selects and refits once for all γ.

    Returns
    -------
    RelaxedPath or list of RelaxedPath
        The blend at each λ of `path`: one path for each γ, if `gamma` is a list.

    References
    ----------
    Meinshausen (2007). Relaxed lasso. Computational Statistics & Data Analysis 52.

    Hastie, Tibshirani and Tibshirani (2020). Best subset, forward stepwise or lasso? Analysis and
    recommendations based on extensive comparisons. Statistical Science 35.

    Examples
    --------
    >>> import shrinkpath as sp
    >>> path = sp.lasso_path([[-1], [1]], [-4, 4], lambdas=[1])
    >>> path.coef.round(6).tolist(), sp.relax(path).coef.round(6).tolist()
    ([[3.0]], [[4.0]])
    """
    if not isinstance(path, Path):
        raise TypeError(f"path must be a Path from lasso_path, not {type(path).__name__}")
    is_list = as_array("gamma", gamma).ndim > 0
    gammas = [as_number("gamma", value, 0.0, 1.0) for value in (gamma if is_list else [gamma])]  # type: ignore[union-attr]
    if not gammas:
        raise ValueError("gamma must not be empty")
    if isinstance(path, GeneralizedPath):
        fused: list[RelaxedPath] = [*relax_fused(path, gammas)]
        return fused if is_list else fused[0]
    problem = path._verified_problem()
    if not (isinstance(problem.method, Lasso) and isinstance(problem.data, Rows)):
        raise ValueError("path must be one that lasso_path fitted to X and y")
    if path not in _REFITS:
        _REFITS[path] = _Refits(problem.method, problem.data, path._solutions)
    refits = _REFITS[path]
    kind = RelaxedCoxPath if isinstance(path, CoxPath) else RelaxedPath

    def relaxed(value: float) -> RelaxedPath:
        method = Relaxed(refits, value)
        model = replace(path._model, method=f"relaxed {path._model.method} (gamma {value:g})")
        solutions = method.blend(refits.data, refits.whole)
        return kind(model, solutions, Problem(method, refits.data), gamma=value)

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
            estimates=None,
            separated=penalized.separated or refitted.separated,
        )


class _Refits:
    """What all relaxations of one path share."""

    def __init__(self, lasso: Lasso, data: Rows, solutions: Solutions) -> None:
        self.lasso = lasso
        used = np.unique(solutions.coefficients.supports()[1])
        _, used = without_references((np.array([0, len(used)]), used), data.schema, lasso.settings)
        self.data = accurate_on(with_spared_gram(data), lasso.settings.fit_intercept, used)
        self.whole = self.pair(self.data, solutions)
        unexplained = 1 - solutions.deviance_ratio[0]
        deviance = self.deviance(data, solutions.point(0))[0]
        self.null_deviance = deviance / unexplained if unexplained > 0 else 0.0

    def deviance(self, data: Data, solutions: Solutions) -> FloatArray:
        """As `deviance_ratio` measures it, which for a held size is not as a score does."""
        assert isinstance(data, Rows)
        held = data.observations.held
        if held is not None:
            return mean_deviance(data, solutions, held(data.sample))
        return self.lasso.deviance(data, solutions).reshape(len(solutions), -1).mean(axis=1)

    def pair(self, data: Data, solutions: Solutions) -> _Pair:
        settings = self.lasso.settings
        supports = without_references(solutions.coefficients.supports(), data.schema, settings)
        if isinstance(self.lasso, QuantileLasso):
            return _Pair(solutions, self.lasso.refit(data, solutions.index, supports))
        return _Pair(solutions, refit(data, settings, solutions.index, supports))

    def penalized_at(self, lam: float) -> Solutions:
        known = self.whole.penalized
        above = max(int(np.searchsorted(-known.index, -lam, side="right")) - 1, 0)
        start = known.point(above)
        is_known = start.index[0] == lam
        return start if is_known else self.lasso.solve(self.data, np.array([lam]), start)


_REFITS: WeakKeyDictionary[Path, _Refits] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Relaxed(RegressionMethod):
    refits: _Refits
    gamma: float

    @property
    def search_share(self) -> float:
        """Features that enter in groups of size g make about 1/g of the choices, and those
        that an ℓ1 term selects make all."""
        kind = self.refits.lasso.settings.kind
        if not isinstance(kind, Grouped):
            return 1 - self.gamma + self.gamma * self.refits.lasso.search_share
        of_groups = len(np.unique(kind.labels)) / len(kind.labels)
        return (1 - self.gamma) * (kind.l1_share + (1 - kind.l1_share) * of_groups)

    @property
    def feature_groups(self) -> IndexArray | None:
        return self.refits.lasso.feature_groups

    @property
    def bounds(self) -> tuple[FloatArray, FloatArray] | None:
        return self.refits.lasso.bounds

    def solve_in_parts(self, data: Data, grid: FloatArray, n_features: int) -> Iterator[Solutions]:
        """The refits select nothing."""
        return self.refits.lasso.solve_in_parts(data, grid, n_features)

    def blend(self, data: Data, pair: _Pair) -> Solutions:
        blend = pair.blend(self.gamma)
        if self.gamma == 1 or self.refits.null_deviance == 0:
            return blend
        deviance = self.refits.deviance(data, blend)
        return replace(blend, deviance_ratio=1 - deviance / self.refits.null_deviance)

    def solve(self, data: Data, grid: FloatArray, start: Solutions | None = None) -> Solutions:
        refits = self.refits
        found = refits.penalized_at(grid[0]) if len(grid) == 1 else refits.lasso.solve(data, grid)
        return self.blend(data, refits.pair(data, found))

    def solve_fold(self, data: Data, train: Data, grid: FloatArray) -> Solutions:
        """The fold selects and refits once for all γ."""
        refits = self.refits
        if refits not in train.derived:
            train.derived[refits] = refits.pair(train, refits.lasso.solve(train, grid))
        return refits.lasso.accept_divergence(train.derived[refits].blend(self.gamma))

    def is_local_minimum(self, data: Data, solutions: Solutions) -> BoolArray:
        """That of the penalized part. The refit is convex, so it need only have converged."""
        points = map(self.refits.penalized_at, solutions.index)
        own = [self.refits.lasso.is_local_minimum(data, point) for point in points]
        return np.concatenate(own) & solutions.converged

    def noise_variance(self, data: Data, model: Model) -> FloatArray:
        return self.refits.lasso.noise_variance(data, model)

    def df(self, data: Data, solutions: Solutions) -> FloatArray:
        lasso = self.refits.lasso
        df = np.zeros(len(solutions))
        if self.gamma > 0:
            points = map(self.refits.penalized_at, solutions.index)
            own = [lasso.df(data, point) if point.df is None else point.df for point in points]
            df += self.gamma * np.concatenate(own)
        if self.gamma < 1:
            parts = [solutions]
            if self.gamma > 0 and lasso.settings.bounds is not None:
                # A blend does not show which of the refit's coefficients a bound holds.
                points = map(self.refits.penalized_at, solutions.index)
                parts = [self.refits.pair(self.refits.data, point).refitted for point in points]
            own = [lasso.unpenalized_df(data, part) for part in parts]
            df += (1 - self.gamma) * np.concatenate(own)
        return df
