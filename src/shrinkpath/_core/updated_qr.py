"""A = QR with a square Q, updated by rotations as columns join and leave A."""

import numpy as np
from scipy import linalg
from scipy.linalg.lapack import dtrtrs

from shrinkpath._types import FloatArray, IndexArray


class UpdatedQR:
    """The first `size` columns of Q span A, and the others its orthogonal complement."""

    def __init__(self, n_rows: int) -> None:
        self.q = np.eye(n_rows, order="F")
        self.r = np.empty((n_rows, 0), order="F")

    @property
    def size(self) -> int:
        return self.r.shape[1]

    def factorize(self, matrix: FloatArray, least_pivot: float) -> IndexArray:
        """Makes A the columns whose pivots exceed `least_pivot`, and says which they are."""
        self.q, r, order = linalg.qr(matrix, pivoting=True)
        rank = int(np.cumprod(abs(r.diagonal()) > least_pivot).sum())
        self.r = np.asfortranarray(r[:, :rank])
        return np.asarray(order[:rank], np.int64)

    def split(self, vectors: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Their coordinates within the span of A, and within its complement."""
        rotated = self.q.T @ vectors
        return rotated[: self.size], rotated[self.size :]

    def solve(self, right: FloatArray, transposed: bool = False) -> FloatArray:
        """R⁻¹·right or R⁻ᵀ·right."""
        if right.size == 0:
            return right
        solution, info = dtrtrs(self.r, right, trans=int(transposed))
        if info:
            raise np.linalg.LinAlgError("the triangular factor is singular")
        return solution

    def append(self, column: FloatArray) -> None:
        """It must be independent of the others."""
        self.q, self.r = linalg.qr_insert(
            self.q, self.r, column.copy(), self.size, "col", overwrite_qru=True, check_finite=False
        )

    def delete(self, position: int) -> None:
        self.q, self.r = linalg.qr_delete(
            self.q, self.r, position, which="col", overwrite_qr=True, check_finite=False
        )
