"""Generalized linear models with a ridge penalty alone."""

from functools import partial

import numpy as np
from scipy import sparse, special

from benchmarks.harness.data import design, real, signal, standardized
from benchmarks.harness.suite import Answer, Contestant, Suite, Task, Trial
from benchmarks.penalized.contestants import OURS, adelie, glmnet
from benchmarks.penalized.optimality import residual_of


def _response(family: str, X):
    rng = np.random.default_rng(2)
    eta = signal(X)
    y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, special.expit(2 * eta))
    return y.astype(float)


def _one_lambda(X, y, family: str = "binomial") -> Task:
    """scikit-learn's default, C = 1, on X as it is."""
    return {"X": X, "y": y, "family": family, "lambdas": np.array([1 / len(y)])}


def _text(scaling: str) -> Task:
    X, y = real("imdb")
    if scaling == "standardized":
        X = standardized(X)[0]
    if scaling == "tf-idf":
        X = X @ sparse.diags(1 + np.log((1 + len(y)) / (1 + np.diff(X.indptr))))
        X = sparse.diags(1 / np.sqrt(np.ravel(X.power(2).sum(axis=1)))) @ X
    return _one_lambda(sparse.csr_matrix(X), y)


def _topics(n_classes: int) -> Task:
    """Real word counts, with simulated classes."""
    X = real("imdb")[0]
    rng = np.random.default_rng(0)
    shape = X.shape[1], n_classes
    coef = rng.normal(size=shape) * (rng.random(shape) < 0.05)
    eta = X @ (coef / np.sqrt(300 + np.diff(X.indptr))[:, None])
    eta = 3 * (eta - eta.mean(axis=0)) / eta.std(axis=0)
    return _one_lambda(X.tocsr(), (eta + rng.gumbel(size=eta.shape)).argmax(axis=1), "multinomial")


def _tall(n: int, p: int, **correlation: float) -> Task:
    X = design(n, p, **correlation)
    return _one_lambda(X, _response("binomial", X))


def _digits() -> Task:
    X, y = real("zip")
    return _one_lambda(X, (y > 4).astype(float))


def _path(family: str, X, y) -> Task:
    """On the grid of glmnet, which starts where an l1_ratio of 0.001 would."""
    largest = np.abs(standardized(X)[0].T @ (y - y.mean())).max() / len(y)
    lambdas = 1000 * largest * np.geomspace(1, 0.01, 100)
    return {"X": X, "y": y, "family": family, "l1_ratio": 0.0, "lambdas": lambdas}


def _wide(family: str, n: int, p: int, **correlation: float) -> Task:
    X = design(n, p, **correlation)
    return _path(family, X, _response(family, X))


def _ours(task: Task) -> Trial:
    import shrinkpath as sp

    options = {"family": task["family"], "l1_ratio": 0, "standardize": False}
    run = partial(sp.lasso, task["X"], task["y"], task["lambdas"][0], **options)
    return Trial(run, lambda fit: {"coef": fit.coef[None], "intercept": np.array([fit.intercept])})


def _sklearn(task: Task) -> Trial:
    from sklearn.linear_model import LogisticRegression

    def read(model) -> Answer:
        return {"coef": np.squeeze(model.coef_.T)[None], "intercept": np.squeeze(model.intercept_)}

    return Trial(partial(LogisticRegression().fit, task["X"], task["y"]), read)


def _error(task: Task, answer: Answer) -> float:
    """The gradient's length over λ bounds the error in β. This is that bound over β's length."""
    Z = standardized(task["X"])[0] if "l1_ratio" in task else task["X"]
    if len(answer["coef"]) != len(task["lambdas"]):
        return np.inf  # The contestant gave up along the way.
    coef = np.moveaxis(answer["coef"], 0, 1)
    n, p = Z.shape
    eta = (Z @ coef.reshape(p, -1)).reshape(n, *coef.shape[1:]) + answer["intercept"]
    residual = residual_of(task["family"], task["y"], eta)
    lambdas = task["lambdas"].reshape(-1, *[1] * (coef.ndim - 2))
    error = (Z.T @ residual.reshape(n, -1)).reshape(coef.shape) / (n * lambdas) - coef
    axes = (0, *range(2, coef.ndim))
    return np.sqrt(np.sum(error**2, axes) / np.sum(coef**2, axes)).max()


_ERROR_NAME = "bound on the relative error of the coefficients"
SUITES = [
    Suite(
        "ridge-glm",
        "Logistic regression with a ridge, at one λ",
        {
            "imdb 5000x71726, counts": partial(_text, "counts"),
            "imdb 5000x71726, tf-idf": partial(_text, "tf-idf"),
            "imdb 5000x71726, standardized": partial(_text, "standardized"),
            "imdb 5000x71726, 10 classes": partial(_topics, 10),
            "20000x200, equicorrelation 0.5": partial(_tall, 20000, 200, equicorrelation=0.5),
            "20000x200, AR(0.9)": partial(_tall, 20000, 200, autocorrelation=0.9),
            "20000x200, AR(0.5)": partial(_tall, 20000, 200, autocorrelation=0.5),
            "zip 9298x256, two classes": _digits,
        },
        [
            Contestant("shrinkpath", "shrinkpath", _ours),
            Contestant("scikit-learn", "sklearn", _sklearn),
        ],
        _error,
        error_name=_ERROR_NAME,
    ),
    Suite(
        "ridge-glm-path",
        "GLM paths with a ridge",
        {
            "logistic leukemia 72x7129": lambda: _path("binomial", *real("leukemia")),
            "logistic 500x10000": partial(_wide, "binomial", 500, 10000, autocorrelation=0.5),
            "logistic 1000x10000, equicorrelation 0.5": partial(
                _wide, "binomial", 1000, 10000, equicorrelation=0.5
            ),
            "Poisson 500x5000": partial(_wide, "poisson", 500, 5000, autocorrelation=0.5),
        },
        [OURS, Contestant("glmnet", "R:glmnet", glmnet), Contestant("adelie", "adelie", adelie)],
        _error,
        error_name=_ERROR_NAME,
    ),
]
