"""Changing the import gives the same attributes, once scikit-learn is made to converge."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.metrics import d2_tweedie_score
from sklearn.model_selection import KFold, LeaveOneOut, ShuffleSplit

import shrinkpath as sp
from shrinkpath import estimators

RNG = np.random.default_rng(1)
X = RNG.normal(size=(53, 8)) * RNG.uniform(0.5, 3, 8) + 1
Y = X[:, :3] @ [1.0, -0.7, 0.3] + 2 * RNG.normal(size=53)
TARGETS = np.column_stack([Y, X[:, 4] + 0.1 * RNG.normal(size=53)])
W = RNG.uniform(0.2, 3, 53)
ALPHAS = [30.0, 0.01, 300.0, 3.0, 10.0]
SOLVER_DETAILS = {"n_iter_", "dual_gap_", "solver_"}


def assert_close(found, expected, name):
    if isinstance(expected, list) and np.ndim(expected[0] if expected else 0):
        for pair in zip(found, expected, strict=True):
            assert_close(*pair, name)
    else:
        assert np.shape(found) == np.shape(expected), name
        assert_allclose(found, expected, rtol=1e-6, atol=1e-7, err_msg=name)


def compare(name, options, X, y, **fit):
    ours = getattr(estimators, name)(**options).fit(X, y, **fit)
    theirs = getattr(linear_model, name)(**options)
    if "tol" in theirs.get_params():
        theirs.set_params(tol=1e-12, max_iter=100_000)
    theirs.fit(X, y, **fit)
    for attribute, expected in vars(theirs).items():
        if attribute.endswith("_") and not attribute.startswith("_"):
            found = getattr(ours, attribute)
            if attribute not in SOLVER_DETAILS:
                assert_close(found, expected, attribute)
    assert_close(ours.predict(X), theirs.predict(X), "predict")


@pytest.mark.parametrize("weights", [None, W], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("name", "options", "y"),
    [
        ("Ridge", {}, Y),
        ("Ridge", {}, Y[:, None]),
        ("Ridge", {"alpha": np.array([50.0, 2.0])}, TARGETS),
        ("Ridge", {"alpha": 20, "positive": True}, TARGETS),
        ("RidgeCV", {"alphas": ALPHAS, "store_cv_results": True}, Y),
        ("RidgeCV", {"alphas": ALPHAS, "store_cv_results": True}, Y[:, None]),
        ("RidgeCV", {"alphas": ALPHAS, "store_cv_results": True, "scoring": "r2"}, TARGETS),
        ("RidgeCV", {"alphas": ALPHAS, "alpha_per_target": True}, TARGETS),
        ("RidgeCV", {"alphas": ALPHAS, "alpha_per_target": True, "scoring": "r2"}, TARGETS),
        ("RidgeCV", {"alphas": ALPHAS, "cv": 4}, Y),
        ("RidgeCV", {"alphas": ALPHAS, "cv": 4, "fit_intercept": False}, TARGETS),
        ("RidgeCV", {"alphas": ALPHAS, "cv": 3, "scoring": "neg_mean_absolute_error"}, Y),
        ("RidgeCV", {"alphas": 2.0}, Y),
        ("Lasso", {"alpha": 0.3, "selection": "random", "random_state": 0}, Y),
        ("Lasso", {"alpha": 0.3}, Y[:, None]),
        ("ElasticNet", {"alpha": 0.2, "positive": True, "fit_intercept": False}, TARGETS),
        ("LassoCV", {}, Y),
        ("LassoCV", {"alphas": 20, "eps": 0.01, "positive": True, "n_jobs": -1}, Y),
        ("LassoCV", {"alphas": [0.1, 1, 0.5], "cv": ShuffleSplit(3, random_state=0)}, Y),
        ("ElasticNetCV", {"alphas": 15, "fit_intercept": False}, Y),
        ("ElasticNetCV", {"alphas": 15, "l1_ratio": [0.1, 0.9, 1]}, Y),
        ("ElasticNetCV", {"alphas": [0.1, 1, 0.5], "l1_ratio": [0.1, 1]}, Y),
    ],
)
def test_the_same_attributes(name, options, y, weights):
    compare(name, options, X, y, sample_weight=weights)


@pytest.mark.parametrize(
    ("name", "options", "y"),
    [
        ("Lars", {"n_nonzero_coefs": 4}, Y),
        ("Lars", {"n_nonzero_coefs": 2, "fit_intercept": False}, TARGETS),
        ("LassoLars", {"alpha": 0.1}, Y),
        ("LassoLars", {"alpha": 0.0}, Y[:, None]),
        ("LassoLars", {"alpha": 0.1, "positive": True}, TARGETS),
        ("LassoLars", {"alpha": 0.1, "fit_path": False}, Y),
        ("LassoLars", {"alpha": 0.01, "max_iter": 2}, Y),
        ("LassoLars", {"alpha": 100.0}, Y),
        ("LassoLarsCV", {}, Y),
        ("LassoLarsCV", {"cv": 3, "max_n_alphas": 10}, Y),
        ("LassoLarsIC", {}, Y),
        ("LassoLarsIC", {"criterion": "bic", "noise_variance": 3.0, "fit_intercept": False}, Y),
    ],
)
def test_the_same_attributes_of_lars(name, options, y):
    compare(name, options, X, y)


def test_lasso_lars_has_the_added_options_of_lasso():
    for factor in (None, [0, 1, 1, 1, 2, 2, np.inf, 1]):
        options = {"alpha": 0.2, "standardize": True, "penalty_factor": factor}
        expected = estimators.Lasso(**options).fit(X, Y, W).coef_
        assert_allclose(estimators.LassoLars(**options).fit(X, Y, sample_weight=W).coef_, expected)


@pytest.mark.parametrize("name", ["Ridge", "RidgeCV", "Lasso", "LassoCV"])
def test_sparse_input(name):
    compare(name, {}, sparse.csr_matrix(X * (X > 1)), Y)


@pytest.mark.filterwarnings("ignore:'C' was deprecated")  # scikit-learn 1.9 has only C.
@pytest.mark.parametrize("y", [Y > 1, np.digitize(Y, [-1, 2])], ids=["two", "three"])
def test_logistic_net_is_logistic_regression(y):
    shared = {"l1_ratio": 0.0, "class_weight": "balanced"}
    ours = estimators.LogisticNet(alpha=0.1, standardize=False, **shared).fit(X, y)
    theirs = linear_model.LogisticRegression(
        C=1 / (0.1 * len(X)), solver="newton-cholesky", tol=1e-12, **shared
    ).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


def test_glmnet_is_poisson_regressor():
    counts = np.round(np.exp(Y / 4))
    ours = estimators.GLMNet(0.1, l1_ratio=0.0, family="poisson", standardize=False)
    ours.fit(X, counts, W)
    theirs = linear_model.PoissonRegressor(alpha=0.1, solver="newton-cholesky", tol=1e-12)
    theirs.fit(X, counts, W)
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-5)
    assert_allclose(ours.score(X, counts), theirs.score(X, counts), rtol=1e-5)


def test_glmnet_takes_offsets_and_survival_times():
    counts, offset = np.round(W * np.exp(Y / 4)), np.log(W)
    model = estimators.GLMNet(family="poisson").fit(X, counts, offset=offset)
    mean = model.result_.predict(X, offset=offset)
    assert_allclose(model.score(X, counts, offset=offset), d2_tweedie_score(counts, mean, power=1))
    with pytest.raises(ValueError, match="offset is required"):
        model.predict(X)
    survival = np.column_stack([np.exp(-Y), W > 0.5])
    cox = estimators.GLMNetCV(family="cox", alphas=10, scoring="cindex").fit(X, survival)
    assert cox.score(X, survival) == cox.result_.score(X, survival, "cindex") > 0.6


@pytest.mark.parametrize(
    ("model", "method", "y"),
    [
        (estimators.LassoCV(), sp.lasso_path, Y),
        (estimators.GLMNetCV(), sp.lasso_path, Y),
        (estimators.LogisticNetCV(), sp.lasso_path, Y > 1),
        (estimators.RidgeCV(np.geomspace(0.1, 1e4, 30)), sp.ridge_path, Y),
    ],
)
def test_the_added_options(model, method, y):
    options = {"standardize": True, "penalty_factor": [0, 1, 1, 1, 2, 2, np.inf, 1]}
    folds = KFold(4)
    model.set_params(rule="one_se", cv=folds, **options)
    if method is sp.ridge_path:
        model.set_params(scoring="neg_mean_squared_error")
    model.fit(X[:52], y[:52])
    if y.dtype == bool:
        options["family"] = "binomial"
    grid = getattr(model, "alphas_", model.alphas)
    cv = sp.cross_validate(method(X[:52], y[:52], lambdas=grid, **options), folds=folds)
    assert model.alpha_ == cv.one_se.lam > cv.best.lam
    assert_allclose(model.coef_.ravel(), cv.one_se.coef, atol=1e-6)


def test_fused_lasso_wraps_the_function():
    options = {"sparsity": 0.5, "graph": [[0, 1], [1, 5], [5, 6]]}
    fit = sp.fused_lasso(Y, 20.0, X=X, sample_weight=W, **options)
    assert_allclose(estimators.FusedLasso(20.0, **options).fit(X, Y, W).predict(X), fit.predict(X))


def test_a_score_without_weights_is_reported():
    with pytest.warns(UserWarning, match="not weighted"):
        estimators.RidgeCV(cv=3, scoring="neg_max_error").fit(X, Y, W)


def test_folds_without_r_squared_use_the_squared_error():
    by_folds = estimators.RidgeCV(ALPHAS, cv=LeaveOneOut()).fit(X, Y)
    assert_allclose(by_folds.best_score_, estimators.RidgeCV(ALPHAS).fit(X, Y).best_score_)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (estimators.Lasso(alpha=-1), "alpha must be at least 0"),
        (estimators.Ridge(alpha=[1, 2, 3]), "alpha must have one value per target"),
        (estimators.LassoCV(alphas=[1, -1]), "alphas must not be negative"),
        (estimators.LassoCV(rule="1se"), "rule must be one of"),
        (estimators.RidgeCV(cv=3, store_cv_results=True), "incompatible"),
        (estimators.GLMNet(family="binomial"), "use LogisticNet"),
    ],
)
def test_errors_use_the_names_of_the_estimator(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y)
