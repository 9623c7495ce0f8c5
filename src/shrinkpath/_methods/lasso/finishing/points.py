"""Which points of a path to finish, and how they rejoin it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from shrinkpath._core.routes import Choice
from shrinkpath._data.design import Design
from shrinkpath._methods.lasso.finishing.unpenalized_fit import Refinement
from shrinkpath._methods.lasso.finishing.working_set import Finisher
from shrinkpath._methods.lasso.scaled_penalty import Settings
from shrinkpath._methods.response import Response
from shrinkpath._solutions.coefficients import SparseCoefficients
from shrinkpath._solutions.solutions import Solutions
from shrinkpath._types import BoolArray, IndexArray

# Forcing it finishes every point that has an optimum, where the rows are at hand.
FINISHING = Choice("finishing", "qr")

_LEAST_TOL = 1e-9  # of the bound on the objective


def finish_points(
    design: Design,
    response: Response,
    settings: Settings,
    solutions: Solutions,
    points: IndexArray,
    null_loss: float,
    support: Callable[[int], IndexArray] | None,
) -> tuple[Solutions, BoolArray]:
    """These points solved again from the rows, and whether each one's support has full rank.

    With `support`, they are unpenalized fits on support(point).
    """
    FINISHING.record("qr")
    finisher = Finisher(design, response, settings)
    known = solutions.coefficients.to_sparse()
    rows = [known[[i]] for i in range(len(solutions))]
    intercept = solutions.intercept.copy()
    ratio = solutions.deviance_ratio.copy()
    kkt = solutions.kkt.copy()
    converged = solutions.converged.copy()
    independent = np.zeros(len(points), dtype=bool)
    # Supports mostly grow, so from the last point one factorization of squared error serves all.
    step = -1 if support is not None and response.family is None else 1
    refinement = Refinement(finisher)
    for place, i in list(enumerate(points.tolist()))[::step]:
        lam = solutions.index[i] if support is None else 0.0
        features = None if support is None else support(i)
        found = finisher.finish(solutions.coefficients.row(i), intercept[i], lam, features)
        if found is None:
            continue
        if support is None:
            found = refinement.of(found, lam)
        rows[i] = sparse.csr_array(found.coef.reshape(1, -1))
        intercept[i] = found.intercept.reshape(intercept[i].shape)
        if null_loss > 0:
            ratio[i] = min(1 - found.loss / null_loss, 1.0)
        kkt[i] = found.gap
        converged[i] = found.gap <= max(settings.tol, _LEAST_TOL)
        independent[place] = found.independent
    shape = solutions.coefficients.shape[1:]
    coefficients = SparseCoefficients.of(sparse.vstack(rows, format="csr"), shape)
    finished = replace(
        solutions,
        coefficients=coefficients,
        intercept=response.identified(intercept, design, coefficients),
        deviance_ratio=ratio,
        kkt=kkt,
        converged=converged,
    )
    return finished, independent
