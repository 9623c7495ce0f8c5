"""Evaluating a discrete spline between and beyond its points."""

import numpy as np

from shrinkpath._types import FloatArray, IndexArray


def evaluate_spline(
    x: FloatArray, values: FloatArray, degree: int, knots: IndexArray, x_new: FloatArray
) -> FloatArray:
    """The spline with these values at the increasing x, whose jumps are in these rows of D.

    The jump in row j ends a polynomial piece at x[j + degree], and the next piece passes through
    the points from j + 1 on. Each piece is interpolated from points spread over its whole length,
    because neighbouring points would magnify their rounding errors.
    """
    piece = np.searchsorted(x[knots + degree], x_new)
    first = np.r_[0, knots + 1][piece]
    last = np.r_[knots + degree, len(x) - 1][piece]
    nodes = [first + (last - first) * a // max(degree, 1) for a in range(degree + 1)]
    differences = [values[node] for node in nodes]  # Newton's divided differences
    for lag in range(1, degree + 1):
        for a in range(degree, lag - 1, -1):
            width = x[nodes[a]] - x[nodes[a - lag]]
            differences[a] = (differences[a] - differences[a - 1]) / width
    result = differences[degree]
    for a in reversed(range(degree)):
        result = differences[a] + (x_new - x[nodes[a]]) * result
    return result
