"""Solutions as the columns of a long table."""

from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shrinkpath._input.options import as_flag
from shrinkpath._output.summary import INTERCEPT, feature_label
from shrinkpath._output.tables import Labels
from shrinkpath._results.model import Model
from shrinkpath._results.references import reference_names
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import BoolArray, FloatArray, IndexArray

_MOST_ROWS = 10**8
_MOST_ZEROS = 100  # in a table by default: a page or two


def coefficient_columns(model: Model, solutions: Solutions, zeros: Any) -> dict[str, Any]:
    """A row for each point, feature (the intercept first) and output, in that order.

    With `zeros` None, zero coefficients have rows if they are few, or are of a signal.
    """
    zeros = None if zeros is None else as_flag("zeros", zeros)
    intercepts = solutions.intercept.reshape(len(solutions), -1)
    n_outputs = intercepts.shape[1]
    axes = model.signal_axes()
    cells, values, n_rows = [], [], 0
    for i, intercept in enumerate(intercepts):
        row = np.concatenate([intercept, solutions.coefficients.row(i).ravel()])
        kept = row != 0
        if zeros is None:
            kept[n_outputs:] = _kept_by_default(model, kept[n_outputs:], solutions.index[i])
        kept |= bool(zeros)
        kept[:n_outputs] = axes is None and model.family.has_intercept
        cells.append(np.flatnonzero(kept))
        values.append(row[kept])
        n_rows += len(cells[-1])
        if n_rows > _MOST_ROWS:
            raise ValueError(
                f"this table would have over {_MOST_ROWS:,} rows; use path[i].to_frame() instead"
            )
    term, output = np.divmod(np.concatenate(cells), n_outputs)
    point = np.repeat(np.arange(len(solutions)), [len(part) for part in cells])
    columns: dict[str, Any] = {"point": point}
    if axes is not None:
        columns |= {name: _at(places, term - 1) for name, places in axes.items()}
        return columns | {"coef": np.concatenate(values)}
    is_used = np.bincount(term, minlength=1) > 0
    is_used[0] = False
    names = [feature_label(model.schema.names, j) for j in np.flatnonzero(is_used[1:]).tolist()]
    columns["feature"] = Labels([INTERCEPT, *names], np.cumsum(is_used)[term])
    if solutions.intercept.ndim == 2:
        kind = "target" if model.family.class_labels() is None else "class"
        columns[kind] = model.family.output_labels(n_outputs)[output]
    columns["coef"] = np.concatenate(values)
    if model.column_sd is not None:
        columns["coef_per_sd"] = columns["coef"] * np.append(1.0, model.column_sd)[term]
    return columns | _reference_column(model, solutions.index, point, term)


def _at(places: NDArray[Any], rows: IndexArray) -> Any:
    return Labels(places.tolist(), rows) if places.dtype.kind in "OU" else places[rows]


def _kept_by_default(model: Model, is_nonzero: BoolArray, lam: Any) -> BoolArray | bool:
    """All rows if few are zero; else the nonzero ones, with their reference levels."""
    if model.signal_axes() is not None or np.count_nonzero(~is_nonzero) <= _MOST_ZEROS:
        return True
    references = reference_names(model, lam)
    if references is None:
        return is_nonzero
    by_feature = is_nonzero.reshape(len(references), -1)
    wanted = list(compress(references, np.asarray(by_feature.any(axis=1))))
    return (by_feature | np.isin(model.schema.names or (), wanted)[:, None]).ravel()


def _reference_column(
    model: Model, index: FloatArray, point: IndexArray, term: IndexArray
) -> dict[str, Labels]:
    """The reference level of each row, which at λ = 0 is another than elsewhere."""
    is_penalized = np.asarray(index.reshape(len(index), -1).any(axis=1))
    at_zero = None if is_penalized.all() else reference_names(model, 0.0)
    elsewhere = reference_names(model, 1.0)
    if at_zero is None and elsewhere is None:
        return {}
    blank = [""] * model.schema.n_features
    texts = ["", *(at_zero or blank), "", *(elsewhere or blank)]
    return {"reference": Labels(texts, term + is_penalized[point] * (len(blank) + 1))}
