"""One λ by a Cholesky factorization, at a fraction of the cost of the spectrum."""

from typing import NamedTuple

import numpy as np

from shrinkpath._core import lapack
from shrinkpath._methods.spectral.dual import Dual
from shrinkpath._methods.spectral.factorization import Start, worst_condition
from shrinkpath._methods.spectral.linalg import balanced_cholesky
from shrinkpath._methods.spectral.outsized import Split
from shrinkpath._methods.spectral.primal import Products
from shrinkpath._results.solutions import Solutions
from shrinkpath._types import FloatArray

_LEAST_COSTLY_ORDER = 100  # Below this the spectrum is cheap, so it is as strict as there.
_WORST_CONDITION = 1e7  # in the 1-norm, which overstates it


class _Solved(NamedTuple):
    coef: FloatArray  # of Z
    residual: float  # the mean squares, summed over targets
    gradient: FloatArray  # the largest of each target
    df: float


def solve_directly(start: Start, lam: float) -> Solutions | None:
    """The solution, or None where only the spectrum would be accurate."""
    design, side, columns = start.design, start.side, start.side.columns
    penalty, order = lam / start.response.total_weight, min(design.n_rows, design.width)
    if columns.n_free or order == 0 or penalty == np.inf:
        return None
    worst = _WORST_CONDITION
    if order < _LEAST_COSTLY_ORDER:
        worst = min(worst, worst_condition(design.n_rows, design.width))
    if isinstance(side, Dual):
        solved = _by_rows(side, penalty, worst) or _by_split(side, penalty, worst)
    else:
        solved = _by_columns(side, penalty, worst)
    # df is a difference, which keeps few digits if it is tiny.
    if solved is None or solved.df <= 1e-5 * order:
        return None
    return start.response.point(columns, lam, *solved)


def _by_columns(products: Products, penalty: float, worst: float) -> _Solved | None:
    gram, cross, norm = products.gram, products.cross, products.columns.norm
    if (found := balanced_cholesky(gram, norm, worst, penalty)) is None:
        return None
    coef, df = _solve(found[0], cross, penalty)
    gradient = (np.abs(cross - gram @ coef - penalty * coef) / norm[:, None]).max(axis=0)
    residual = products.response.mean_square.sum() - np.sum(coef * (cross + penalty * coef))
    return _Solved(coef, residual, gradient, df)


def _by_rows(dual: Dual, penalty: float, worst: float) -> _Solved | None:
    kernel, sizes, _ = dual.kernel
    if (found := balanced_cholesky(kernel, sizes, worst, penalty)) is None:
        return None
    solution, df = _solve(found[0], dual.targets, penalty)
    error = np.linalg.norm(dual.targets - kernel @ solution - penalty * solution, axis=0)
    coef = dual.design.transposed_times(dual.complement.restore(solution))
    return _Solved(coef, np.sum((penalty * solution) ** 2), error, df)


def _by_split(dual: Dual, penalty: float, worst: float) -> _Solved | None:
    """With RᵀR = kernel + λI, B's coefficients are the ridge of R⁻ᵀy on R⁻ᵀB, with penalty 1."""
    split = Split.of(dual)
    if split is None or (found := balanced_cholesky(*split.kernel[:2], worst, penalty)) is None:
        return None
    root, block = found[0], split.block
    whitened = lapack.solve_triangle(root, block, transposed=True)
    gram = whitened.T @ whitened
    if (inner := balanced_cholesky(gram, np.sqrt(gram.diagonal()), worst, 1.0)) is None:
        return None
    image = lapack.solve_triangle(root, whitened)
    gained = np.sum(
        lapack.solve_triangle(inner[0], np.sqrt(penalty) * image.T, transposed=True) ** 2
    )
    of_large, _ = _solve(inner[0], image.T @ dual.targets, 1.0)
    rest = dual.targets - block @ of_large
    solution, df = _solve(root, rest, penalty)
    residual = rest - split.kernel.matrix @ solution
    slopes = np.abs(block.T @ residual - penalty * of_large) / dual.columns.norm[split.large, None]
    error = np.maximum(np.linalg.norm(residual - penalty * solution, axis=0), slopes.max(axis=0))
    coef = split.coefficients(of_large, solution)
    return _Solved(coef, np.sum((penalty * solution) ** 2), error, df + gained)


def _solve(factor: FloatArray, right: FloatArray, penalty: float) -> tuple[FloatArray, float]:
    """(A + λI)⁻¹ right and tr A(A + λI)⁻¹, from the factor of A + λI, which is overwritten."""
    solution = lapack.solve_triangle(factor, lapack.solve_triangle(factor, right, transposed=True))
    inverse = lapack.invert_triangle(factor, overwrite=True)
    inverse *= np.sqrt(penalty)
    return solution, len(factor) - float(np.einsum("ij,ij->", inverse, inverse))
