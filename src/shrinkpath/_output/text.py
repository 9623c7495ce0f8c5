"""Results as short plain text."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shrinkpath._types import BoolArray, FloatArray

INTERCEPT = "(intercept)"
_SHOWN_POINTS = 7
_SHOWN_FEATURES = 20


def feature_label(names: Sequence[str] | None, j: int) -> str:
    return f"x{j}" if names is None else names[j]


def _cell(value: Any) -> str:
    if isinstance(value, str | int | np.integer):
        return str(value)
    if np.ndim(value) > 0:
        return " ".join([f"{v:9.4g}" for v in value[:4]] + ["..."] * (len(value) > 4))
    return f"{value:.5g}"


def _table(columns: Mapping[str, Any]) -> list[str]:
    cells = [[header, *map(_cell, values)] for header, values in columns.items()]
    padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in cells]
    return ["  " + "  ".join(row) for row in zip(*padded, strict=True)]


def _certificate(kkt: float, converged: bool) -> str:
    return f"{'certified' if converged else 'NOT CONVERGED'} (kkt {kkt:.1e})"


def summarize_fit(
    title: str, lam: float, size: int, columns: Mapping[str, Any], kkt: float, converged: bool
) -> str:
    """For a fit whose coefficients mean little one by one."""
    heading = f"Fit: {title} at lambda {_cell(lam)}, {size} coefficients, "
    return "\n".join([heading + _certificate(kkt, converged), *_table(columns)])


def describe_fit(
    title: str,
    index_name: str,
    index: Any,
    intercept: Any,
    coef: FloatArray,
    names: Sequence[str] | None,
    kkt: float,
    converged: bool,
) -> str:
    support = np.flatnonzero(coef.reshape(len(coef), -1).any(axis=1))
    shown = support[:_SHOWN_FEATURES]
    lines = [
        f"Fit: {title} at {index_name} {_cell(index)}, {len(support)} of {len(coef)} nonzero, "
        + _certificate(kkt, converged),
        *_table(
            {
                "feature": [INTERCEPT, *(feature_label(names, j) for j in shown)],
                "coef": [intercept, *coef[shown]],
            }
        ),
    ]
    if len(shown) < len(support):
        lines.append(f"  ... and {len(support) - len(shown)} more")
    return "\n".join(lines)


def describe_path(
    title: str,
    n_features: int,
    columns: Mapping[str, Any],
    converged: BoolArray,
    stop_reason: str | None,
) -> str:
    count = len(converged)
    shown = np.unique(np.linspace(0, count - 1, _SHOWN_POINTS).round().astype(int))
    status = "all certified" if converged.all() else f"{(~converged).sum()} NOT CONVERGED"
    lines = [
        f"Path: {title}, {count} points, {n_features} features, {status}",
        *_table({"": shown} | {name: values[shown] for name, values in columns.items()}),
    ]
    if stop_reason is not None:
        lines.append(f"  Ended early: {stop_reason}.")
    return "\n".join(lines)


def describe_tuning(
    title: str, criterion: str, columns: Mapping[str, Any], at_grid_end: bool
) -> str:
    lines = [f"Tuning: {title} by {criterion}", *_table(columns)]
    if at_grid_end:
        lines.append("  The best point is at the end of the grid.")
    return "\n".join(lines)
