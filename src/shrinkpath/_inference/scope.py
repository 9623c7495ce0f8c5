"""Which paths each kind of interval is valid for. Whatever is not listed here is refused."""

from dataclasses import fields
from typing import Any

from shrinkpath._data.data import Data
from shrinkpath._data.rows import Rows
from shrinkpath._methods.lasso.method import Lasso
from shrinkpath._results.path import Path
from shrinkpath.families import Family

_ALLOWED = {
    "debiased": "the Gaussian, logistic or Poisson lasso",
    "selective": "the Gaussian lasso",
    "wald": "any smooth family",
}
_FAMILIES = {"debiased": ("gaussian", "binomial", "poisson"), "selective": ("gaussian",)}
# These change no method's validity, or are checked by name. Any other setting must be unset.
_KNOWN_SETTINGS = {"standardize", "fit_intercept", "penalty_factor", "tol"}
_KNOWN_SETTINGS |= {"l1_ratio", "groups", "penalty", "bounds"}


def checked_problem(path: Any, kind: str) -> tuple[Lasso, Data]:
    """The path's method and data, if intervals of this kind are valid for them."""
    if not isinstance(path, Path):
        advice = ": pass its path" if hasattr(path, "path") else ""
        raise TypeError(f"path must be a Path from lasso_path, not {type(path).__name__}{advice}")
    if path._problem is None:
        raise ValueError(
            "intervals need the training data, which a saved or pickled path does not hold; fit "
            "the path again. The intervals themselves can be saved"
        )
    problem = path._verified_problem()
    method, data = problem.method, problem.data
    obstacle = _obstacle(path, method, data, kind)
    if obstacle is not None:
        raise ValueError(
            f"method={kind!r} is for a path of {_ALLOWED[kind]} from lasso_path, without bounds or "
            f"constraints, but {obstacle}"
        )
    assert isinstance(method, Lasso)
    has_both = isinstance(data, Rows) and data.moments is not None
    return method, data.without_moments() if isinstance(data, Rows) and has_both else data


def _obstacle(path: Path, method: object, data: Data, kind: str) -> str | None:
    if not isinstance(method, Lasso) or type(method) is not Lasso:
        return f"this path's method is {path._model.title}"
    settings = method.settings
    if settings.has_finite_bounds:
        return "this path has bounds, at which an estimate is not normal"
    for field in fields(settings):
        if field.name not in _KNOWN_SETTINGS and getattr(settings, field.name) is not None:
            return f"this path has {field.name}"
    if kind == "wald":
        return None  # At λ = 0 the kind of penalty does not matter.
    family = data.family
    if family.is_multi_task:
        return "this path has several targets; fit each by itself"
    if family.name not in _FAMILIES[kind] or not _has_default_parameters(family):
        values = zip(family.parameters, family.parameter_values(), strict=True)
        options = "".join(f", {name} {value}" for name, value in values if value is not None)
        return f"this path's family is {family.name}{options}; method='wald' takes any at lam=0"
    if settings.groups is not None:
        return "this path has feature_groups"
    if settings.penalty.name != "lasso":
        return f"this path has the penalty {settings.penalty.name!r}"
    if settings.l1_ratio != 1:
        return f"this path has l1_ratio={settings.l1_ratio:g}"
    if kind == "debiased" and not data.has_rows:
        return "this path was fitted from moments, and the correction needs the rows"
    return None


def _has_default_parameters(family: Family) -> bool:
    """Such as the logit link."""
    return family.parameter_values() == type(family)().parameter_values()
