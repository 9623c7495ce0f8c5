"""A family: its name, its parameters, and what it remembers of the training response."""

import numpy as np

from shrinkpath._format.record import Entries, Record
from shrinkpath._types import read_only
from shrinkpath.families import _BY_NAME, Family


def write_family(family: Family) -> Entries:
    kind = type(family)
    if _BY_NAME.get(family.name) is not kind:
        raise TypeError(f"a result that holds a {kind.__name__} cannot be saved; pickle it")
    fields = {word: getattr(family, field) for word, field in _saved_fields(kind).items()}
    return {"name": family.name} | fields


def read_family(record: Record) -> Family:
    kind = record.choose("name", _BY_NAME)
    arguments = {}
    for word, field in _saved_fields(kind).items():
        value = record.get(word)
        if value is not None:
            arguments[field] = read_only(value) if isinstance(value, np.ndarray) else value
    return kind(**arguments)


def _saved_fields(kind: type[Family]) -> dict[str, str]:
    """The field for each word of the record."""
    return {name: name for name in kind.parameters} | kind.remembered
