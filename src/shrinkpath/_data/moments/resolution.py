"""Whether cross-products still hold the digits that least squares needs."""

import numpy as np

from shrinkpath._core import lapack
from shrinkpath._types import EPS, FloatArray

MOMENTS_ADVICE = (
    "The columns of X are so nearly dependent that their moments have lost the digits that this "
    "fit needs: use a larger lambda, centre a variable before taking its powers, or pass the rows "
    "as an array or a memory map."
)

_LEAST_PIVOT = 1e-12  # Products know a pivot of this size to three or four digits.
_SUMMING = 100  # A long sum may be off by this many roundings.
_LEAST_RESOLUTION = 1e-9  # The test must be able to see a distance this small between columns.


def has_lost_digits(
    gram: FloatArray, cross: FloatArray, max_rank: int, knows_residuals: bool = True
) -> bool:
    """From ZᵀZ and ZᵀY, for columns and targets of norm at most 1 whose products are known to ε.

    A column whose pivot is lost in rounding is either dependent on the others, which is harmless,
    or only nearly so. Its product with the residual r tells which: that is zero in the first case,
    and up to ‖r‖ times its distance from the others in the second.
    """
    if len(gram) == 0:
        return False
    factor, kept = lapack.pivoted_cholesky(gram, _LEAST_PIVOT)
    if len(kept) >= min(len(gram), max_rank):
        return False
    rest = np.delete(np.arange(len(gram)), kept)
    coupling = lapack.solve_triangle(factor, gram[np.ix_(kept, rest)], transposed=True)
    fitted = lapack.solve_triangle(factor, cross[kept], transposed=True)
    products = np.abs(cross[rest] - coupling.T @ fitted)

    mixture_size = 1 + np.linalg.norm(lapack.solve_triangle(factor, coupling), axis=0)
    coef_size = 1 + np.linalg.norm(lapack.solve_triangle(factor, fitted), axis=0)
    rounding = _SUMMING * EPS * np.outer(mixture_size, coef_size)
    unexplained = 1 - knows_residuals * ((fitted**2).sum(axis=0) + 8 * EPS * coef_size**2)
    is_blind = rounding > _LEAST_RESOLUTION * np.sqrt(np.maximum(unexplained, 0))
    return bool(((products > rounding) | is_blind).any())
