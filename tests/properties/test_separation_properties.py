"""Without a penalty, separation is reported just when a linear program finds it."""

import warnings

import numpy as np
import pytest
from glm_cases import FAMILIES
from optimality import violations
from properties.draws import TAME
from scipy import optimize

import shrinkpath as sp


def margins(X, y, family):
    """A, such that the loss never rises along a direction d just if Ad ≥ 0."""
    if family == "cox":
        i, j = np.nonzero((y[:, 1:2] > 0) & (y[:, 0] >= y[:, :1]) & (y[:, 2] == y[:, 2:]))
        return X[i] - X[j]
    if family in ("poisson", "gamma"):
        return np.vstack([-X, X[y > 0]])
    own = y[:, None] == np.unique(y)
    return np.vstack(
        [
            np.einsum("ik,ij->ikj", own - unit, X).reshape(len(X), -1)
            for unit in np.eye(own.shape[1])
        ]
    )


def is_separable(X, y, family, fit_intercept):
    X = np.c_[np.ones(len(X)), X - X[0]] if fit_intercept or family == "cox" else X
    left, values, _ = np.linalg.svd(X / (abs(X).max(axis=0) + 1e-300), full_matrices=False)
    A = margins(left[:, values > 1e-9 * values[0]], y, family)
    if A.size == 0:
        return False
    program = optimize.milp(-A.sum(axis=0), constraints=(A, 0, np.inf), bounds=(-1, 1))
    return -program.fun > 1e-5


@pytest.mark.cases(70)
def test_separation(draw):
    n, p, family = draw.size(7, 65), draw.size(most=9), draw.pick(*FAMILIES)
    X, y = draw.regression(n, p, family, [*TAME, "near 0.0001", "collinear"], decades=4)
    shape = (n, len(set(y))) if family == "multinomial" else n
    options = draw.basic_options(n, positive=4) | draw.some(offset=draw.rng.normal(0, 3, shape))
    factor, lam = draw.pick((np.ones(p), 0), (np.ones(p), 0), (np.arange(p) % 2, 0.05))
    options["penalty_factor"], free = factor, factor * lam == 0
    if family == "cox":
        y = np.c_[y, draw.rng.integers(draw.pick(1, 2), size=n)]
    with warnings.catch_warnings(record=True, action="always") as caught:
        matrix, response = draw.matrix(X), draw.array(y)
        if family == "cox":
            time, event, stratum = np.transpose(response)
            response = sp.censored(time, event, strata=stratum)
        fit = sp.lasso(matrix, response, lam, family=family, **draw.options(options))
    kept = options.get("sample_weight", np.ones(n)) > 0
    if is_separable(X[kept][:, free], y[kept], family, options.get("fit_intercept", True)):
        assert not fit.converged, "separation was missed"
        assert [item.category for item in caught] == [sp.ConvergenceWarning]
        assert "separation" in str(caught[0].message)
    else:
        assert not caught, str(caught[0].message)[-130:]
        strata = {"strata": y[:, 2]} if family == "cox" else {}
        assert violations(X, y, fit, family, **options, **strata) <= 1e-6
