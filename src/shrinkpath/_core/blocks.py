"""Work on a large array in pieces that bound its memory, and between which Ctrl-C gets through."""

from collections.abc import Iterator

from shrinkpath._core.threads import check_cancelled

BLOCK_ELEMENTS = 2**18
ALL = slice(None)


def slices(count: int, width: int, least: int = 1, size: int = BLOCK_ELEMENTS) -> Iterator[slice]:
    """Pieces of range(count) that, at `width` numbers per item, make blocks of `size` numbers."""
    step = max(size // max(width, 1), least)
    for start in range(0, count, step):
        check_cancelled()
        yield slice(start, min(start + step, count))
