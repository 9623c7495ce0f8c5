"""The fits and paths of a regression: the common entries, and a few of each kind's own."""

from shrinkpath._format import models
from shrinkpath._format.models import read_model, read_solutions
from shrinkpath._format.record import Entries, Fields, Record
from shrinkpath._results.cox import Baseline, CoxFit, CoxPath
from shrinkpath._results.fit import Fit
from shrinkpath._results.path import Path

_BASELINE = Fields(event_times="times", stratum_starts="starts", log_cumulative_hazard="log_hazard")


def read_fit(record: Record) -> Fit:
    return Fit(read_model(record), read_solutions(record))


def write_cox_fit(fit: CoxFit) -> Entries:
    return models.write_fit(fit) | _BASELINE.write(fit._baseline)


def read_cox_fit(record: Record) -> CoxFit:
    return CoxFit(read_model(record), read_solutions(record), Baseline(**_BASELINE.read(record)))


def write_path(own: Fields, path: Path) -> Entries:
    entries = models.write_path(path)
    if isinstance(path, CoxPath):
        entries |= _BASELINE.write(path._baseline)
    return entries | own.write(path)


def read_path(kind: type[Path], own: Fields, record: Record) -> Path:
    arguments = own.read(record)
    if issubclass(kind, CoxPath):
        arguments["_saved_baseline"] = Baseline(**_BASELINE.read(record))
    return kind(read_model(record), read_solutions(record), None, **arguments)
