"""The solutions between the knots of a piecewise linear path."""

import numpy as np

from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import FloatArray


def between_knots(knots: Solutions, grid: FloatArray) -> Solutions:
    """The exact solutions at λ no smaller than the last knot's. Above the first, nothing moves."""
    lambdas = knots.index
    lower = np.searchsorted(-lambdas, -grid)
    upper = np.where(lambdas[lower] == grid, lower, np.maximum(lower - 1, 0))
    high = lambdas[upper]
    low = lambdas[lower]
    is_inside = upper < lower
    share = np.divide(high - grid, high - low, out=np.zeros(len(grid)), where=is_inside)
    # The squared error is linear in λ² on each piece.
    error_share = share * (high + grid) / np.where(is_inside, high + low, 1.0)

    def between(values: FloatArray, share: FloatArray) -> FloatArray:
        return values[upper] + share * (values[lower] - values[upper])

    return Solutions(
        index=grid.copy(),
        coefficients=knots.coefficients.between(upper, lower, share),
        intercept=between(knots.intercept, share),
        deviance_ratio=between(knots.deviance_ratio, error_share),
        kkt=np.maximum(knots.kkt[upper], knots.kkt[lower]),
        converged=knots.converged[upper] & knots.converged[lower],
        df=None,
    )
