"""One column of text or categories, from any data frame library."""

import re
import sys
from typing import Any, NamedTuple

import numpy as np

from shrinkpath._core import _native
from shrinkpath._input.frames import is_a, is_frame
from shrinkpath._types import IndexArray

Level = str | int | float | bool

_MOST_UNCHECKED = 10  # distinct texts that always pass for categories
_NEARLY_ALL = 0.9  # of the rows
_INTEGER = re.compile(r"\s*[+-]?\d+\s*")
_NUMBER = re.compile(
    r"\s*[+\-−]?[$€£]?\s?(\d+([,.' \xa0]\d{3})*([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?\s?[%$€£]?\s*"
)


class Categories(NamedTuple):
    """Row i holds labels[codes[i]]."""

    labels: list[Any]
    codes: IndexArray
    counts: IndexArray  # of each label's rows
    order: list[Any] | None = None  # all the levels that were declared, if in an order
    is_text: bool = False  # and not declared categorical


def factorize(items: list[Any]) -> tuple[list[Any], IndexArray]:
    """The distinct items as they first occur, and each item's place among them."""
    place = {item: code for code, item in enumerate(dict.fromkeys(items))}
    return list(place), np.fromiter(map(place.__getitem__, items), np.int64, len(items))


def as_level(label: Any) -> Level:
    """Anything else, such as an interval, is known by its text, which a file can hold."""
    if type(label) in (str, int):
        return label
    label = label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label
    return label if type(label) in (str, int, float, bool) else str(label)


def as_levels(labels: list[Any]) -> list[Level]:
    return labels if set(map(type, labels)) <= {str, int} else list(map(as_level, labels))


def _as_arrow(column: Any) -> Any:
    """The Arrow data behind a pandas series, if there is any."""
    is_backed = hasattr(getattr(column, "dtype", None), "pyarrow_dtype")
    return sys.modules["pyarrow"].array(column) if is_backed else column


def _dictionary(column: Any) -> Any:
    """An Arrow column as one array with one dictionary, or None if it has no dictionary."""
    column = _as_arrow(column)
    if not is_a(getattr(column, "type", None), "pyarrow", "DictionaryType"):
        return None
    return column.combine_chunks() if hasattr(column, "chunks") else column


def declared_order(column: Any) -> list[Any] | None:
    """The levels of a pandas categorical, a Polars enum or an Arrow dictionary."""
    if is_frame(column) and column.shape[1:] == (1,):
        column = column[0] if hasattr(column, "column_names") else column[column.columns[0]]
    dtype = getattr(column, "dtype", None)
    if is_a(dtype, "pandas", "CategoricalDtype") or is_a(dtype, "polars", "Enum"):
        return dtype.categories.to_list()  # type: ignore[union-attr]
    encoded = _dictionary(column)
    return None if encoded is None else encoded.dictionary.drop_null().to_pylist()


def is_categorical(column: Any) -> bool:
    """For a narwhals series."""
    import narwhals.stable.v2 as nw

    return column.dtype in (nw.String, nw.Categorical, nw.Enum)


def read_categories(name: str, column: Any) -> Categories:
    """From a narwhals series without missing values."""
    import narwhals.stable.v2 as nw

    native = column.to_native()
    try:
        encoded = _dictionary(native)
        if encoded is not None and not encoded.dictionary.null_count:
            labels = encoded.dictionary.to_pylist()
            codes = encoded.indices.to_numpy()
        elif is_a(getattr(native, "dtype", None), "pandas", "CategoricalDtype"):
            labels, codes = native.dtype.categories.tolist(), native.array.codes
        elif encoded is None and column.implementation.is_pandas():
            codes, distinct = native.factorize()
            labels = distinct.tolist()
        else:
            labels, codes = factorize(column.to_list() if encoded is None else encoded.to_pylist())
    except TypeError:
        raise TypeError(f"X column {name!r} mixes text with other values") from None
    if encoded is not None and None in labels:  # Arrow does not count a null in a dictionary.
        row = int(np.argmax(codes == labels.index(None)))
        raise ValueError(f"X has a missing value at row {row}, column {name!r}")
    # An Arrow table's unordered dictionary may only list the values as they first occurred.
    is_unordered = column.implementation.is_pyarrow() and not getattr(native.type, "ordered", False)
    order = None if is_unordered else declared_order(native)
    return Categories(labels, codes, _count(codes, len(labels)), order, column.dtype == nw.String)


def _count(codes: IndexArray, n_labels: int) -> IndexArray:
    if codes.dtype in (np.int8, np.int16):
        return _native.count_codes(np.ascontiguousarray(codes), n_labels)
    return np.bincount(codes, minlength=n_labels)


def check_is_category(name: str, texts: list[Any], n_rows: int) -> None:
    """Refuse distinct texts that are numbers with a flaw, or identifiers."""
    if len(texts) <= _MOST_UNCHECKED:
        return
    declare = "or declare it categorical if each value is a level"
    words = [text for text in texts if not _NUMBER.fullmatch(text)]
    if 2 * len(words) < len(texts):
        odd = words or [text for text in texts if not _INTEGER.fullmatch(text)]
        if odd:
            raise ValueError(
                f"X column {name!r} is text, but most of its {len(texts)} distinct values are "
                f"numbers; it has {odd[0]!r}. Convert it to numbers, {declare}"
            )
    if len(texts) >= _NEARLY_ALL * n_rows:
        raise ValueError(
            f"X column {name!r} has {len(texts)} distinct texts in {n_rows} rows, such as "
            f"{texts[0]!r}, like an identifier. Drop it, convert it to numbers, {declare}"
        )
