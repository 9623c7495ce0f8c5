"""Row labels that lie in many partitions, compared by sums of their hashes."""

import sys
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from shrinkpath._input.row_labels import index_of, refuse_orders


class Digest(NamedTuple):
    """For hashes hᵢ of consecutive rows' labels. The sums are modulo 2⁶⁴."""

    n_rows: int
    total: int  # Σ hᵢ, which no order changes
    moment: int  # Σ i·hᵢ


def digest(rows: Any) -> Digest:
    hashes = sys.modules["pandas"].util.hash_pandas_object(index_of(rows)).to_numpy()
    places = np.arange(len(hashes), dtype=np.uint64)
    return Digest(len(hashes), int(hashes.sum()), int(hashes @ places))


def _joined(parts: Sequence[Digest]) -> Digest:
    """It does not depend on where the rows were cut."""
    n_rows = total = moment = 0
    for part in parts:
        moment += part.moment + n_rows * part.total
        n_rows += part.n_rows
        total += part.total
    return Digest(n_rows, total % 2**64, moment % 2**64)


def check_digests(arguments: Mapping[str, Sequence[Digest]]) -> None:
    """Raise if two arguments have the same labels in different orders."""
    whole = {name: _joined(parts) for name, parts in arguments.items()}
    for (earlier, first), (name, second) in combinations(whole.items(), 2):
        if first[:2] == second[:2] and first != second:
            refuse_orders(earlier, name, ".to_numpy(), or in Dask by .to_dask_array()")
