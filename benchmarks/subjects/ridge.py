"""Ridge tuned by leave-one-out over 100 λ."""

from functools import partial

import numpy as np

from benchmarks.harness.data import design, real, regression, standardized
from benchmarks.harness.suite import Answer, Contestant, Suite, Task, Trial


def _task(make, *arguments, **options) -> Task:
    X, y = make(*arguments, **options)
    return {"X": X, "y": y, "lambdas": len(X) * np.geomspace(1e3, 1e-4, 100)}


def _many_targets(n: int, p: int, n_targets: int):
    rng, X = np.random.default_rng(1), design(n, p, autocorrelation=0.7)
    coef = rng.standard_normal((p, n_targets)) * np.geomspace(0.1, 3, n_targets) / np.sqrt(p)
    return X, X @ coef + rng.standard_normal((n, n_targets))


def ours(task: Task) -> Trial:
    import shrinkpath as sp

    def run():
        path = sp.ridge_path(task["X"], task["y"], lambdas=task["lambdas"])
        best = sp.loo(path, per_target=True).best
        return best.coef, best.lam

    sd = standardized(task["X"])[1]
    return Trial(run, lambda result: {"coef": (result[0].T * sd).T, "lambda": result[1]})


def sklearn(task: Task) -> Trial:
    from sklearn.linear_model import RidgeCV

    model = RidgeCV(task["lambdas"], alpha_per_target=task["y"].ndim == 2)
    run = partial(model.fit, standardized(task["X"])[0], task["y"])
    return Trial(run, lambda fit: {"coef": fit.coef_.T, "lambda": fit.alpha_})


def himalaya(task: Task) -> Trial:
    """It has no leave-one-out, so it does its default of 5 folds."""
    from himalaya.kernel_ridge import KernelRidgeCV
    from himalaya.ridge import RidgeCV

    Z, y = standardized(task["X"])[0], task["y"] - task["y"].mean(axis=0)
    is_wide = Z.shape[0] < Z.shape[1]

    def read(fit) -> Answer:
        return {"coef": Z.T @ fit.dual_coef_ if is_wide else fit.coef_, "lambda": fit.best_alphas_}

    model = (KernelRidgeCV if is_wide else RidgeCV)(task["lambdas"])
    return Trial(partial(model.fit, Z, y), read)


def gradient(task: Task, answer: Answer) -> float:
    """The largest gradient at the chosen λ, over the sd of its feature and target."""
    Z, y, coef = standardized(task["X"])[0], task["y"], answer["coef"]
    slope = Z.T @ (y - y.mean(axis=0) - Z @ coef) - answer["lambda"] * coef
    return np.abs(slope / (len(Z) * y.std(axis=0))).max()


SUITES = [
    Suite(
        "ridge",
        "Ridge with leave-one-out",
        {
            "AR 20000x300": partial(_task, regression, 20000, 300, autocorrelation=0.7),
            "independent 100000x50": partial(_task, regression, 100_000, 50),
            "california 20433x8": partial(_task, real, "california"),
            "independent 200x20000": partial(_task, regression, 200, 20000),
            "AR 500x20000": partial(_task, regression, 500, 20000, autocorrelation=0.7),
            "AR 1000x5000": partial(_task, regression, 1000, 5000, autocorrelation=0.7),
            "riboflavin 71x4088": partial(_task, real, "riboflavin"),
            "mice 1814x10346": partial(_task, real, "mice"),
            "AR 2000x200, 1000 targets": partial(_task, _many_targets, 2000, 200, 1000),
            "AR 500x3000, 2000 targets": partial(_task, _many_targets, 500, 3000, 2000),
            "fMRI digits 100x784, 3092 targets": partial(_task, real, "fmri_digits69"),
        },
        [
            Contestant("shrinkpath", "shrinkpath", ours),
            Contestant("scikit-learn RidgeCV", "sklearn", sklearn),
            Contestant("himalaya, 5 folds", "himalaya", himalaya, lambda task: task["y"].ndim == 2),
        ],
        gradient,
        error_name="relative gradient of the chosen fit",
    )
]
