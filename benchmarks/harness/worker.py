"""The process in which a Python contestant is timed. worker.R is its twin for R.

It reads one folder name per line. For each it reports "ready" after the preparation, then "time
SECONDS" for each run that the race asks for, and "done" once the answer is in the folder.
"""

import contextlib
import importlib.util
import os
import pickle
import sys
import time
import warnings
from pathlib import Path

import numpy as np

from benchmarks.harness.memory import watch_peak


def _do_job(folder: Path, say) -> None:
    prepare, task = pickle.loads((folder / "job.pickle").read_bytes())
    trial = prepare(task)
    peak = watch_peak()
    say("ready")
    while input() == "run":
        result = None  # Freeing the last result is not part of the run.
        start = time.perf_counter()
        result = trial.run()
        seconds = time.perf_counter() - start
        say("time", seconds, peak())
    np.savez(folder / "answer.npz", **trial.read(result))
    say("done")


def main(package: str) -> None:
    # Whatever the contestant prints must not be taken for a message.
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def say(*words) -> None:
        print("race:", *words, file=channel, flush=True)

    warnings.simplefilter("ignore")
    say("missing" if importlib.util.find_spec(package) is None else "started")
    with contextlib.suppress(EOFError):
        while True:
            try:
                _do_job(Path(input()), say)
            except KeyboardInterrupt:
                say("stopped")


if __name__ == "__main__":
    main(sys.argv[1])
