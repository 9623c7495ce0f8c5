"""Gaussian lasso and elastic-net paths, and their cross-validation."""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.harness.data import design, real, regression, signal, sparse_design, standardized
from benchmarks.harness.suite import Answer, Contestant, Suite, Task, Trial
from benchmarks.penalized.contestants import CV_CONTESTANTS, OURS, PATH_CONTESTANTS, ours
from benchmarks.penalized.optimality import kkt_violation, make_task


def _real(name: str, target: int = 0):
    X, y = real(name)
    return X, y if y.ndim == 1 else y[:, target]


DATA = {
    "independent 200x20000": partial(regression, 200, 20000),
    "equicorrelated 200x20000": partial(regression, 200, 20000, equicorrelation=0.5),
    "riboflavin 71x4088": partial(_real, "riboflavin"),
    "wheat 599x1279": partial(_real, "wheat"),
    "gasoline 60x401": partial(_real, "gasoline"),
    "equicorrelated 5000x500": partial(regression, 5000, 500, equicorrelation=0.9),
    "AR 1000x20000": partial(regression, 1000, 20000, autocorrelation=0.7),
    "AR 2000x1000": partial(regression, 2000, 1000, autocorrelation=0.7),
    "mice 1814x10346": partial(_real, "mice"),
    "meats 215x100": partial(_real, "meats", 1),
    "independent 50000x200": partial(regression, 50000, 200),
}


def _transformed(n: int, p: int, transform):
    X = transform(design(n, p, autocorrelation=0.8))
    return X, signal(X, 50) + np.random.default_rng(2).standard_normal(n)


def _sparse(n: int, p: int, density: float):
    X = sparse_design(n, p, density)
    return X, signal(X) + np.random.default_rng(2).standard_normal(n)


OTHER_DATA = {
    "tiny 50x5": partial(regression, 50, 5),
    "AR 120x900": partial(regression, 120, 900, autocorrelation=0.5),
    "independent 90x100000": partial(regression, 90, 100000),
    "AR 800x800": partial(regression, 800, 800, autocorrelation=0.5),
    "independent 1500x6000": partial(regression, 1500, 6000),
    "log-normal 500x5000": partial(_transformed, 500, 5000, lambda X: np.exp(2 * X)),
    "binary 700x8000": partial(_transformed, 700, 8000, lambda X: (X > 1).astype(float)),
    "AR 12000x800": partial(regression, 12000, 800, autocorrelation=0.5),
    "AR 300000x25": partial(regression, 300000, 25, autocorrelation=0.5),
    "sparse 100000x300": partial(_sparse, 100000, 300, 0.04),
    "sparse 50000x2500": partial(_sparse, 50000, 2500, 0.005),
}


def _cases(*parts: str, l1_ratio: float = 1.0, data=DATA):
    """The data sets whose names hold one of the parts."""

    def task(name: str) -> Task:
        return make_task(*data[name](), l1_ratio=l1_ratio)

    suffix = "" if l1_ratio == 1 else f", l1_ratio {l1_ratio}"
    names = [name for name in data if any(part in name for part in parts)]
    return {name + suffix: partial(task, name) for name in names}


def _syrk(task: Task) -> Trial:
    from scipy.linalg.blas import dsyrk

    Z = standardized(task["X"])[0]
    return Trial(lambda: dsyrk(1.0, Z, trans=1), lambda gram: {})


def _copy(task: Task) -> Trial:
    return Trial(task["X"].copy, lambda copy: {})


def _violation_if_any(task: Task, answer: Answer) -> float:
    return kkt_violation(task, answer) if answer else np.nan


_WIDE = "independent 200x20000"
_NET = (_WIDE, "riboflavin", "wheat", "gasoline", "5000x500", "2000x1000")
_OURS_CV = CV_CONTESTANTS[0]

SUITES = [
    Suite("lasso", "Lasso path", _cases(""), PATH_CONTESTANTS, kkt_violation),
    Suite(
        "shapes",
        "Lasso and elastic-net paths on other shapes",
        _cases("", data=OTHER_DATA)
        | _cases("x900", "x6000", "x8000", l1_ratio=0.5, data=OTHER_DATA)
        | _cases("x900", "x6000", "x8000", l1_ratio=0.1, data=OTHER_DATA),
        PATH_CONTESTANTS[:5],
        kkt_violation,
    ),
    Suite(
        "elastic-net",
        "Elastic-net path",
        _cases(*_NET, l1_ratio=0.5) | _cases(*_NET, l1_ratio=0.1),
        PATH_CONTESTANTS,
        kkt_violation,
    ),
    Suite(
        "cv",
        "Lasso with 10-fold cross-validation",
        _cases(_WIDE, "riboflavin", "wheat", "5000x500", "50000x200"),
        CV_CONTESTANTS,
        kkt_violation,
        error_name="KKT violation of the chosen fit",
    ),
    Suite(
        "layout",
        "Raw C-order input against standardized Fortran-order input",
        _cases(_WIDE, "riboflavin", "5000x500", "1000x20000", "50000x200"),
        [
            replace(OURS, name="prepared", prepare=partial(ours, prepared=True)),
            replace(OURS, name="raw"),
        ],
        kkt_violation,
        lead_name="raw / prepared",
    ),
    Suite(
        "threads",
        "Cross-validation on two threads",
        _cases(_WIDE, "wheat", "2000x1000", "50000x200"),
        [replace(_OURS_CV, name="two threads", threads=2), replace(_OURS_CV, name="one thread")],
        kkt_violation,
        error_name="KKT violation of the chosen fit",
        lead_name="speed-up",
    ),
    Suite(
        "syrk",
        "A tall path against forming XᵀX alone",
        _cases("50000x200"),
        [OURS, Contestant("syrk", "scipy", _syrk)],
        _violation_if_any,
        lead_name="syrk / path",
    ),
    Suite(
        "memory",
        "Memory of a lasso path",
        _cases("1000x20000", "mice"),
        [OURS, Contestant("a copy of X", "numpy", _copy)],
        _violation_if_any,
        lead_name="X / path",
        compares_memory=True,
    ),
]
