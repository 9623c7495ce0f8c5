"""Labels of any type: classes, strata, groups and folds."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shrinkpath._core.threads import ROW_WORK, interruptible
from shrinkpath._input.arrays import as_array, flatten_column, reject
from shrinkpath._input.categories import declared_order, factorize
from shrinkpath._input.options import as_count
from shrinkpath._types import IndexArray, read_only

_LEAST_COUNTED = 1000  # labels. Fewer are sorted in about as little time.


def as_labels(name: str, value: Any, n_rows: int, unit: str = "row") -> NDArray[Any]:
    """One label per row, none missing. Python objects become strings or numbers where they are."""
    labels = flatten_column(name, as_array(name, value), n_rows, unit)
    if labels.dtype.kind in "OT":
        try:
            items, codes = factorize(labels.tolist())
        except TypeError:
            raise TypeError(f"{name} must hold labels, such as numbers or text") from None
        is_text = np.array([isinstance(item, str) for item in items])
        # Comparing pandas' NA gives NA, which is neither True nor False.
        known = np.array([item is not None and str(item == item) == "True" for item in items])
        reject(name, labels, ~known[codes], "must have no missing labels", unit)
        reject(name, labels, (is_text != is_text[0])[codes], "must hold labels of one type", unit)
        if all(np.isscalar(item) for item in items):
            labels = np.array(items)[codes]
    reject(name, labels, labels != labels, "must have no missing labels", unit)
    return labels


def distinct_labels(name: str, labels: NDArray[Any]) -> tuple[NDArray[Any], IndexArray]:
    """The sorted distinct labels, and each row's place among them."""
    counted = _count_small_integers(labels)
    if counted is not None:
        return counted
    try:
        distinct, codes = interruptible(
            lambda: np.unique(labels, return_inverse=True), ROW_WORK * len(labels)
        )
    except TypeError:
        raise TypeError(f"{name} must hold labels of one type that can be sorted") from None
    return read_only(distinct), codes.astype(np.int64)


def _count_small_integers(labels: NDArray[Any]) -> tuple[NDArray[Any], IndexArray] | None:
    """`distinct_labels` without a sort, if they are whole numbers from 0 to their count."""
    if labels.dtype.kind not in "fiub" or labels.ndim != 1 or len(labels) < _LEAST_COUNTED:
        return None
    if not (labels.min() >= 0 and labels.max().item() <= len(labels)):
        return None
    whole = labels.astype(np.int64)
    if labels.dtype.kind == "f" and not np.array_equal(whole, labels):
        return None
    is_present = np.bincount(whole) > 0
    distinct = np.flatnonzero(is_present).astype(labels.dtype)
    codes = whole if is_present.all() else (np.cumsum(is_present, dtype=np.int64) - 1)[whole]
    return read_only(distinct), codes


def in_declared_order(classes: NDArray[Any], column: Any) -> NDArray[Any]:
    """Distinct labels of a column in the order of its declared levels, if it has any."""
    declared = declared_order(column)
    if declared is None:
        return classes
    if classes.dtype.kind in "mM":  # NumPy's dates compare equal only among themselves.
        declared = np.array(declared, dtype=classes.dtype).tolist()
    place = {level: k for k, level in enumerate(declared)}
    return read_only(classes[np.argsort([place[label] for label in classes.tolist()])])


def members_by_code(codes: IndexArray) -> list[IndexArray]:
    """The positions that hold 0, those that hold 1, and so on."""
    ends = np.cumsum(np.bincount(codes))
    # Narrow integers are sorted by radix, in linear time.
    order = np.argsort(codes.astype(np.min_scalar_type(len(ends))), kind="stable")
    return np.split(order, ends[:-1])


def codes_among(name: str, labels: NDArray[Any], known: NDArray[Any]) -> IndexArray:
    """Each row's place among the labels that a model was fitted on."""
    distinct, codes = distinct_labels(name, labels)
    place = {label: code for code, label in enumerate(known.tolist())}
    codes = np.array([place.get(label, -1) for label in distinct.tolist()], dtype=np.int64)[codes]
    shown = np.array2string(known, separator=", ", threshold=10)
    if known.dtype.kind in "fiub" and any(isinstance(label, str) for label in distinct.tolist()):
        shown += ", which are not text"
    reject(name, labels, codes < 0, f"must be among the training labels {shown}")
    return codes


def fold_generator(
    count: int, n_units: int, seed: Any, unit: str = "rows that have weight"
) -> np.random.Generator:
    """The source of the shuffle, if there are enough rows or groups for `count` folds."""
    rng = np.random.default_rng(None if seed is None else as_count("seed", seed, low=0))
    if count > n_units:
        raise ValueError(f"folds={count} is more than the {n_units} {unit}")
    return rng


def deal(order: IndexArray, count: int) -> IndexArray:
    """A fold label per row, given out in turn to the rows in this order."""
    labels = np.empty(len(order), dtype=np.int64)
    labels[order] = np.arange(len(order)) % count
    return labels
