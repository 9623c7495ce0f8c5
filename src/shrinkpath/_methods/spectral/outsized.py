"""A wide design in which a few columns dwarf the rest, as raw units make.

In ZZᵀ they would drown the other columns' digits. So only those others are squared, and the large
columns B are kept as they are. Everything is in the coordinates of the dual's complement.
"""

from dataclasses import dataclass, replace

import numpy as np

from shrinkpath._core import lapack
from shrinkpath._core.blocks import ALL
from shrinkpath._methods.design import Design
from shrinkpath._methods.spectral.dual import Dual, Kernel, RowSpace
from shrinkpath._methods.spectral.linalg import balanced_cholesky, svd
from shrinkpath._methods.spectral.spectrum import PenalizedPart, Spectrum
from shrinkpath._types import EPS, FloatArray, IndexArray

_OUTSIZED = 100  # a squared norm, over the mean eigenvalue that the small columns make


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
        design, columns, size = dual.design, dual.columns, len(dual.targets)
        squares = columns.norm[columns.penalized] ** 2
        candidates, others = np.split(np.argsort(-squares), [size // 2])
        is_large = squares[candidates] * size > _OUTSIZED * squares[others].sum()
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

    def spectrum(self, worst: float) -> tuple[Spectrum, RowSpace] | None:
        """With RᵀR the kernel, Z is the small [B Rᵀ] times orthonormal rows."""
        dual, columns, count = self.dual, self.dual.columns, len(self.large)
        if (found := balanced_cholesky(*self.kernel[:2], worst)) is None:
            return None
        root, condition = found
        matrix = np.hstack([self.block, root.T])
        norm = np.concatenate([columns.norm[self.large], np.linalg.norm(root, axis=1)])
        magnitude = np.concatenate([columns.magnitude[self.large], norm[count:]])
        factors = svd(matrix, norm, magnitude, dual.length)
        d, right = factors.values[:, None], factors.right
        coordinates = factors.left.T @ dual.targets

        def directions(weights: FloatArray) -> FloatArray:
            of_large, of_root = np.split(right @ weights, [count])
            coef = self.coefficients(of_large, lapack.solve_triangle(root, of_root))
            return coef[columns.penalized]

        def largest(gradients: FloatArray) -> FloatArray:
            of_rest = np.linalg.norm(lapack.solve_triangle(root, gradients[count:]), axis=0)
            return np.maximum((np.abs(gradients[:count]) / norm[:count, None]).max(axis=0), of_rest)

        def defect(weights: FloatArray) -> FloatArray:
            coef = right @ weights
            error = matrix.T @ (matrix @ coef) - right @ (d**2 * weights)
            return np.array([largest(error), norm @ np.abs(coef)])

        rows = dual.row_space(factors.left, factors.null)
        part = PenalizedPart(
            factors.values,
            coordinates,
            (rows.null_coordinates**2).sum(axis=0),
            directions,
            defect,
            largest(matrix.T @ dual.targets - right @ (d * coordinates)),
            max(factors.noise, EPS * condition),
        )
        return Spectrum(columns, dual.response, dual.free, part), rows
