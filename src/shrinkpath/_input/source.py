"""Training data as a method sees it: rows, or only the moments of `Moments` or Dask data."""

from abc import ABC, abstractmethod
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from shrinkpath._core.locks import cached_property
from shrinkpath._input.chunks import Chunks, Pass, is_dask
from shrinkpath._input.factors import Coding
from shrinkpath._input.features import Features, Schema, as_features
from shrinkpath._input.frames import is_frame
from shrinkpath._input.labels import fold_generator
from shrinkpath._input.ledger import Ledger
from shrinkpath._input.moments import CrossMoments, check_magnitude
from shrinkpath._input.observations import Observations, as_training_observations, check_response
from shrinkpath._input.options import as_count
from shrinkpath._input.recoding import recode
from shrinkpath.families import Family, Gaussian, as_family

DEFAULT_FOLDS = 10


class Source(ABC):
    """Dask data is read when `ledger` is first used, so that bad options fail before that."""

    has_offset = False
    family: Family = Gaussian()
    _coding: Coding
    _n_gathered: int  # features, with one for each declared level

    @abstractmethod
    def _gathered(self) -> Ledger:
        """The moments as they were read."""

    @cached_property
    def ledger(self) -> Ledger:
        return recode(self._gathered(), self._coding)

    @property
    def n_features(self) -> int:
        return self.schema.n_features

    @abstractmethod
    def by_fold(self, folds: Any, seed: Any) -> Ledger:
        """The moments of the folds that `cross_validate` was asked for."""

    @property
    def whole(self) -> CrossMoments:
        return self.ledger.whole

    @property
    def schema(self) -> Schema:
        return self.ledger.schema

    @property
    def n_rows(self) -> int:
        return self.whole.n_rows

    @property
    def shape(self) -> tuple[int, int]:
        """About that of the matrix that a method works on, and known without reading."""
        return self._n_gathered, self._n_gathered

    def single_target(self) -> CrossMoments:
        """`whole`, for a method that fits one target."""
        if (self.ledger.n_targets or 1) > 1:
            raise ValueError(
                f"y has {self.ledger.n_targets} targets, but from moments only ridge fits several"
            )
        return self.whole

    def check_residuals_known(self) -> None:
        if not self.ledger.knows_residuals:
            raise ValueError("this needs the residual sum of squares: give yty to from_gram")


class Rows(NamedTuple):
    """Training data in memory, which answers the same questions as a `Source`."""

    features: Features
    observations: Observations

    @classmethod
    def read(
        cls, X: Any, y: Any, sample_weight: Any, offset: Any, family: Any, coding: Coding
    ) -> "Rows":
        features = as_features(X, coding, sample_weight)
        rows = as_training_observations(
            as_family(family), y, features.n_rows, sample_weight, offset, X
        )
        check_response(rows.y)
        if rows.offset is not None:
            largest = np.abs(rows.offset).max(keepdims=True)
            check_magnitude("offset", largest, largest)
        return cls(features, rows)

    @property
    def shape(self) -> tuple[int, int]:
        return self.features.shape

    @property
    def n_features(self) -> int:
        return self.features.n_features

    @property
    def n_rows(self) -> int:
        return self.observations.n_weighted

    @property
    def schema(self) -> Schema:
        return self.features.schema

    @property
    def family(self) -> Family:
        return self.observations.family

    @property
    def has_offset(self) -> bool:
        return self.observations.offset is not None


class HeldSource(Source):
    def __init__(self, ledger: Ledger, coding: Coding) -> None:
        self._ledger, self._coding, self._n_gathered = ledger, coding, ledger.schema.n_features

    def _gathered(self) -> Ledger:
        return self._ledger

    def by_fold(self, folds: Any, seed: Any) -> Ledger:
        count = self.ledger.n_folds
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
        return self.ledger


class DaskSource(Source):
    def __init__(self, X: Any, y: Any, sample_weight: Any, offset: Any, coding: Coding) -> None:
        self._chunks = Chunks(X, y, sample_weight, offset)
        self._n_gathered, self.has_offset = self._chunks.n_features, offset is not None
        self._coding, self._is_frame = coding, is_frame(X)

    @property
    def schema(self) -> Schema:
        return self.ledger.schema if self._is_frame else Schema(self._n_gathered)

    @cached_property
    def _first_pass(self) -> Pass:
        return self._chunks.read()

    def _gathered(self) -> Ledger:
        if self._first_pass.moments is None:
            raise ValueError("X has no rows, or sample_weight is zero in every row")
        return self._first_pass.moments

    def by_fold(self, folds: Any, seed: Any) -> Ledger:
        sizes = self._first_pass.sizes
        if isinstance(folds, Integral):
            count = as_count("folds", folds, low=2)
            made = self._chunks.read_dealt(count, sizes, fold_generator(count, sum(sizes), seed))
        elif is_dask(folds) or _is_flat(folds):
            made = self._chunks.read(folds, name="folds")
        else:
            raise TypeError("folds must be a count or one label per row, since X is Dask data")
        moments = None if made.moments is None else recode(made.moments, self._coding)
        if moments is None or made.sizes != sizes or not same_rows(self, moments):
            raise ValueError("X or y has changed since this path was fitted; fit the path again")
        return moments


def _is_flat(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(np.isscalar, value[:1]))
    return getattr(value, "ndim", 0) == 1


def same_rows(source: Source, other: Ledger) -> bool:
    """Whether [X Y] has the same moments, but for the order of summing."""
    ours, theirs = source.whole, other.whole
    a, b = ours.columns, theirs.columns
    if ours.n_rows != theirs.n_rows or len(a.shift) != len(b.shift):
        return False
    sd, moved = np.sqrt(a.variance), (a.shift - b.shift) + (a.shifted_mean - b.shifted_mean)
    return bool(
        np.isclose(ours.total_weight, theirs.total_weight, rtol=1e-9, atol=0)
        and (np.abs(moved) <= 1e-9 * sd).all()
        and (np.abs(ours.covariance - theirs.covariance) <= np.outer(1e-9 * sd, sd)).all()
    )


def check_gaussian(family: Any) -> None:
    if not isinstance(family, Gaussian):
        raise ValueError(
            f"the {family.name} family needs the rows, since its loss is not a function of means "
            "and cross-products. Moments and Dask data are for the Gaussian family; pass X as an "
            "array or a memory map"
        )
