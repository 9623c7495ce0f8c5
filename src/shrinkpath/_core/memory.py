"""How much memory this process may use, for decisions that must come before an allocation."""

import os
import sys
from functools import cache
from pathlib import Path

_ASSUMED_ON_WINDOWS = 2**34
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


@cache
def memory_limit() -> int:
    """In bytes: the least of the machine's memory, the container's and the process's limits."""
    if sys.platform == "win32":
        return _ASSUMED_ON_WINDOWS
    import resource

    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    if os.access(_CONTAINER_LIMIT, os.R_OK):
        text = _CONTAINER_LIMIT.read_text().strip()
        limits.append(int(text) if text.isdigit() else 0)
    return min(limit for limit in limits if limit > 0)
