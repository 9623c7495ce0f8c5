"""Cox's proportional hazards. An encoded y has the columns time, event and, if any, stratum."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy import special

from shrinkpath._core import _native
from shrinkpath._core.threads import ROW_WORK, may_be_long
from shrinkpath._input.arrays import check_length
from shrinkpath._input.labels import as_labels, codes_among, distinct_labels
from shrinkpath._input.options import as_choice
from shrinkpath._input.survival import as_censored, merge_near_ties
from shrinkpath._types import FloatArray, IndexArray
from shrinkpath.families._base import Family
from shrinkpath.families._log_link import exponential


@may_be_long(lambda y: ROW_WORK * len(y))
def sort_by_time(y: FloatArray, *within_time: FloatArray) -> tuple[IndexArray, IndexArray]:
    """The order of the rows and, along it, 2 where a stratum opens and 1 where a time does."""
    strata = y[:, 2] if y.shape[1] == 3 else np.zeros(len(y))
    keys = np.array([*within_time, y[:, 0], strata])
    order = np.lexsort(keys).astype(np.int64)
    changes = keys[:, order[1:]] != keys[:, order[:-1]]
    return order, np.concatenate([[2], changes.any(axis=0).astype(np.int64) + changes[-1]])


@dataclass(frozen=True, eq=False)
class Cox(Family):
    """Right-censored survival times, with hazard h₀(t)·exp(η).

    y comes from `censored`, or has the two columns time and event. Weights are case weights, as
    in R's `coxph`. η is centred on the training rows, so exp(η) is relative to the average row.

    Parameters
    ----------
    ties
        "efron" or "breslow".
    strata
        One label per training row. Each stratum has its own h₀. The labels may come with y
        instead, through `censored`, which is how new rows give theirs.
    """

    name: ClassVar[str] = "cox"
    parameters: ClassVar[tuple[str, ...]] = ("ties",)
    remembered: ClassVar[dict[str, str]] = {"strata": "stratum_labels"}
    scores: ClassVar[tuple[str, ...]] = ("deviance", "cindex")
    has_intercept: ClassVar[bool] = False
    is_survival: ClassVar[bool] = True

    ties: str = "efron"
    strata: Any = field(default=None, repr=False)
    stratum_labels: NDArray[Any] | None = field(default=None, kw_only=True)  # set by fitting

    def __post_init__(self) -> None:
        as_choice("ties", self.ties, ("efron", "breslow"))

    def row_arguments(self) -> dict[str, Any]:
        return {"strata": self.strata}

    def bind(self, y: Any, n_rows: int) -> tuple[Family, FloatArray]:
        outcome, strata = _split(y, n_rows)
        if strata is not None and self.strata is not None:
            raise ValueError("give the strata either to Cox() or to sp.censored, not both")
        strata = self.strata if strata is None else strata
        if strata is None:
            return Cox(self.ties), outcome
        labels, codes = distinct_labels("strata", as_labels("strata", strata, n_rows))
        return replace(self, strata=None, stratum_labels=labels), np.column_stack([outcome, codes])

    def encode(self, y: Any, n_rows: int) -> FloatArray:
        outcome, strata = _split(y, n_rows)
        if strata is None and self.stratum_labels is None:
            return outcome
        codes = self.encode_strata("sp.censored's strata", strata, n_rows)
        return np.column_stack([outcome, codes])

    def encode_strata(self, name: str, strata: Any, n_rows: int) -> IndexArray:
        if self.stratum_labels is None:
            if strata is not None:
                raise ValueError(f"{name} is given, but the model was fitted without strata")
            return np.zeros(n_rows, dtype=np.int64)
        if strata is None:
            raise ValueError(f"{name} must give each row's stratum, because the model has strata")
        return codes_among(name, as_labels(name, strata, n_rows), self.stratum_labels)

    def check_informative(self, y: FloatArray) -> None:
        if not y[:, 1].any():
            raise ValueError("y must have an event, but every row that has weight is censored")

    def fold_strata(self, y: FloatArray) -> IndexArray:
        return y[:, 1].astype(np.int64)

    def count_events(self, y: FloatArray, weights: FloatArray) -> float:
        return float(weights @ y[:, 1])

    def mean(self, eta: FloatArray) -> FloatArray:
        """The relative risk."""
        return exponential(eta)

    def link(self, y: FloatArray) -> FloatArray:
        """The earlier a row ends, the larger its risk."""
        rank = np.unique(y[:, 0], return_inverse=True)[1] - y[:, 1] / 2
        return -rank / (rank.max() + 1)

    def native(
        self, y: FloatArray, w: FloatArray, offset: FloatArray | None = None
    ) -> _native.Response:
        is_efron = np.array([self.ties == "efron"], float)
        return _native.Response("cox", y[:, 1].copy(), w, offset, is_efron, *sort_by_time(y))

    def null_intercept(self, y: FloatArray, w: FloatArray, offset: FloatArray) -> FloatArray:
        return np.zeros(1)

    def saturated_loss(self, y: FloatArray, w: FloatArray) -> float:
        """Σ W·(log W + log(m!/mᵐ)/m) over the times, each with m events of total weight W."""
        order, opens = sort_by_time(y)
        starts = np.flatnonzero(opens)
        dying = np.add.reduceat((w * y[:, 1])[order], starts)
        m = np.ones(len(starts))
        if self.ties == "efron":
            m = np.maximum(np.add.reduceat(y[order, 1], starts), 1)
        return float(dying @ (special.gammaln(m + 1) / m - np.log(m)) - special.entr(dying).sum())

    def margins(self, y: FloatArray) -> tuple[IndexArray, IndexArray]:
        """Each row against the last event before it, and tied events both ways."""
        order, opens = sort_by_time(y, -y[:, 1])
        is_event = y[order, 1] > 0
        places = np.arange(len(y))
        last_event = np.maximum.accumulate(np.where(is_event, places, -1))[:-1]
        stratum_start = np.maximum.accumulate(np.where(opens == 2, places, 0))[1:]
        at_risk = last_event >= stratum_start
        events = order[last_event[at_risk]]
        rows = order[1:][at_risk]
        tied = (y[rows, 1] > 0) & (y[rows, 0] == y[events, 0])
        return np.r_[events, rows[tied]], np.r_[rows, events[tied]]

    def has_hard_labels(self, y: FloatArray) -> bool:
        return True

    def residual_size(self, y: FloatArray, w: FloatArray) -> float:
        return float(np.sqrt(w @ y[:, 1])) or 1.0


def _split(y: Any, n_rows: int) -> tuple[FloatArray, Any]:
    """The columns time and event, and the strata if y has any."""
    rows = as_censored(y)
    check_length("y", rows, n_rows)
    outcome = np.column_stack([merge_near_ties(rows["time"]), rows["event"]])
    return outcome, rows["strata"] if "strata" in (rows.dtype.names or ()) else None
