import numpy as np
import pytest
from scipy import sparse

import shrinkpath as sp


def data(rng, n, p):
    X = rng.standard_normal((n, p)) * (rng.random((n, p)) < 0.4) * rng.uniform(0.5, 2, p)
    return X, X[:, :4].sum(axis=1) + rng.standard_normal(n)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("shape", [(50, 8), (30, 150)])
def test_steps_equal_a_loop_over_residuals(rng, shape, form, standardize):
    X, y = data(rng, *shape)
    w = rng.dirichlet(np.full(len(y), 5))
    path = sp.stagewise_path(form(X), y, step=0.02, standardize=standardize, sample_weight=w)
    scale = np.sqrt(w @ (X - w @ X) ** 2) if standardize else 1.0
    Z, r, beta = (X - w @ X) / scale, y - w @ y, np.zeros(shape[1])
    for i, (coef, fitted) in enumerate(zip(path.coef, path.predict(form(X)).T, strict=True)):
        np.testing.assert_allclose(coef * scale, beta, atol=1e-12)
        np.testing.assert_allclose(fitted, y - r, atol=1e-11)
        error, c = w @ r**2, (w * r) @ Z
        assert path.deviance_ratio[i] == pytest.approx(1 - error / (w @ (y - w @ y) ** 2))
        j = np.argmax(np.abs(c))
        beta[j] += 0.02 * np.sign(c[j])
        r = r - 0.02 * np.sign(c[j]) * Z[:, j]
    assert w @ r**2 >= error and "oscillate" in path.stop_reason
    np.testing.assert_array_equal(path.coef_sparse.toarray(), path.coef)
    np.testing.assert_array_equal(path.n_nonzero, np.count_nonzero(path.coef, axis=1))
    np.testing.assert_allclose(path.l1_norm, np.abs(path.coef * scale).sum(axis=1), atol=1e-11)


def test_small_steps_approach_the_lars_limit(rng):
    X, y = data(rng, 40, 12)
    limit = sp.lars_path(X, y, method="stagewise").at(fraction=0.8)
    for step in (1e-2, 1e-4, 4e-6):
        path = sp.stagewise_path(X, y, step=step)
        fit = path.at(l1_norm=limit.l1_norm)
        assert fit.l1_norm == pytest.approx(limit.l1_norm, rel=1e-8)
        assert np.abs(fit.coef - limit.coef).max() < 5 * step
        assert fit.deviance_ratio == pytest.approx(1 - fit.score(X, y) / y.var(), abs=1e-9)
    assert len(path) > 1e6


def test_the_default_step_follows_the_scale(rng):
    X, y = data(rng, 40, 6)
    plain, scaled = sp.stagewise_path(X, y), sp.stagewise_path(X * 1e5, y * 1e-9)
    np.testing.assert_allclose(scaled.coef * 1e14, plain.coef, rtol=1e-9)
    np.testing.assert_allclose(plain[-1].coef, sp.lasso(X, y, 0).coef, atol=0.01)
    assert 0 < sp.information_criterion(plain, "cp").best.df <= 6


def test_folds_equal_refits(rng):
    X, y = data(rng, 60, 20)
    labels, path = np.arange(60) % 3, sp.stagewise_path(X, y, step=0.03)
    for k, scores in enumerate(sp.cross_validate(path, folds=labels).fold_scores):
        refit = sp.stagewise_path(X[labels != k], y[labels != k], step=0.03)
        errors = ((refit.predict(X[labels == k]).T - y[labels == k]) ** 2).mean(axis=1)
        np.testing.assert_allclose(scores, errors[np.arange(len(path)).clip(max=len(refit) - 1)])


def test_places_on_a_path_of_steps(rng):
    from matplotlib.figure import Figure

    path = sp.stagewise_path(*data(rng, 40, 6), n_steps=1500)
    assert path.lambdas is None and len(path) == 1501
    np.testing.assert_array_equal(path.at(step=70).coef, path.coef[70])
    assert path.at(n_nonzero=2).df == 2
    assert path.plot(ax=Figure().subplots()).get_xlabel() == "step"
    with pytest.raises(ValueError, match="no lam"):
        path.at(0.1)


@pytest.mark.parametrize("standardize", [True, False])
def test_the_default_step_is_the_same_for_a_wide_sparse_x(rng, standardize):
    X, y = data(rng, 30, 150)
    dense, thin = (
        sp.stagewise_path(form(abs(X)), y, n_steps=3, standardize=standardize).step
        for form in (np.asarray, sparse.csc_array)
    )
    assert thin == pytest.approx(dense, rel=1e-12)
