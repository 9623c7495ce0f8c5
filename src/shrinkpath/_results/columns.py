"""Solutions as the columns of a long table."""

from typing import Any

import numpy as np

from shrinkpath._input.options import as_flag
from shrinkpath._output.tables import Labels
from shrinkpath._output.text import INTERCEPT, feature_label
from shrinkpath._results.solutions import Model, Solutions

_MOST_ROWS = 10**8


def coefficient_columns(model: Model, solutions: Solutions, zeros: Any) -> dict[str, Any]:
    """A row for each point, feature (the intercept first) and output, in that order."""
    zeros = as_flag("zeros", zeros)
    n_points = len(solutions)
    intercepts = solutions.intercept.reshape(n_points, -1)
    n_outputs = intercepts.shape[1]
    axes = model.signal_axes()
    cells, values, n_rows = [], [], 0
    for i, intercept in enumerate(intercepts):
        row = np.concatenate([intercept, solutions.coefficients.row(i).ravel()])
        kept = (row != 0) | zeros
        kept[:n_outputs] = axes is None and model.family.has_intercept
        cells.append(np.flatnonzero(kept))
        values.append(row[kept])
        n_rows += len(cells[-1])
        if n_rows > _MOST_ROWS:
            raise ValueError(
                f"this table would have over {_MOST_ROWS:,} rows; use path[i].to_frame() instead"
            )
    term, output = np.divmod(np.concatenate(cells), n_outputs)
    columns: dict[str, Any] = {
        "point": np.repeat(np.arange(n_points), [len(part) for part in cells])
    }
    if axes is not None:
        columns |= {name: places[term - 1] for name, places in axes.items()}
        return columns | {"coef": np.concatenate(values)}
    is_used = np.bincount(term, minlength=1) > 0
    is_used[0] = False
    names = [feature_label(model.schema.names, j) for j in np.flatnonzero(is_used[1:]).tolist()]
    columns["feature"] = Labels([INTERCEPT, *names], np.cumsum(is_used)[term])
    if solutions.intercept.ndim == 2:
        classes = model.family.class_labels()
        columns |= {"target": output} if classes is None else {"class": classes[output]}
    columns["coef"] = np.concatenate(values)
    if model.column_sd is not None:
        columns["coef_per_sd"] = columns["coef"] * np.append(1.0, model.column_sd)[term]
    return columns
