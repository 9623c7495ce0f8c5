"""The design and response that a path solver gets: from rows or moments, whole or fold by fold."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from shrinkpath._core import _native
from shrinkpath._input.features import Features
from shrinkpath._input.moments import CrossMoments, Sample
from shrinkpath._input.observations import Observations
from shrinkpath._methods.design import Design, make_sketch
from shrinkpath._methods.gram_folds import FoldMoments, fold_moments
from shrinkpath._methods.response import (
    Response,
    gaussian_target,
    response_of_moments,
    response_of_rows,
)
from shrinkpath._results.problem import Fold

_LARGEST_GRAM = 16_000
_LARGEST_SPARSE_GRAM = 4000


class FoldData(NamedTuple):
    design: Design
    response: Response
    held_out: CrossMoments | None = None  # if they came for free


def allows_gram(features: Features, n_passes: int) -> bool:
    """Whether a Gram matrix fits and, for a sparse X, can beat so many passes over its entries."""
    n, p = features.shape
    if not features.is_sparse:
        return p <= _LARGEST_GRAM
    count = features.values.nnz
    return (
        p <= _LARGEST_SPARSE_GRAM
        and count / n <= 2 * n_passes
        and 6 * p * p <= n_passes * (count + 2 * n)
    )


def from_moments(cross: CrossMoments, fit_intercept: bool) -> tuple[Design, Response]:
    return Design.of_gram(cross, fit_intercept), response_of_moments(cross, fit_intercept)


def from_rows(
    features: Features,
    rows: Observations,
    sample: Sample,
    fit_intercept: bool,
    sketch: _native.Sketch | bool = True,
) -> tuple[Design, Response]:
    response = response_of_rows(rows, sample, fit_intercept)
    design = Design.of_rows(features, sample, fit_intercept, response.null_residual, sketch)
    return design, response


def from_moments_of_rows(
    cross: CrossMoments,
    features: Features,
    rows: Observations,
    fold: Fold | None,
    fit_intercept: bool,
) -> tuple[Design, Response]:
    """From the moments of a fold's training rows or of all, with the way back to those rows."""
    by_rows = partial(_from_fold, features, rows, fold, fit_intercept, False)
    return Design.of_gram(cross, fit_intercept), response_of_moments(cross, fit_intercept, by_rows)


def _from_fold(
    features: Features,
    rows: Observations,
    fold: Fold | None,
    fit_intercept: bool,
    sketch: _native.Sketch | bool,
) -> tuple[Design, Response]:
    sample = Sample.of(features.n_rows, rows.weights, None if fold is None else fold.train)
    return from_rows(features, rows, sample, fit_intercept, sketch)


def fold_data(
    features: Features,
    rows: Observations,
    folds: Sequence[Fold],
    fit_intercept: bool,
    use_gram: bool,
    n_threads: int,
) -> list[Callable[[], FoldData]]:
    """Do the work that the folds share, and return one thread-safe job per fold."""

    def by_moments(fold: Fold, job: Callable[[], FoldMoments]) -> FoldData:
        train, test = job()
        return FoldData(*from_moments_of_rows(train, features, rows, fold, fit_intercept), test)

    def by_rows(fold: Fold, sketch: _native.Sketch | bool) -> FoldData:
        return FoldData(*_from_fold(features, rows, fold, fit_intercept, sketch))

    if not use_gram:
        sketch = make_sketch(features) or False
        return [partial(by_rows, fold, sketch) for fold in folds]
    jobs = fold_moments(features, gaussian_target(rows), rows.weights, folds, n_threads)
    return [partial(by_moments, fold, job) for fold, job in zip(folds, jobs, strict=True)]
