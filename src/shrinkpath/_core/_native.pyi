import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shrinkpath._types import BoolArray, FloatArray, IndexArray

# context.pxi

SIMD_VARIANT: str
cancellation: ContextVar[threading.Event | None]
auditor: ContextVar[Callable[[int], bool] | None]
tracer: ContextVar[tuple[int, Callable[[int], None] | None]]
LAPACK_INT: np.dtype[Any]
KNOT: np.dtype[Any]

def check_cancelled() -> None: ...
def call_fortran(name: str, *arguments: object) -> None: ...
def clear_below_diagonal(square: FloatArray) -> None: ...
def simd_variants() -> list[str]: ...

# matrix.pxi. A selection of rows or columns is a list of them, or None for all. A summary has one
# row each for the columns' shift, mean (about the shift), fingerprint, minimum and maximum.

ELEMENT_TYPES: frozenset[np.dtype[Any]]

class Sketch:
    @property
    def by_row(self) -> bool: ...
    def scaling(self) -> tuple[FloatArray, FloatArray]:
        """An origin and a step for each column: xᵢⱼ ≈ originⱼ + stepⱼ·levelᵢⱼ."""
    def times(self, columns: IndexArray, levels: NDArray[np.int16]) -> FloatArray:
        """The exact product of these columns' levels with a vector, unless it is `by_row`."""
    def transposed_times(self, columns: IndexArray, levels: NDArray[np.int16]) -> FloatArray: ...

class Matrix:
    def __init__(self, values: Any) -> None: ...
    def coded_times(self, rows: IndexArray | None, coef: FloatArray) -> FloatArray:
        """X[rows] @ coef, for a matrix of codes."""
    @property
    def is_own_sketch(self) -> bool: ...
    @property
    def row_indices(self) -> NDArray[np.int32]:
        """Its own copy of those of a sparse matrix."""
    def fingerprint(self, rows: IndexArray | range) -> FloatArray:
        """Xᵀu over some rows."""
    def times(self, vector: FloatArray) -> FloatArray:
        """A dense matrix times a vector. An entry that is not finite shows in its row's result."""
    def half_square(self) -> FloatArray:
        """XXᵀ for a sparse X, with each pair of rows on one side of the diagonal only."""
    def pack(self, rows: IndexArray | None, columns: IndexArray | None) -> FloatArray:
        """A block of a dense matrix, as row-major float64."""
    def pack_scaled(
        self,
        rows: IndexArray | None,
        columns: IndexArray,
        row_gain: FloatArray,
        shift: FloatArray,
        remainder: FloatArray,
        column_gain: FloatArray,
    ) -> FloatArray:
        """The block of row_gainᵢ·((xᵢⱼ − shiftⱼ) − remainderⱼ)·column_gainⱼ, in X's own order."""
    def survey(
        self, rows: IndexArray | None, weights: FloatArray, r: FloatArray, with_sketch: bool
    ) -> tuple[FloatArray, FloatArray, FloatArray, Sketch | None]:
        """The summary, the variances, Σ rᵢ(xᵢ − mean), and the sketch (of all rows only)."""
    def covariance(
        self, y: Matrix, rows: IndexArray | range | None, weights: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """The summary and the covariance matrix of the dense [X Y]."""

# folds.pxi. The arguments are those of csrc/folds/folds.h.

PANEL_RUN: int

class Panels:
    def __init__(
        self,
        high: NDArray[np.float32],
        low: NDArray[np.int32],
        starts: IndexArray,
        blocks: IndexArray,
    ) -> None: ...
    def store(self, t: int, values: FloatArray) -> None: ...
    def evaluate(
        self,
        loss: Loss,
        left_out: IndexArray,
        slots: IndexArray,
        coef: FloatArray,
        rows: FloatArray,
        columns: IndexArray | None = None,
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Each lane's loss, gradient and curvature. With `columns`, the pass is a rough one."""

class FoldModel:
    def __init__(self, width: int) -> None: ...
    def renew(self, columns: IndexArray, hessian: FloatArray) -> None:
        """Take this Hessian of these columns. The others stay at zero."""
    def minimize(
        self,
        anchor: FloatArray,
        gradient: FloatArray,
        l1: FloatArray,
        l2: FloatArray,
        coef: FloatArray,
    ) -> bool:
        """Move `coef` to the minimum. False if the nonzero columns are close to dependent."""

# mixtures.pxi

def add_mixture_moments(
    shares: FloatArray,
    terms: FloatArray,
    weights: FloatArray,
    scale: FloatArray,
    second: FloatArray,
    fourth: FloatArray,
) -> None:
    """With e = (shares @ terms) * scale, add Σ wᵢeᵢ² to `second` and Σ wᵢeᵢ⁴ to `fourth`."""

# design.pxi and path.pxi. The arguments are the fields of the C structs of the same names.

class Design:
    def __init__(
        self,
        centre: FloatArray,
        gain: FloatArray,
        matrix: Matrix | None = None,
        rows: IndexArray | None = None,
        sketch: Sketch | None = None,
        gram: FloatArray | None = None,
    ) -> None: ...
    def products(self, vectors: FloatArray) -> FloatArray:
        """Zᵀv for each row v, of a design that has a matrix."""

class SparseKernel:
    """K = Σ factorsⱼ·zⱼzⱼᵀ over some columns of a sparse design, which it copies to float32."""

    diagonal: FloatArray
    def __init__(self, design: Design, columns: IndexArray, factors: FloatArray) -> None: ...
    def times(self, vectors: FloatArray) -> FloatArray:
        """Kv for each row v."""

def table_moments(
    x: Matrix, rows: IndexArray | None, weights: FloatArray, centre: FloatArray
) -> tuple[IndexArray, FloatArray, FloatArray]:
    """`sp_table_moments` of a matrix of codes."""

def count_codes(codes: NDArray[Any], n_labels: int) -> IndexArray:
    """`np.bincount` of contiguous int8 or int16, without its copy in int64."""

class LevelSolver:
    """csrc/levels. The options are the fields of `sp_level_problem`, and the first point."""

    def __init__(self, design: Design, response: Response, **options: Any) -> None: ...
    def solve(self, lam: float) -> tuple[FloatArray, float, float, float, float, float] | None: ...
    def take_as_null(self) -> tuple[float, float, float, float, float, float] | None:
        """The first λρ, the loss, tr(H⁻¹), and the last three fields of `sp_remainder`."""
    def table_moments(self) -> tuple[IndexArray, FloatArray, FloatArray]: ...
    def residual_rms(self) -> float: ...

class Response:
    def __init__(
        self,
        family: str,
        y: FloatArray,
        weights: FloatArray,
        offset: FloatArray | None = None,
        parameters: FloatArray | None = None,
        first: IndexArray | None = None,
        last: IndexArray | None = None,
    ) -> None: ...
    def computed_by(
        self, function: Callable[[FloatArray], tuple[float, FloatArray, FloatArray]]
    ) -> Response:
        """For the loss "custom": a function of all rows' η that gives Σwℓ, −wℓ′ and wℓ″."""

class Loss:
    by_rows: bool
    eta_unit: float  # a change in η that matters
    estimate: float  # of the parameter that the last evaluation profiled out, if any
    n_outputs: int
    is_diagonal: bool
    def __init__(self, response: Response) -> None: ...
    def evaluate(self, eta: FloatArray) -> tuple[float, FloatArray]:
        """The loss and minus its gradient. η includes the offset."""

    def freeze(self) -> FloatArray:
        """Fix the Hessian at the last η, and return its diagonal (for Cox, a bound on it)."""

    def curvature(self) -> FloatArray:
        """∂²ℓ/∂η² at the last η, for a sum over rows. Unlike `freeze`, it adds no damping."""

    def multiply(self, output: int, v: FloatArray) -> FloatArray:
        """A Hessian that is not diagonal, times a vector that is zero outside one output."""

    def log_hazards(self) -> FloatArray:
        """The log of the Cox baseline hazard's jump at each event time, for the last η."""

def concordance(
    opens: IndexArray, event: FloatArray, weights: FloatArray, rank: IndexArray
) -> float: ...
def to_correlation(covariance: FloatArray, sd: FloatArray) -> tuple[FloatArray, float]: ...
def put_block(
    out: FloatArray, members: IndexArray, block: FloatArray, scale: FloatArray
) -> None: ...
def upper_entries(matrix: FloatArray, scale: FloatArray) -> tuple[IndexArray, FloatArray]: ...
def graphical_components(
    correlation: FloatArray, u: FloatArray, bounds: FloatArray | None
) -> IndexArray: ...
def graphical_shrink(
    correlation: FloatArray, u: FloatArray, bounds: FloatArray | None, dual: FloatArray
) -> None: ...
def graphical_forecast(
    correlation: FloatArray,
    u: FloatArray,
    bounds: FloatArray | None,
    members: IndexArray,
    matrices: list[tuple[FloatArray, FloatArray]],
    dual_weights: FloatArray,
    coef_weights: FloatArray,
    dual: FloatArray,
    coef: FloatArray,
) -> None: ...
def graphical_sweep(
    correlation: FloatArray,
    u: FloatArray,
    bounds: FloatArray | None,
    dual: FloatArray,
    coef: FloatArray,
    is_exact: bool,
    relaxation: float,
) -> tuple[float, float, bool]: ...
def graphical_precision(dual: FloatArray, coef: FloatArray) -> FloatArray: ...
def graphical_eliminate(theta: FloatArray, order: IndexArray) -> int: ...
def graphical_substitute(sigma: FloatArray, order: IndexArray, done: int) -> None: ...
def graphical_check(
    correlation: FloatArray,
    u: FloatArray,
    bounds: FloatArray | None,
    precision: FloatArray,
    covariance: FloatArray,
    cap: float,
) -> tuple[float, float, float]: ...

# The points, the coefficients (positions, values), the intercepts, stop and routes.
_Path = tuple[NDArray[Any], IndexArray, FloatArray, FloatArray, int, int]

class Simplex:
    def __init__(
        self,
        design: Design,
        *,
        y: FloatArray,
        weights: FloatArray,
        tau: float,
        scale: float,
        has_intercept: bool,
        factor: FloatArray,
        lower: FloatArray | None,
        upper: FloatArray | None,
        start: FloatArray | None,
        tol: float,
    ) -> None: ...
    def solve(
        self, lam: float
    ) -> tuple[IndexArray, FloatArray, float, float, float, float, bool, bool]: ...
    def gradient(self) -> FloatArray: ...

class PathSolver:
    largest_lambda: float
    def __init__(
        self,
        design: Design,
        response: Response | None,
        *,
        table: str,
        parameters: FloatArray | None,
        groups: tuple[IndexArray, IndexArray, IndexArray] | None,
        l1_ratio: float,
        l1_factor: FloatArray,
        l2_factor: FloatArray,
        lower: FloatArray | None,
        upper: FloatArray | None,
        spread: FloatArray,
        intercept: FloatArray | None,
        null_products: FloatArray | None,
        saturated_loss: float,
        response_size: float,
        tol: float,
        tick: Callable[[], object] | None,
        forced_routes: int,
    ) -> None: ...
    def solve_targets(self, lam: float, last_rows: FloatArray) -> _Path:
        """A point for each last row of the design's Gram matrix."""
    def refit(self, starts: IndexArray, features: IndexArray) -> _Path: ...
    def free_fit(self) -> tuple[float, float]:
        """Before any solve: the loss of the unpenalized fit, and its tr(H⁻¹) or infinity."""
    def remainder(self) -> tuple[float, float, float, float]: ...
    def jump(
        self, lam: float, positions: IndexArray, values: FloatArray, intercepts: FloatArray
    ) -> None: ...
    def solve(
        self,
        lambdas: FloatArray,
        max_nonzero: int,
        largest_set: int,
        max_deviance_ratio: float,
        saturating_nonzero: int,
    ) -> _Path: ...

# fused.pxi. Weights and strengths of None are ones. csrc/fused and csrc/trend explain the rest.

MAX_TREND_ORDER: int

def solve_chain(
    y: FloatArray, w: FloatArray | None, strength: FloatArray | None, lam: float, first: int
) -> tuple[FloatArray, dict[str, Any]]:
    """β, and the fields of `sp_chain_summary`."""

def merge_chain(y: FloatArray, w: FloatArray) -> FloatArray:
    """Three rows with one entry per edge: the fields of `sp_merge`."""

def chain_error_changes(
    y: FloatArray, w: FloatArray, held: FloatArray, edges: IndexArray
) -> FloatArray:
    """As `sp_chain_error_changes`. `held` has a row of `sp_held_out` for each node."""

class Face:
    state: NDArray[np.int8]
    dual: FloatArray
    jump: FloatArray
    def __init__(self, n_rows: int) -> None: ...
    def next_event(self) -> tuple[float, int, int, NDArray[np.int8]]:
        """Its λ, its row and that row's new state; and the sign of each row's jump until then."""
    def at(self, lam: float) -> tuple[BoolArray, float, float, float, float]:
        """Which rows have jumps; and the variation, slack, overshoot and curvature."""

class Network:
    def __init__(
        self, n_nodes: int, ends: NDArray[np.int32], strength: FloatArray | None
    ) -> None: ...
    def solve(
        self,
        y: FloatArray,
        w: FloatArray | None,
        lam: float,
        l1: float,
        load: FloatArray,
        steps: int,
        layout: int,
        is_exact: bool,
    ) -> tuple[FloatArray, float, int]:
        """β, the duality gap and the bit of the layout. `load` is the warm start, and is updated.

        At most `steps` first-order steps come first, and then minimum cuts if `is_exact`.
        """
    def variation(self, beta: FloatArray) -> tuple[float, BoolArray]:
        """Also which edges join unequal nodes."""
    def regions(self, has_jump: BoolArray) -> tuple[NDArray[np.int32], int]:
        """Each node's region, and their number."""
    def solve_face(
        self, y: FloatArray, w: FloatArray, grounded: bool, face: Face
    ) -> tuple[FloatArray, float]: ...

class Spline:
    def __init__(
        self, degree: int, x: FloatArray, y: FloatArray, w: FloatArray | None, is_stiff: bool
    ) -> None: ...
    def copy_knots(self, other: Spline) -> None:
        """Start the next solve from the knots of a spline on the same points."""
    def solve(self, lam: float) -> tuple[FloatArray, NDArray[np.int8], float, float, float]:
        """β, the signs of its jumps, its squared error, its variation and the overshoot."""
    def solve_face(self, face: Face) -> tuple[FloatArray, float]: ...

# lars.pxi

GRADIENT_NOISE: float
GRADIENT_FLOOR: float

class Regression:
    def __init__(
        self,
        design: Design,
        response: Response | None,
        factor: FloatArray,
        sigma: float,
        mean: FloatArray | None,
        null_products: FloatArray | None,
    ) -> None: ...
    def lars(
        self,
        method: str,
        positive: bool,
        max_steps: int,
        max_rank: int,
        lambda_min: float,
        tol: float,
    ) -> tuple[NDArray[Any], IndexArray, FloatArray, IndexArray]:
        """The knots, the coefficients (features, values) and the events (knot, feature, sign)."""
    def stagewise(self, size: float, max_steps: int) -> tuple[NDArray[Any], bool, float]:
        """The steps, whether they have settled, and the error in the last correlations."""
