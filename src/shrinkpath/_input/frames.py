"""Data frames as arrays. Categorical columns are encoded in `encoding`."""

import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def is_frame(X: Any) -> bool:
    return hasattr(type(X), "columns")


class Frame:
    """A user's data frame, with unique text names for its columns.

    narwhals spends 2 to 10 µs on each column, which is more than a whole path spends on wide data.
    So an all-numeric frame of pandas, Polars or Arrow is read by that library's own conversion.
    """

    library: str | None = None
    has_text_names = True

    def __init__(self, native: Any) -> None:
        self.native = native
        self.names = self._read_names()

    def numbers(self) -> NDArray[Any] | None:
        """All columns as one array, if they are all plain numbers. Missing values are NaN."""
        return None

    def select(self, names: Sequence[str]) -> "Frame":
        """These columns, in this order."""
        if self.names == names:
            return self
        position = {name: j for j, name in enumerate(self.names)}
        if missing := [name for name in names if name not in position]:
            raise ValueError(f"X lacks the column{'s' * (len(missing) > 1)} {listing(missing)}")
        return type(self)(self._take([position[name] for name in names]))

    def to_narwhals(self) -> Any:
        import narwhals.stable.v2 as nw

        frame = nw.from_native(self.native)
        if not isinstance(frame, nw.DataFrame):
            raise TypeError("X is a lazy frame: collect it first")
        return frame

    def _read_names(self) -> tuple[str, ...]:
        return tuple(map(str, self.to_narwhals().columns))

    def _take(self, positions: list[int]) -> Any:
        return self.to_narwhals()[:, positions].to_native()


class _PandasFrame(Frame):
    library = "pandas"

    def numbers(self) -> NDArray[Any] | None:
        dtypes = set(self.native.dtypes.tolist())
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
            return None
        return self.native.to_numpy(None if len(dtypes) == 1 else np.float64)

    def _read_names(self) -> tuple[str, ...]:
        columns = self.native.columns
        if columns.inferred_type == "string" and columns.is_unique and not columns.hasnans:
            return tuple(np.asarray(columns).tolist())
        self.has_text_names = False
        return _unique(tuple(map(str, columns.tolist())))

    def _take(self, positions: list[int]) -> Any:
        return self.native.iloc[:, positions]


class _PolarsFrame(Frame):
    library = "polars"

    def numbers(self) -> NDArray[Any] | None:
        dtypes = set(map(type, self.native.dtypes))
        if not all(dtype.is_float() or dtype.is_integer() for dtype in dtypes):  # type: ignore[attr-defined]
            return None
        return self.native.to_numpy()

    def _read_names(self) -> tuple[str, ...]:
        return tuple(self.native.columns)


class _ArrowFrame(Frame):
    library = "pyarrow"

    def numbers(self) -> NDArray[Any] | None:
        if 0 in self.native.shape:
            return None
        try:
            parts = [
                batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
                for batch in self.native.to_batches()
            ]
        except TypeError:  # Arrow's way to say that some column is not numeric.
            return None
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _read_names(self) -> tuple[str, ...]:
        return _unique(tuple(self.native.schema.names))

    def _take(self, positions: list[int]) -> Any:
        return self.native.select(positions)


def as_frame(X: Any) -> Frame:
    def is_a(library: str, name: str) -> bool:
        return isinstance(X, getattr(sys.modules.get(library), name, ()))

    if is_a("pandas", "DataFrame"):
        return _PandasFrame(X)
    if is_a("polars", "DataFrame"):
        return _PolarsFrame(X)
    if is_a("pyarrow", "Table"):
        return _ArrowFrame(X)
    if is_a("pyarrow", "RecordBatch"):
        return _ArrowFrame(sys.modules["pyarrow"].Table.from_batches([X]))
    return Frame(X)


def listing(values: Sequence[Any], most: int = 8) -> str:
    """The first few values, for a message."""
    rest = f" and {len(values) - most} more" if len(values) > most else ""
    return ", ".join(map(repr, values[:most])) + rest


def _unique(names: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"X has more than one column named {listing(repeated)}")
    return names
