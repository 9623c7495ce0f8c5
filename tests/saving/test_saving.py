import io
import json
import os
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from specimens import FRAME, KEPT, Y, keep, observe, specimens

import shrinkpath as sp
from shrinkpath._format.archive import FORMAT_VERSION


def to_bytes(result):
    stream = io.BytesIO()
    result.save(stream)
    return stream.getvalue()


def members(result):
    with np.load(io.BytesIO(to_bytes(result)), allow_pickle=False) as archive:
        return dict(archive)


@pytest.fixture
def fit():
    return specimens()["lasso_fit"]


@pytest.mark.parametrize("name", specimens())
def test_a_result_survives_saving_and_pickling(name, tmp_path):
    result = specimens()[name]
    result.save(tmp_path / "result")
    assert os.listdir(tmp_path) == ["result"]
    for copy in (sp.load(tmp_path / "result"), pickle.loads(pickle.dumps(result))):
        assert type(copy) is type(result)
        np.testing.assert_equal(observe(copy), observe(result))


def assert_same(found, expected):
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_same(found[name], value)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, float):
        assert_allclose(found, expected, rtol=1e-10, atol=1e-12)
    else:
        assert found == expected


def assert_all_load(folder):
    expected = json.loads((folder / "expected.json").read_text())
    assert set(expected) == {file.stem for file in folder.glob("*.npz")}
    for name, seen in expected.items():
        result = sp.load(folder / f"{name}.npz")
        assert_same(observe(result), seen)
        assert_same(observe(sp.load(io.BytesIO(to_bytes(result)))), seen)


@pytest.mark.parametrize("folder", sorted(KEPT.iterdir()), ids=lambda folder: folder.name)
def test_kept_files_load_and_can_be_saved_again(folder):
    assert_all_load(folder)


def test_keeping_adds_files_and_changes_none(tmp_path):
    (tmp_path / "expected.json").write_text('{"moments": {"n_rows": 5}}')
    sp.Moments().update(FRAME[:5], Y[:5]).save(tmp_path / "moments.npz")
    keep(tmp_path)
    assert len(list(tmp_path.glob("*.npz"))) == len(specimens())
    assert sp.load(tmp_path / "moments.npz").n_rows == 5
    assert_all_load(tmp_path)


@pytest.mark.parametrize("method", [sp.lasso_path, sp.ridge_path])
def test_no_training_rows_are_kept(method, rng):
    X = rng.normal(size=(20_000, 3))
    path = method(X, X[:, 0] + rng.normal(size=len(X)), n_lambdas=5)
    assert max(len(to_bytes(path)), len(pickle.dumps(path))) < len(X)
    loaded = sp.load(io.BytesIO(to_bytes(path)))
    assert_allclose(loaded.at(path.lambdas[2]).coef, path.coef[2])
    for solve in (lambda: loaded.at(0.123), lambda: sp.cross_validate(loaded)):
        with pytest.raises(ValueError, match="needs the training data"):
            solve()


def test_damage_is_an_error_unless_it_is_harmless(fit, rng):
    intact, expected = to_bytes(fit), observe(fit)
    for length in rng.integers(len(intact) - 22, size=20):
        with pytest.raises(ValueError, match="damaged"):
            sp.load(io.BytesIO(intact[:length]))
    for position in rng.integers(len(intact), size=300):
        damaged = bytearray(intact)
        damaged[position] ^= 1 << rng.integers(8)
        try:
            assert observe(sp.load(io.BytesIO(damaged))) == expected
        except ValueError as error:
            assert "damaged" in str(error)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": FORMAT_VERSION + 1}, "newer.*upgrade"),
        ({"array_0": np.zeros(4)}, "damaged"),
        ({"array_0": np.array([print])}, "damaged"),
        ({"shrinkpath": np.frombuffer(b'{"arrays": [], "content": 1}', np.uint8)}, "no result"),
    ],
)
def test_an_edited_file_is_refused(fit, tmp_path, change, message):
    np.savez(tmp_path / "edited.npz", **members(fit) | change)
    with pytest.raises(ValueError, match=f"edited.npz.*{message}"):
        sp.load(tmp_path / "edited.npz")


def test_other_files_are_refused(fit, tmp_path):
    np.savez(tmp_path / "other.npz", a=1)
    (tmp_path / "pickled").write_bytes(pickle.dumps(fit))
    for name in ("other.npz", "pickled"):
        with pytest.raises(ValueError, match="not saved by shrinkpath"):
            sp.load(tmp_path / name)
    for use in (sp.load, fit.save):
        with pytest.raises(FileNotFoundError, match=r"fit\.npz"):
            use(tmp_path / "nowhere" / "fit.npz")
        with pytest.raises(TypeError, match="file must be a path or a binary file"):
            use(3)
    with pytest.raises(ValueError, match="not a regular file"):
        fit.save(tmp_path)


def test_a_failed_save_leaves_the_old_file(fit, tmp_path, monkeypatch):
    def fail(stream, **arrays):
        stream.write(b"half")
        raise KeyboardInterrupt

    (tmp_path / "fit.npz").write_bytes(b"old")
    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(KeyboardInterrupt):
        fit.save(tmp_path / "fit.npz")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_a_family_of_the_user_is_refused():
    @dataclass(frozen=True)
    class Mine(sp.families.Gaussian):
        pass

    with pytest.raises(TypeError, match="Mine cannot be saved"):
        to_bytes(sp.lasso(FRAME, Y, 0.1, family=Mine()))


def test_labels_that_are_dates_are_saved():
    days = np.where(Y > 1, "2020-01-02", "2020-01-01").astype("datetime64[D]")
    loaded = sp.load(io.BytesIO(to_bytes(sp.lasso(FRAME, days, 0.1, family="binomial"))))
    np.testing.assert_array_equal(loaded.classes, np.unique(days), strict=True)
