"""The SVD of Z: from ZᵀZ or ZZᵀ where their condition number allows, and otherwise from Z."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from shrinkpath._core.blocks import slices
from shrinkpath._data.data import Data
from shrinkpath._data.design import Design
from shrinkpath._data.moment_data import MomentData
from shrinkpath._data.moments.columns import cross_moments, survey
from shrinkpath._data.residuals import precise_residual, rounding_matters
from shrinkpath._data.rows import Rows
from shrinkpath._data.sample import Sample
from shrinkpath._input.features import Features
from shrinkpath._methods.spectral import primal
from shrinkpath._methods.spectral.dual import Dual
from shrinkpath._methods.spectral.of_moments import spectrum_of_moments
from shrinkpath._methods.spectral.primal import NormalEquations
from shrinkpath._methods.spectral.routes import (
    MAX_ORDER,
    TALL,
    WIDE,
    first_accurate,
    worst_condition,
)
from shrinkpath._methods.spectral.scaling import Columns, Scaling, make_design
from shrinkpath._methods.spectral.spectrum import PenalizedPart, Response, Spectrum
from shrinkpath._methods.spectral.split import Split
from shrinkpath._types import EPS, FloatArray

_FEW_TARGETS = 32  # The moments of [X Y] include YᵀY, which is wasted.
_MOST_DENSE_ELEMENTS = 2**25  # of a wide Z that is copied for its SVD


class TooLargeError(ValueError):
    """Neither ZᵀZ nor ZZᵀ can be factored."""


def spectrum_of(data: Data, scaling: Scaling) -> Spectrum:
    if isinstance(data, MomentData):
        n_targets = data.by_fold.n_targets
        return spectrum_of_moments(data.moments, n_targets, scaling, data.knows_residuals)
    assert isinstance(data, Rows)
    return Reduction.of(data, scaling).spectrum()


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
    def of(cls, rows: Rows, scaling: Scaling) -> "Reduction":
        features = rows.features
        y = rows.observations.target
        sample = rows.sample
        response, targets = centre_targets(y, sample, scaling.has_intercept)
        if uses_moments(features, y, len(sample)):
            moments = rows.moments or cross_moments(features, y, sample)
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

    def spectrum(self) -> Spectrum:
        """Factored twice, if the unpenalized columns' terms cancel: `_data.residuals` says why."""
        spectrum = self._factorize()
        columns = spectrum.columns
        if columns.n_free == 0 or spectrum.rank == 0:
            return spectrum
        coef = spectrum.free.whitening @ spectrum.free.coordinates
        terms = columns.norm[columns.free] @ np.abs(coef)
        residual = np.sqrt(spectrum.mean_squared_residual(np.array([np.inf]))[0])
        if not rounding_matters(terms, residual):
            return spectrum
        second = self._less_free_fit(coef / columns.divisor[columns.free, None])._factorize()
        return replace(spectrum, penalized=second.penalized)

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

    def _factorize(self) -> Spectrum:
        side = self.side
        if isinstance(side, NormalEquations):
            return _tall(self.design, side, self.targets)
        return Spectrum(side.columns, side.response, side.free, _wide(side))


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
    norm = equations.columns.norm
    worst = worst_condition(design.n_rows, design.width)

    def squared_image(vectors: FloatArray) -> FloatArray:
        parts = slices(design.n_rows, design.width, 256)
        return np.sum([(design.times(vectors, rows) ** 2).sum(axis=0) for rows in parts], axis=0)

    def by_eigen() -> Spectrum | None:
        spectrum, null = primal.from_eigen(equations)
        if primal.is_near_perfect(equations, spectrum.penalized.unexplained):
            return None
        is_accurate = _is_accurate(spectrum.penalized, norm, worst, null, squared_image)
        return spectrum if is_accurate else None

    return first_accurate(
        TALL,
        eigen=by_eigen,
        cholesky=lambda: primal.from_cholesky(equations, worst),
        qr=lambda: primal.from_qr(design, equations, targets),
    )


def _wide(dual: Dual) -> PenalizedPart:
    design = dual.design
    worst = worst_condition(design.n_rows, design.width)
    can_copy = design.n_rows * design.width <= _MOST_DENSE_ELEMENTS

    def squared_image(vectors: FloatArray) -> FloatArray:
        parts = slices(vectors.shape[1], design.width, 64)
        images = (design.transposed_times(vectors[:, part]) for part in parts)
        return np.concatenate([(image**2).sum(axis=0) for image in images])

    def by_eigen() -> PenalizedPart | None:
        part = dual.from_eigen()
        assert part.row_space is not None
        null = part.row_space.null
        return part if _is_accurate(part, dual.columns.norm, worst, null, squared_image) else None

    def by_split() -> PenalizedPart | None:
        split = Split.of(dual)
        return None if split is None else split.factorize(worst)

    return first_accurate(
        WIDE,
        eigen=by_eigen,
        cholesky=lambda: dual.from_cholesky(worst),
        split=by_split,
        svd=lambda: dual.from_svd() if can_copy else None,
        qr=dual.from_qr,
    )


def _is_accurate(
    part: PenalizedPart,
    norm: FloatArray,
    worst: float,
    null_vectors: FloatArray,
    squared_image: Callable[[FloatArray], FloatArray],
) -> bool:
    """Whether the condition is mild, and Z maps the null vectors to their rounding errors."""
    if part.condition > worst:
        return False
    if null_vectors.size == 0 or norm.size == 0:
        return True
    top = max(part.values.max(initial=0.0), norm.max())
    rounding = 30 * EPS * np.sqrt(part.condition) * top
    # Unless that is far below every column's norm, a small column could pass for nothing.
    if rounding > 1e-6 * norm.min():
        return False
    return bool(np.sqrt(squared_image(null_vectors).max()) <= rounding)
