"""A wide design Z = [B A] in which a few columns B are far larger than the rest, as in raw units.

ZZᵀ = BBᵀ + AAᵀ would lose the digits of A. So only AAᵀ is formed, and B is kept as it is.
Everything is in the coordinates of the dual's complement.
"""

from dataclasses import dataclass, replace

import numpy as np

from shrinkpath._core import lapack
from shrinkpath._core.blocks import ALL
from shrinkpath._data.design import Design
from shrinkpath._methods.spectral.dual import Dual, Kernel
from shrinkpath._methods.spectral.linalg import balanced_cholesky, svd
from shrinkpath._methods.spectral.primal import largest_gradient, part_of_svd
from shrinkpath._methods.spectral.spectrum import PenalizedPart
from shrinkpath._types import FloatArray, IndexArray

_LARGE = 100  # a squared norm, over the mean eigenvalue that the small columns make


@dataclass(frozen=True, eq=False)
class Split:
    dual: Dual
    large: IndexArray  # places among Z's columns
    block: FloatArray  # B
    rest: Design  # Z with zeros for B
    kernel: Kernel  # of `rest`

    @classmethod
    def of(cls, dual: Dual) -> "Split | None":
        """None if no column stands out."""
        design = dual.design
        columns = dual.columns
        size = len(dual.targets)
        squares = columns.norm[columns.penalized] ** 2
        candidates, others = np.split(np.argsort(-squares), [size // 2])
        is_large = squares[candidates] * size > _LARGE * squares[others].sum()
        if not is_large.any():
            return None
        large = columns.n_free + np.sort(candidates[is_large])
        block = dual.complement.reduce(design.block(ALL, large))
        divisor = design.divisor.copy()
        divisor[large] = np.inf
        rest = replace(design, divisor=divisor)
        return cls(dual, large, block, rest, dual.kernel_of(rest))

    def coefficients(self, of_large: FloatArray, of_rows: FloatArray) -> FloatArray:
        """Of all Z's columns, where those of the rest are its transpose times `of_rows`."""
        coef = self.rest.transposed_times(self.dual.complement.restore(of_rows))
        coef[self.large] = of_large
        return coef

    def factorize(self, worst: float) -> PenalizedPart | None:
        """With RᵀR the kernel, Z is the small [B Rᵀ] times orthonormal rows."""
        dual = self.dual
        columns = dual.columns
        count = len(self.large)
        found = balanced_cholesky(self.kernel.matrix, self.kernel.sizes, worst)
        if found is None:
            return None
        root, condition = found
        matrix = np.hstack([self.block, root.T])
        norm = np.concatenate([columns.norm[self.large], np.linalg.norm(root, axis=1)])
        magnitude = np.concatenate([columns.magnitude[self.large], norm[count:]])
        factors = svd(matrix, norm, magnitude, dual.length)

        def directions(weights: FloatArray) -> FloatArray:
            of_large, of_root = np.split(factors.right @ weights, [count])
            coef = self.coefficients(of_large, lapack.solve_triangle(root, of_root))
            return coef[columns.penalized]

        def largest(gradients: FloatArray, norm: FloatArray) -> FloatArray:
            of_rest = np.linalg.norm(lapack.solve_triangle(root, gradients[count:]), axis=0)
            return np.maximum(largest_gradient(gradients[:count], norm[:count]), of_rest)

        part = part_of_svd(matrix, factors, norm, dual.targets, largest=largest)
        condition = max(factors.condition, condition)
        rows = dual.row_space(factors.left, factors.null)
        return replace(part, directions=directions, condition=condition, row_space=rows)
