"""Data larger than memory: `python -m benchmarks.large [tall] [dask] [wide] [--scale 0.1]`.

Each process may allocate 2 GB and has one BLAS thread. It runs on Linux only.
"""

import argparse
import logging
import resource
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from scipy.linalg.blas import dsyrk
from threadpoolctl import threadpool_limits

import shrinkpath as sp

MEMORY_CAP = 2 * 10**9
TALL_ROWS, TALL_COLUMNS, CHUNK_ROWS = 20_000_000, 200, 50_000
WIDE_ROWS, WIDE_COLUMNS = 2000, 500_000
FOLDS = 10


class Clock:
    """Adds up the wall and CPU seconds of each named step."""

    def __init__(self, cpu_time=time.process_time):
        self.seconds = defaultdict(lambda: np.zeros(2))
        self._read = lambda: np.array([time.perf_counter(), cpu_time()])

    @contextmanager
    def __call__(self, name):
        start = self._read()
        yield
        self.seconds[name] += self._read() - start

    def report(self):
        for name, (wall, cpu) in self.seconds.items():
            print(f"  {name:<40}{wall:8.2f} s wall {cpu:8.2f} s CPU", flush=True)


def peak_resident_mb():
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def make_x(k):
    """Uniform numbers are the cheapest to draw, so they hide the least overhead."""
    return np.random.default_rng([0, k]).random((CHUNK_ROWS, TALL_COLUMNS))


def make_y(X, k):
    return X[:, :20] @ np.linspace(0.01, 1, 20) + np.random.default_rng([1, k]).normal(size=len(X))


def make_folds(k):
    return np.random.default_rng([2, k]).integers(FOLDS, size=CHUNK_ROWS)


def describe(tuning):
    path = tuning.path
    return f"kkt {path.kkt.max():.1e}, least held-out error {tuning.score.min():.9f}"


def tall(scale):
    """The steps take turns on each chunk, so that a busy machine slows all of them alike."""
    clock, moments = Clock(), sp.Moments()
    for k in range(int(scale * TALL_ROWS / CHUNK_ROWS)):
        with clock("generate"):
            X = make_x(k)
            y, folds = make_y(X, k), make_folds(k)
        with clock("bare syrk"):
            dsyrk(1.0, X.T)
        with clock("Moments.update"):
            moments.update(X, y, fold=folds)
    with clock("path and cross-validation"):
        tuning = sp.cross_validate(sp.lasso_path(moments))
    print(f"{moments.n_rows} × {TALL_COLUMNS} in one process: {describe(tuning)}")
    clock.report()
    generate, syrk, *ours = clock.seconds.values()
    wall, cpu = (generate + sum(ours)) / (generate + syrk)
    print(f"  ratio {wall:.2f} wall, {cpu:.2f} CPU; peak resident {peak_resident_mb():.0f} MB")


def lazy_data(n_chunks):
    import dask.array as da
    from dask import delayed

    def stacked(blocks, dtype, *columns):
        shape = (CHUNK_ROWS, *columns)
        return da.concatenate([da.from_delayed(block, shape, dtype) for block in blocks])

    xs = [delayed(make_x)(k) for k in range(n_chunks)]
    ys = [delayed(make_y)(X, k) for k, X in enumerate(xs)]
    folds = [delayed(make_folds)(k) for k in range(n_chunks)]
    return stacked(xs, float, TALL_COLUMNS), stacked(ys, float), stacked(folds, int)


def bare_products(block):
    return block.T @ block  # NumPy calls syrk, and SciPy's wrapper cannot be pickled.


def dask(scale):
    from distributed import Client, LocalCluster

    X, y, folds = lazy_data(int(scale * TALL_ROWS / CHUNK_ROWS))
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit=MEMORY_CAP,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.ERROR,
    )
    with cluster, Client(cluster) as client:
        clock = Clock(lambda: time.process_time() + sum(client.run(time.process_time).values()))
        with clock("one pass: update, path and folds"):
            tuning = sp.cross_validate(sp.lasso_path(sp.Moments().update(X, y, fold=folds)))
        with clock("two passes: lasso_path"):
            path = sp.lasso_path(X, y)
        with clock("two passes: cross_validate"):
            sp.cross_validate(path, folds=FOLDS)
        with clock("bare syrk on the same workers"):
            X.map_blocks(
                bare_products, chunks=(TALL_COLUMNS,) * 2, meta=np.empty((0, 0))
            ).sum().compute()
        peak = max(client.run(peak_resident_mb).values())
    print(f"{len(y)} × {TALL_COLUMNS} on two Dask workers: {describe(tuning)}")
    clock.report()
    print(f"  peak resident of a worker {peak:.0f} MB")


def write_genotypes(file, n_columns):
    """Independent counts of 0, 1 or 2, with allele frequencies from 0.05 to 0.5."""
    rng = np.random.default_rng(0)
    frequency = rng.uniform(0.05, 0.5, n_columns).astype(np.float32)
    with file.open("wb") as stream:
        for _ in range(WIDE_ROWS):
            alleles = rng.random((2, n_columns), dtype=np.float32) < frequency
            stream.write(alleles.sum(axis=0, dtype=np.int8))
    X = np.memmap(file, np.int8, "r", shape=(WIDE_ROWS, n_columns))
    signal = X[:, rng.choice(n_columns, 50, replace=False)] @ rng.normal(size=50)
    return X, signal + signal.std() * rng.normal(size=WIDE_ROWS)


def worst_violation(X, y, fit):
    """Of the optimality conditions, as a share of λ, in plain NumPy."""
    residual, worst = y - fit.intercept - X[:, fit.support] @ fit.coef[fit.support], 0.0
    for first in range(0, X.shape[1], 2000):
        block, coef = X[:, first : first + 2000].astype(float), fit.coef[first : first + 2000]
        pull = residual @ block / len(y) / block.std(axis=0) / fit.lam
        worst = max(worst, np.where(coef == 0, abs(pull) - 1, abs(pull - np.sign(coef))).max())
    return worst


def wide(scale):
    with tempfile.TemporaryDirectory() as folder:
        X, y = write_genotypes(Path(folder) / "genotypes", int(scale * WIDE_COLUMNS))
        clock = Clock()
        with clock("lasso_path"):
            path = sp.lasso_path(X, y)
        print(f"{X.shape[0]} × {X.shape[1]} int8 map: up to {path.n_nonzero.max()} features")
        clock.report()
        print(f"  peak resident beyond the map {peak_resident_mb() - X.nbytes / 1e6:.0f} MB")
        checked = worst_violation(X, y, path[-1])
        print(f"  kkt {path.kkt.max():.1e}; by NumPy at the last λ {checked:.1e}")


def main():
    cases = {"tall": tall, "dask": dask, "wide": wide}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(cases)}; all by default")
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the full size")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(cases):
        parser.error(f"unknown case {unknown.pop()}")
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    with threadpool_limits(1):
        for name in arguments.cases or cases:
            Path("/proc/self/clear_refs").write_text("5")  # This resets the peak.
            cases[name](arguments.scale)


if __name__ == "__main__":
    main()
