"""Whole LARS paths, and forward stagewise in small steps."""

from functools import partial

import numpy as np

from benchmarks.harness.data import data_file, regression, standardized
from benchmarks.harness.suite import Answer, Contestant, RTrial, Suite, Task, Trial
from benchmarks.penalized.contestants import standardized_answer
from benchmarks.penalized.optimality import kkt_violation

_STEP, _N_STEPS = 1e-3, 2000


def _diabetes():
    table = np.loadtxt(data_file("diabetes.csv"), delimiter=",", skiprows=1)
    with data_file("diabetes.csv").open() as file:
        place = file.readline().strip().replace('"', "").split(",").index("y")
    return np.delete(table, place, axis=1), table[:, place].copy()


def _task(data, *shape: int, **correlation: float) -> Task:
    X, y = data(*shape, **correlation)
    return {"X": X, "y": y, "family": "gaussian", "l1_ratio": 1.0}


def _centred(task: Task):
    return standardized(task["X"])[0], task["y"] - task["y"].mean()


def _ours(task: Task) -> Trial:
    import shrinkpath as sp

    def read(path) -> Answer:
        return standardized_answer(task["X"], path.coef, path.intercept) | {"lambdas": path.lambdas}

    return Trial(partial(sp.lars_path, task["X"], task["y"]), read)


def _sklearn(task: Task) -> Trial:
    from sklearn.linear_model import lars_path

    Z, y = _centred(task)
    gram = "auto" if Z.shape[0] > Z.shape[1] else None

    def read(result) -> Answer:
        return {"lambdas": result[0], "coef": result[2].T, "intercept": task["y"].mean()}

    return Trial(partial(lars_path, Z, y, method="lasso", Gram=gram, max_iter=100_000), read)


def _r_lars(task: Task) -> RTrial:
    run = "lars(X, y, normalize = FALSE, use.Gram = nrow(X) > ncol(X))"
    read = "list(coef = result$beta, intercept = mean(y), lambdas = c(result$lambda, 0) / nrow(X))"
    return RTrial({"X": standardized(task["X"])[0], "y": task["y"]}, run, read)


def _knot_violation(task: Task, answer: Answer) -> float:
    """Over the knots above 1e-6 of the first, since the violation is relative to λ."""
    lambdas, coef = answer["lambdas"], answer["coef"]
    coef = np.where(np.abs(coef) < 1e-14 * np.abs(coef).max(), 0, coef)  # rounding at a drop
    kept = lambdas > 1e-6 * lambdas[0]
    intercept = np.broadcast_to(answer["intercept"], lambdas.shape)[kept]
    knots = task | {"lambdas": lambdas[kept]}
    return kkt_violation(knots, {"coef": coef[kept], "intercept": intercept})


def _our_steps(task: Task) -> Trial:
    import shrinkpath as sp

    run = partial(sp.stagewise_path, task["X"], task["y"], step=_STEP, n_steps=_N_STEPS)
    return Trial(run, lambda path: {"coef": path[-1].coef * task["X"].std(axis=0)})


def _step_through_residuals(Z, y):
    residual, coef = y.copy(), np.zeros(Z.shape[1])
    for _ in range(_N_STEPS):
        correlation = residual @ Z
        j = np.argmax(np.abs(correlation))
        change = np.copysign(_STEP, correlation[j])
        coef[j] += change
        residual -= change * Z[:, j]
    return coef


def _numpy_steps(task: Task) -> Trial:
    return Trial(partial(_step_through_residuals, *_centred(task)), lambda coef: {"coef": coef})


def _largest_correlation(task: Task, answer: Answer) -> float:
    Z, y = _centred(task)
    return float(np.abs((y - Z @ answer["coef"]) @ Z).max() / np.abs(y @ Z).max())


SUITES = [
    Suite(
        "lars",
        "The LARS lasso, every knot",
        {
            "diabetes 442x10": partial(_task, _diabetes),
            "independent 200x20000": partial(_task, regression, 200, 20000),
            "AR 5000x300": partial(_task, regression, 5000, 300, autocorrelation=0.7),
            "equicorrelated 2000x500": partial(_task, regression, 2000, 500, equicorrelation=0.5),
        },
        [
            Contestant("shrinkpath", "shrinkpath", _ours),
            Contestant("scikit-learn", "sklearn", _sklearn),
            Contestant("R lars", "R:lars", _r_lars),
        ],
        _knot_violation,
    ),
    Suite(
        "stagewise",
        f"Forward stagewise, {_N_STEPS} steps",
        {f"independent 1000x{p}": partial(_task, regression, 1000, p) for p in (100, 2000)},
        [
            Contestant("shrinkpath", "shrinkpath", _our_steps),
            Contestant("NumPy loop", "numpy", _numpy_steps),
        ],
        _largest_correlation,
        error_name="largest correlation left",
    ),
]
