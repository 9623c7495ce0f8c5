"""Shared state that a forked process can still use."""

import functools
import os
import sys
import threading
from typing import TYPE_CHECKING, Any

__all__ = ["cached_property", "fork_safe_lock", "register_at_fork"]

register_at_fork = getattr(os, "register_at_fork", lambda **_: None)


def fork_safe_lock() -> threading.Lock:
    """A fork waits for this lock, since its holder would not exist in the child."""
    lock = threading.Lock()
    register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property
else:

    class cached_property(functools.cached_property):
        """Python 3.11's has one lock for all instances, which stalls folds and outlives a fork."""

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))
