"""The warnings that any layer may raise."""

import os
import sys
import warnings


class ConvergenceWarning(UserWarning):
    """Some solution lacks its certificate."""


class GridWarning(UserWarning):
    """The grid of λ does not serve its purpose, for instance because the best λ is at its end."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the first caller outside this package."""
    package = os.path.dirname(__file__) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
