"""What differs on Windows and macOS: the encodings of streams, and the size of longdouble."""

import ast
import contextlib
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import shrinkpath as sp
from shrinkpath._input.arrays import as_array


def test_summaries_and_warnings_are_ascii(rng):
    X, y = rng.normal(size=(30, 8)), rng.normal(size=30)
    path = sp.lasso_path(X, y, max_nonzero=3)
    assert "next lambda" in str(path)
    for result in (path, path[-1], sp.james_stein(X), sp.graphical_lasso(X, 0.1)):
        assert str(result).isascii()
    with pytest.warns(sp.ConvergenceWarning) as caught:
        sp.graphical_lasso(X[:4], 1e-12)
    assert "larger lambda" in str(caught[0].message)


@pytest.mark.parametrize(("encoding", "shown"), [("cp1252", "é\\u03b1"), ("utf-8", "éα")])
def test_names_that_the_stream_cannot_encode_are_escaped(rng, encoding, shown):
    X = pd.DataFrame({"éα": rng.normal(size=10)})
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding)) as stream:
        print(sp.ridge(X, X["éα"], 1.0), flush=True)
    assert shown in stream.buffer.getvalue().decode(encoding)


def test_error_messages_are_ascii():
    files = list((Path(__file__).parents[1] / "src").rglob("*.py"))
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_bytes()))]
    messages = [ast.unparse(node) for node in nodes if isinstance(node, ast.Raise)]
    assert len(messages) > 100 and [text for text in messages if not text.isascii()] == []


def test_equivalent_dtypes_get_one_type_code():
    """On each system two of these have the same size: long and longlong, say, or the floats."""
    for code in "ilqdg":
        array = as_array("X", np.arange(3).astype(code))
        assert array.dtype.char == np.dtype(array.dtype.str).char and array.tolist() == [0, 1, 2]


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("dtype", [np.longdouble, np.longlong])
def test_such_dtypes_give_the_float64_result(rng, form, dtype):
    X, y, w = (rng.integers(1, 9, size).astype(float) for size in [(20, 3), 20, 20])
    for fit in (sp.lasso, sp.ridge):
        found = fit(form(X.astype(dtype)), y.astype(dtype), 0.1, sample_weight=w.astype(dtype))
        assert_allclose(found.coef, fit(X, y, 0.1, sample_weight=w).coef)
