"""This process's peak memory, on Linux. Elsewhere it cannot be reset, and reads as NaN."""

import ctypes
import re
from collections.abc import Callable
from math import nan
from pathlib import Path


def _status(field: str) -> float:
    return 1024.0 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def watch_peak() -> Callable[[], float]:
    """A function that tells by how many bytes the peak has since exceeded what is in use now."""
    try:
        ctypes.CDLL(None).malloc_trim(0)  # Freed pages would hide new allocations.
        Path("/proc/self/clear_refs").write_text("5")
    except (OSError, AttributeError, TypeError):
        return lambda: nan
    before = _status("VmRSS")
    return lambda: _status("VmHWM") - before


def extra_bytes(call: Callable[[], object]) -> float:
    peak = watch_peak()
    call()
    return peak()
