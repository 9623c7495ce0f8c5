"""Saving and loading any result, as a tree of frozen dataclasses with arrays at its leaves."""

from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shrinkpath import families
from shrinkpath._input.factors import Factor
from shrinkpath._input.features import Schema
from shrinkpath._input.graphs import Graph
from shrinkpath._input.ledger import Ledger
from shrinkpath._input.moments import ColumnMoments, CrossMoments
from shrinkpath._output import files
from shrinkpath._results.coefficients import DenseCoefficients, SparseCoefficients
from shrinkpath._results.cox import Baseline, CoxFit, CoxPath
from shrinkpath._results.factored import FactoredCoefficients
from shrinkpath._results.fit import Fit
from shrinkpath._results.generalized import (
    FusedFit,
    GeneralizedFit,
    GeneralizedModel,
    GeneralizedPath,
    TrendFit,
)
from shrinkpath._results.generalized_coefficients import (
    GeneralizedCoefficients,
    MergingCoefficients,
)
from shrinkpath._results.graphical import GraphicalFit
from shrinkpath._results.lars import LarsPath
from shrinkpath._results.moments import Moments
from shrinkpath._results.path import Path
from shrinkpath._results.relaxed import RelaxedCoxPath, RelaxedPath
from shrinkpath._results.result import Result
from shrinkpath._results.ridge import RidgePath
from shrinkpath._results.shrinkage import Shrinkage
from shrinkpath._results.solutions import Model, Solutions
from shrinkpath._results.steps import EEBoostPath, MarginalPath, StagewisePath, StepCoefficients
from shrinkpath._results.tuning import Tuning

# The only classes that a file can make. These names and the classes' fields are the file format.
CLASSES: dict[str, type] = {
    "binomial": families.Binomial,
    "column moments": ColumnMoments,
    "cox": families.Cox,
    "cox baseline": Baseline,
    "cox fit": CoxFit,
    "cox path": CoxPath,
    "cross moments": CrossMoments,
    "dense coefficients": DenseCoefficients,
    "eeboost path": EEBoostPath,
    "factor": Factor,
    "factored coefficients": FactoredCoefficients,
    "fit": Fit,
    "fused fit": FusedFit,
    "gamma": families.Gamma,
    "gaussian": families.Gaussian,
    "generalized coefficients": GeneralizedCoefficients,
    "generalized fit": GeneralizedFit,
    "generalized model": GeneralizedModel,
    "generalized path": GeneralizedPath,
    "graph": Graph,
    "graphical fit": GraphicalFit,
    "lars path": LarsPath,
    "ledger": Ledger,
    "marginal path": MarginalPath,
    "merging coefficients": MergingCoefficients,
    "model": Model,
    "moments": Moments,
    "multinomial": families.Multinomial,
    "path": Path,
    "poisson": families.Poisson,
    "relaxed cox path": RelaxedCoxPath,
    "relaxed path": RelaxedPath,
    "ridge path": RidgePath,
    "schema": Schema,
    "shrinkage": Shrinkage,
    "solutions": Solutions,
    "sparse coefficients": SparseCoefficients,
    "stagewise path": StagewisePath,
    "step coefficients": StepCoefficients,
    "trend fit": TrendFit,
    "tuning": Tuning,
}
_NAMES = {kind: name for name, kind in CLASSES.items()}


def save(result: Result, file: files.File) -> None:
    arrays: dict[int, tuple[int, NDArray[Any]]] = {}
    content = _encode(result, arrays)
    files.write(file, content, [array for _, array in arrays.values()])


def load(file: files.File) -> Any:
    """Read a result that its `save` method wrote, from a path or an open binary file.

    No code in the file is run. A damaged file, or one from a newer version, is a `ValueError`.
    """
    content, arrays = files.read(file)
    with files.reporting_damage(file):
        result = _decode(content, arrays)
        if not isinstance(result, Result):
            raise ValueError("it holds no result")
    return result


def _encode(value: Any, arrays: dict[int, tuple[int, NDArray[Any]]]) -> Any:
    """JSON for a value. Its arrays are numbered in `arrays`, once each, by their identity."""
    if isinstance(value, np.number | np.bool_):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return {"array": arrays.setdefault(id(value), (len(arrays), value))[0]}
    if type(value) not in _NAMES:
        raise TypeError(f"a result that holds a {type(value).__name__} cannot be saved; pickle it")
    state = value.__getstate__()
    saved = {field.name: _encode(state[field.name], arrays) for field in fields(value)}
    return {"class": _NAMES[type(value)], "fields": saved}


def _decode(content: Any, arrays: list[NDArray[Any]]) -> Any:
    if isinstance(content, list):
        return tuple(_decode(item, arrays) for item in content)
    if not isinstance(content, dict):
        return content
    if "array" in content:
        return arrays[content["array"]]
    if content["class"] not in CLASSES:
        raise ValueError(f"it holds a {content['class']!r}, which a newer shrinkpath may know")
    values = {name: _decode(value, arrays) for name, value in content["fields"].items()}
    return CLASSES[content["class"]](**values)
