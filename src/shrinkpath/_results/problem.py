"""A method and its data: the way by which results and tuning solve again, whatever the method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shrinkpath._data.data import Data, Shared
from shrinkpath._results.hat import Smoother
from shrinkpath._results.model import Model
from shrinkpath._scores.score import as_score
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import BoolArray, FloatArray, IndexArray
from shrinkpath.families import Family

_POINTS_PER_PART = 6


class Method(ABC):
    """A way to fit, with its options. It holds no data, and so serves the whole and every fold."""

    @property
    def search_share(self) -> float:
        """How much of a search over C(p, df) supports its df leaves out, as a free refit's does."""
        return 0.0

    def search_size(self, data: Data, solutions: Solutions) -> FloatArray | None:
        """How many coefficients that search chose at each point, if this is not the df."""
        return None

    @property
    def is_linear_program(self) -> bool:
        """Whether the path moves in jumps, each over a segment of equally good solutions."""
        return False

    @abstractmethod
    def solve(self, data: Data, grid: FloatArray, start: Solutions | None = None) -> Solutions:
        """The solutions along the grid. `start` is one nearby solution, and only a hint.

        A path that comes to rest early may leave out the points after that.
        """

    def solve_fold(self, data: Data, train: Data, grid: FloatArray) -> Solutions:
        """Solutions on a part of `data`. They need only to predict, and to tell `converged`."""
        return self.solve(train, grid)

    def solve_folds(
        self,
        data: Data,
        folds: Sequence[Any],
        whole: Solutions,
        n_threads: int,
        ticks: Sequence[Callable[[], object]],
    ) -> list[Solutions | None]:
        """What `solve_fold` would give, for the folds that are solved faster side by side.

        ticks[k] counts fold k on the progress bar, and may be called early or again.
        """
        return [None] * len(folds)

    @property
    def feature_groups(self) -> IndexArray | None:
        """A label for each feature, if features with the same one are selected together."""
        return None

    @property
    def bounds(self) -> tuple[FloatArray, FloatArray] | None:
        """The least and the largest value of each coefficient, if there are any."""
        return None

    def solve_in_parts(self, data: Data, grid: FloatArray, n_features: int) -> Iterator[Solutions]:
        """The path piece by piece, for a caller who stops once about `n_features` have entered.

        A method that has its own knots or steps ignores the grid. Pieces may repeat earlier points.
        """
        start = None
        for first in range(0, len(grid), _POINTS_PER_PART):
            part = self.solve(data, grid[first : first + _POINTS_PER_PART], start)
            yield part
            start = part.point(len(part) - 1)

    def shared_by_folds(self, data: Data, folds: Sequence[Any]) -> Shared:
        """What `solve_fold` would like the data to prepare."""
        return "sketch" if data.moments is None else "moments"

    def df(self, data: Data, solutions: Solutions) -> FloatArray:
        """The df of solutions that came without it; NaN where it is too costly to compute."""
        raise ValueError("this method has no degrees of freedom")

    def is_local_minimum(self, data: Data, solutions: Solutions) -> BoolArray:
        """Whether the second-order condition holds too. Only a model that is not convex asks."""
        return solutions.converged

    def defers_df(self, data: Data) -> bool:
        """Whether df costs so much beside a solution that a fit should keep the data instead."""
        return False

    @property
    def has_costly_df(self) -> bool:
        """Whether df is put off only since the fit spared a factor. Then estimators keep X too."""
        return False

    def deviance(self, data: Data, solutions: Solutions) -> FloatArray:
        """The weighted mean deviance on the training data: shape (L,), or (L, K) for K targets."""
        if data.family.is_quadratic:
            return data.squared_error(solutions)
        return mean_deviance(data, solutions, data.fitted_family(solutions))

    @abstractmethod
    def noise_variance(self, data: Data, model: Model) -> FloatArray:
        """An estimate of σ² for each target that no λ affects. Raises `NoEstimate`."""

    def hat(self, data: Data) -> Smoother | None:
        """The hat matrix, if the fit is linear in y."""
        return None


def mean_deviance(data: Data, solutions: Solutions, family: Family) -> FloatArray:
    """That of each point on the training rows, under this family."""
    rows = replace(data.observed(), family=family)
    predict = partial(data.linear_predictor, solutions)
    score = as_score("deviance", rows)
    return score.evaluate_in_blocks(rows, predict, len(solutions), np.arange(len(rows)))


class NoEstimate(Exception):
    """Its message says why."""


@dataclass(frozen=True, eq=False)
class Problem:
    method: Method
    data: Data

    @property
    def hat(self) -> Smoother | None:
        return self.method.hat(self.data)

    def is_stale(self) -> bool:
        """Whether the user's X has changed since it was read."""
        try:
            self.data.verify()
        except ValueError:
            return True
        return False
