"""The wording and the lengths that the summaries of results share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shrinkpath._output.summary import Summary
from shrinkpath._types import IndexArray

INTERCEPT = "(intercept)"
SHOWN_ROWS = 20


def feature_label(names: Sequence[str] | None, j: int) -> str:
    return f"x{j}" if names is None else names[j]


def certificate(kkt: float, converged: bool) -> str:
    return f"{'certified' if converged else 'NOT CONVERGED'} (kkt {kkt:.1e})"


def spread(size: int, most: int) -> IndexArray:
    """Every place up to `size`, or `most` evenly spaced ones with both ends."""
    return np.linspace(0, size - 1, min(size, most)).round().astype(np.int64)


def count_rest(count: int) -> list[str]:
    return [f"... and {count - SHOWN_ROWS} more"] if count > SHOWN_ROWS else []


def first_rows(heading: str, columns: Mapping[str, Any]) -> Summary:
    shown = {name: values[:SHOWN_ROWS] for name, values in columns.items()}
    return Summary(heading, shown, count_rest(max(map(len, columns.values()))))
