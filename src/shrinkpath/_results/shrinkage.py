"""Means that were shrunk toward a target."""

from dataclasses import dataclass
from typing import Any

from shrinkpath._output import plots
from shrinkpath._results.result import Result
from shrinkpath._types import FloatArray, read_only


@dataclass(frozen=True, eq=False, repr=False)
class Shrinkage(Result):
    """`estimate` is target + factor · (observed − target).

    `observed` holds the values or the replicates' means, and `variance` the variance of each.
    """

    estimate: FloatArray
    factor: float
    observed: FloatArray
    target: FloatArray
    variance: FloatArray

    def __post_init__(self) -> None:
        for values in (self.estimate, self.observed, self.target, self.variance):
            read_only(values)

    def plot(self, *, ax: Any = None) -> Any:
        """Draw a line from each observed value to its estimate."""
        return plots.shrinkage_lines(self.observed, self.estimate, ax)

    def __repr__(self) -> str:
        return f"Shrinkage: James–Stein, {len(self.estimate)} estimates, factor {self.factor:.5g}"
