"""y − b₀ − Xβ in extended precision, for a β whose terms cancel.

Unpenalized columns can have terms 1e13 times the residual, as a variable far from zero has beside
the user's own constant. Any factorization of X then errs by ε times those terms, which the
penalized coefficients fit as if it were data. Taking the unpenalized fit from y first changes no
penalized coefficient, and leaves nothing to cancel.
"""

import numpy as np

from shrinkpath._core.threads import check_cancelled
from shrinkpath._input.features import Features
from shrinkpath._types import EPS, FloatArray, IndexArray

_MOST_ROUNDING = 1e-8  # of the residual


def rounding_matters(terms: FloatArray, residual: FloatArray | float) -> bool:
    """From Σ |βⱼ|·rms(xⱼ) and the rms of the residual, for each target."""
    return bool(np.any(EPS * terms > _MOST_ROUNDING * residual))


def precise_residual(
    features: Features,
    rows: IndexArray | None,
    columns: IndexArray,
    y: FloatArray,
    coef: FloatArray,
    intercept: FloatArray,
) -> FloatArray:
    """y − intercept − X[rows, columns] @ coef, shape (n, K), to about 2⁻⁷⁷ of its terms."""
    total, error = _two_sum(y, -intercept)
    for place, b in enumerate(coef):
        check_cancelled()
        x_high, x_low = _split(features.block(rows, columns[place : place + 1]))
        b_high, b_low = _split(b)
        total, lost = _two_sum(total, -x_high * b_high)
        error += lost - (x_high * b_low + x_low * b)
    return total + error


def _two_sum(a: FloatArray, b: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The rounded sum and its exact error, by Knuth's algorithm."""
    total = a + b
    b_rounded = total - a
    return total, (a - (total - b_rounded)) + (b - b_rounded)


def _split(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The first 26 bits, whose products are exact, and the rest."""
    high = (np.asarray(values, np.float64).view(np.int64) & -(2**27)).view(np.float64)
    return high, values - high
