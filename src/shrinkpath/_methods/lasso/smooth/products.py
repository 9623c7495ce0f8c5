"""The primal iteration's products with Z, from X itself or as corrections from its sketch.

An anchor is a point whose η and gradient come from X in float64. The sketch gives only the changes
since then, so its error shrinks with them.
"""

from dataclasses import replace

import numpy as np

from shrinkpath._core.routes import Choice
from shrinkpath._data.design import make_sketch
from shrinkpath._methods.lasso.sketched import SketchedGram
from shrinkpath._methods.lasso.smooth.objective import Objective, Point
from shrinkpath._types import FloatArray

PRODUCTS = Choice("smooth_products", "exact", "sketched")

# Anchors found the violations 80 to 1,000 times lower, on seven problems of 100 to 500 columns.
_GAIN = 200  # They are taken to fall by so much between anchors,
_SURE_GAIN = 100  # and by so much before a certificate.
_LEAST_GAIN = 10  # If an anchor finds less, the sketch is too coarse.
_MOST_STEPS = 12  # between anchors, since a coarse sketch may never reach that gain
# One level of the sketch, in a column's sd. It was faster up to 0.31, and mostly slower from 0.5.
_COARSEST = 0.4
_STEP_COST = 0.3  # of a step by the sketch, in exact ones


class Products:
    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self._sketched: SketchedGram | None = None
        self._violation = self._excess = np.inf  # at the anchor
        self._n_steps = 0  # since then
        design = objective.design
        if PRODUCTS.forced() == "sketched":
            design = replace(design, sketch=make_sketch(objective.features))
        is_possible = design.sketch is not None and not design.sketch.by_row
        if is_possible and objective.n_outputs == 1 and PRODUCTS.forced() != "exact":
            sketched = SketchedGram(design, np.arange(design.width))
            self._sketched = sketched if sketched.spread.max() <= _COARSEST else None
        PRODUCTS.record("exact" if self._sketched is None else "sketched")

    @property
    def is_exact(self) -> bool:
        return self._sketched is None

    def give_up_sketch(self) -> None:
        self._sketched = None
        PRODUCTS.record("exact")

    @property
    def step_cost(self) -> float:
        return 1.0 if self._sketched is None else _STEP_COST

    def begin(self, point: Point) -> Point:
        """`anchor`, at a new λ."""
        self._violation = np.inf
        return self.anchor(point)

    def anchor(self, point: Point) -> Point:
        """The same point, evaluated, with an exact η. It must have been evaluated already."""
        if self._n_steps > 0:
            point = self.objective.point(point.coef, point.free)
            self.objective.evaluate(point.eta)
        self._n_steps = 0
        return point

    def of_residual(self) -> FloatArray:
        """Zᵀr at the latest evaluation, in the penalized columns."""
        objective = self.objective
        if self._sketched is None or self._n_steps == 0:
            self._residual = objective.residual
            self._known = objective.residual_products()
            return self._known * objective.is_penalized
        change = objective.spread(objective.residual - self._residual)[0]
        return (self._known + self._sketched.products(change)) * objective.is_penalized

    def direction(self, coef: FloatArray, free: FloatArray) -> Point:
        objective = self.objective
        if self._sketched is None:
            return objective.point(coef, free)
        self._n_steps += 1
        change = objective.sample.pick(self._sketched.change(coef[0]))
        return Point(coef, free, change + free @ objective.free_columns)

    def is_due(self, violation: float, excess: float, is_hopeful: bool) -> bool:
        """Once a step: whether to anchor again. `excess` is the violation over its goal."""
        if self._sketched is None:
            return False
        if self._n_steps > 0 and excess <= 1:
            return not (is_hopeful and self._excess <= _SURE_GAIN)
        if self._n_steps > 0:
            return violation * _GAIN <= self._violation or self._n_steps >= _MOST_STEPS
        if excess > 1 and violation * _LEAST_GAIN > self._violation:
            self.give_up_sketch()
        self._violation, self._excess = violation, excess
        return False
