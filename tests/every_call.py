"""A small call of every kind that reaches native code. Each returns an array to compare."""

from contextlib import contextmanager
from functools import partial

import numpy as np
import pandas as pd
from glm_cases import FAMILIES, simulate
from scipy import sparse

import shrinkpath as sp
from shrinkpath._core.routes import trace
from shrinkpath.estimators import Lasso
from shrinkpath.families import Binomial

_rng = np.random.default_rng(0)
TALL = _rng.normal(size=(120, 12))
WIDE = _rng.normal(size=(40, 300)) + _rng.normal(size=(40, 1))
SPARSE = sparse.csc_array(_rng.normal(size=(150, 400)) * (_rng.random((150, 400)) < 0.03))
Y_TALL, Y_WIDE, Y_SPARSE = (
    X[:, :4] @ np.ones(4) + _rng.normal(size=X.shape[0]) for X in (TALL, WIDE, SPARSE)
)
TARGETS = np.column_stack([Y_WIDE, WIDE[:, 5:7]])
ENDS = np.arange(len(WIDE))
RESPONSES = {family: simulate(_rng, family, Y_WIDE / 6, 3) for family in FAMILIES}
SIGNAL = np.repeat(_rng.normal(size=6), 24) + 0.3 * _rng.normal(size=144)
WEIGHTS = _rng.uniform(0.5, 2, 144)
EDGES = np.column_stack([np.arange(144), (np.arange(144) * 7 + 1) % 144])
D = _rng.normal(size=(8, 12))
# A support too large and too sparse for a factor to pay.
THIN = sparse.random_array((600, 600), density=0.003, format="csc", random_state=_rng)
Y_THIN = _rng.normal(size=600)
ALIKE = WIDE[:, :4] + 5 * WIDE[:, 4:5]
SQUARES = sp.families.Custom(lambda y, e: (e - y) ** 2 / 2, lambda y, e: e - y, lambda y, e: 1)
GRID = {"n_lambdas": 5}


@contextmanager
def taking(*routes):
    """A forced route may decline, and its kernel would then go untested."""
    with trace(*routes) as taken:
        yield
    assert taken >= set(routes)


def lasso(X=WIDE, y=Y_WIDE, **options):
    return sp.lasso_path(X, y, lambda_min_ratio=0.05, **GRID | options)


def glm(family, width=300, **options):
    return lasso(WIDE[:, :width], RESPONSES[family], family=family, **options)


def iterated(route, X, family):
    with taking(f"smooth/{route}"):
        return sp.lasso(X, RESPONSES[family], 1.0, family=family, l1_ratio=0).coef


def class_gradients(shifts):
    X = np.c_[WIDE[:, :5], ENDS == 3]  # A sample of the rows can miss the last column.
    with taking("l1/coordinate_descent", f"class_shifts/{shifts}"):
        return lasso(X, RESPONSES["multinomial"], family="multinomial", n_lambdas=3)


def coded(family, *routes, **options):
    rows = np.arange(480)  # enough for two factors to be read as one
    levels = {f"f{k}": pd.Categorical(rows % k) for k in (7, 3, 2)}
    frame = pd.DataFrame(levels | {"x": TALL[:, :4].ravel() + 5})
    y = np.abs(frame["x"] - 5).round()
    with taking("model_matrix/codes", *routes):
        return lasso(frame, y, family=family, n_lambdas=2, **options)[1].predict(frame)


def in_lanes(*routes):
    with taking("lambdas/in_lanes", *routes):
        return lasso(SPARSE[:, :12], Y_SPARSE > 0, family="binomial", n_lambdas=12)


def sketched():
    with taking("one_lambda/sketched"):
        return sp.lasso(WIDE, Y_WIDE, 0.5).coef


def rescued():
    with taking("lasso_data/gram", "l1/rescue"):
        return lasso(TALL, Y_TALL, n_lambdas=2)


def exact_sweeps():
    with taking("graphical/exact"):
        return sp.graphical_lasso(TALL[:, :2], 0.01).precision


def sparse_group_targets():
    with taking("group/newton"):
        return lasso(ALIKE, TARGETS, feature_groups=[0, 0, 1, 1], penalty="sparse_group")


def batched_groups():
    groups = np.arange(12) // 3
    with taking("group/batched_descent", "lasso_data/rows"):
        return sp.lasso_path(
            WIDE[:, :12], Y_WIDE, feature_groups=groups, n_lambdas=10, lambda_min_ratio=0.4
        )


def moments():
    return sp.Moments().update(TALL, Y_TALL, fold=np.arange(120) % 2)


def tuned(path, n_threads=2, **options):
    return sp.cross_validate(path, folds=2, n_threads=n_threads, **options).score


def folds_in_lanes():
    path = lasso(TALL[:, :3], Y_TALL > 0, family="binomial", n_lambdas=2)
    with taking("folds/lanes"):
        return tuned(path, n_threads=1)


PATHS = {
    "lasso": lasso,
    "tall lasso": partial(lasso, TALL, Y_TALL),
    "rescued": rescued,
    "bytes": partial(lasso, WIDE.astype(np.int8)),
    "bounds": partial(lasso, bounds=(0, 0.2), penalty_factor=np.arange(300) > 1),
    "constraints": partial(lasso, WIDE[:, :20], constraints=(WIDE[:2, :20], 1), n_lambdas=2),
    "constrained ridge": lambda: sp.lasso_path(
        WIDE[:8, :40], Y_WIDE[:8], constraints=(np.ones(40), 1), l1_ratio=0, lambdas=[1.0, 0.9]
    ),
    "bounds off zero": partial(lasso, TALL, Y_TALL, bounds=(0.1, None), n_lambdas=2),
    "elastic net": partial(lasso, l1_ratio=0.02),
    "binomial net": partial(
        lasso, WIDE[:8, :40], ENDS[:8] % 2, family="binomial", l1_ratio=0.02, n_lambdas=2
    ),
    "sparse": partial(lasso, SPARSE, Y_SPARSE),
    "tall sparse": partial(lasso, SPARSE[:, :12], Y_SPARSE),
    "lanes": in_lanes,
    "lanes by columns": partial(in_lanes, "lanes/by_columns"),
    "sparse binomial": partial(lasso, SPARSE, Y_SPARSE > 0, family="binomial"),
    **{family: partial(glm, family) for family in FAMILIES},
    "estimated size": partial(lasso, TALL, Y_TALL.round() ** 2, family="negative_binomial"),
    "held size": partial(lasso, WIDE, RESPONSES["poisson"] ** 2, family="negative_binomial"),
    "huber": partial(lasso, family=sp.families.Huber(0.5)),
    "tweedie": partial(lasso, WIDE[:, :3], RESPONSES["poisson"], family="tweedie", n_lambdas=2),
    **{
        link: partial(lasso, WIDE[:, :3], Y_WIDE > 0, family=Binomial(link), n_lambdas=2)
        for link in ("probit", "cloglog")
    },
    "custom": partial(lasso, family=SQUARES),
    "groups": partial(lasso, feature_groups=np.arange(300) // 3),
    "batched groups": batched_groups,
    "sparse groups": partial(lasso, SPARSE[:, :24], Y_SPARSE, feature_groups=np.arange(24) // 4),
    "binomial groups": partial(glm, "binomial", 12, feature_groups=np.arange(12) // 3),
    "joint class shifts": partial(class_gradients, "joint"),
    "separate class shifts": partial(class_gradients, "separate"),
    "class groups": partial(glm, "multinomial", 8, feature_groups=np.arange(8)),
    "slow groups": lambda: sp.lasso_path(
        ALIKE, RESPONSES["cox"], family="cox", feature_groups=[0, 0, 1, 1], n_lambdas=2
    ),
    "mcp": partial(lasso, WIDE[:, :20], penalty="mcp"),
    "binomial scad": partial(glm, "binomial", 6, penalty="scad"),
    "adaptive": partial(glm, "poisson", 6, penalty="adaptive"),
    "quantile": partial(lasso, WIDE[:12], Y_WIDE[:12], family="quantile", n_lambdas=3),
    "tied quantile": partial(lasso, SPARSE[:, :6], Y_SPARSE.round(), family="quantile"),
    "multi-task": partial(lasso, WIDE, TARGETS),
    "sparse-group": partial(lasso, feature_groups=np.arange(300) // 3, penalty="sparse_group"),
    "sparse-group targets": sparse_group_targets,
    "large group": partial(lasso, SPARSE, Y_SPARSE, feature_groups=np.zeros(SPARSE.shape[1])),
    "relaxed": lambda: sp.relax(lasso(TALL, Y_TALL), 0.5),
    "relaxed poisson": lambda: sp.relax(glm("poisson", 8)),
    "marginal": partial(sp.marginal_path, WIDE, Y_WIDE, max_nonzero=5),
    "lars": partial(sp.lars_path, WIDE, Y_WIDE),
    "tall lars": partial(sp.lars_path, TALL, Y_TALL, method="stagewise"),
    "sparse lars": partial(sp.lars_path, SPARSE, Y_SPARSE, max_steps=20),
    "stagewise": partial(sp.stagewise_path, WIDE, Y_WIDE, step=0.05, n_steps=100),
    "ridge": partial(sp.ridge_path, TALL, Y_TALL, **GRID),
    "chain": partial(sp.fused_lasso_path, np.sin(np.arange(3000) / 500), **GRID),
    "exact chain": partial(sp.fused_lasso_path, SIGNAL, exact=True),
    "image": partial(sp.fused_lasso_path, SIGNAL.reshape(12, 12), **GRID),
    "exact image": partial(sp.fused_lasso_path, SIGNAL[:9].reshape(3, 3), exact=True),
    "graph": partial(sp.fused_lasso, SIGNAL, 0.3, graph=EDGES, sparsity=1, sample_weight=WEIGHTS),
    "fused regression": partial(sp.fused_lasso, Y_TALL, 10.0, X=TALL),
    "trend": partial(sp.trend_filter_path, SIGNAL, order=2, **GRID),
    "stiff trend": partial(sp.trend_filter_path, SIGNAL, sample_weight=WEIGHTS**14, **GRID),
    "poisson trend": partial(
        sp.trend_filter_path, np.arange(6) % 3, family="poisson", lambdas=[1, 0.5]
    ),
    "relaxed image": lambda: sp.relax(sp.fused_lasso_path(SIGNAL[:9].reshape(3, 3), n_lambdas=2)),
    "exact trend": partial(sp.trend_filter_path, SIGNAL[:8], exact=True),
    "generalized": partial(sp.generalized_lasso_path, Y_TALL, D, X=TALL, **GRID),
    "moments": lambda: lasso(moments(), None, n_lambdas=3),
}

CALLS = {name: lambda fit=fit: fit().coef for name, fit in PATHS.items()} | {
    "at": lambda: lasso().at(0.3).coef,
    "sweeps": lambda: sp.lasso_path(THIN, Y_THIN, lambdas=[0.03], l1_ratio=0.1).coef,
    "codes": partial(
        coded, "poisson", "levels/tables", l1_ratio=0.5, sample_weight=np.arange(480) % 40
    ),
    "codes by columns": partial(coded, "poisson", bounds=(-9, 9)),
    "codes by moments": partial(coded, "gaussian", "lasso_data/gram"),
    "sketched": sketched,
    "primal ridge": partial(iterated, "primal", WIDE[:, :5], "poisson"),
    "dual ridge": partial(iterated, "dual", SPARSE[:40], "multinomial"),
    "sparse ridge": lambda: sp.ridge_path(SPARSE, Y_SPARSE, **GRID).coef,
    "cox df": lambda: glm("cox", l1_ratio=0.5).df,
    "start–stop": lambda: (
        sp.lasso(
            WIDE[:, :2], sp.censored(ENDS, ENDS % 3 > 0, start=ENDS - 4), 0.05, family="cox"
        ).coef
    ),
    "survival": lambda: glm("cox")[2].survival(WIDE[:2], [1.0]),
    "loo": lambda: (
        sp.loo(
            sp.ridge_path(TALL, np.tile(TALL**2, 20), lambdas=np.geomspace(100, 1, 60)),
            per_target=True,
        ).score
    ),
    "graphical": lambda: sp.graphical_lasso(TALL[:, :4], 0.05).precision,
    "dense graphical": lambda: sp.graphical_lasso(WIDE[:, :12] + WIDE[:, 12:13], 0.02).precision,
    "exact graphical": exact_sweeps,
    "graphical path": lambda: (
        sp.graphical_lasso_path(
            TALL[:, :4], lambdas=[0.06, 0.05, 0.04], penalty_factor=1 - np.eye(4)[::-1]
        ).precision
    ),
    "targets": lambda: Lasso(0.1).fit(TALL[:, :3], TALL[:, 3:5]).coef_,
    "intervals": lambda: sp.intervals(lasso(TALL[:, :2], Y_TALL), 0.1, n_threads=1).lower,
    "stability": lambda: (
        sp.stability_selection(lasso(TALL[:, :4], Y_TALL), n_pairs=1, n_threads=1).probability
    ),
    "folds": lambda: tuned(lasso(WIDE[:, :50], n_lambdas=2)),
    "tall folds": lambda: tuned(lasso(TALL, Y_TALL, n_lambdas=2)),
    "folds in lanes": folds_in_lanes,
    "moment folds": lambda: sp.cross_validate(PATHS["moments"](), n_threads=2).score,
    "chain folds": lambda: tuned(PATHS["exact chain"](), n_threads=1),
    "concordance": lambda: tuned(glm("cox", 3), n_threads=1, score="cindex"),
}
