"""Least squares on data whose cross-products lose the answer, so that the fit ends by QR."""

from functools import partial

import numpy as np
from scipy import optimize

from benchmarks.harness.suite import Answer, Contestant, Suite, Task, Trial


def _quartic(n: int, n_others: int) -> Task:
    rng = np.random.default_rng(0)
    year, others = rng.uniform(1990, 2020, n), rng.normal(size=(n, n_others))
    t, powers = (year - 2005) / 15, np.arange(1, 5)
    y = 8 * t**4 - 8 * t**2 + t + rng.normal(size=n) / 2
    sound = np.column_stack([t[:, None] ** powers, others, np.ones(n)])
    least = np.linalg.lstsq(sound, y)[1][0]
    X = np.column_stack([year[:, None] ** powers, others])
    return {"X": X, "y": y, "positive": False, "least": least}


def _weights_that_sum_to_one(n: int, p: int) -> Task:
    rng = np.random.default_rng(0)
    returns = 0.01 * rng.normal(size=(n, p))
    index = returns[:, :20].mean(axis=1) + 0.005 * rng.normal(size=n)
    X, y = np.vstack([returns, np.full(p, 1e7)]), np.append(index, 1e7)
    return {"X": X, "y": y, "positive": True, "least": optimize.nnls(X, y)[1] ** 2}


def _ours(task: Task) -> Trial:
    import shrinkpath as sp

    options = {"bounds": (0, None), "fit_intercept": False} if task["positive"] else {}
    run = partial(sp.lasso, task["X"], task["y"], 0, **options)
    return Trial(run, lambda fit: {"fitted": fit.predict(task["X"])})


def _scikit_learn(task: Task) -> Trial:
    from sklearn.linear_model import LinearRegression

    model = LinearRegression(positive=task["positive"], fit_intercept=not task["positive"])
    run = partial(model.fit, task["X"], task["y"])
    return Trial(run, lambda fit: {"fitted": fit.predict(task["X"])})


def _excess(task: Task, answer: Answer) -> float:
    return abs(float(np.sum((task["y"] - answer["fitted"]) ** 2)) / task["least"] - 1)


SUITES = [
    Suite(
        "collinear",
        "Least squares that needs QR",
        {
            "quartic in the year 500x4": partial(_quartic, 500, 0),
            "quartic and noise 20000x54": partial(_quartic, 20000, 50),
            "non-negative, one heavy row 251x60": partial(_weights_that_sum_to_one, 250, 60),
        },
        [
            Contestant("shrinkpath", "shrinkpath", _ours),
            Contestant("scikit-learn LinearRegression", "sklearn", _scikit_learn),
        ],
        _excess,
        error_name="relative error in the residual sum of squares",
    )
]
