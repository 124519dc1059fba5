"""Telling apart two of a user's functions that have the same name.

Running them would not do, as no set of trial inputs shows a small change of a threshold. So this
reads their code, and the values that it names. It calls none of it.
"""

import dis
import inspect
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum
from functools import partial
from hashlib import sha256
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from masa_like._bytecode import operands
from masa_like.logic import DFA

_DEEPEST = 40
_ABSENT = object()
_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD", "LOAD_FAST")
_WRITERS = ("add", "append", "appendleft", "clear", "extend", "pop", "setdefault", "update")


def fingerprint(value: Any) -> str | None:
    """Return a hash that is the same in every process, or None if a name or a repr says as much."""
    reader, known = _Reader(), None
    # Code that is met late may name more of an object that was met early.
    while known != (known := reader.size()):
        reader.seen.clear()
        digest = reader.text(value)
    return _digest([digest]) if reader.is_needed else None


def without_addresses(text: str) -> str:
    return re.sub(" at 0x[0-9a-fA-F]+", "", text)


class _Reader:
    """Describes what code reads. A seed that is kept beside a threshold is no part of that."""

    def __init__(self) -> None:
        self.names = {"__call__", "__wrapped__"}
        self.keys: set[str] = set()
        # Names that are used other than as in name["key"].
        self.whole: set[str] = set()
        # Counters, logs and caches, which differ from run to run of one task.
        self.written: set[str] = set()
        self.seen: dict[int, tuple[Any, str]] = {}
        self.is_needed = False

    def size(self) -> int:
        return sum(map(len, (self.names, self.keys, self.whole, self.written)))

    def text(self, value: Any, depth: int = 0) -> str:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, str | bytes | int | float | Enum):
            return repr(value).removesuffix(".0")
        if id(value) not in self.seen and depth < _DEEPEST:
            # The value is kept, so that no other takes its id. The empty text ends a cycle.
            self.seen[id(value)] = value, ""
            self.seen[id(value)] = value, _digest(self._parts(value, depth + 1))
        return self.seen.get(id(value), (None, ""))[1]

    def _parts(self, value: Any, depth: int) -> Iterable[str]:
        text = partial(self.text, depth=depth)
        if isinstance(value, np.ndarray):
            self.is_needed |= depth > 1  # A repr leaves out the middle of a long array.
            if value.dtype.hasobject:
                return [text(value.tolist())]
            return [str((value.dtype, value.shape)), sha256(value.tobytes()).hexdigest()]
        if isinstance(value, dict):
            return sorted(f"{text(key)}: {text(item)}" for key, item in value.items())
        if isinstance(value, set | frozenset):
            return sorted(map(text, value))
        if isinstance(value, list | tuple):
            return map(text, value)
        if isinstance(value, DFA) and value._formula is None:
            self.is_needed = True
            return [str(value)]
        if isinstance(value, partial):
            return map(text, (value.func, value.args, value.keywords))
        if isinstance(value, MethodType):
            return map(text, (value.__func__, value.__self__))
        if isinstance(value, property | staticmethod | classmethod):
            return [text(value.fget if isinstance(value, property) else value.__func__)]
        if isinstance(value, CodeType):
            self._note_names(value)
            return [
                x.opname
                + text(value.co_consts[x.arg or 0] if x.opcode in dis.hasconst else x.argval)
                for x in dis.get_instructions(value)
            ]
        if isinstance(value, FunctionType):
            return self._function(value, depth)
        return self._object(value, depth)

    def _function(self, function: FunctionType, depth: int) -> Iterator[str]:
        code, variables = function.__code__, {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # It may be empty.
                variables[name] = cell.cell_contents
        if _is_library(function.__module__):
            yield function.__qualname__
            yield self.text(variables, depth)
            self.is_needed |= bool(variables)
            return
        self.is_needed = True
        yield self.text((code, function.__defaults__, function.__kwdefaults__), depth)
        outer = function.__globals__
        used = {name: outer[name] for name in operands(code, "LOAD_GLOBAL") if name in outer}
        yield from self._named(used | variables, depth)

    def _object(self, value: Any, depth: int) -> Iterator[str]:
        has_name = isinstance(value, type | ModuleType)
        yield value.__name__ if has_name else type(value).__name__
        if has_name and _is_library(getattr(value, "__module__", value.__name__)):
            return
        # An environment or an iterator holds where it has got to.
        is_env = hasattr(type(value), "step") and hasattr(type(value), "reset")
        if is_env or isinstance(value, Iterator):
            return
        # No code that is read here names what these hold.
        is_opaque = callable(value) or not getattr(value, "__dict__", None)
        if not has_name and is_opaque and _is_library(type(value).__module__):
            yield without_addresses(repr(value))
        found = {name: _attribute(value, name) for name in self.names}
        yield from self._named({k: x for k, x in found.items() if x is not _ABSENT}, depth)

    def _named(self, values: dict[str, Any], depth: int) -> Iterator[str]:
        for name in sorted(values.keys() - self.written):
            value = values[name]
            if isinstance(value, dict) and name not in self.whole:
                value = {key: item for key, item in value.items() if key in self.keys}
            yield f"{name}={self.text(value, depth)}"

    def _note_names(self, code: CodeType) -> None:
        self.names.update(code.co_names)
        steps = list(dis.get_instructions(code))
        # The last name of each expression, by where that starts: "log" for self.log.
        last: dict[Any, str] = {}
        for step, key, use in zip(steps, steps[1:], [*steps[2:], steps[-1]], strict=False):
            name, at = step.argval, step.positions
            start = at and (at.lineno, at.col_offset)
            is_load = step.opname.startswith(_LOADS) and isinstance(name, str)
            if step.opname in ("STORE_GLOBAL", "STORE_ATTR") or (
                step.opname == "STORE_DEREF" and name in code.co_freevars
            ):
                self.written.add(name)
            elif step.opname == "STORE_SUBSCR" or (is_load and name in _WRITERS):
                self.written.add(last.get(start, ""))
            if is_load:
                last[start] = name
                is_item = use.opname == "BINARY_SUBSCR" or use.argrepr == "[]"
                if is_item and key.opname == "LOAD_CONST" and isinstance(key.argval, str):
                    self.keys.add(key.argval)
                else:
                    self.whole.add(name)


def _attribute(value: Any, name: str) -> Any:
    found = inspect.getattr_static(value, name, _ABSENT)
    return getattr(value, name, _ABSENT) if isinstance(found, MemberDescriptorType) else found


def _is_library(module: str | None) -> bool:
    """An installed function is known by its name, so that a new version is still the same task."""
    package = str(module).partition(".")[0]
    file = str(getattr(sys.modules.get(package), "__file__", ""))
    is_installed = package != "__main__" and re.search("(site|dist)-packages", file) is not None
    return is_installed or package == "masa_like" or package in sys.stdlib_module_names


def _digest(parts: Iterable[str]) -> str:
    return sha256(ascii(list(parts)).encode()).hexdigest()[:16]
