"""The protocol through which results and tuning re-solve, without knowing the method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from shrinkpath._input.features import Features
from shrinkpath._input.observations import Observations
from shrinkpath._results.solutions import Solutions
from shrinkpath._types import BoolArray, FloatArray, IndexArray


@dataclass(frozen=True, eq=False)
class Fold:
    """Row numbers. Both sides have positive weight."""

    train: IndexArray
    test: IndexArray


@dataclass(frozen=True, eq=False)
class FoldFit:
    """A path fitted to one fold's training rows."""

    predict: Callable[[IndexArray], FloatArray]  # η (n, L[, K]) on these rows, offset included
    converged: BoolArray
    squared_error: FloatArray | None = None  # the held-out mean, if known without predicting

    @classmethod
    def of(
        cls,
        solutions: Solutions,
        features: Features,
        offset: FloatArray | None = None,
        squared_error: FloatArray | None = None,
    ) -> "FoldFit":
        predict = partial(solutions.linear_predictor, features, offset=offset)
        return cls(predict, solutions.converged, squared_error)


class Problem(ABC):
    """A method together with its training data and options."""

    observations: Observations

    @abstractmethod
    def verify(self) -> None:
        """Raise if the data that this refers to has changed. Callers do this before solving."""

    @abstractmethod
    def solve(self, grid: FloatArray, start: Solutions | None = None) -> Solutions:
        """Solve at every point of the grid. `start` is one nearby solution, and only a hint."""

    @abstractmethod
    def solve_folds(
        self, folds: Sequence[Fold], grid: FloatArray, n_threads: int
    ) -> Sequence[Callable[[], FoldFit]]:
        """Do the work that the folds share, and return one thread-safe job per fold."""

    def degrees_of_freedom(self, solutions: Solutions) -> FloatArray:
        """The df of solutions that came without it; NaN where it is too costly to compute."""
        raise ValueError("this method has no degrees of freedom")

    def fold_labels(self, count: int) -> IndexArray | None:
        """The method's own assignment of rows to `count` folds (−1 always trains), if any."""
        return None
