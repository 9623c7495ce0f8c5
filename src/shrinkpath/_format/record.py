"""Records: entries under the public words of docs/saving.md, whatever the classes call them."""

from collections.abc import Collection, Mapping
from typing import Any, TypeVar

Entries = dict[str, Any]

_Value = TypeVar("_Value")


class UnknownWord(Exception):
    """A sound file has a kind, family or entry that was added after this release."""


class Record:
    """Entries by word. Those that are dictionaries, also within lists, are records in turn.

    It keeps track of what is read: an entry that no reader asks for could change what others mean.
    """

    def __init__(self, entries: Entries) -> None:
        self._entries = entries
        self._unread = set(entries)
        self._parts: list[Record] = []

    def __getitem__(self, word: str) -> Any:
        value = self.get(word)
        if value is None:
            raise ValueError(f"it lacks the entry {word!r}")
        return value

    def get(self, word: str, default: Any = None) -> Any:
        self._unread.discard(word)
        value = self._entries.get(word)
        return default if value is None else self._wrap(value)

    def choose(self, word: str, choices: Mapping[str, _Value]) -> _Value:
        """The choice that this entry names."""
        if self[word] not in choices:
            raise UnknownWord(f"the {word} {self[word]!r}")
        return choices[self[word]]

    def check_all_read(self) -> None:
        if self._unread:
            raise UnknownWord(f"the entry {min(self._unread)!r}")
        for part in self._parts:
            part.check_all_read()

    def _wrap(self, value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(self._wrap, value))
        if isinstance(value, dict):
            self._parts.append(Record(value))
            return self._parts[-1]
        return value


class Fields:
    """The fields of a class that are saved as they are, each given as word="field"."""

    def __init__(self, optional: Collection[str] = (), **field_of: str) -> None:
        self._optional = optional
        self._field_of = field_of

    def write(self, instance: Any) -> Entries:
        return {word: getattr(instance, field) for word, field in self._field_of.items()}

    def read(self, record: Record) -> dict[str, Any]:
        """The arguments for the class's constructor."""
        return {
            field: record.get(word) if word in self._optional else record[word]
            for word, field in self._field_of.items()
        }
