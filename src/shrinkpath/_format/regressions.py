"""Each kind of fit and path of a regression: the common entries, and a few of its own."""

from typing import Any, TypeVar

from shrinkpath._format.models import read_model, read_solutions, write_fit, write_path
from shrinkpath._format.record import Entries, Record
from shrinkpath._results.cox import Baseline, CoxFit, CoxPath
from shrinkpath._results.fit import Fit
from shrinkpath._results.lars import LarsPath
from shrinkpath._results.path import Path
from shrinkpath._results.relaxed import RelaxedCoxPath, RelaxedPath
from shrinkpath._results.ridge import RidgePath
from shrinkpath._results.steps import EEBoostPath, MarginalPath, StagewisePath

_Path = TypeVar("_Path", bound=Path)


def _read_as(kind: type[_Path], record: Record, **own: Any) -> _Path:
    return kind(read_model(record), read_solutions(record), None, **own)


def read_fit(record: Record) -> Fit:
    return Fit(read_model(record), read_solutions(record))


def read_path(record: Record) -> Path:
    return _read_as(Path, record)


def read_ridge_path(record: Record) -> RidgePath:
    return _read_as(RidgePath, record)


def write_lars_path(path: LarsPath) -> Entries:
    return write_path(path) | {"events": path._events}


def read_lars_path(record: Record) -> LarsPath:
    return _read_as(LarsPath, record, _events=record["events"])


def write_marginal_path(path: MarginalPath) -> Entries:
    return write_path(path) | {"order": path.order}


def read_marginal_path(record: Record) -> MarginalPath:
    return _read_as(MarginalPath, record, order=record["order"])


def write_stagewise_path(path: StagewisePath) -> Entries:
    return write_path(path) | {"step": path.step, "step_effect": path._step_effect}


def read_stagewise_path(record: Record) -> StagewisePath:
    return _read_as(StagewisePath, record, **_read_step(record))


def write_eeboost_path(path: EEBoostPath) -> Entries:
    return write_stagewise_path(path) | {"imbalance": path.imbalance}


def read_eeboost_path(record: Record) -> EEBoostPath:
    return _read_as(EEBoostPath, record, **_read_step(record), imbalance=record["imbalance"])


def _read_step(record: Record) -> dict[str, Any]:
    return {"step": record["step"], "_step_effect": record["step_effect"]}


def write_relaxed_path(path: RelaxedPath) -> Entries:
    return write_path(path) | {"gamma": path.gamma}


def read_relaxed_path(record: Record) -> RelaxedPath:
    return _read_as(RelaxedPath, record, gamma=record["gamma"])


def write_cox_fit(fit: CoxFit) -> Entries:
    return write_fit(fit) | _write_baseline(fit._baseline)


def read_cox_fit(record: Record) -> CoxFit:
    return CoxFit(read_model(record), read_solutions(record), _read_baseline(record))


def write_cox_path(path: CoxPath) -> Entries:
    return write_path(path) | _write_baseline(path._baseline)


def read_cox_path(record: Record) -> CoxPath:
    return _read_as(CoxPath, record, _saved_baseline=_read_baseline(record))


def write_relaxed_cox_path(path: RelaxedCoxPath) -> Entries:
    return write_cox_path(path) | {"gamma": path.gamma}


def read_relaxed_cox_path(record: Record) -> RelaxedCoxPath:
    baseline = _read_baseline(record)
    return _read_as(RelaxedCoxPath, record, _saved_baseline=baseline, gamma=record["gamma"])


def _write_baseline(baseline: Baseline) -> Entries:
    return {
        "event_times": baseline.times,
        "stratum_starts": baseline.starts,
        "log_cumulative_hazard": baseline.log_hazard,
    }


def _read_baseline(record: Record) -> Baseline:
    return Baseline(
        times=record["event_times"],
        starts=record["stratum_starts"],
        log_hazard=record["log_cumulative_hazard"],
    )
