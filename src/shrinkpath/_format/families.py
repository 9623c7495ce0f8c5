"""A family: its name, its parameters, and what it remembers of the training response."""

import numpy as np

from shrinkpath import families
from shrinkpath._format.record import Entries, Record
from shrinkpath._types import read_only

# For each name, the class and, for each word of its record, the class's own word for that. A
# parameter that is added later must default to what files without it meant.
FAMILIES: dict[str, tuple[type[families.Family], dict[str, str]]] = {
    "gaussian": (families.Gaussian, {"n_targets": "n_targets"}),
    "binomial": (families.Binomial, {"classes": "classes"}),
    "multinomial": (families.Multinomial, {"classes": "classes"}),
    "poisson": (families.Poisson, {}),
    "gamma": (families.Gamma, {}),
    "cox": (families.Cox, {"ties": "ties", "strata": "stratum_labels"}),
}


def write_family(family: families.Family) -> Entries:
    for name, (kind, parameters) in FAMILIES.items():
        if type(family) is kind:
            return {"name": name} | {word: getattr(family, own) for word, own in parameters.items()}
    raise TypeError(f"a result that holds a {type(family).__name__} cannot be saved; pickle it")


def read_family(record: Record) -> families.Family:
    kind, parameters = record.choose("name", FAMILIES)
    arguments = {}
    for word, own in parameters.items():
        if (value := record.get(word)) is not None:
            arguments[own] = read_only(value) if isinstance(value, np.ndarray) else value
    return kind(**arguments)
