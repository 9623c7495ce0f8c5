"""Choosing the route to the spectrum: squares where they are safe, an SVD where they are not."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shrinkpath._core.blocks import slices
from shrinkpath._input.features import Features
from shrinkpath._input.moments import CrossMoments, Sample, cross_moments, survey
from shrinkpath._methods.design import Design
from shrinkpath._methods.spectral.design import Columns, Scaling, make_design
from shrinkpath._methods.spectral.dual import Dual, RowSpace
from shrinkpath._methods.spectral.outsized import Split
from shrinkpath._methods.spectral.primal import (
    Doubts,
    Products,
    from_cholesky,
    from_products,
    from_qr,
)
from shrinkpath._methods.spectral.spectrum import Response, Spectrum
from shrinkpath._types import EPS, FloatArray, IndexArray

MAX_ORDER = 20_000  # The eigendecomposition holds about five matrices of this order.
_SMALL_ELEMENTS = 10**6  # Up to here an SVD is cheap, so squares must be nearly as accurate.
_CONDITION_IF_SMALL, _CONDITION_IF_LARGE = 1e5, 1e8
_FEW_TARGETS = 32


@dataclass(frozen=True, eq=False)
class Factorization:
    """The spectrum, with what it takes to go back to the rows."""

    spectrum: Spectrum
    design: Design
    y: FloatArray
    row_space: RowSpace | None = None  # Only the wide route has one.

    def targets(self, rows: IndexArray) -> FloatArray:
        """√w (y − centre) on these rows of the sample."""
        values = self.y[self.design.rows[rows]].reshape(len(rows), -1)
        return (values - self.spectrum.response.centre) * self.design.roots[rows, None]


def uses_moments(features: Features, y: FloatArray, n_rows: int) -> bool:
    """Whether one pass for the moments of [X Y] is the fastest start."""
    is_tall = n_rows > features.n_features + 1 and features.n_features <= MAX_ORDER
    return is_tall and not features.is_sparse and y[0].size <= _FEW_TARGETS


@dataclass(frozen=True, eq=False)
class Start:
    """The data, reduced to its smaller side: ZᵀZ or ZZᵀ."""

    design: Design
    y: FloatArray
    response: Response
    targets: FloatArray
    side: Products | Dual

    @classmethod
    def of(
        cls,
        features: Features,
        y: FloatArray,
        sample: Sample,
        scaling: Scaling,
        moments: CrossMoments | None = None,
    ) -> "Start":
        """`moments` are the sample's, if they are at hand."""
        response, targets = centre_targets(y, sample, scaling.has_intercept)
        if uses_moments(features, y, len(sample)):
            products = Products.of(moments or cross_moments(features, y, sample), response, scaling)
            design = make_design(features, sample, products.columns)
            return cls(design, y, response, targets, products)

        columns = Columns.of(survey(features, sample)[0], scaling)
        if min(len(sample), len(columns.used)) > MAX_ORDER:
            raise ValueError(
                f"X is too large for ridge: its {len(sample)} rows and {len(columns.used)} columns "
                f"both exceed {MAX_ORDER}. lasso_path(l1_ratio=0) needs no factorization"
            )
        design = make_design(features, sample, columns)
        if design.n_rows <= design.width + 1:
            return cls(design, y, response, targets, Dual(design, columns, response, targets))
        products = Products(
            columns, response, design.column_gram(), design.transposed_times(targets)
        )
        return cls(design, y, response, targets, products)

    def factorize(self) -> Factorization:
        if isinstance(self.side, Products):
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


def _tall(design: Design, products: Products, targets: FloatArray) -> Spectrum:
    def squared_image(vectors: FloatArray) -> FloatArray:
        parts = slices(design.n_rows, design.width, 256)
        return np.sum([(design.times(vectors, rows) ** 2).sum(axis=0) for rows in parts], axis=0)

    spectrum, doubts = from_products(products)
    found: Spectrum | None = spectrum
    if not _can_trust(spectrum, doubts, squared_image):
        found = from_cholesky(products, worst_condition(design.n_rows, design.width))
    # Here the residual is a difference of squares, which a near-perfect fit cancels.
    if found and (found.penalized.unexplained >= 1e-6 * products.response.mean_square).all():
        return found
    return from_qr(design, products, targets)


def _wide(dual: Dual) -> tuple[Spectrum, RowSpace]:
    def squared_image(vectors: FloatArray) -> FloatArray:
        parts = slices(vectors.shape[1], dual.design.width, 64)
        images = (dual.design.transposed_times(vectors[:, part]) for part in parts)
        return np.concatenate([(image**2).sum(axis=0) for image in images])

    spectrum, row_space, doubts = dual.from_kernel()
    if _can_trust(spectrum, doubts, squared_image):
        return spectrum, row_space
    worst = worst_condition(dual.design.n_rows, dual.design.width)
    if found := dual.from_cholesky(worst):
        return found
    split = Split.of(dual)
    return (split and split.spectrum(worst)) or dual.from_svd()


def worst_condition(n_rows: int, width: int) -> float:
    """The largest at which squares are accurate enough."""
    return _CONDITION_IF_SMALL if n_rows * width <= _SMALL_ELEMENTS else _CONDITION_IF_LARGE


def _can_trust(
    spectrum: Spectrum, doubts: Doubts, squared_image: Callable[[FloatArray], FloatArray]
) -> bool:
    """Whether the condition is mild, and Z maps the dropped vectors to their rounding errors."""
    norm = spectrum.columns.norm
    if doubts.condition > worst_condition(spectrum.response.n_rows, len(norm)):
        return False
    if doubts.dropped.size == 0 or norm.size == 0:
        return True
    top = max(spectrum.penalized.values.max(initial=0.0), norm.max())
    rounding = 30 * EPS * np.sqrt(doubts.condition) * top
    # Unless that is far below every column's norm, a small column could pass for nothing.
    if rounding > 1e-6 * norm.min():
        return False
    return bool(np.sqrt(squared_image(doubts.dropped).max()) <= rounding)
