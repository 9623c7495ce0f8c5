import threading
from contextvars import ContextVar
from typing import Any

import numpy as np

from shrinkpath._types import FloatArray, IndexArray

# context.pxi

SIMD_VARIANT: str
cancellation: ContextVar[threading.Event | None]

def simd_variants() -> list[str]: ...

# matrix.pxi. A selection of rows or columns is a list of them, or None for all. A summary has one
# row each for the columns' shift, mean (about the shift), fingerprint, minimum and maximum.

ELEMENT_TYPES: dict[np.dtype[Any], int]

class Sketch: ...

class Matrix:
    def __init__(self, values: Any) -> None: ...
    def fingerprint(self) -> FloatArray: ...
    def pack(self, rows: IndexArray | None, columns: IndexArray | None) -> FloatArray:
        """A block of a dense matrix, as row-major float64."""
    def survey(
        self, rows: IndexArray | None, weights: FloatArray, r: FloatArray, with_sketch: bool
    ) -> tuple[FloatArray, FloatArray, FloatArray, Sketch | None]:
        """The summary, the variances, Σ rᵢ(xᵢ − mean), and the sketch (of all rows only)."""
    def covariance(
        self, y: Matrix, rows: IndexArray | None, weights: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """The summary and the covariance matrix of the dense [X Y]."""
