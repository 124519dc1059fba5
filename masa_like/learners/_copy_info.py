"""Copies' infos that stay in a vector's arrays until they are read."""

from collections.abc import Callable
from typing import Any

from masa_like.core.infos import InfoDict
from masa_like.vector.rows import ABSENT, entry_of, info_of


class LazyInfo(dict[str, Any]):
    """A copy's `info` that takes each entry from the vector's arrays when it is first read.

    To fill a nest of dicts for every copy takes several times as long as a batched step, and a
    learner reads almost none of them. A copy or a pickle of this is a plain dict.
    """

    __slots__ = ("_copy", "_infos")
    _copy: int
    _infos: InfoDict

    def __init__(self, *entries: Any, **more: object) -> None:
        """Serves programs that rebuild a mapping as `type(info)(entries)`."""
        super().__init__(*entries, **more)
        self._infos = {}

    def __missing__(self, key: str) -> object:
        if not self._fetch(key):
            raise KeyError(key)
        return self[key]

    def __contains__(self, key: object) -> bool:
        return _has(self, key) or self._fetch(key)

    def get(self, key: str, default: object = None) -> Any:
        if key in self._infos:
            self._fetch(key)
        return _get(self, key, default)

    def __reduce__(self) -> tuple[object, ...]:
        return dict, (self.copy(),)

    def _fetch(self, key: object) -> bool:
        if key not in self._infos or (own := entry_of(self._infos, key, self._copy)) is ABSENT:
            return False
        dict.setdefault(self, key, own)
        return True

    def _fill(self) -> None:
        if self._infos:
            whole = info_of(self._infos, self._copy)
            whole.update(dict.items(self))
            self._infos = {}
            dict.clear(self)
            dict.update(self, whole)


_has, _get = dict.__contains__, dict.get


def _on_whole(method: Callable[..., object]) -> Callable[..., object]:
    def filled(*arguments: object, **keywords: object) -> object:
        for argument in arguments:
            if isinstance(argument, LazyInfo):
                argument._fill()
        return method(*arguments, **keywords)

    return filled


# Every other method of dict that reads or removes entries.
for _name in (
    *("__iter__", "__reversed__", "__len__", "__repr__", "__eq__", "__ne__", "__or__", "__ror__"),
    *("__delitem__", "keys", "values", "items", "copy", "pop", "popitem", "setdefault", "clear"),
):
    setattr(LazyInfo, _name, _on_whole(getattr(dict, _name)))


def lazy_infos(infos: InfoDict, count: int, key: str, value: object) -> list[InfoDict]:
    """Return each copy's info, with one more entry. The arrays must never change.

    That entry matters: `json` takes a dict that stores nothing as empty, without asking it.
    """
    each: list[Any] = list(map(dict.__new__, [LazyInfo] * count))
    for copy, info in enumerate(each):
        info._infos = infos
        info._copy = copy
        info[key] = value
    return each


def lazy_info(infos: InfoDict, copy: int) -> InfoDict:
    """Return one copy's info, which likewise starts with an entry."""
    info = LazyInfo()
    info._infos, info._copy = infos, copy
    return info if any(map(info._fetch, infos)) else {}
