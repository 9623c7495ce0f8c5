"""The protocol through which results and tuning re-solve, without knowing the method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from shrinkpath._core.threads import check_cancelled
from shrinkpath._input.absent_levels import held_out_features, holds_whole_level
from shrinkpath._input.features import Features
from shrinkpath._input.observations import Observations
from shrinkpath._results.solutions import Solutions
from shrinkpath._scores.score import as_score
from shrinkpath._types import BoolArray, FloatArray, IndexArray


@dataclass(frozen=True, eq=False)
class Fold:
    """Row numbers. Both sides have positive weight."""

    test: IndexArray
    n_rows: int
    listed_train: IndexArray | None = None  # None is all the other rows

    @property
    def train(self) -> IndexArray:
        """Made on demand, because those of n folds together would take n² numbers."""
        if self.listed_train is None:
            return np.delete(np.arange(self.n_rows), self.test)
        return self.listed_train

    @property
    def n_train(self) -> int:
        listed = self.listed_train
        return self.n_rows - len(self.test) if listed is None else len(listed)


@dataclass(frozen=True, eq=False)
class FoldFit:
    """A path fitted to one fold's training rows."""

    predict: Callable[[IndexArray], FloatArray]  # η (n, L[, K]) on these rows, offset included
    converged: BoolArray
    squared_error: FloatArray | None = None  # the held-out mean (L[, K]), if known without η
    separated: bool = False

    @classmethod
    def of(
        cls,
        solutions: Solutions,
        features: Features,
        offset: FloatArray | None = None,
        squared_error: FloatArray | None = None,
    ) -> "FoldFit":
        predict = partial(solutions.linear_predictor, features, offset=offset)
        return cls(predict, solutions.converged, squared_error, solutions.separated)


class Census(NamedTuple):
    """How much training data there is."""

    n_rows: int  # that have weight
    total_weight: float
    n_outputs: int  # of y in each row


class Problem(ABC):
    """A method together with its training data and options."""

    observations: Observations
    features: Features | None  # None for a signal, whose coefficients are its fit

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

    def fold_features(self, fold: Fold) -> Features:
        """X as the fit to this fold should see it, which differs if the fold lacks a level."""
        assert self.features is not None
        features, weights = self.features, self.observations.weights
        # Where the held-out rows can tell, they are far fewer to count than the others.
        is_plain = fold.listed_train is None and weights is None
        if not features.level_codes or (is_plain and not holds_whole_level(features, fold.test)):
            return features
        return held_out_features(features, fold.train, weights)

    def fold_fit(self, fold: Fold, solutions: Solutions, error: FloatArray | None) -> FoldFit:
        """`error` is the held-out squared error on X as it is, if that is known."""
        features = self.fold_features(fold)
        error = error if features is self.features else None
        return FoldFit.of(solutions, features, self.observations.offset, error)

    def degrees_of_freedom(self, solutions: Solutions) -> FloatArray:
        """The df of solutions that came without it; NaN where it is too costly to compute."""
        raise ValueError("this method has no degrees of freedom")

    @property
    def shape(self) -> tuple[int, int]:
        """Of the matrix that it works on, which for a signal is the identity."""
        return (len(self.observations),) * 2 if self.features is None else self.features.shape

    @property
    def gram(self) -> FloatArray | None:
        """The mean products of [X y], about the means if there is an intercept, where at hand."""
        return None

    def census(self) -> Census:
        rows = self.observations
        return Census(rows.n_weighted, rows.total_weight, rows.y[0].size)

    def fold_labels(self, count: int) -> IndexArray | None:
        """The method's own assignment of rows to `count` folds (−1 always trains), if any."""
        return None

    def noise_variance(self) -> float | None:
        """The method's own estimate of σ², if it has one."""
        return None

    def training_deviance(self, solutions: Solutions) -> FloatArray:
        """The weighted mean deviance on the training rows: shape (L,), or (L, K) per target."""
        rows = self.observations
        gram = self.gram if rows.y.ndim == 1 else None
        if gram is not None and (found := residual_variance(solutions, gram)) is not None:
            return found
        score = as_score("deviance", rows)
        if self.features is not None:
            predict = partial(solutions.linear_predictor, self.features, offset=rows.offset)
            return score.evaluate_in_blocks(rows, predict, len(solutions), np.arange(len(rows)))
        fits = (solutions.coefficients.row(i).reshape(-1, 1) for i in range(len(solutions)))
        return np.concatenate([score.evaluate(rows, fit) for fit in fits])


def residual_variance(solutions: Solutions, gram: FloatArray) -> FloatArray | None:
    """(−β, 1)ᵀ gram (−β, 1) at each point, or None where that form would lose digits."""
    variances, sd = [], np.sqrt(gram.diagonal())
    for coef in solutions.coefficients.blocks(max(2**20 // len(gram), 128)):
        check_cancelled()
        contrast = np.column_stack([-coef, np.ones(len(coef))])
        variances.append(np.vecdot(contrast @ gram, contrast))
        if not (variances[-1] > 1e-6 * (np.abs(contrast) @ sd) ** 2).all():
            return None
    return np.concatenate(variances)


class HeldOut(NamedTuple):
    """The errors y − ŷ of some groups of equal size, each from the fit that left it out."""

    rows: IndexArray  # (groups, size)
    points: slice  # of the grid
    errors: FloatArray  # (groups, size, points, K), for the receiver to overwrite


class MixedErrors(NamedTuple):
    """The held-out errors of single rows for many targets: row i has shares[i] @ terms[i]."""

    rows: IndexArray
    shares: FloatArray  # (rows, L, terms)
    terms: FloatArray  # (rows, terms, K)

    def expanded(self) -> Iterator[HeldOut]:
        step = max(2**16 // (self.shares.shape[1] * self.terms.shape[2]), 1)
        for start in range(0, len(self.rows), step):
            few = slice(start, start + step)
            errors = self.shares[few] @ self.terms[few]
            yield HeldOut(self.rows[few, None], slice(None), errors[:, None])


class Smoother(Problem):
    """A problem whose fit is Hy for each target, with a hat matrix H that depends on λ alone."""

    @abstractmethod
    def residual_df(self, grid: FloatArray, power: int = 1) -> FloatArray:
        """The trace of (I − H)^power over the rows that have weight."""

    @abstractmethod
    def held_out(
        self, groups: IndexArray | None, grid: FloatArray, every_row: bool
    ) -> Iterator[HeldOut | MixedErrors]:
        """Leave out each group, or each row. Rows without weight come only with `every_row`."""

    @abstractmethod
    def solve_per_target(self, lambdas: FloatArray) -> Solutions:
        """One point, at which each target has its own λ."""

    @abstractmethod
    def leverage(self, lam: float) -> FloatArray:
        """The diagonal of H."""

    @abstractmethod
    def standard_errors(
        self, lam: float, variance: float | None, spans: list[slice]
    ) -> FloatArray: ...

    @abstractmethod
    def posterior_covariance(
        self, lam: float, variance: float | None, spans: list[slice]
    ) -> FloatArray: ...
