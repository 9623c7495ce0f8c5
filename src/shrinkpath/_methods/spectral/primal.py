"""The SVD of a tall Z: from ZᵀZ = V diag(d²) Vᵀ, or from a triangle R with RᵀR = ZᵀZ."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shrinkpath._core import lapack
from shrinkpath._data.design import Design
from shrinkpath._data.moments.columns import CrossMoments
from shrinkpath._data.products import streamed_qr
from shrinkpath._methods.spectral.linalg import Complement, Svd, balanced_cholesky, eigen, svd
from shrinkpath._methods.spectral.scaling import Columns, Scaling
from shrinkpath._methods.spectral.spectrum import FreePart, PenalizedPart, Response, Spectrum
from shrinkpath._types import EPS, FloatArray

_LEAST_UNEXPLAINED = 1e-6  # of yᵀy

_Largest = Callable[[FloatArray, FloatArray], FloatArray]  # like `largest_gradient`


@dataclass(frozen=True, eq=False)
class NormalEquations:
    """ZᵀZ and Zᵀy, which are all that a well-conditioned problem needs."""

    columns: Columns
    response: Response
    gram: FloatArray
    cross: FloatArray

    @classmethod
    def of(cls, moments: CrossMoments, response: Response, scaling: Scaling) -> "NormalEquations":
        """From the moments of [X Y]."""
        n_features = len(moments.covariance) - len(response.centre)
        columns = Columns.of(moments.columns.first(n_features), scaling)
        products = moments.covariance[columns.used]
        if not scaling.has_intercept:
            products += np.outer(moments.columns.mean[columns.used], moments.columns.mean)
        products /= columns.divisor[:, None]
        gram = products[:, columns.used] / columns.divisor
        return cls(columns, response, gram, products[:, n_features:].copy())


def largest_gradient(gradients: FloatArray, norm: FloatArray) -> FloatArray:
    """maxⱼ |gⱼ| / ‖zⱼ‖ for each column g."""
    return (np.abs(gradients) / norm[:, None]).max(axis=0, initial=0.0)


def numerical_rank(values: FloatArray, largest_entry: float) -> tuple[int, float]:
    """How many eigenvalues stand clear of rounding, and the condition number of those."""
    top = max(values.max(initial=0.0), largest_entry)
    rank = int(np.count_nonzero(values > 10 * EPS * np.sqrt(len(values)) * top))
    return rank, float(top / values[rank - 1]) if rank else 1.0


def is_near_perfect(equations: NormalEquations, unexplained: FloatArray) -> bool:
    """Whether a residual cancels, which from ZᵀZ is a difference of squares."""
    return bool((unexplained < _LEAST_UNEXPLAINED * equations.response.mean_square).any())


def from_eigen(equations: NormalEquations) -> tuple[Spectrum, FloatArray]:
    """The spectrum by an eigendecomposition of ZᵀZ, and the eigenvectors that it took as null."""
    columns = equations.columns
    response = equations.response
    free, free_condition = _free_part(equations)
    norm = columns.norm[columns.penalized]
    gram = equations.gram[columns.penalized, columns.penalized]
    cross = equations.cross[columns.penalized]
    if columns.n_free:  # the Schur complement
        gram = gram - free.coupling.T @ free.coupling
        cross = cross - free.coupling.T @ free.coordinates
    values, vectors = eigen(gram)
    largest_rank = len(values) - len(columns.dependent)
    rank, condition = numerical_rank(values[:largest_rank], norm.max(initial=0.0) ** 2)
    d = np.sqrt(values[:rank, None])
    right = np.ascontiguousarray(vectors[:, :rank])
    coordinates = right.T @ cross / d
    explained = (coordinates**2).sum(axis=0) + (free.coordinates**2).sum(axis=0)
    part = PenalizedPart(
        d[:, 0],
        coordinates,
        np.maximum(response.mean_square - explained, 0.0),
        right.__matmul__,
        partial(_backward_error, gram.__matmul__, largest_gradient, d, right, norm),
        largest_gradient(cross - right @ (d * coordinates), norm),
        condition * free_condition,
    )
    spectrum = Spectrum(columns, response, free, part)
    # Null vectors need no check if they are just as many as the indicators are known to have.
    dropped = vectors[:, len(values) if rank == largest_rank else rank :]
    return spectrum, spectrum.embed(dropped.copy())


def _free_part(equations: NormalEquations) -> tuple[FreePart, float]:
    free = equations.columns.free
    gram = equations.gram[free]
    cross = equations.cross[free]
    if equations.columns.n_free == 0:
        return FreePart(gram[:, free], gram, cross), 1.0
    norm = equations.columns.norm[free]
    values, vectors = eigen(gram[:, free] / np.outer(norm, norm))
    rank, condition = numerical_rank(values, 1.0)
    whitening = vectors[:, :rank] / np.outer(norm, np.sqrt(values[:rank]))
    coupling = whitening.T @ gram[:, equations.columns.penalized]
    part = FreePart(whitening, coupling, whitening.T @ cross)
    return part, condition if rank == len(values) else np.inf


def from_cholesky(equations: NormalEquations, worst: float) -> Spectrum | None:
    """For a ZᵀZ whose only trouble is columns of very different size, as raw units make."""
    columns = equations.columns
    response = equations.response
    gram = equations.gram
    dependent = columns.dependent
    kept = np.delete(np.arange(len(gram)), dependent)
    independent = gram[np.ix_(kept, kept)] if dependent.size else gram
    found = balanced_cholesky(independent, columns.norm[kept], worst)
    if found is None:
        return None
    root, condition = found
    rotated = lapack.solve_triangle(root, equations.cross[kept], transposed=True)
    if dependent.size:
        others = lapack.solve_triangle(root, gram[np.ix_(kept, dependent)], transposed=True)
        root = np.hstack([root, others])[:, np.argsort(np.append(kept, dependent))]
    outside = np.maximum(response.mean_square - (rotated**2).sum(axis=0), 0.0)
    if is_near_perfect(equations, outside):
        return None
    spectrum = from_root(root, rotated, outside, columns, response, response.n_rows)
    return replace(spectrum, penalized=replace(spectrum.penalized, condition=condition))


def from_qr(design: Design, equations: NormalEquations, targets: FloatArray) -> Spectrum:
    """The spectrum with the accuracy of an SVD of Z, in one more pass over the rows."""
    length = max(design.n_rows, design.width)
    blocks = ((block, targets[rows]) for rows, block in design.row_blocks())
    triangle, rotated, outside = streamed_qr(blocks, design.width, targets.shape[1])
    return from_root(triangle, rotated, outside, equations.columns, equations.response, length)


def from_root(
    root: FloatArray,
    rotated: FloatArray,
    outside: FloatArray,
    columns: Columns,
    response: Response,
    length: int,
) -> Spectrum:
    """From Z = Q @ root for orthonormal Q, with QᵀY and the squares of Y that lie outside Q."""
    basis, whitening = whiten(root[:, columns.free], columns, length)
    matrix = root[:, columns.penalized]
    complement = Complement(basis)
    free = FreePart(whitening, basis.T @ matrix, basis.T @ rotated)
    matrix = complement.reduce(matrix)
    factors = svd(matrix, *columns.sizes(columns.penalized), length)
    norm = columns.norm[columns.penalized]
    part = part_of_svd(matrix, factors, norm, complement.reduce(rotated), outside)
    return Spectrum(columns, response, free, part)


def whiten(free: FloatArray, columns: Columns, length: int) -> tuple[FloatArray, FloatArray]:
    """An orthonormal basis of the free columns, and the least-norm matrix that makes it of them."""
    factors = svd(free, *columns.sizes(columns.free), length)
    return factors.left, factors.right / factors.values


def part_of_svd(
    matrix: FloatArray,
    factors: Svd,
    norm: FloatArray,
    targets: FloatArray,
    outside: FloatArray | float = 0.0,
    largest: _Largest = largest_gradient,
) -> PenalizedPart:
    """From the penalized columns in orthonormal coordinates, with their SVD and their norms."""
    d = factors.values[:, None]
    right = factors.right
    coordinates = factors.left.T @ targets
    return PenalizedPart(
        factors.values,
        coordinates,
        outside + ((factors.null.T @ targets) ** 2).sum(axis=0),
        right.__matmul__,
        partial(_backward_error, lambda coef: matrix.T @ (matrix @ coef), largest, d, right, norm),
        largest(matrix.T @ targets - right @ (d * coordinates), norm),
        factors.condition,
    )


def _backward_error(
    times_gram: Callable[[FloatArray], FloatArray],
    largest: _Largest,
    d: FloatArray,
    right: FloatArray,
    norm: FloatArray,
    weights: FloatArray,
) -> FloatArray:
    """As `PenalizedPart` defines it, from ZᵀZV − V diag(d²)."""
    coef = right @ weights
    gradients = times_gram(coef) - right @ (d**2 * weights)
    return np.array([largest(gradients, norm), norm @ np.abs(coef)])
