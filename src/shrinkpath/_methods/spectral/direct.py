"""One λ by a Cholesky factorization, at a fraction of the cost of the spectrum."""

import numpy as np

from shrinkpath._core import lapack
from shrinkpath._methods.spectral.dual import Dual
from shrinkpath._methods.spectral.factorization import Start, worst_condition
from shrinkpath._methods.spectral.linalg import balanced_cholesky
from shrinkpath._results.solutions import Solutions
from shrinkpath._types import FloatArray

_LEAST_COSTLY_ORDER = 100  # Below this the spectrum is cheap, so it is as strict as there.
_WORST_CONDITION = 1e7  # in the 1-norm, which overstates it


def solve_directly(start: Start, lam: float) -> Solutions | None:
    """The solution, or None where only the spectrum would be accurate."""
    design, response, columns = start.design, start.response, start.design.columns
    penalty = lam / response.total_weight
    if columns.n_free or design.width == 0 or penalty == np.inf:
        return None
    side = start.side
    if isinstance(side, Dual):
        (matrix, sizes, _), right = side.kernel, side.targets
    else:
        matrix, sizes, right = side.gram, columns.norm, side.cross
    worst = _WORST_CONDITION
    if len(matrix) < _LEAST_COSTLY_ORDER:
        worst = min(worst, worst_condition(design.n_rows, design.width))
    found = balanced_cholesky(matrix, sizes, worst, penalty)
    solved = found and _solve(found[0], right, penalty)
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
    return response.point(columns, lam, coef, residual, gradient, df)


def _solve(
    factor: FloatArray, right: FloatArray, penalty: float
) -> tuple[FloatArray, float] | None:
    """(A + λI)⁻¹ right and tr A(A + λI)⁻¹ from the factor of A + λI, unless df is tiny."""
    solution = lapack.solve_triangle(factor, lapack.solve_triangle(factor, right, transposed=True))
    inverse = lapack.invert_triangle(factor, overwrite=True)
    inverse *= np.sqrt(penalty)
    df = len(factor) - float(np.einsum("ij,ij->", inverse, inverse))
    return (solution, df) if df > 1e-5 * len(factor) else None
