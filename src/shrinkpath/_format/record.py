"""Records: entries under the public words of docs/saving.md, whatever the classes call them."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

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


class Codec(NamedTuple):
    """How a value becomes entries, and comes back from their record."""

    write: Callable[[Any], Entries]
    read: Callable[[Record], Any]
    classes: tuple[type, ...] = ()  # that it is for, where a value's class chooses its codec


class Entry(NamedTuple):
    """A field that is saved under a word: as it is, or by a codec as a record of its own."""

    word: str | None  # None puts the codec's entries among those of the field's owner
    field: str
    codec: Codec | None = None
    is_optional: bool = False

    def write(self, value: Any) -> Entries:
        if self.codec is not None and value is not None:
            value = self.codec.write(value)
        return value if self.word is None else {self.word: value}

    def read(self, record: Record) -> Any:
        value: Any = record
        if self.word is not None:
            value = record.get(self.word) if self.is_optional else record[self.word]
        return value if self.codec is None or value is None else self.codec.read(value)


def optional(word: str, field: str = "", codec: Codec | None = None) -> Entry:
    return Entry(word, field or word, codec, is_optional=True)


def inline(field: str, codec: Codec) -> Entry:
    return Entry(None, field, codec)


def layout(kind: type, *listed: str | Entry, **unsaved: Any) -> Codec:
    """The codec of a dataclass. A plain word stands for the field of that name.

    The fields are written as they are pickled, so a path first computes what needs its data.
    """
    entries = [Entry(one, one) if isinstance(one, str) else one for one in listed]

    def write(instance: Any) -> Entries:
        fields = instance.__getstate__()
        written = (entry.write(fields[entry.field]) for entry in entries)
        return {word: value for part in written for word, value in part.items()}

    def read(record: Record) -> Any:
        return kind(**{entry.field: entry.read(record) for entry in entries}, **unsaved)

    return Codec(write, read, (kind,))
