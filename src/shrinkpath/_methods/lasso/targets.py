"""The elastic net at one λ for each of several Gaussian targets."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from shrinkpath._core.routes import Choice
from shrinkpath._data.data import Data
from shrinkpath._data.targets import Batch, target_batches
from shrinkpath._data.workload import threads_for
from shrinkpath._input.features import Features
from shrinkpath._input.options import as_flag
from shrinkpath._methods.lasso.elastic_net import ElasticNetSolver
from shrinkpath._methods.lasso.finishing.points import FINISHING
from shrinkpath._methods.lasso.functions import checked_settings, lasso, model_of
from shrinkpath._methods.lasso.method import Lasso
from shrinkpath._methods.lasso.plan import gram_plan, route_before_reading
from shrinkpath._results.fit import Fit
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import FloatArray

TARGETS = Choice("lasso_targets", "apart", "together")


def lasso_by_target(
    features: Features, y: FloatArray, lam: float, sample_weight: FloatArray | None, **options: Any
) -> list[Fit]:
    """What `lasso` gives for each column of y. `options` are those of `checked_settings`."""
    options["fit_intercept"] = as_flag("fit_intercept", options["fit_intercept"])
    fits = []
    for batch in target_batches(features, y, sample_weight):
        found = dict(_fit_together(batch, lam, options))
        for k in range(len(batch)):
            TARGETS.record("together" if k in found else "apart")
            fits.append(found.get(k) or lasso(batch.rows(k), None, lam, **options))
    return fits


def _fit_together(batch: Batch, lam: float, options: dict[str, Any]) -> Iterator[tuple[int, Fit]]:
    """The targets that one call of the kernel proves from their shared Gram matrix."""
    first = batch.rows(0)
    settings = checked_settings(first, **options)
    if lam == 0 or settings.is_constrained or FINISHING.forced() or TARGETS.forced() == "apart":
        return
    if route_before_reading(first, settings, np.array([lam]), None) != "gram":
        return
    with threads_for(None, first.shape):
        plan = gram_plan(first, settings)
        solver = ElasticNetSolver(plan.design, replace(plan.response, shift=0.0), settings)
        solutions = solver.solve_targets(lam, *batch.last_rows(settings.fit_intercept))
        if solutions.df is None:
            solutions = replace(solutions, df=_df(Lasso(settings), plan.data, solutions))
    model = model_of(first, plan.design, settings)
    for k, point in enumerate(solutions.views()):
        if point.converged[0]:
            yield k, Fit(model, point)


def _df(method: Lasso, data: Data, solutions: Solutions) -> FloatArray:
    """It depends only on which coefficients are free, whatever the target."""
    known: dict[bytes, float] = {}
    keys = [
        (method.settings.off_bounds(row) != 0).tobytes()
        for row in solutions.coefficients.to_dense()
    ]
    for k, key in enumerate(keys):
        if key not in known:
            known[key] = method.df(data, solutions.point(k))[0]
    return np.array([known[key] for key in keys])
