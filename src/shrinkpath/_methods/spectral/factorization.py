"""The SVD of Z: from ZᵀZ or ZZᵀ where their condition number allows, and otherwise from Z."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from shrinkpath._core.blocks import slices
from shrinkpath._data.design import Design
from shrinkpath._data.moments.columns import CrossMoments, cross_moments, survey
from shrinkpath._data.residuals import precise_residual, rounding_matters
from shrinkpath._data.sample import Sample
from shrinkpath._input.features import Features
from shrinkpath._methods.spectral import primal
from shrinkpath._methods.spectral.dual import Dual, RowSpace
from shrinkpath._methods.spectral.primal import NormalEquations, Truncation
from shrinkpath._methods.spectral.routes import (
    MAX_ORDER,
    TALL,
    WIDE,
    first_accurate,
    worst_condition,
)
from shrinkpath._methods.spectral.scaling import Columns, Scaling, make_design
from shrinkpath._methods.spectral.spectrum import Response, Spectrum
from shrinkpath._methods.spectral.split import Split
from shrinkpath._types import EPS, FloatArray, IndexArray

_FEW_TARGETS = 32  # The moments of [X Y] include YᵀY, which is wasted.
_LEAST_UNEXPLAINED = 1e-6  # of yᵀy: from ZᵀZ the residual is a difference of squares, and cancels
_MOST_DENSE_ELEMENTS = 2**25  # of a wide Z that is copied for its SVD


class TooLargeError(ValueError):
    """Neither ZᵀZ nor ZZᵀ can be factored."""


@dataclass(frozen=True, eq=False)
class Factorization:
    """The spectrum, with what it takes to go back to the rows."""

    spectrum: Spectrum
    design: Design
    y: FloatArray
    row_space: RowSpace | None = None  # Only a wide design has one.

    def targets(self, rows: IndexArray) -> FloatArray:
        """√w (y − centre) on these rows of the sample."""
        values = self.y[self.design.rows[rows]].reshape(len(rows), -1)
        return (values - self.spectrum.response.centre) * self.design.roots[rows, None]


def uses_moments(features: Features, y: FloatArray, n_rows: int) -> bool:
    """Whether one pass for the moments of [X Y] is the fastest start."""
    is_tall = n_rows > features.n_features + 1 and features.n_features <= MAX_ORDER
    return is_tall and not features.is_sparse and y[0].size <= _FEW_TARGETS


@dataclass(frozen=True, eq=False)
class Reduction:
    """The data, reduced to its smaller side: ZᵀZ or ZZᵀ."""

    design: Design
    y: FloatArray
    targets: FloatArray  # √w (y − centre)
    side: NormalEquations | Dual

    @classmethod
    def of(
        cls,
        features: Features,
        y: FloatArray,
        sample: Sample,
        scaling: Scaling,
        moments: CrossMoments | None = None,
    ) -> "Reduction":
        """`moments` are the sample's, if they are at hand."""
        response, targets = centre_targets(y, sample, scaling.has_intercept)
        if uses_moments(features, y, len(sample)):
            moments = moments or cross_moments(features, y, sample)
            equations = NormalEquations.of(moments, response, scaling)
            return cls(make_design(features, sample, equations.columns), y, targets, equations)

        columns = Columns.of(survey(features, sample)[0], scaling)
        if min(len(sample), len(columns.used)) > MAX_ORDER:
            raise TooLargeError(
                f"X is too large for ridge: its {len(sample)} rows and {len(columns.used)} columns "
                f"both exceed {MAX_ORDER}. lasso_path(l1_ratio=0) needs no factorization"
            )
        design = make_design(features, sample, columns)
        if design.n_rows <= design.width + 1:
            return cls(design, y, targets, Dual(design, columns, response, targets))
        gram = design.column_gram()
        cross = design.transposed_times(targets)
        return cls(design, y, targets, NormalEquations(columns, response, gram, cross))

    def factorize(self) -> Factorization:
        """Twice, if the unpenalized columns' terms cancel: `_input.residuals` says why."""
        first = self._factorize()
        spectrum = first.spectrum
        columns = spectrum.columns
        if columns.n_free == 0 or spectrum.rank == 0:
            return first
        coef = spectrum.free.whitening @ spectrum.free.coordinates
        terms = columns.norm[columns.free] @ np.abs(coef)
        residual = np.sqrt(spectrum.mean_squared_residual(np.array([np.inf]))[0])
        if not rounding_matters(terms, residual):
            return first
        second = self._less_free_fit(coef / columns.divisor[columns.free, None])._factorize()
        return replace(second, spectrum=replace(spectrum, penalized=second.spectrum.penalized))

    def _less_free_fit(self, coef: FloatArray) -> "Reduction":
        design = self.design
        assert design.features is not None and design.sample is not None
        columns = self.side.columns
        free = columns.used[columns.free]
        intercept = self.side.response.centre - columns.moments.mean[free] @ coef
        intercept *= columns.has_intercept
        y = self.y[design.rows].reshape(design.n_rows, -1)
        rest = precise_residual(design.features, design.rows, free, y, coef, intercept)
        sample = replace(design.sample, rows=None)
        response, targets = centre_targets(rest, sample, columns.has_intercept)
        if isinstance(self.side, Dual):
            return Reduction(design, self.y, targets, Dual(design, columns, response, targets))
        equations = replace(self.side, response=response, cross=design.transposed_times(targets))
        return Reduction(design, self.y, targets, equations)

    def _factorize(self) -> Factorization:
        if isinstance(self.side, NormalEquations):
            return Factorization(_tall(self.design, self.side, self.targets), self.design, self.y)
        spectrum, row_space = _wide(self.side)
        return Factorization(spectrum, self.design, self.y, row_space)


def centre_targets(
    y: FloatArray, sample: Sample, has_intercept: bool
) -> tuple[Response, FloatArray]:
    """The response, and √w (y − centre) with a column per target."""
    values = sample.pick(y).reshape(len(sample), -1)
    # Starting from one row's value leaves a constant target exactly zero.
    centre = values[np.argmax(sample.shares)] * has_intercept
    targets = values - centre
    if has_intercept:
        remainder = sample.shares @ targets
        targets -= remainder
        centre += remainder
    targets *= np.sqrt(sample.shares)[:, None]
    mean_square = np.einsum("ik,ik->k", targets, targets)
    return Response(centre, mean_square, y.ndim == 1, len(sample), sample.total_weight), targets


def _tall(design: Design, equations: NormalEquations, targets: FloatArray) -> Spectrum:
    least_unexplained = _LEAST_UNEXPLAINED * equations.response.mean_square
    is_near_perfect = False

    def squared_image(vectors: FloatArray) -> FloatArray:
        parts = slices(design.n_rows, design.width, 256)
        return np.sum([(design.times(vectors, rows) ** 2).sum(axis=0) for rows in parts], axis=0)

    def by_eigen() -> Spectrum | None:
        nonlocal is_near_perfect
        spectrum, truncation = primal.from_eigen(equations)
        if not _is_accurate(spectrum, truncation, squared_image):
            return None
        is_near_perfect = bool((spectrum.penalized.unexplained < least_unexplained).any())
        return None if is_near_perfect else spectrum

    def by_cholesky() -> Spectrum | None:
        if is_near_perfect:
            return None
        spectrum = primal.from_cholesky(equations, worst_condition(design.n_rows, design.width))
        if spectrum is None or (spectrum.penalized.unexplained < least_unexplained).any():
            return None
        return spectrum

    return first_accurate(
        TALL,
        eigen=by_eigen,
        cholesky=by_cholesky,
        qr=lambda: primal.from_qr(design, equations, targets),
    )


def _wide(dual: Dual) -> tuple[Spectrum, RowSpace]:
    design = dual.design
    worst = worst_condition(design.n_rows, design.width)
    can_copy = design.n_rows * design.width <= _MOST_DENSE_ELEMENTS

    def squared_image(vectors: FloatArray) -> FloatArray:
        parts = slices(vectors.shape[1], design.width, 64)
        images = (design.transposed_times(vectors[:, part]) for part in parts)
        return np.concatenate([(image**2).sum(axis=0) for image in images])

    def by_eigen() -> tuple[Spectrum, RowSpace] | None:
        spectrum, row_space, truncation = dual.from_eigen()
        return (spectrum, row_space) if _is_accurate(spectrum, truncation, squared_image) else None

    def by_split() -> tuple[Spectrum, RowSpace] | None:
        split = Split.of(dual)
        return None if split is None else split.spectrum(worst)

    return first_accurate(
        WIDE,
        eigen=by_eigen,
        cholesky=lambda: dual.from_cholesky(worst),
        split=by_split,
        svd=lambda: dual.from_svd() if can_copy else None,
        qr=dual.from_qr,
    )


def _is_accurate(
    spectrum: Spectrum, truncation: Truncation, squared_image: Callable[[FloatArray], FloatArray]
) -> bool:
    """Whether the condition is mild, and Z maps the null vectors to their rounding errors."""
    norm = spectrum.columns.norm
    if truncation.condition > worst_condition(spectrum.response.n_rows, len(norm)):
        return False
    if truncation.null_vectors.size == 0 or norm.size == 0:
        return True
    top = max(spectrum.penalized.values.max(initial=0.0), norm.max())
    rounding = 30 * EPS * np.sqrt(truncation.condition) * top
    # Unless that is far below every column's norm, a small column could pass for nothing.
    if rounding > 1e-6 * norm.min():
        return False
    return bool(np.sqrt(squared_image(truncation.null_vectors).max()) <= rounding)
