"""The terms in which a subject describes its benchmarks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

Task = dict[str, Any]  # a case's data and settings
Answer = dict[str, Any]  # the arrays from which a suite judges accuracy


class Unavailable(Exception):
    """A data set or a peer is not on this machine."""


class Trial(NamedTuple):
    """Only `run` is timed. `read` turns its result into the answer."""

    run: Callable[[], Any]
    read: Callable[[Any], Answer]


class RTrial(NamedTuple):
    """A trial in R, where `inputs` are variables. `read` makes a named list from `result`."""

    inputs: Task
    run: str
    read: str
    setup: str = ""


def _always(task: Task) -> bool:
    return True


@dataclass(frozen=True)
class Contestant:
    """One way to do a task.

    `prepare` is a module-level function, or a partial of one. It does all that is not timed:
    imports, compilation, and putting the data into the form that the contestant likes best.
    `package` is what must be installed: a Python module, or "R:name" if `prepare` gives an RTrial.
    """

    name: str
    package: str
    prepare: Callable[[Task], Trial | RTrial]
    applies: Callable[[Task], bool] = _always
    threads: int = 1

    @property
    def is_ours(self) -> bool:
        return self.package == "shrinkpath"


@dataclass(frozen=True)
class Suite:
    """One table: a row per case, and a column per contestant.

    The first contestant is ours, and the lead is the best of the others over it. List the likely
    fastest peer next, because the best time so far sets the others' time limit. `error` measures
    an answer without using shrinkpath; smaller is better.
    """

    name: str
    title: str
    cases: Mapping[str, Callable[[], Task]]
    contestants: Sequence[Contestant]
    error: Callable[[Task, Answer], float]
    error_name: str = "KKT violation"
    lead_name: str = "lead"
    compares_memory: bool = False
