"""Response families: what y may be, and what the linear predictor η says about it."""

from typing import Any, cast

from shrinkpath._input.options import as_choice
from shrinkpath.families._base import Family, Gaussian
from shrinkpath.families._classes import Binomial, Multinomial
from shrinkpath.families._cox import Cox
from shrinkpath.families._log_link import Gamma, Poisson

__all__ = ["Binomial", "Cox", "Family", "Gamma", "Gaussian", "Multinomial", "Poisson"]


def as_family(family: Any) -> Family:
    """A family object, from itself or its name."""
    by_name = {kind.name: kind for kind in (Gaussian, Binomial, Multinomial, Poisson, Gamma, Cox)}
    if type(family) in by_name.values():
        return cast(Family, family)
    if isinstance(family, Family):
        # The losses are compiled, so a subclass's own methods would have no say in the fit.
        raise TypeError(
            f"family must be one of the package's own ({', '.join(by_name)}), but is a "
            f"{type(family).__name__}: a subclass cannot change the loss that is fitted"
        )
    return by_name[as_choice("family", family, list(by_name))]()
