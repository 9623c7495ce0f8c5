"""Small random problems of every kind, with their ties, zero weights and deficient ranks."""

from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
from fused.oracle import differences, grid_edges, incidence
from scipy import sparse

import shrinkpath as sp


@dataclass
class Case:
    y: np.ndarray
    D: np.ndarray
    X: np.ndarray | None
    w: np.ndarray | None
    fit_intercept: bool
    path: partial


def _graph(rng, kind):
    n = int(rng.integers(1, 25))
    if kind == "chain":
        edges = grid_edges((n,))
    elif kind == "lattice":
        shape = rng.integers(1, 5, rng.integers(2, 4))
        n, edges = int(shape.prod()), grid_edges(shape)
    else:
        edges = np.argwhere(np.triu(rng.random((n, n)) < rng.choice([0.08, 0.3, 1]), 1))
    strength = np.ones(len(edges))
    if rng.random() < 0.4:
        strength = rng.choice([0, 0.5, 1, 2, np.pi], len(edges))
    graph = sparse.coo_array((strength, edges.T), (n, n))
    sparsity = rng.choice([0, 0, 0.3, 1])
    path = partial(sp.fused_lasso_path, graph=graph, sparsity=sparsity)
    return incidence(edges, n, strength, sparsity), path


def _matrix(rng):
    p = int(rng.integers(4, 14))
    second = differences(np.arange(p), 1)
    D = [
        rng.normal(size=(2 * p, p)),
        rng.normal(size=(p - 2, p)),
        rng.normal(size=(p, 3)) @ rng.normal(size=(3, p)),
        rng.integers(-1, 2, (p + 3, p)),
        np.vstack([second, np.eye(p)]),
        np.vstack([second, second, differences(np.arange(p), 0)]),
        np.vstack([incidence(list(combinations(range(p), 2)), p), np.ones(p)]),
    ][rng.integers(7)].astype(float)
    return D, partial(sp.generalized_lasso_path, D=D if rng.random() < 0.5 else sparse.coo_array(D))


def _trend(rng):
    order = int(rng.integers(0, 5))
    n = int(rng.integers(order + 1, 35))
    x = np.arange(float(n)) if rng.random() < 0.5 else np.cumsum(rng.uniform(0.1, 2, n))
    return differences(x, order), partial(sp.trend_filter_path, order=order, x=x)


def random_case(seed, kind, with_X=False):
    rng = np.random.default_rng([seed, len(kind), with_X])
    make = {"matrix": _matrix, "trend": _trend}.get(kind, partial(_graph, kind=kind))
    D, path = make(rng)
    n, X, fit_intercept = D.shape[1], None, False
    if with_X:
        n = int(rng.integers(2, 40))
        shape = n, D.shape[1]
        X = rng.normal(size=shape) if rng.random() < 0.6 else rng.integers(0, 2, shape) * 1.0
        if rng.random() < 0.3:
            X[:, rng.integers(shape[1])] = X[:, 0] * rng.integers(2)
        fit_intercept = bool(rng.integers(2))
        path = partial(path, X=X, fit_intercept=fit_intercept)
    y = rng.normal(size=n) + 2 * (np.arange(n) > n / 2)
    if rng.random() < 0.4:
        y = y.round()
    w = [None, None, rng.uniform(0.2, 3, n), rng.integers(0, 3, n) * 1.0][rng.integers(4)]
    if w is not None:
        w[rng.integers(n)] = 1
    return Case(y, D, X, w, fit_intercept, partial(path, y, sample_weight=w))


KINDS = [(kind, with_X) for kind in ("chain", "lattice", "graph", "matrix") for with_X in (0, 1)]
KINDS.append(("trend", 0))
