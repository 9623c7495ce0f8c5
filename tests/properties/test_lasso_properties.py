"""The lasso, for every family and penalty."""

import numpy as np
import pytest
from glm_cases import FAMILIES, fit_path
from optimality import violations
from properties.checks import assert_coherent, assert_predicts, somewhere

import shrinkpath as sp


def lasso_options(draw, n, p, least_factor=0.0, positive=1):
    bounds = draw.rng.choice([-np.inf, -0.2, 0], p), draw.rng.choice([np.inf, 0.3, 0], p)
    return draw.basic_options(n, positive) | draw.some(
        l1_ratio=draw.pick(0, 0.01, 0.5, 0.99),
        offset=draw.rng.normal(size=n),
        penalty_factor=draw.penalty_factor(p, least_factor),
        bounds=draw.pick(bounds, (0, np.inf)),
    )


@pytest.mark.cases(120)
def test_squared_error(draw):
    n, p = draw.size(most=515), draw.size(most=257)
    (X, y), options = draw.regression(n, p), lasso_options(draw, n, p)
    given = {"X": draw.matrix(X), "y": draw.array(y), **draw.options(options)}
    path = sp.lasso_path(**given, **draw.grid(), n_threads=draw.pick(None, 1, 2))
    alone = sp.lasso(**given, lam=path.lambdas[0] * draw.pick(0, 1e-5, 0.1, 1))
    for result in (path, somewhere(draw, path, "penalty_factor" not in options), alone):
        assert violations(X, y, result, **options).max() <= 1e-6
    assert_coherent(draw, path)
    assert_predicts(draw, path, X, options.get("offset"))


@pytest.mark.cases(100)
def test_likelihoods(draw):
    n, p, family = draw.size(4, 130), draw.size(most=33), draw.pick(*FAMILIES)
    X, y = draw.regression(n, p, family, decades=4)
    options = lasso_options(draw, n, p, least_factor=0.1, positive=4)
    if family == "multinomial" and "offset" in options:
        options["offset"] = draw.rng.normal(size=(n, len(set(y))))
    if family == "cox":
        options |= draw.some(ties="breslow", strata=draw.rng.integers(3, size=n))
    path = fit_path(draw.matrix(X), draw.array(y), family, **draw.options(options), **draw.grid())
    for result in (path, somewhere(draw, path, "penalty_factor" not in options)):
        assert violations(X, y, result, family, **options).max() <= 1e-6
    assert_coherent(draw, path)
    assert_predicts(draw, path, X, options.get("offset"))


@pytest.mark.cases(70)
def test_groups_and_targets(draw):
    from relatives.test_groups import violation

    n, p = draw.size(4, 130), draw.size(most=33)
    family = draw.pick(*FAMILIES, *["gaussian"] * 5)
    X, y = draw.regression(n, p, family, decades=4)
    if family == "gaussian" and draw.chance(0.5):
        y = np.column_stack([y, draw.rng.permutation(y), 0 * y])[:, : draw.pick(2, 3)]
    groups = draw.rng.integers(draw.size(most=p), size=p)
    options = draw.basic_options(n, positive=4) | draw.some(
        l1_ratio=draw.pick(0.01, 0.5), penalty_factor=draw.penalty_factor(p, 0.1)[groups]
    )
    given = draw.options({**options, "feature_groups": groups})
    path = sp.lasso_path(draw.matrix(X), draw.array(y), family=family, **given, **draw.grid())
    assert violation(X, y, path, family, groups, **options) <= 1e-6
    assert_coherent(draw, path)
    assert_predicts(draw, path, X)
