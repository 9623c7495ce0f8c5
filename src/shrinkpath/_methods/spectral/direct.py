"""One λ by a Cholesky factorization, at a fraction of the cost of the spectrum."""

import numpy as np
from scipy.linalg.lapack import dlange, dpocon

from shrinkpath._core import lapack
from shrinkpath._methods.spectral.dual import Dual
from shrinkpath._methods.spectral.factorization import Start
from shrinkpath._results.coefficients import DenseCoefficients
from shrinkpath._results.solutions import Solutions
from shrinkpath._types import FloatArray

_LEAST_ORDER = 100  # Below this the spectrum costs next to nothing.
_WORST_CONDITION = 1e7  # in the 1-norm, which overstates it


def solve_directly(start: Start, lam: float) -> Solutions | None:
    """The solution, or None where only the spectrum would be accurate."""
    design, response, columns = start.design, start.response, start.design.columns
    penalty = lam / response.total_weight
    if columns.n_free or min(design.n_rows, design.width) < _LEAST_ORDER or penalty == np.inf:
        return None
    side = start.side
    matrix, right = (
        (side.kernel[0], side.targets) if isinstance(side, Dual) else (side.gram, side.cross)
    )
    solved = _solve(matrix, right, penalty)
    if solved is None:
        return None
    solution, df = solved
    error = right - matrix @ solution - penalty * solution
    if isinstance(side, Dual):
        coef = design.transposed_times(side.complement.restore(solution))
        gradient = np.linalg.norm(error, axis=0)
        residual = np.sum((penalty * solution) ** 2)
    else:
        coef = solution
        gradient = (np.abs(error) / columns.norm[:, None]).max(axis=0)
        residual = response.mean_square.sum() - np.sum(coef * (right + penalty * coef))
    coef = columns.to_user_units(coef)
    coefficients = DenseCoefficients(np.array([coef[:, 0] if response.is_vector else coef]))
    return Solutions(
        np.array([lam]),
        coefficients,
        response.intercept(columns, coefficients),
        response.explained_share(np.array([max(residual, 0.0)])),
        *response.certificate(gradient[None], 0.0),
        np.array([df]),
    )


def _solve(
    matrix: FloatArray, right: FloatArray, penalty: float
) -> tuple[FloatArray, float] | None:
    """(A + λI)⁻¹ right and tr A(A + λI)⁻¹, if A + λI is well conditioned and df is not tiny."""
    shifted = matrix.copy()
    shifted.flat[:: len(matrix) + 1] += penalty
    norm = dlange("1", shifted.T)
    factor = lapack.cholesky(shifted.T, overwrite=True)
    if factor is None or dpocon(factor, norm)[0] < 1 / _WORST_CONDITION:
        return None
    solution = lapack.solve_triangle(factor, lapack.solve_triangle(factor, right, transposed=True))
    inverse = lapack.invert_triangle(factor, overwrite=True)
    df = len(matrix) - penalty * float(np.einsum("ij,ij->", inverse, inverse))
    return (solution, df) if df > 1e-5 * len(matrix) else None
