"""Training data that is known only by its moments: those of `Moments`, or of Dask data."""

from abc import abstractmethod
from dataclasses import replace
from numbers import Integral
from typing import Any, NoReturn

import numpy as np

from shrinkpath._core.locks import cached_property
from shrinkpath._data.absent_levels import held_out_moments
from shrinkpath._data.data import Data, Split
from shrinkpath._data.design import Design
from shrinkpath._data.fold_moments import MomentFold, moment_folds
from shrinkpath._data.folds import DEFAULT_FOLDS
from shrinkpath._data.moments.by_fold import MomentsByFold
from shrinkpath._data.moments.chunks import Chunks, Pass, is_dask
from shrinkpath._data.moments.columns import CrossMoments
from shrinkpath._data.moments.recoding import recode
from shrinkpath._data.moments.squared_error import squared_error
from shrinkpath._input.factors import Coding
from shrinkpath._input.features import Schema
from shrinkpath._input.frames import is_frame
from shrinkpath._input.labels import fold_generator
from shrinkpath._input.options import as_count
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import FloatArray, IndexArray
from shrinkpath.families import Gaussian

_SUMMING_ERROR = 1e-9  # Moments that agree to this share of an sd are taken to be of the same rows.


class MomentData(Data):
    """Squared error needs only the weighted means and cross-products of [X y]."""

    family = Gaussian()
    has_offset = False
    has_rows = False
    by_fold: MomentsByFold  # of the model matrix, in the parts in which they were gathered

    @abstractmethod
    def _regrouped(self, folds: Any, seed: Any) -> MomentsByFold:
        """The moments in the parts that `cross_validate` was asked for."""

    @cached_property
    def moments(self) -> CrossMoments:  # type: ignore[override]
        return self.by_fold.whole

    @property
    def n_rows(self) -> int:
        return self.moments.n_rows

    @property
    def total_weight(self) -> float:
        return self.moments.total_weight

    def design(
        self, centred: bool, residual: FloatArray | None = None, with_sketch: bool = False
    ) -> Design:
        n_targets = self.by_fold.n_targets or 1
        if n_targets > 1:
            raise ValueError(f"y has {n_targets} targets, but from moments only ridge fits several")
        return Design.of_gram(self.moments, centred)

    def observed(self, purpose: str = "this") -> NoReturn:
        raise ValueError(
            f"{purpose} needs the training rows, but the path was fitted from their moments "
            "(Moments or Dask data). gcv, information_criterion, validate, and cross_validate by "
            "squared error work"
        )

    def check_comparable(self, other: Data) -> None:
        if not (
            isinstance(other, MomentData)
            and other.by_fold.labels == self.by_fold.labels
            and _are_of_same_rows(self.moments, other.moments)
        ):
            raise ValueError(
                "path_or_paths: paths from moments must all have the same X, y and folds"
            )

    def folds(self, folds: Any, groups: Any, seed: Any) -> list[MomentFold]:
        if groups is not None:
            raise ValueError(
                "groups needs the training rows, but the path was fitted from their moments. Give "
                "each group one fold label instead, such as its number modulo 10"
            )
        self.check_residuals_known()
        regrouped = self._regrouped(folds, seed)
        if len(regrouped.parts) < 2:
            raise ValueError("folds: the only fold leaves no weighted rows to train on")
        return moment_folds(regrouped.parts, regrouped.n_folds)

    def _split(self, fold: MomentFold) -> Split:
        train, _ = fold.job()
        test = held_out_moments(fold.test, train, self.schema)
        sides = (replace(self.by_fold, labels=(None,), parts=(side,)) for side in (train, test))
        return Split(*map(HeldMoments, sides))

    def linear_predictor(self, solutions: Solutions, rows: IndexArray | None) -> NoReturn:
        self.observed()

    def squared_error(self, solutions: Solutions) -> FloatArray:
        return squared_error(solutions, self.moments)[0]


class HeldMoments(MomentData):
    """A snapshot of `Moments`, whose folds were fixed when they were gathered."""

    def __init__(self, by_fold: MomentsByFold) -> None:
        super().__init__()
        self.by_fold = by_fold
        self.schema = by_fold.schema
        self.shape = self.n_features, self.n_features
        self.knows_residuals = by_fold.knows_residuals

    def _regrouped(self, folds: Any, seed: Any) -> MomentsByFold:
        count = self.by_fold.n_folds
        if count == 0:
            raise ValueError(
                "these Moments hold no folds, and no rows to make them of. Pass fold= to update, "
                "or use gcv or information_criterion"
            )
        if not (isinstance(folds, Integral) and int(folds) in (count, DEFAULT_FOLDS)):
            raise ValueError(
                f"folds cannot be chosen now: these Moments hold the {count} that update was "
                "given, and no rows. Leave folds out"
            )
        return self.by_fold


class DaskData(MomentData):
    """It is read when its moments are first used, so that bad options fail before that."""

    def __init__(self, X: Any, y: Any, sample_weight: Any, offset: Any, coding: Coding) -> None:
        super().__init__()
        self._chunks = Chunks(X, y, sample_weight, offset)
        self._coding = coding
        self._is_frame = is_frame(X)
        self.has_offset = offset is not None
        self.shape = self._chunks.n_features, self._chunks.n_features

    @cached_property
    def _first_pass(self) -> Pass:
        return self._chunks.read()

    @cached_property
    def by_fold(self) -> MomentsByFold:  # type: ignore[override]
        if self._first_pass.moments is None:
            raise ValueError("X has no rows, or sample_weight is zero in every row")
        return recode(self._first_pass.moments, self._coding)

    @cached_property
    def schema(self) -> Schema:  # type: ignore[override]
        return self.by_fold.schema if self._is_frame else Schema(self._chunks.n_features)

    def _regrouped(self, folds: Any, seed: Any) -> MomentsByFold:
        sizes = self._first_pass.sizes
        if isinstance(folds, Integral):
            count = as_count("folds", folds, low=2)
            again = self._chunks.read_dealt(count, sizes, fold_generator(count, sum(sizes), seed))
        elif is_dask(folds) or _is_flat(folds):
            again = self._chunks.read(folds, name="folds")
        else:
            raise TypeError("folds must be a count or one label per row, since X is Dask data")
        if again.moments is not None and again.sizes == sizes:
            regrouped = recode(again.moments, self._coding)
            if _are_of_same_rows(self.moments, regrouped.whole):
                return regrouped
        raise ValueError("X or y has changed since this path was fitted; fit the path again")


def _is_flat(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(np.isscalar, value[:1]))
    return getattr(value, "ndim", 0) == 1


def _are_of_same_rows(ours: CrossMoments, theirs: CrossMoments) -> bool:
    """Whether they differ by no more than the order of summing explains."""
    a, b = ours.columns, theirs.columns
    if ours.n_rows != theirs.n_rows or len(a.shift) != len(b.shift):
        return False
    sd = np.sqrt(a.variance)
    moved = (a.shift - b.shift) + (a.shifted_mean - b.shifted_mean)
    slack = _SUMMING_ERROR * sd
    return bool(
        np.isclose(ours.total_weight, theirs.total_weight, rtol=_SUMMING_ERROR, atol=0)
        and (np.abs(moved) <= slack).all()
        and (np.abs(ours.covariance - theirs.covariance) <= np.outer(slack, sd)).all()
    )
