"""One module per subject. Each lists its suites in `SUITES`, where the race and asv find them.

A peer's own interpreter imports these modules, so they import shrinkpath and the peers only
inside the functions that use them.
"""

import importlib
import pkgutil

from benchmarks.harness.suite import Suite


def all_suites() -> list[Suite]:
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    modules = [importlib.import_module(f"{__name__}.{name}") for name in names]
    return [suite for module in modules for suite in module.SUITES]
