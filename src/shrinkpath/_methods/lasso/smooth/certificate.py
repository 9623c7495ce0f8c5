"""The certificate of docs/certificate.md for a ridge alone, from products that are formed afresh.

With u a violation plus rounding, the objective is within Σ uⱼ²/2λmⱼ + Σ uₖ²·tr(H⁻¹)/2 of its
minimum: the ridge holds β, and the Hessian H of the loss holds γ.
"""

from typing import NamedTuple

import numpy as np

from shrinkpath._methods.lasso.elastic_net import Remainder
from shrinkpath._methods.lasso.smooth.objective import Objective, Point, Unproved
from shrinkpath._types import FloatArray

# As in csrc/path/costs.h and csrc/design/rounding.h.
_ROUNDING_FLOOR = 16
_LEAST_GAP_TOL = 1e-9
RIDGE_ERROR = 1e-4
_TRUSTED_INFLATION = 1e10


class Certified(NamedTuple):
    free: FloatArray  # γ
    loss: float
    kkt: float
    remainder: Remainder
    raw_kkt: float  # before any violation is put down to rounding


class _State(NamedTuple):
    """The loss at a point whose γ has been fitted again."""

    free: FloatArray
    loss: float
    curvature: float
    inverse_trace: float


def certify(
    objective: Objective, grid: FloatArray, coef: FloatArray, free: FloatArray
) -> list[Certified]:
    """For β (L, K, p) and γ (L, K, q). Raises `Unproved` unless every point passes."""
    fitted = objective.times(coef.reshape(-1, objective.design.width))
    by_point = fitted.reshape(len(grid), objective.n_outputs, -1)
    states = []
    for eta, beta, gamma in zip(by_point, coef, free, strict=True):
        point = objective.fit_free(Point(beta, gamma, eta + gamma @ objective.free_columns))
        trace = objective.free_step()[1]
        states.append(_State(point.free, objective.loss, objective.curvature().sum(), trace))
        eta[:] = objective.residual  # η is not needed again.
    products = objective.transposed_times(fitted).reshape(coef.shape)
    parts = zip(grid, coef, by_point, products, states, strict=True)
    return [_judge(objective, *part) for part in parts]


def _judge(
    objective: Objective,
    lam: float,
    coef: FloatArray,
    residual: FloatArray,
    products: FloatArray,
    state: _State,
) -> Certified:
    tol = objective.tol
    held = coef * objective.ridge
    squares = float(np.vdot(held, coef))
    noise = objective.noise(state.curvature * (np.abs(coef).sum() + np.abs(state.free).sum()))
    held *= lam
    largest = max(held.max(), -held.min())
    violation = np.abs(np.subtract(products, held, out=held), out=held)
    of_free = np.abs(residual @ objective.free_columns.T)

    bound = np.add(violation, noise, out=products)  # Its memory is not needed again.
    ridge_gap = np.vdot(bound * objective.inverse_ridge, bound) / (2 * lam)
    free_gap = state.inverse_trace * np.square(of_free + noise).sum() / 2
    penalty = lam * squares / 2
    gap = (ridge_gap + free_gap) / (
        max(state.loss - objective.response.saturated_loss, 0) + penalty
    )

    shares = violation / objective.scales(lam, squares)
    free_shares = of_free / objective.free_scales
    kkt = raw_kkt = free_shares.max(initial=shares.max())
    if kkt > tol:
        shares = np.hstack([shares, free_shares])
        is_real = np.hstack([violation, of_free]) > _ROUNDING_FLOOR * noise
        kkt = max(shares[is_real].max(initial=0.0), min(gap, tol))
    is_proved = (
        kkt <= tol
        and gap <= 3 * max(tol, _LEAST_GAP_TOL)
        and ridge_gap <= RIDGE_ERROR**2 * penalty
        and state.inverse_trace * state.curvature <= _TRUSTED_INFLATION
    )
    if not is_proved:
        raise Unproved
    left = Remainder(objective.null_loss, objective.rms(residual), state.curvature, float(largest))
    return Certified(state.free, state.loss, float(kkt), left, float(raw_kkt))
