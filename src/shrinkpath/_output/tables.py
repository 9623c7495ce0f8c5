"""Data frames, from columns."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from numpy.typing import NDArray

from shrinkpath._input.options import as_choice

_LIBRARIES = ("pandas", "polars", "pyarrow")


def make_frame(columns: Mapping[str, NDArray[Any]], library: Any, preferred: str | None) -> Any:
    """A frame of the given library; by default the preferred one, or the first one installed."""
    import narwhals.stable.v2 as nw

    choices = sorted(_LIBRARIES, key=lambda name: name != preferred)
    if library is not None:
        choices = [as_choice("library", library, _LIBRARIES)]
    backend: Any = next((name for name in choices if find_spec(name)), None)
    if backend is None:
        raise ImportError(f"to_frame needs a data frame library: pip install {library or 'pandas'}")
    # Polars takes an array of objects for opaque values, even if they are all text.
    data = {
        name: values.tolist() if values.dtype == object else values
        for name, values in columns.items()
    }
    return nw.from_dict(data, backend=backend).to_native()
