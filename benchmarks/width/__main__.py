"""Time the whole surface in this process, and list what loses to its rival or grows too fast.

The rival is scikit-learn on one thread, or for the default thread count our own `n_threads=1`.
Leave OMP_NUM_THREADS and OPENBLAS_NUM_THREADS unset, or the default is one thread too.

Examples:
    python -m benchmarks.width --write           everything, into docs/benchmarks.md
    python -m benchmarks.width input/Ridge -v    the jobs with that in their name, line by line
"""

import argparse
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from math import inf, isnan, nan

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness.data import regression
from benchmarks.harness.memory import extra_bytes
from benchmarks.harness.table import PAGE, figure, markdown, write_section
from benchmarks.width.jobs import Call, Job, single_thread_jobs, threaded_jobs

# Each shape, and the one with a tenth of its rows or columns.
_SHAPES = {
    (50, 5): None,
    (3000, 80): None,
    (30000, 80): (3000, 80),
    (120, 2500): None,
    (120, 25000): (120, 2500),
}
_ENOUGH_SECONDS = 0.04
_SLOW_RIVAL = 0.03  # seconds; one that also trails far behind is spared the larger shape
_LOSS = 0.9  # Times vary by a tenth.
_MOST_GROWTH = 25  # for ten times the data, which no longer fits the cache
_MOST_COPIES = 4  # of X, in peak extra memory


@dataclass(frozen=True)
class Timing:
    job: str
    shape: tuple[int, ...]
    seconds: float
    rival: float
    growth: float = nan
    copies: float = nan

    @property
    def lead(self) -> float:
        return self.rival / self.seconds

    @property
    def falls_short(self) -> bool:
        return self.lead < _LOSS or self.growth > _MOST_GROWTH or self.copies > _MOST_COPIES

    def cells(self) -> list[str]:
        values = 1e3 * self.seconds, 1e3 * self.rival, self.lead, self.growth, self.copies
        shown = ["–" if isnan(value) else figure(value) for value in values]
        return [self.job, "x".join(map(str, self.shape)), *shown]


def _least_seconds(*calls: Call | None) -> list[float]:
    """The calls take turns, so that a busy spell of the machine hits them alike."""
    least, spent = [inf if call else nan for call in calls], [0.0] * len(calls)
    for turn in range(200):
        for k, call in enumerate(calls):
            if call and (spent[k] < _ENOUGH_SECONDS or (turn < 3 and spent[k] < 0.1)):
                start = time.perf_counter()
                call()
                seconds = time.perf_counter() - start
                least[k], spent[k] = min(least[k], seconds), spent[k] + seconds
    return least


@cache
def _data(shape: tuple[int, int]):
    return regression(*shape, autocorrelation=0.5)


def _time_job(name: str, job: Job, shapes: list[tuple[int, int]]) -> Iterator[Timing]:
    done: dict[tuple[int, int] | None, Timing] = {}
    for shape in shapes:
        X, y = _data(shape)
        ours, rival = job(X, y)
        if (tenth := done.get(_SHAPES[shape])) is None:
            done[shape] = Timing(name, shape, *_least_seconds(ours, rival))
        else:
            is_spared = tenth.rival > _SLOW_RIVAL and tenth.lead > 3
            copies = extra_bytes(ours) / X.nbytes
            seconds, other = _least_seconds(ours, None if is_spared else rival)
            done[shape] = Timing(name, shape, seconds, other, seconds / tenth.seconds, copies)
        yield done[shape]


def _time_import() -> Timing:
    modules = "shrinkpath", "sklearn.linear_model"
    commands = ([sys.executable, "-c", f"import {module}"] for module in modules)
    calls = [partial(subprocess.run, command, check=True) for command in commands]
    return Timing("import/shrinkpath", (), *_least_seconds(*calls))


def _timings(filters: list[str], shapes: list[tuple[int, int]]) -> Iterator[Timing]:
    def is_wanted(name: str) -> bool:
        return any(part in name for part in filters or [""])

    if is_wanted("import/shrinkpath"):
        yield _time_import()
    for jobs, limit in ((single_thread_jobs(), 1), (threaded_jobs(), None)):
        with threadpool_limits(limit):
            for name, job in jobs:
                yield from _time_job(name, job, shapes) if is_wanted(name) else ()


def render(timings: list[Timing]) -> str:
    """The leads of each kind of job, and then every case that falls short."""
    kinds: dict[str, list[float]] = {}
    for timing in timings:
        kinds.setdefault(timing.job.partition("/")[0], []).append(timing.lead)
    rows = []
    for kind, all_leads in kinds.items():
        leads = [lead for lead in all_leads if not isnan(lead)]
        spread = [figure(lead) for lead in np.quantile(leads, [0, 0.5, 1])] if leads else ["–"] * 3
        rows.append([kind, str(len(all_leads)), str(len(leads)), *spread])
    tables = markdown(["jobs", "cases", "with a rival", "least lead", "median", "largest"], rows)
    if short := [timing.cells() for timing in timings if timing.falls_short]:
        header = ["falls short", "X", "ms", "rival's ms", "lead", "growth", "copies of X"]
        tables += ["", *markdown(header, short)]
    return "\n".join(tables)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("filters", nargs="*", help="parts of the jobs' names")
    add("--small", action="store_true", help="leave out the two largest shapes")
    add("-v", "--verbose", action="store_true", help="print every case as it is timed")
    add("--write", action="store_true", help="put a complete run into docs/benchmarks.md")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    shapes = [shape for shape, tenth in _SHAPES.items() if not (options.small and tenth)]
    timings = []
    for timing in _timings(options.filters, shapes):
        timings.append(timing)
        if options.verbose:
            job, *cells = timing.cells()
            print(job.ljust(42), *(cell.rjust(9) for cell in cells), "!" * timing.falls_short)
    print(table := render(timings))
    if options.write and not (options.filters or options.small):
        write_section(PAGE, "width", "The whole surface", table)


if __name__ == "__main__":
    main()
