"""A heading, a small table and notes, as plain text or as HTML."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from shrinkpath._types import IndexArray

INTERCEPT = "(intercept)"
SHOWN_ROWS = 20
_SHOWN_OUTPUTS = 4


def cell(value: Any) -> str:
    if isinstance(value, str | int | np.integer):
        return str(value)
    if np.ndim(value) > 0:
        more = ["..."] * (len(value) > _SHOWN_OUTPUTS)
        return " ".join([f"{v:9.4g}" for v in value[:_SHOWN_OUTPUTS]] + more)
    return f"{value:.5g}"


def _printable(text: str) -> str:
    """With escapes for whatever in the user's names standard output cannot encode."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


@dataclass(frozen=True)
class Summary:
    heading: str
    columns: Mapping[str, Any]
    notes: Sequence[str] = ()

    def text(self) -> str:
        cells = [list(map(_printable, column)) for column in self._cells()]
        padded = [[text.rjust(max(map(len, column))) for text in column] for column in cells]
        rows = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
        return _printable("\n  ".join([self.heading, *rows, *self.notes]))

    def html(self) -> str:
        """The classes tell a notebook not to typeset a name with dollar signs as mathematics."""
        header, *rows = zip(*self._cells(), strict=True)
        return "".join(
            [
                '<div class="shrinkpath tex2jax_ignore mathjax_ignore">',
                f"<p><strong>{escape(self.heading)}</strong></p>",
                f"<table><thead>{_row('th', header)}</thead><tbody>",
                *(_row("td", row) for row in rows),
                "</tbody></table>",
                *(f"<p>{escape(note)}</p>" for note in self.notes),
                "</div>",
            ]
        )

    def _cells(self) -> list[list[str]]:
        return [[header, *map(cell, values)] for header, values in self.columns.items()]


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


def by_output(name: str, values: Any, labels: Sequence[str]) -> dict[str, Any]:
    """One column, or one for each of the first few targets or classes."""
    if np.ndim(values) == 1:
        return {name: values}
    columns = {f"{name} [{label}]": values[:, k] for k, label in enumerate(labels[:_SHOWN_OUTPUTS])}
    if len(labels) > _SHOWN_OUTPUTS:
        columns[f"{len(labels) - _SHOWN_OUTPUTS} more"] = ["..."] * len(values)
    return columns


def _row(tag: str, texts: Sequence[str]) -> str:
    style = "text-align:right;padding:0.1em 0.6em;white-space:nowrap"
    return "<tr>" + "".join(f'<{tag} style="{style}">{escape(t)}</{tag}>' for t in texts) + "</tr>"
