"""Response families: what y may be, and what the linear predictor η says about it."""

from typing import Any

from shrinkpath._input.options import as_choice
from shrinkpath.families._base import Family, Gaussian
from shrinkpath.families._classes import Binomial, Multinomial
from shrinkpath.families._cox import Cox
from shrinkpath.families._log_link import Gamma, Poisson

__all__ = ["Binomial", "Cox", "Family", "Gamma", "Gaussian", "Multinomial", "Poisson"]


def as_family(family: Any) -> Family:
    """A family object, from itself or its name."""
    if isinstance(family, Family):
        return family
    by_name = {kind.name: kind for kind in (Gaussian, Binomial, Multinomial, Poisson, Gamma, Cox)}
    return by_name[as_choice("family", family, list(by_name))]()
