"""Saving and loading any result, by its kind."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from shrinkpath._data.moments.accumulator import Moments
from shrinkpath._format import (
    archive,
    estimates,
    generalized,
    models,
    moments,
    regressions,
    version1,
)
from shrinkpath._format.record import Entries, Fields, Record
from shrinkpath._output.result import Result, write_result
from shrinkpath._results.cox import CoxFit, CoxPath
from shrinkpath._results.fit import Fit
from shrinkpath._results.generalized import FusedFit, GeneralizedFit, GeneralizedPath, TrendFit
from shrinkpath._results.graphical import GraphicalFit
from shrinkpath._results.lars import LarsPath
from shrinkpath._results.path import Path
from shrinkpath._results.relaxed import RelaxedCoxPath, RelaxedPath
from shrinkpath._results.ridge import RidgePath
from shrinkpath._results.shrinkage import Shrinkage
from shrinkpath._results.steps import EEBoostPath, MarginalPath, StagewisePath
from shrinkpath._results.tuning import Tuning
from shrinkpath._types import File


@write_result.register
def _save(result: Result, file: File) -> None:
    archive.write(file, _write(result))


def load(file: File) -> Any:
    """Read a result that its `save` method wrote, from a path or an open binary file.

    No code in the file is run. A damaged file, or one from a newer version, is a `ValueError`.
    """
    version, entries = archive.read(file)
    with archive.reporting_damage(file):
        if not isinstance(entries, dict):
            raise ValueError("it holds no result")
        record = Record(version1.upgrade(entries) if version == 1 else entries)
        result = _read(record)
        record.check_all_read()
    return result


def _write(result: Result) -> Entries:
    for name, kind in KINDS.items():
        if type(result) in kind.classes:
            return {"kind": name} | kind.write(result)
    raise TypeError(f"a {type(result).__name__} cannot be saved; pickle it")


def _read(record: Record) -> Any:
    return record.choose("kind", KINDS).read(record)


def _write_tuning(tuning: Tuning) -> Entries:
    return {
        "path": _write(tuning.path),
        "criterion": tuning.criterion,
        "score": tuning.score,
        "se": tuning.se,
        "fold_scores": tuning.fold_scores,
        "predictions": tuning.predictions,
        "best": _write(tuning.best),
        "one_se": _write(tuning.one_se),
        "best_index": tuning.best_index,
        "one_se_index": tuning.one_se_index,
        "at_grid_end": tuning.at_grid_end,
    }


def _read_tuning(record: Record) -> Tuning:
    return Tuning(
        path=_read(record["path"]),
        criterion=record["criterion"],
        score=record["score"],
        se=record["se"],
        fold_scores=record.get("fold_scores"),
        predictions=record.get("predictions"),
        best=_read(record["best"]),
        one_se=_read(record["one_se"]),
        best_index=record["best_index"],
        one_se_index=record["one_se_index"],
        at_grid_end=record["at_grid_end"],
    )


class Kind(NamedTuple):
    classes: list[type[Result]]
    write: Callable[[Any], Entries]
    read: Callable[[Record], Result]


def _path_kind(kind: type[Path], **own: str) -> Kind:
    """A path of a regression, with its own fields as word="field"."""
    fields = Fields((), **own)
    write = partial(regressions.write_path, fields)
    read = partial(regressions.read_path, kind, fields)
    return Kind([kind], write, read)


KINDS = {
    "fit": Kind([Fit], models.write_fit, regressions.read_fit),
    "cox fit": Kind([CoxFit], regressions.write_cox_fit, regressions.read_cox_fit),
    "path": _path_kind(Path),
    "ridge path": _path_kind(RidgePath),
    "lars path": _path_kind(LarsPath, events="_events"),
    "marginal path": _path_kind(MarginalPath, order="order"),
    "stagewise path": _path_kind(StagewisePath, step="step", step_effect="_step_effect"),
    "eeboost path": _path_kind(
        EEBoostPath, step="step", step_effect="_step_effect", imbalance="imbalance"
    ),
    "relaxed path": _path_kind(RelaxedPath, gamma="gamma"),
    "cox path": _path_kind(CoxPath),
    "relaxed cox path": _path_kind(RelaxedCoxPath, gamma="gamma"),
    "generalized fit": Kind(
        [GeneralizedFit, FusedFit, TrendFit],
        generalized.write_generalized_fit,
        generalized.read_generalized_fit,
    ),
    "generalized path": Kind(
        [GeneralizedPath], generalized.write_generalized_path, generalized.read_generalized_path
    ),
    "graphical fit": Kind(
        [GraphicalFit], estimates.write_graphical_fit, estimates.read_graphical_fit
    ),
    "shrinkage": Kind([Shrinkage], estimates.SHRINKAGE.write, estimates.read_shrinkage),
    "moments": Kind([Moments], moments.write_moments, moments.read_moments),
    "tuning": Kind([Tuning], _write_tuning, _read_tuning),
}
