"""Tables from names to entries."""

from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from masa_like._checks import did_you_mean
from masa_like.errors import PluginError, UnknownNameError
from masa_like.plugins.entries import Entry, EnvEntry

BUILT_IN = "masa_like"
_Entry = TypeVar("_Entry", bound=Entry)


def _key(name: str) -> str:
    return name.replace("_", "").lower()


class Registry(Generic[_Entry]):
    """Entries by name. Case and underscores in a name do not matter."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._entries: dict[str, _Entry] = {}
        self._disputes: dict[str, str] = {}

    def add(self, entry: _Entry) -> None:
        """Add an entry. Only the provider of an existing one may replace it."""
        holder = self._entries.get(_key(entry.name))
        if holder is not None and holder.provider != entry.provider:
            raise PluginError(
                f"The {self._kind} name {entry.name!r} of {entry.provider!r} clashes with "
                f"{holder.name!r} of {holder.provider!r}. Rename one of them."
            )
        self._entries[_key(entry.name)] = entry

    def dispute(self, name: str, reason: str) -> None:
        """Refuse a name that two plugins claim, as picking either would be a guess."""
        if self._entries[_key(name)].provider != BUILT_IN:
            self._disputes[_key(name)] = reason

    def find(self, name: str) -> _Entry | None:
        if reason := self._disputes.get(_key(name)):
            raise PluginError(reason)
        return self._entries.get(_key(name))

    def get(self, name: str) -> _Entry:
        entry = self.find(name)
        if entry is None:
            raise self.unknown(name)
        return entry

    def unknown(self, name: str, also_suggest: Iterable[str] = ()) -> UnknownNameError:
        known = [*(entry.name for entry in self), *also_suggest]
        hint = did_you_mean(name, known) or " `masa-like list` shows what is registered."
        return UnknownNameError(f"Unknown {self._kind} {name!r}.{hint}")

    def __iter__(self) -> Iterator[_Entry]:
        return iter(self._entries.values())


ENVIRONMENTS: Registry[EnvEntry] = Registry("environment")
CONSTRAINTS: Registry[Entry] = Registry("constraint")
