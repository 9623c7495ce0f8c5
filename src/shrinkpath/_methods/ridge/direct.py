"""Ridge at one λ by a Cholesky factorization, at a fraction of the cost of the SVD.

β = (ZᵀZ + λI)⁻¹Zᵀy for a tall design, and Zᵀ(ZZᵀ + λI)⁻¹y for a wide one. Each function declines,
with None, where the condition number exceeds `worst`.
"""

from typing import NamedTuple

import numpy as np

from shrinkpath._core import lapack
from shrinkpath._methods.spectral.dual import Dual
from shrinkpath._methods.spectral.linalg import balanced_cholesky
from shrinkpath._methods.spectral.primal import NormalEquations, largest_gradient
from shrinkpath._methods.spectral.split import Split
from shrinkpath._types import FloatArray


class Point(NamedTuple):
    """The solution at one λ, found without the SVD."""

    coef: FloatArray  # of Z
    residual: float  # the mean squares, summed over targets
    gradient: FloatArray  # the largest of each target
    df: float


def by_gram(equations: NormalEquations, penalty: float, worst: float) -> Point | None:
    gram = equations.gram
    cross = equations.cross
    norm = equations.columns.norm
    found = balanced_cholesky(gram, norm, worst, penalty)
    if found is None:
        return None
    coef, df = _solve(found.root, cross, penalty)
    gradient = largest_gradient(cross - gram @ coef - penalty * coef, norm)
    residual = equations.response.mean_square.sum() - np.sum(coef * (cross + penalty * coef))
    return Point(coef, residual, gradient, df)


def by_kernel(dual: Dual, penalty: float, worst: float) -> Point | None:
    kernel = dual.kernel
    found = balanced_cholesky(kernel.matrix, kernel.sizes, worst, penalty)
    if found is None:
        return None
    solution, df = _solve(found.root, dual.targets, penalty)
    error = np.linalg.norm(dual.targets - kernel.matrix @ solution - penalty * solution, axis=0)
    coef = dual.design.transposed_times(dual.complement.restore(solution))
    return Point(coef, np.sum((penalty * solution) ** 2), error, df)


def by_split(dual: Dual, penalty: float, worst: float) -> Point | None:
    """With RᵀR = kernel + λI, B's coefficients are the ridge of R⁻ᵀy on R⁻ᵀB, with penalty 1."""
    split = Split.of(dual)
    if split is None:
        return None
    outer = balanced_cholesky(split.kernel.matrix, split.kernel.sizes, worst, penalty)
    if outer is None:
        return None
    block = split.block
    whitened = lapack.solve_triangle(outer.root, block, transposed=True)
    gram = whitened.T @ whitened
    inner = balanced_cholesky(gram, np.sqrt(gram.diagonal()), worst, 1.0)
    if inner is None:
        return None
    image = lapack.solve_triangle(outer.root, whitened)
    # By Woodbury's identity, the sum of its squares is the df that B adds.
    update = lapack.solve_triangle(inner.root, np.sqrt(penalty) * image.T, transposed=True)
    of_large, _ = _solve(inner.root, image.T @ dual.targets, 1.0)
    rest = dual.targets - block @ of_large
    solution, df = _solve(outer.root, rest, penalty)
    residual = rest - split.kernel.matrix @ solution
    error = np.maximum(
        np.linalg.norm(residual - penalty * solution, axis=0),
        largest_gradient(block.T @ residual - penalty * of_large, dual.columns.norm[split.large]),
    )
    coef = split.coefficients(of_large, solution)
    return Point(coef, np.sum((penalty * solution) ** 2), error, df + np.sum(update**2))


def _solve(factor: FloatArray, right: FloatArray, penalty: float) -> tuple[FloatArray, float]:
    """(A + λI)⁻¹ right and tr A(A + λI)⁻¹, from the factor of A + λI, which is overwritten."""
    solution = lapack.solve_triangle(factor, lapack.solve_triangle(factor, right, transposed=True))
    inverse = lapack.invert_triangle(factor, overwrite=True)
    inverse *= np.sqrt(penalty)
    return solution, len(factor) - float(np.einsum("ij,ij->", inverse, inverse))
