"""Damped Newton steps on the nonzero entries of Θ and those that should be.

Where Θ is ill-conditioned the sweeps crawl, and its columns, found one by one, do not quite agree.
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from shrinkpath._methods.graphical.certificate import Estimate, Problem, certify
from shrinkpath._types import BoolArray, FloatArray

_MOST_STEPS = 12
_MOST_CG_STEPS = 300


def newton(problem: Problem, found: Estimate, dual: FloatArray, tol: float) -> Estimate:
    """The first estimate that is within `tol`, or else the one with the least gap."""
    penalty = problem.penalty()
    best = found
    for _ in range(_MOST_STEPS):
        if best.error <= tol or not np.isfinite(found.gap):
            break
        precision = found.precision
        residual = found.covariance - problem.correlation
        violating = residual * (np.abs(residual) > penalty)
        sign = np.sign(np.where(precision != 0, precision, violating))
        slope = (residual - penalty * sign) * (sign != 0)
        step = _newton_step(found, slope, sign != 0)
        moved = precision + step / (1 + np.sqrt(abs(np.vdot(step, slope))))
        moved[(moved * sign < 0) & (penalty > 0)] = 0
        found = certify(problem, moved, dual)
        best = min(best, found, key=lambda estimate: (estimate.error > tol, estimate.gap))
    return best


def _newton_step(at: Estimate, slope: FloatArray, free: BoolArray) -> FloatArray:
    """Δ on the free entries, with Θ⁻¹ΔΘ⁻¹ equal to the slope there."""

    def between(outer: FloatArray) -> LinearOperator:
        def multiply(inner: FloatArray) -> FloatArray:
            product = outer @ inner.reshape(outer.shape) @ outer
            return ((product + product.T) * free / 2).ravel()

        return LinearOperator((outer.size, outer.size), multiply, dtype=np.float64)

    hessian = between(at.covariance)
    preconditioner = between(at.precision)
    with np.errstate(all="ignore"):
        step = cg(hessian, slope.ravel(), rtol=1e-8, maxiter=_MOST_CG_STEPS, M=preconditioner)[0]
    return np.nan_to_num(step).reshape(slope.shape)
