"""The container of every version: a `.npz` of a version number, JSON and plain arrays."""

import io
import json
import os
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from math import prod
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from shrinkpath._format.record import UnknownWord
from shrinkpath._types import File

FORMAT_VERSION = 2


def write(file: File, record: dict[str, Any]) -> None:
    """The record holds arrays and whatever JSON can. An entry that is None is left out."""
    numbered: dict[int, tuple[int, NDArray[Any]]] = {}
    content = _take_out_arrays(record, numbered)
    arrays = [array for _, array in numbered.values()]
    header = json.dumps({"content": content, "arrays": list(map(_signature, arrays))})
    members: dict[str, Any] = {
        "format_version": np.int64(FORMAT_VERSION),
        "shrinkpath": np.frombuffer(header.encode(), np.uint8),
    }
    members |= {f"array_{i}": array for i, array in enumerate(arrays)}
    with nullcontext(file) if _is_stream(file) else _replacing(file) as stream:
        np.savez(stream, **members)


def read(file: File) -> tuple[int, Any]:
    """The file's version, and what `write` was given."""
    stream: Any
    with nullcontext(file) if _is_stream(file) else open(file, "rb") as stream:  # type: ignore[arg-type]
        with reporting_damage(file):
            archive = _open_archive(stream)
            version = int(_read_array(archive, "format_version"))
        if version > FORMAT_VERSION:
            raise ValueError(
                f"{_name(file)} has format version {version}, which is newer than the version "
                f"{FORMAT_VERSION} that this shrinkpath reads; upgrade shrinkpath"
            )
        with reporting_damage(file):
            header = json.loads(_read_array(archive, "shrinkpath").tobytes())
            arrays = [_read_array(archive, f"array_{i}") for i in range(len(header["arrays"]))]
            if version < 1 or list(map(_signature, arrays)) != header["arrays"]:
                raise ValueError("its contents differ from what was saved")
            return version, _put_back_arrays(header["content"], arrays)


@contextmanager
def reporting_damage(file: File) -> Iterator[None]:
    """Damage shows as almost any exception, depending on which byte it hits."""
    try:
        yield
    except MemoryError:
        raise
    except UnknownWord as error:
        raise ValueError(
            f"{_name(file)} has {error}, which only a newer shrinkpath knows; upgrade shrinkpath"
        ) from None
    except Exception as error:
        raise ValueError(
            f"{_name(file)} is damaged, or was not saved by shrinkpath: {error}"
        ) from error


def _take_out_arrays(value: Any, numbered: dict[int, tuple[int, NDArray[Any]]]) -> Any:
    """JSON for a value. Its arrays go to `numbered`, once each, by their identity."""
    if isinstance(value, dict):
        present = {word: item for word, item in value.items() if item is not None}
        return {word: _take_out_arrays(item, numbered) for word, item in present.items()}
    if isinstance(value, list | tuple):
        return [_take_out_arrays(item, numbered) for item in value]
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            raise TypeError("a result whose labels are Python objects cannot be saved; pickle it")
        number, _ = numbered.setdefault(id(value), (len(numbered), value))
        return {"array": number}
    return value.item() if isinstance(value, np.generic) else value


def _put_back_arrays(value: Any, arrays: list[NDArray[Any]]) -> Any:
    if isinstance(value, list):
        return [_put_back_arrays(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {"array"}:
        return arrays[value["array"]]
    return {word: _put_back_arrays(item, arrays) for word, item in value.items()}


def _open_archive(stream: IO[bytes]) -> zipfile.ZipFile:
    """`write` never compresses, so the members cannot hold more bytes than the file does."""
    archive = zipfile.ZipFile(stream)
    members = archive.infolist()
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise ValueError("its members are compressed")
    claimed = sum(max(member.file_size, member.compress_size) for member in members)
    stream.seek(0, os.SEEK_END)
    if claimed > stream.tell():
        raise ValueError(f"its members claim {claimed:,} bytes, but it has {stream.tell():,}")
    return archive


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    """NumPy allocates whatever an array's header asks for, so that is checked first."""
    member = archive.getinfo(f"{name}.npy")
    with archive.open(member) as stream:
        if np.lib.format.read_magic(stream) != (1, 0):
            raise ValueError(f"{name} has an unknown kind of header")
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        claimed = prod(shape) * max(dtype.itemsize, 1)
        if min(shape, default=0) < 0 or claimed > member.file_size:
            raise ValueError(f"{name} claims the shape {shape}, but has {member.file_size:,} bytes")
        stream.seek(0)
        return np.lib.format.read_array(stream, allow_pickle=False)


def _is_stream(file: Any) -> bool:
    if isinstance(file, str | os.PathLike):
        return False
    if not hasattr(file, "seek") or isinstance(file, io.TextIOBase):
        raise TypeError(f"file must be a path or a binary file, not {type(file).__name__}")
    return True


def _name(file: Any) -> str:
    return "the file" if _is_stream(file) else repr(os.fspath(file))


def _signature(array: NDArray[Any]) -> list[Any]:
    checksum = zlib.crc32(array.ravel().view(np.uint8).data)  # Dates have no buffer of their own.
    return [array.dtype.str, list(array.shape), checksum]


@contextmanager
def _replacing(file: Any) -> Iterator[IO[bytes]]:
    """A stream whose contents take the file's place all at once, and only if they are complete."""
    target = os.path.realpath(file)
    if os.path.exists(target) and not os.path.isfile(target):
        raise ValueError(f"{_name(file)} exists and is not a regular file")
    temporary = os.path.join(os.path.dirname(target), f".shrinkpath-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as stream:
            with suppress(FileNotFoundError):
                shutil.copymode(target, temporary)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(temporary, target)
    except BaseException as error:
        with suppress(OSError):
            os.remove(temporary)
        if isinstance(error, OSError) and error.filename == temporary:
            error.filename = os.fspath(file)
        raise
