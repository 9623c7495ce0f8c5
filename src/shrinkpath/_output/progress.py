"""Progress bars."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from shrinkpath._warnings import spelled_out


@contextmanager
def progress_bar(show: bool, total: int, unit: str) -> Iterator[Callable[[], object] | None]:
    """A function to call once per finished unit, or None if no bar is wanted."""
    if not show:
        yield None
        return
    try:
        from tqdm.auto import tqdm
    except ImportError:
        raise ImportError("progress=True needs tqdm: pip install tqdm") from None
    with tqdm(total=total, unit=spelled_out(unit)) as bar:
        yield bar.update
