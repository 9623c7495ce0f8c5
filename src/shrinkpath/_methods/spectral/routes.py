"""Ridge's routes, and the limits on accuracy that decide between them."""

from collections.abc import Callable
from typing import TypeVar

from shrinkpath._core.routes import Choice

ONE_LAMBDA = Choice(
    "ridge", "conjugate_gradients", "gram_cholesky", "kernel_cholesky", "split_cholesky", "spectrum"
)
TALL = Choice("ridge_tall", "eigen", "cholesky", "qr")
WIDE = Choice("ridge_wide", "eigen", "cholesky", "split", "svd", "qr")
MOMENTS = Choice("ridge_moments", "eigen", "correlations")
HOLD_OUT = Choice("ridge_hold_out", "rows", "small_groups", "large_groups", "refit")

MAX_ORDER = 20_000  # The eigendecomposition holds about five matrices of this order.

# Cross-products lose as many digits as their condition number has. Up to so many entries of X an
# SVD is cheap, so they must be nearly as accurate as that.
_SMALL_ELEMENTS = 10**6
_CONDITION_IF_SMALL = 1e5
_CONDITION_IF_LARGE = 1e8

_Result = TypeVar("_Result")


def worst_condition(n_rows: int, width: int) -> float:
    """The largest condition number of ZᵀZ or ZZᵀ at which it is accurate enough."""
    return _CONDITION_IF_SMALL if n_rows * width <= _SMALL_ELEMENTS else _CONDITION_IF_LARGE


def first_accurate(choice: Choice, **routes: Callable[[], _Result | None]) -> _Result:
    """The result of the first route that does not decline with None. A forced one goes first."""
    forced = choice.forced()
    for name in [forced, *routes] if forced in routes else routes:
        result = routes[name]()
        if result is not None:
            choice.record(name)
            return result
    raise AssertionError(f"the last route of {choice.name} must always answer")
