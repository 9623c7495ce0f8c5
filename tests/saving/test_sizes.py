"""A file cannot make `load` use much more memory than the file's own size."""

import io
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
from specimens import specimens

import shrinkpath as sp

MEMBERS = ["format_version.npy", "shrinkpath.npy", "array_0.npy"]


def header(shape):
    stream = io.BytesIO()
    description = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, description)
    return stream.getvalue()


def with_member(name, content, compression=zipfile.ZIP_STORED):
    """A saved fit in which this member is replaced, and comes last."""
    saved, edited = io.BytesIO(), io.BytesIO()
    specimens()["lasso_fit"].save(saved)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(edited, "w") as target:
        for other in set(source.namelist()) - {name}:
            target.writestr(other, source.read(other))
        target.writestr(name, content, compression)
    return bytearray(edited.getvalue())


def assert_refused_cheaply(content, file):
    file.write_bytes(content)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="damaged"):
            sp.load(file)
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", MEMBERS)
@pytest.mark.parametrize("shape", [(1_250_000_000,), (-(2**20), -(2**20)), (2**40, 2**40)])
def test_an_array_that_claims_too_much(name, shape, tmp_path):
    assert_refused_cheaply(with_member(name, header(shape)), tmp_path / "fit")


@pytest.mark.parametrize("name", MEMBERS)
def test_a_directory_that_backs_the_claim(name, tmp_path):
    content = with_member(name, header((250_000_000,)))
    sizes = content.rindex(b"PK\x01\x02") + 20
    struct.pack_into("<II", content, sizes, 2_000_000_128, 2_000_000_128)
    assert_refused_cheaply(content, tmp_path / "fit")


@pytest.mark.parametrize("name", MEMBERS)
@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_member_that_inflates(name, compression, tmp_path):
    content = with_member(name, header((500_000,)) + bytes(4_000_000), compression)
    assert_refused_cheaply(content, tmp_path / "fit")
