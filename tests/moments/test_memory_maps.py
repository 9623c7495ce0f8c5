import subprocess
import sys

import numpy as np
import pytest
from moment_cases import assert_close, assert_same_path, quietly, regression

import shrinkpath as sp
from shrinkpath._data import design
from shrinkpath._input.features import as_features


def mapped(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_a_byte_map_is_its_own_sketch(dtype, order, rng, tmp_path):
    n, p, limits = 301, 28_003, np.iinfo(dtype)
    X = rng.integers(limits.min, limits.max, (n, p), dtype, endpoint=True)
    X[:, ::2] = rng.integers(3, size=X[:, ::2].shape, dtype=dtype)
    X[:, 7] = 9
    y = X[:, [0, 1, p - 2, p - 1]] @ [50, 0.5, -0.5, 50] + 20 * rng.normal(size=n)
    options = {"n_lambdas": 12, "lambda_min_ratio": 0.1}
    X = mapped(np.asarray(X, order=order), tmp_path)
    assert as_features(X).native.is_own_sketch
    found, expected = (sp.lasso_path(a, y, **options) for a in (X, X.astype(np.int16)))
    assert_same_path(found, expected)
    assert_close(*(quietly(sp.cross_validate, path, folds=2).score for path in (found, expected)))


@pytest.mark.parametrize("order", "CF")
def test_long_sums_of_extreme_bytes_do_not_overflow(order, rng):
    n, p = 3000, 3001
    signs = np.repeat([1, -1], n // 2)
    X = np.where(signs[:, None] * (rng.random((n, p), np.float32) - 0.05) > 0, 127, -128)
    X, options = X.astype(np.int8, order=order), {"n_lambdas": 5, "lambda_min_ratio": 0.5}
    assert_same_path(*(sp.lasso_path(a, signs, **options) for a in (X, X.astype(np.int16))))


@pytest.mark.parametrize("method", [sp.lasso_path, sp.lars_path])
def test_a_sketch_that_does_not_fit_is_done_without(method, monkeypatch, tmp_path):
    X, y = regression(40, 500)
    X = mapped(X.astype(np.float32), tmp_path)
    expected = method(X, y)
    expected_score = quietly(sp.cross_validate, expected).score
    monkeypatch.setattr(design, "memory_limit", lambda: X.size)
    assert design.make_sketch(as_features(X)) is None
    found = method(X, y)
    assert_same_path(found, expected)
    assert_close(quietly(sp.cross_validate, found).score, expected_score)


GROWTH = """
import sys, numpy as np, shrinkpath as sp
def peak():
    return 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
X = np.load(sys.argv[1], mmap_mode="r")
X.max()
before = peak()
sp.lasso_path(X, X[:, 0] + 2.0 * X[:, 1], n_lambdas=10).at(0.001).predict(X)
print((peak() - before) / X.nbytes)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory from /proc")
@pytest.mark.parametrize(("dtype", "width"), [(np.int8, 30_000), (np.float32, 10_000)])
def test_a_map_is_never_copied_whole(dtype, width, rng, tmp_path):
    X = mapped(rng.integers(3, size=(2000, width), dtype=np.int8).astype(dtype), tmp_path)
    growth = subprocess.check_output([sys.executable, "-c", GROWTH, X.filename], timeout=120)
    assert float(growth) < 0.5
