"""Wald intervals: the unpenalized fit, with the inverse of its information as the covariance."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shrinkpath._core import _native
from shrinkpath._data.design import Design
from shrinkpath._inference import information
from shrinkpath._inference.estimates import (
    NOT_IN_FULL_MODEL,
    Estimates,
    Request,
    check_noise_left,
)
from shrinkpath._inference.information import Basis, basis_of, weighted_triangle
from shrinkpath._methods.degrees_of_freedom import loss_hessian
from shrinkpath._methods.response import Response, prepare
from shrinkpath._results.references import with_references
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import FloatArray, IndexArray

# In simulated models past both limits, 95% intervals held 41 to 95% of the true coefficients, and
# mostly under 88%. Just within them they held 87 to 94%.
_MANY_COLUMNS = 10
_MOST_BIAS = 1.4  # in standard errors
_SURVIVAL_SHARE = 0.75  # A time says more than a class, so each event leaves less bias.

_SOURCES = {
    "expected": "the expected information",
    "observed": "the observed information",
    "sandwich": "the sandwich estimate",
}


class _Spread(NamedTuple):
    """The coefficients of `basis.kept` have the variances dispersion·`variance`/Σw on Z's scale."""

    basis: Basis
    variance: FloatArray
    pearson: FloatArray | float | None = None  # the weighted mean of the squared Pearson residuals


def wald(request: Request) -> Estimates:
    """Several classes are measured against the first, and several targets each by itself."""
    if request.lam != 0:
        raise ValueError(
            f"method='wald' needs lam=0, got {request.lam:g}: a penalized estimate is biased, and "
            "its information does not say by how much. Use lam=0 or, for the Gaussian, logistic or "
            "Poisson lasso, method='debiased'"
        )
    model, data = request.model, request.data
    family = model.family
    full = request.full_model()
    wanted = request.wanted(full, NOT_IN_FULL_MODEL)
    n_blocks = len(model.output_names(request.path._solutions)) if family.is_shift_invariant else 1
    information.check_order(len(full) * n_blocks)
    point = request.certified_point(0.0)
    design, response = prepare(data, model.has_constant)
    columns = full[design.gain[full] > 0]
    coef = with_references(model, point).coefficients.row(0).reshape(data.n_features, -1)
    outputs = model.output_names(point)
    if family.is_shift_invariant:
        coef = coef[:, 1:] - coef[:, :1]
    spread = _spread(request, design, response, point, columns)
    basis = spread.basis

    # A vector of coefficients holds one class after another. Targets are its columns.
    n_classes = coef.shape[1] if family.is_shift_invariant else 1
    scaled = coef[columns] / design.gain[columns, None]
    scaled = scaled.T.reshape(-1, 1) if family.is_shift_invariant else scaled
    n_spare = data.n_rows - model.has_intercept - len(basis.kept)
    dispersion, dof = _dispersion(request, response, spread, n_spare)
    of_class, place = np.divmod(basis.kept, max(len(columns), 1))
    kept = columns[place]
    gain = design.gain[kept, None]
    estimate = np.zeros((data.n_features, n_classes, scaled.shape[1]))
    se = np.full_like(estimate, np.inf)
    estimate[kept, of_class] = basis.absorb(scaled) * gain
    se[kept, of_class] = np.sqrt(spread.variance[:, None] * dispersion / data.total_weight) * gain
    if family.can_separate:
        _check_bias(request, len(basis.kept), np.abs(estimate / se).max(initial=0))

    shape = (len(wanted), coef.shape[1]) if outputs else len(wanted)
    notes = _assumptions(request, dispersion, dof, outputs, np.setdiff1d(full, kept))
    found = Estimates.symmetric(
        wanted,
        estimate[wanted].reshape(shape),
        se[wanted].reshape(shape),
        request.level,
        dof,
        notes,
    )
    return found._replace(outputs=tuple(outputs[family.is_shift_invariant :]) or None)


def _spread(
    request: Request, design: Design, response: Response, point: Solutions, columns: IndexArray
) -> _Spread:
    data = request.data
    family = request.path._fit_at(point).family  # An estimated size is taken as known, as in R.
    has_intercept = request.model.has_intercept
    if family.is_quadratic:
        basis = least_squares_basis(design, response, columns, has_intercept)
        pearson = None
        if request.variance is None:
            data.check_residuals_known()
            pearson = data.squared_error(point)[0]
        return _Spread(basis, _inverse_diagonal(basis), pearson)

    assert design.sample is not None
    shares = design.sample.shares
    y = design.sample.pick(data.observed().y)
    eta = data.linear_predictor(point, design.sample.rows)[:, 0]
    residual = _native.Loss(family.native(y, shares)).evaluate(eta.T.ravel())[1]
    # An exponential family's Hessian is linear in y, so at y = mean it is the expected one.
    at = family.mean(eta) if family.wald_covariance == "expected" else y
    response = replace(response, native=family.native(at, shares))
    assert response.native is not None
    loss = _native.Loss(response.native)
    if not loss.is_diagonal:
        products = loss_hessian(design, response, columns, eta, has_intercept)
        first = len(columns) if family.is_shift_invariant else 0
        root = information.root_of_products(products[first:, first:])
        basis = basis_of(root, information.ALIASED_IN_PRODUCTS)
        return _Spread(basis, _inverse_diagonal(basis))

    loss.evaluate(eta)
    curvature = loss.freeze()
    triangle = weighted_triangle(design, columns, curvature)
    root = information.root_of_triangle(triangle, has_intercept)
    basis = basis_of(root, information.ALIASED_IN_ROWS)
    if family.wald_covariance != "sandwich":
        pearson = np.sum(residual**2 / curvature) if family.has_dispersion else None
        return _Spread(basis, _inverse_diagonal(basis), pearson)
    _check_curved(request, design, response, columns, basis)
    intercept = triangle[0] if has_intercept else None
    variance = _sandwich(design.select(columns[basis.kept]), basis, intercept, residual, curvature)
    return _Spread(basis, data.total_weight * variance)


def _sandwich(
    design: Design,
    basis: Basis,
    intercept: FloatArray | None,
    residual: FloatArray,
    curvature: FloatArray,
) -> FloatArray:
    """The diagonal of H⁻¹(Σ rᵢ²zᵢzᵢᵀ)H⁻¹. `intercept` is its row of the weighted triangle.

    A row's leverage is the share of its noise that the fit absorbs. That share of the pooled
    variance is put back, or a level with one row would seem to be known exactly.
    """
    assert design.sample is not None
    shares = design.sample.shares
    dof = len(shares) - len(basis.kept) - (intercept is not None)
    pooled = shares * np.sum(residual**2 / shares) / max(dof, 1)
    centre = 0.0 if intercept is None else intercept[1:][basis.kept] / intercept[0]
    of_intercept = 0.0 if intercept is None else intercept[0] ** -2
    variance = np.zeros(len(basis.kept))
    for rows, block in design.with_weights(np.ones(len(shares))).row_blocks():
        whitened = (block - centre) @ basis.inverse
        leverage = curvature[rows] * (np.sum(whitened**2, axis=1) + of_intercept)
        squares = residual[rows] ** 2 + leverage * pooled[rows]
        variance += squares @ (whitened @ basis.inverse.T) ** 2
    return variance


def least_squares_basis(
    design: Design, response: Response, columns: IndexArray, has_intercept: bool
) -> Basis:
    """That of these columns under the rows' own weights."""
    if design.sample is None:
        products = loss_hessian(design, response, columns, None, has_intercept)
        return basis_of(information.root_of_products(products), information.ALIASED_IN_PRODUCTS)
    triangle = weighted_triangle(design, columns, design.sample.shares)
    root = information.root_of_triangle(triangle, has_intercept)
    return basis_of(root, information.ALIASED_IN_ROWS)


def _inverse_diagonal(basis: Basis) -> FloatArray:
    return np.sum(basis.inverse**2, axis=1)


def _check_curved(
    request: Request, design: Design, response: Response, columns: IndexArray, basis: Basis
) -> None:
    """A loss with straight parts can be flat along a column that is not aliased."""
    if basis.aliased.size:
        plain = least_squares_basis(design, response, columns, request.model.has_intercept)
        flat = np.setdiff1d(basis.aliased, plain.aliased)
        if flat.size:
            raise ValueError(
                f"the loss has no curvature along {request.listed(columns[flat])} at the fit, so "
                "the sandwich estimate does not exist"
            )


def _check_bias(request: Request, n_columns: int, largest_statistic: float) -> None:
    """Where classes or times can be separated, the estimates are too far from 0.

    The excess is about the share n_columns/events of each (Sur and Candès 2019). Weights that
    average below 1 are no counts, so they are scaled to average 1.
    """
    data = request.data
    rows = data.observed()
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    unit = min(data.total_weight / data.n_rows, 1.0)
    events = data.family.count_events(rows.y, weights) / unit
    bias = n_columns / events * largest_statistic / np.sqrt(unit)
    if data.family.is_survival:
        bias *= _SURVIVAL_SHARE
    if n_columns >= _MANY_COLUMNS and bias > _MOST_BIAS:
        raise ValueError(
            f"method='wald' would cover too seldom: with {events:.0f} events for {n_columns} "
            f"coefficients, the unpenalized fit overstates the clearest by about {bias:.1f} "
            "standard errors. Use fewer features, or for logistic regression method='debiased'"
        )


def _dispersion(
    request: Request, response: Response, spread: _Spread, dof: int
) -> tuple[FloatArray | float, float]:
    """What multiplies the variances, and its degrees of freedom, which are ∞ if it is known."""
    data, family = request.data, request.model.family
    is_sandwich = family.wald_covariance == "sandwich"
    if (spread.pearson is None and not is_sandwich) or request.variance is not None:
        return request.variance or 1.0, np.inf
    if dof <= 0:
        raise ValueError(
            f"the unpenalized fit to {data.n_rows} rows leaves no residual from which to estimate "
            "the noise; use method='debiased' at a positive lam"
        )
    if spread.pearson is None:
        return 1.0, dof
    check_noise_left(spread.pearson, response.size)
    return data.total_weight * spread.pearson / dof, dof


def _assumptions(
    request: Request,
    dispersion: FloatArray | float,
    dof: float,
    outputs: list[str],
    aliased: IndexArray,
) -> list[str]:
    family = request.model.family
    notes = [
        f"Each covers a coefficient of the full model, by {_SOURCES[family.wald_covariance]}.",
        "Assumes independent rows, and a model that is right and was not chosen from these data.",
    ]
    if not family.is_quadratic:
        notes.append("Assumes many rows, and many events, for each coefficient.")
    if family.has_dispersion and family.wald_covariance != "sandwich":
        values = ", ".join(f"{value:.4g}" for value in np.ravel(dispersion)[:4])
        source = "as given" if dof == np.inf else f"on {dof:g} degrees of freedom"
        notes.append(
            f"The {'variance' if family.is_quadratic else 'dispersion'} is {values}, {source}."
        )
    if family.is_shift_invariant:
        notes.append(f"Each class is measured against {outputs[0]!r}.")
    if aliased.size:
        notes.append(f"Aliased with earlier columns, and held at 0: {request.listed(aliased)}.")
    return notes
