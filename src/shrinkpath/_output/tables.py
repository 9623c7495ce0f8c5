"""Data frames, from columns."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any, NamedTuple

from numpy.typing import NDArray

from shrinkpath._input.options import as_choice

_LIBRARIES = ("pandas", "polars", "pyarrow")


class Labels(NamedTuple):
    """A column of texts[codes], which a library repeats far faster than it reads Python strings."""

    texts: list[Any]
    codes: NDArray[Any]


def make_frame(
    columns: Mapping[str, NDArray[Any] | Labels], library: Any, preferred: str | None
) -> Any:
    """A frame of the given library; by default the preferred one, or the first one installed."""
    import narwhals.stable.v2 as nw

    choices = sorted(_LIBRARIES, key=lambda name: name != preferred)
    if library is not None:
        choices = [as_choice("library", library, _LIBRARIES)]
    backend: Any = next((name for name in choices if find_spec(name)), None)
    if backend is None:
        raise ImportError(f"to_frame needs a data frame library: pip install {library or 'pandas'}")

    def column(name: str, values: NDArray[Any] | Labels) -> Any:
        if isinstance(values, Labels):
            return nw.maybe_reset_index(
                nw.new_series(name, values.texts, backend=backend)[values.codes]
            ).to_native()
        # Polars takes an array of objects for opaque values, even if they are all text.
        return values.tolist() if values.dtype == object else values

    data = {name: column(name, values) for name, values in columns.items()}
    return nw.from_dict(data, backend=backend).to_native()
