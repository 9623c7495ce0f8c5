"""The files through which a worker gets its task and returns its answer."""

import json
import pickle
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.harness.suite import Answer, Contestant, RTrial, Task


def write_job(folder: Path, contestant: Contestant, task: Task) -> None:
    if contestant.package.startswith("R:"):
        (folder / "job.R").write_text(_r_script(folder, contestant.prepare(task)), "utf-8")
    else:
        (folder / "job.pickle").write_bytes(pickle.dumps((contestant.prepare, task), protocol=4))


def read_answer(folder: Path) -> Answer:
    if (folder / "answer.npz").exists():
        with np.load(folder / "answer.npz") as arrays:
            return dict(arrays)
    return {file.stem: _read_r_array(file) for file in folder.glob("*.answer")}


def _r_script(folder: Path, trial: RTrial) -> str:
    lines = [f"{name} <- {_r_value(folder / name, value)}" for name, value in trial.inputs.items()]
    functions = [f".run <- function() {{{trial.run}}}", f".read <- function(result) {trial.read}"]
    return "\n".join([*lines, trial.setup, *functions, ""])


def _r_value(file: Path, value) -> str:
    """An R expression for the value, whose numbers it leaves in the file."""
    if isinstance(value, str):
        return json.dumps(value)
    if sparse.issparse(value):
        csc = sparse.csc_matrix(value)
        parts = {"i": csc.indices, "p": csc.indptr, "x": csc.data, "dims": csc.shape}
        arguments = [f"{k} = {_r_value(file.with_suffix(f'.{k}'), v)}" for k, v in parts.items()]
        return f"Matrix::sparseMatrix({', '.join(arguments)}, index1 = FALSE)"
    array = np.atleast_1d(np.asarray(value, dtype=float))
    array.ravel(order="F").tofile(file)
    return f'read_array("{file.name}", c({", ".join(map(str, array.shape))}))'


def _read_r_array(file: Path):
    numbers = np.fromfile(file)
    start = 1 + int(numbers[0])
    return numbers[start:].reshape(numbers[1:start].astype(int), order="F")
