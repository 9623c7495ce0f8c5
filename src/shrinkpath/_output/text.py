"""What the summary of each kind of result says."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from shrinkpath._output.summary import Summary, by_output, cell
from shrinkpath._types import BoolArray, FloatArray
from shrinkpath._warnings import spelled_out

INTERCEPT = "(intercept)"
_SHOWN_POINTS = 7
_SHOWN_ROWS = 20


def feature_label(names: Sequence[str] | None, j: int) -> str:
    return f"x{j}" if names is None else names[j]


def _certificate(kkt: float, converged: bool) -> str:
    return f"{'certified' if converged else 'NOT CONVERGED'} (kkt {kkt:.1e})"


def _rest(count: int) -> list[str]:
    return [f"... and {count - _SHOWN_ROWS} more"] if count > _SHOWN_ROWS else []


def describe_features(
    heading: str, names: Sequence[str] | None, columns: Mapping[str, FloatArray]
) -> Summary:
    count = len(next(iter(columns.values())))
    labels = [feature_label(names, j) for j in range(min(count, _SHOWN_ROWS))]
    shown = {name: values[:_SHOWN_ROWS] for name, values in columns.items()}
    return Summary(heading, {"feature": labels, **shown}, _rest(count))


def summarize_fit(
    title: str, lam: float, size: int, columns: Mapping[str, Any], kkt: float, converged: bool
) -> Summary:
    """For a fit whose coefficients mean little one by one."""
    heading = f"Fit: {title} at lambda {cell(lam)}, {size} coefficients, "
    return Summary(heading + _certificate(kkt, converged), columns)


def describe_fit(
    place: str,
    intercept: Any,
    coef: FloatArray,
    names: Sequence[str] | None,
    outputs: Sequence[str],
    kkt: float,
    converged: bool,
    references: Sequence[str] | None,
    notes: Sequence[str],
) -> Summary:
    """The nonzero coefficients, and the reference levels that have a feature."""
    is_listed = np.asarray(coef.reshape(len(coef), -1).any(axis=1))
    heading = f"Fit: {place}, {is_listed.sum()} of {len(coef)} nonzero, "
    if references is not None:
        is_listed |= np.isin(names or (), list(compress(references, is_listed)))
    listed = np.flatnonzero(is_listed)
    shown = listed[:_SHOWN_ROWS].tolist()
    labels = [feature_label(names, j) for j in shown]
    values = coef[shown]
    against = [] if references is None else [references[j] for j in shown]
    if intercept is not None:
        labels = [INTERCEPT, *labels]
        against = ["", *against]
        values = np.array([intercept, *values])
    columns = {"feature": labels} | by_output("coef", values, outputs)
    if any(against):
        columns["reference"] = against
    return Summary(heading + _certificate(kkt, converged), columns, [*_rest(len(listed)), *notes])


def describe_path(
    title: str,
    n_features: int,
    columns: Mapping[str, Any],
    converged: BoolArray,
    stop_reason: str | None,
    notes: Sequence[str] = (),
) -> Summary:
    count = len(converged)
    shown = np.unique(np.linspace(0, count - 1, _SHOWN_POINTS).round().astype(int))
    status = "all certified" if converged.all() else f"{(~converged).sum()} NOT CONVERGED"
    return Summary(
        f"Path: {title}, {count} points, {n_features} features, {status}",
        {"": shown} | {name: values[shown] for name, values in columns.items()},
        notes if stop_reason is None else [f"Ended early: {spelled_out(stop_reason)}.", *notes],
    )


def describe_tuning(
    title: str, criterion: str, columns: Mapping[str, Any], at_grid_end: bool
) -> Summary:
    notes = ["The best point is at the end of the grid."] if at_grid_end else []
    return Summary(f"Tuning: {title} by {criterion}", columns, notes)


def describe_graph(
    lam: float, n_features: int, edges: Mapping[str, Any], kkt: float, converged: bool
) -> Summary:
    count = len(edges["feature"])
    return Summary(
        f"Fit: graphical lasso at lambda {cell(lam)}, {n_features} features, {count} edges, "
        + _certificate(kkt, converged),
        {name: values[:_SHOWN_ROWS] for name, values in edges.items()},
        _rest(count),
    )


def describe_shrinkage(factor: float, observed: FloatArray, estimate: FloatArray) -> Summary:
    return Summary(
        f"Shrinkage: James-Stein, {len(estimate)} estimates, factor {cell(factor)}",
        {"observed": observed[:_SHOWN_ROWS], "estimate": estimate[:_SHOWN_ROWS]},
        _rest(len(estimate)),
    )
