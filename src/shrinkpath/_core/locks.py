"""Shared state that a forked process can still use."""

import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

__all__ = ["after_fork", "cached_property", "fork_safe_lock"]

_register_at_fork = getattr(os, "register_at_fork", lambda **hooks: None)


def fork_safe_lock() -> threading.Lock:
    """A fork waits for this lock, since its holder would not exist in the child."""
    lock = threading.Lock()
    _register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )
    return lock


def after_fork(repair: Callable[[], None]) -> None:
    """Call this in each forked child."""
    _register_at_fork(after_in_child=repair)


if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property
else:

    class cached_property(functools.cached_property):
        """Python 3.11's has one lock for all instances, which stalls folds and outlives a fork."""

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))
