"""Reference levels, against which the other levels of a categorical column are measured.

At λ = 0 a constant can move between a column's levels and the intercept without changing the fit.
A path keeps the solution that it tends to, on which its norms and its interpolation rely. What it
shows has that constant moved so that the first level is 0.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from shrinkpath._input.factors import redundant
from shrinkpath._results.model import Model
from shrinkpath._solutions.coefficients import Coefficients, DenseCoefficients, SparseCoefficients
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import FloatArray


def free_spans(model: Model) -> list[slice]:
    """The features of each column whose levels can all move together at λ = 0."""
    return model.schema.complete_spans(model.is_usable, model.is_bounded)


def move_to_references(
    coef: FloatArray, spans: list[slice], has_constant: bool
) -> FloatArray | float:
    """Make each span's first row of `coef` 0, in place, and return what the intercept gains.

    Without a constant in the model, the first span keeps all its levels and takes up the others'.
    """
    gain: FloatArray | float = 0.0
    for span in redundant(spans, has_constant):
        first = coef[span.start].copy()
        coef[span] -= first
        gain = gain + first
    if has_constant or not spans:
        return gain
    coef[spans[0]] += gain
    return 0.0


def with_references(model: Model, solutions: Solutions) -> Solutions:
    """The same fits, with the first level of each column at 0 wherever λ is 0."""
    if not model.schema.factors or model.by_step or solutions.index.all():
        return solutions
    spans = free_spans(model)
    if not redundant(spans, model.has_constant):
        return solutions
    intercept = solutions.intercept.copy()
    rows = {}
    for i in np.unique(np.nonzero(solutions.index == 0)[0]).tolist():
        old = solutions.coefficients.row(i)
        new = old.copy()
        is_zero = solutions.index[i] == 0  # Each target may have its own λ.
        intercept[i] += is_zero * move_to_references(new, spans, model.has_constant)
        rows[i] = np.where(is_zero, new, old)
    coefficients = _with_rows(solutions.coefficients, rows)
    return replace(solutions, coefficients=coefficients, intercept=intercept)


def _with_rows(store: Coefficients, rows: dict[int, FloatArray]) -> Coefficients:
    if not isinstance(store, SparseCoefficients):
        dense = store.to_dense().copy()
        dense[list(rows)] = list(rows.values())
        return DenseCoefficients(dense)
    # λ decreases along a path, so its zeros come last.
    last = sparse.csr_array(np.array([row.ravel() for row in rows.values()]))
    matrix = sparse.vstack([store.to_sparse()[: min(rows)], last], format="csr")
    return SparseCoefficients.of(matrix, store.point_shape)


def reference_names(model: Model, lam: Any) -> list[str] | None:
    """For each feature, the name of its column's reference level, or "". None if all are ""."""
    schema, factor = model.schema, model.penalty_factor
    if not schema.factors:
        return None
    is_unpenalized = not (model.by_step or np.any(lam))
    names = [""] * schema.n_features
    moved = redundant(free_spans(model), model.has_constant) if is_unpenalized else []
    moved_starts = {span.start for span in moved}
    for column, span in zip(schema.factors, schema.spans, strict=True):
        left_out = [] if factor is None else np.flatnonzero(np.isinf(factor[span])).tolist()
        if column.drops_first or span.start in moved_starts:
            left_out = [0]
        if len(left_out) == 1:
            names[span] = [column.label(column.levels[left_out[0]])] * column.width
    return names if any(names) else None
