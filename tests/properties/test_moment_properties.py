"""Moments, gathered in any chunks, stand in for the rows."""

import warnings

import numpy as np
import pytest
from lars_conditions import worst_violation
from numpy.testing import assert_allclose
from optimality import violations
from properties import checks
from properties.draws import TAME

import shrinkpath as sp


@pytest.mark.cases(40)
def test_chunks_equal_rows(draw):
    n, p = draw.size(2, 257), draw.size(most=33)
    (X, y), w = draw.regression(n, p, kinds=TAME), draw.weights(n, positive=2)
    parts = [sp.Moments(), sp.Moments()]
    for rows in np.array_split(draw.rng.permutation(n), min(n, draw.pick(1, 2, 5))):
        chunk = draw.options({"y": y[rows], "sample_weight": w[rows]}) | {"fold": rows % 2}
        if w[rows].any():
            draw.pick(*parts).update(draw.matrix(X[rows], frames=False), **chunk)
    moments = checks.copy_of(draw, sum(parts))
    Z = checks.standardized(np.c_[X, y], y, False, sample_weight=w)[0]
    sd = np.linalg.norm(Z, axis=0)
    assert moments.n_rows == np.count_nonzero(w)
    assert (abs(moments.covariance - Z.T @ Z) <= 1e-9 * np.outer(sd, sd)).all()

    options = draw.some(standardize=False, fit_intercept=False)
    path = sp.lasso_path(moments, **options, **draw.grid())
    assert violations(X, y, path, sample_weight=w, **options).max() <= 1e-6
    with warnings.catch_warnings(action="ignore", category=sp.ConvergenceWarning):
        knots = sp.lars_path(moments, **options)
    assert worst_violation(X, y, knots, sample_weight=w, **options) < 1e-6
    # Moments cannot tell that columns are exactly dependent once the fit has cancelled digits.
    if not knots.converged.all():
        assert knots.deviance_ratio[-1] > 0.9999 or "fit_intercept" in options
        assert np.linalg.matrix_rank(Z[:, :p]) < min(p, moments.n_rows - 1)
    checks.assert_coherent(draw, path)
    found = sp.cross_validate(sp.ridge_path(moments, lambdas=[w.sum()]))
    of_rows = sp.ridge_path(X, y, sample_weight=w, lambdas=[w.sum()])
    expected = sp.cross_validate(of_rows, folds=np.arange(n) % 2)
    assert_allclose(found.score, expected.score, rtol=1e-6, atol=1e-20 * (y @ y))
