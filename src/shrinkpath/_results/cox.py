"""Cox results, which know their baseline hazard."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from shrinkpath._core import _native
from shrinkpath._core.locks import cached_property
from shrinkpath._input.arrays import as_floats, reject
from shrinkpath._input.moments import Sample
from shrinkpath._results.fit import Fit
from shrinkpath._results.path import Path
from shrinkpath._results.problem import Problem
from shrinkpath._results.solutions import Solutions
from shrinkpath._types import FloatArray, IndexArray
from shrinkpath.families import Cox
from shrinkpath.families._cox import sort_by_time
from shrinkpath.families._log_link import exponential


@dataclass(frozen=True, eq=False)
class Baseline:
    """The cumulative hazard at η = 0: a step function for each stratum and each of L points."""

    times: FloatArray  # of the events: those of stratum s are at starts[s]:starts[s + 1]
    starts: IndexArray
    log_hazard: FloatArray  # (L, times). As a logarithm it holds however far X is from zero.

    @classmethod
    def of(cls, problem: Problem, solutions: Solutions) -> "Baseline":
        rows, family = problem.observations, problem.observations.family
        assert isinstance(family, Cox) and problem.features is not None
        sample = Sample.of(len(rows), rows.weights)
        y = sample.pick(rows.y)
        loss = _native.Loss(family.native(y, sample.shares, sample.total_weight))
        order, opens = sort_by_time(y)
        has_event = np.add.reduceat(y[order, 1], np.flatnonzero(opens)) > 0
        steps = y[order[opens > 0][has_event]]
        log_hazard = np.empty((len(solutions), len(steps)))
        etas = solutions.linear_predictor(problem.features, sample.rows, rows.offset).T
        for jumps, eta in zip(log_hazard, etas, strict=True):
            loss.evaluate(np.ascontiguousarray(eta))
            jumps[:] = loss.log_hazards()[has_event]
        starts = np.array([0, len(steps)])
        if family.stratum_labels is not None:
            starts = np.searchsorted(steps[:, 2], np.arange(len(family.stratum_labels) + 1))
        for first, end in pairwise(starts):
            log_hazard[:, first:end] = np.logaddexp.accumulate(log_hazard[:, first:end], axis=1)
        return cls(steps[:, 0].copy(), starts, log_hazard)

    def at(self, stratum: int, times: FloatArray) -> FloatArray:
        """The logarithm, for the first point."""
        own = slice(self.starts[stratum], self.starts[stratum + 1])
        levels = np.concatenate([[-np.inf], self.log_hazard[0, own]])
        return levels[np.searchsorted(self.times[own], times, side="right")]


@dataclass(frozen=True, eq=False, repr=False)
class CoxFit(Fit):
    """A `Fit` that can give survival curves."""

    _baseline: Baseline

    def survival(self, X: Any, times: Any, *, strata: Any = None, offset: Any = None) -> FloatArray:
        """P(T > t) = exp(−H₀(t)·exp(η)) for each row and time: shape (n, len(times)).

        H₀ is the Breslow estimate of the cumulative baseline hazard, with Efron's correction if
        the fit used it. A stratified model needs each row's label in `strata`.
        """
        times = as_floats("times", times)
        reject("times", times, np.isnan(times), "must not be NaN", "position")
        family, eta = self._model.family, self.predict(X, kind="link", offset=offset)
        assert isinstance(family, Cox)
        used, places = np.unique(
            family.encode_strata("strata", strata, len(eta)), return_inverse=True
        )
        by_stratum = [self._baseline.at(stratum, times) for stratum in used.tolist()]
        log_hazard = np.array(by_stratum)[places]
        return np.exp(-exponential((log_hazard.T + eta).T))


@dataclass(frozen=True, eq=False, repr=False)
class CoxPath(Path):
    """A `Path` whose points have `survival`."""

    _saved_baseline: Baseline | None = None

    @cached_property
    def _baseline(self) -> Baseline:
        return self._saved_baseline or Baseline.of(self._verified_problem(), self._solutions)

    def _make_fit(self, point: Solutions) -> Fit:
        on_grid = np.flatnonzero(self.index == point.index[0])[:1]
        if on_grid.size:
            baseline = replace(self._baseline, log_hazard=self._baseline.log_hazard[on_grid])
        else:
            baseline = Baseline.of(self._verified_problem(), point)
        return CoxFit(self._model, point, baseline)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_saved_baseline": self._baseline}
