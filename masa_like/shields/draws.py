"""Noticing that simulated steps draw random numbers.

Every look-ahead is watched, so that has to be quick. The search for generators runs once an
episode, and keeps the paths to them. A path still leads to the right one after a copy, a
simulator's `restore` or a new seed has replaced the object.
"""

import ctypes
import gc
import pickle
import random
import sys
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

from masa_like._bytecode import all_names, operands

Paths = dict[Any, "Paths"]
"""By the key of a member, the paths that go on from it. Members without a name share one key."""

_UNNAMED = None
_PLAIN = frozenset({bool, int, float, str, bytes, type(None), np.ndarray, CodeType, ModuleType})
# Their code draws only from the global generators and from those that it is given.
_LIBRARIES = sys.stdlib_module_names | {
    *("gymnasium", "jax", "masa_like", "matplotlib", "mujoco", "numba", "numpy", "pandas", "PIL"),
    *("pygame", "scipy", "sklearn", "stable_baselines3", "tensorflow", "torch"),
}
# One object of theirs leads to all the others.
_SPRAWLING = ("logging", "matplotlib", "numba")
# The two global generators own these functions.
_PYTHONS: Any = random.random.__self__  # type: ignore[attr-defined]
_NUMPYS: Any = np.random.random.__self__  # type: ignore[attr-defined]
# These keep their whole state in the object itself.
_INLINE = (np.random.PCG64, np.random.MT19937)
_type_of: Any = type  # mypy takes `type(x)` to be unhashable.


class Watch:
    """The global generators, and those that some layers of an environment or their code hold."""

    def __init__(self) -> None:
        self._paths: Paths | None = None
        self._spaces: list[gym.Space[Any]] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Watch, ()

    def forget(self) -> None:
        """Search again before the next reading, as a reset may have made generators."""
        self._paths = None

    def read(self, layers: Sequence[Any], elsewhere: Collection[int]) -> list[Any]:
        """Return a value that any draw changes. `elsewhere` has the ids of those to leave out."""
        if self._paths is None:
            self._paths = self._search(layers)
        states = [_PYTHONS_MEMORY.raw, _PYTHONS.gauss_next, _NUMPYS_MEMORY.raw]
        states.append(state_of(np.random.get_bit_generator()))  # type: ignore[attr-defined]
        if (torch := sys.modules.get("torch")) is not None:
            states.append(state_of(torch.default_generator))
        for space in self._spaces:
            states.append(state_of(space.np_random))
        if self._paths:
            states += (state_of(g) for g in _follow(layers, self._paths) if id(g) not in elsewhere)
        return states

    def _search(self, layers: Sequence[Any]) -> Paths:
        self._spaces, paths = [], Paths()
        # Each object comes with its trail: its key, and its parent's trail.
        queue: list[tuple[Any, Any]] = [(layers, None)]
        seen = {id(layers), id(_PYTHONS), id(_NUMPYS)}
        # The environment's own generator and the spaces' need no path to where they usually are.
        usual = {id(vars(layers[-1])): layers[-1].np_random}
        for parent, trail in queue:
            if issubclass(type(parent), gym.Space):
                self._spaces.append(parent)
                usual[id(vars(parent))] = parent.np_random
            elif issubclass(type(parent), gym.Env) and not isinstance(parent, gym.Wrapper):
                parent.np_random  # noqa: B018  Made on first use.
            for key, child in _members(parent):
                if type(child) in _PLAIN or id(child) in seen:
                    continue
                if not is_generator(_type_of(child)):
                    seen.add(id(child))
                    queue.append((child, (key, trail)))
                elif usual.get(id(parent)) is not child:
                    _add(paths, (key, trail))
        return paths


def _add(paths: Paths, trail: Any) -> None:
    keys = []
    while trail is not None:
        key, trail = trail
        keys.append(key)
    for key in reversed(keys):
        paths = paths.setdefault(key, {})


def _follow(root: Any, paths: Paths) -> Iterator[Any]:
    queue = [(root, paths)]
    for parent, onward in queue:
        for key, child in _members(parent, onward):
            if is_generator(_type_of(child)):
                yield child
            elif onward[key] and type(child) not in _PLAIN:
                queue.append((child, onward[key]))


def _members(parent: Any, keys: Collection[Any] | None = None) -> list[tuple[Any, Any]]:
    """Return what an object, a class or a function refers to: all, or what has these keys."""
    cls, named, unnamed = type(parent), dict[Any, Any](), list[Any]()
    wants_unnamed = keys is None or _UNNAMED in keys
    if cls is FunctionType:
        named, unnamed = _globals_of(parent), [parent.__closure__, parent.__defaults__]
        unnamed += parent.__kwdefaults__, vars(parent)
    elif issubclass(cls, type):
        if _package(parent.__module__) not in _LIBRARIES:
            named, unnamed = dict(vars(parent)), [*parent.__bases__]
    elif cls is dict:
        named = parent
    elif wants_unnamed and (package := _package(cls.__module__)) not in _SPRAWLING:
        # Python makes this dict on first use, which would change the path. Ours are not copied,
        # and are quicker without one.
        if cls.__dictoffset__ and package != "masa_like":
            vars(parent)
        unnamed = [] if issubclass(cls, ModuleType) else gc.get_referents(parent)
    pairs = [*named.items()] if keys is None else [(k, named[k]) for k in keys if k in named]
    return [*pairs, *((_UNNAMED, each) for each in unnamed if wants_unnamed)]


def _globals_of(function: FunctionType) -> dict[Any, Any]:
    """Return the globals that a function reads, and the attributes of modules that it may."""
    if _package(function.__globals__.get("__name__")) in _LIBRARIES:
        return {}
    code = function.__code__
    read, imported = operands(code, "LOAD_GLOBAL", "LOAD_NAME"), operands(code, "IMPORT_NAME")
    found = {name: function.__globals__.get(name) for name in read}
    roots = [*found.values(), *map(sys.modules.get, imported)]
    modules = [each for each in roots if type(each) is ModuleType]
    for module in modules:
        if _package(module.__name__) not in _LIBRARIES:
            own = {name: vars(module)[name] for name in all_names(code) if name in vars(module)}
            found |= {f"{module.__name__}.{name}": value for name, value in own.items()}
            modules += (x for x in own.values() if type(x) is ModuleType and x not in modules)
    return found


def _package(module: object) -> str:
    return str(module).partition(".")[0]


@cache
def is_generator(cls: type) -> bool:
    kinds = np.random.Generator, np.random.BitGenerator, np.random.RandomState, random.Random
    has_state = issubclass(cls, kinds) and not issubclass(cls, random.SystemRandom)
    return has_state or (cls.__module__, cls.__name__) == ("torch._C", "Generator")


def state_of(generator: Any) -> Any:
    """Return a generator's state, in a form that can be compared with its own at another time."""
    if type(generator) is np.random.Generator:
        generator = generator.bit_generator
    if type(generator) in _INLINE:
        return _memory_of(generator).raw
    if isinstance(generator, random.Random):
        return generator.getstate()
    is_torchs = type(generator).__module__ == "torch._C"
    return generator.get_state().numpy().tobytes() if is_torchs else pickle.dumps(generator)


def _memory_of(generator: object) -> Any:
    """Return a view of a C object's fields, as a twister's getter takes five steps' time."""
    return _fields(_type_of(generator)).from_address(id(generator) + object.__basicsize__)


@cache
def _fields(cls: type) -> Any:
    return ctypes.c_char * (cls.__basicsize__ - object.__basicsize__)


# The first has the whole twister, and the second may have a spare normal draw.
_PYTHONS_MEMORY, _NUMPYS_MEMORY = _memory_of(_PYTHONS), _memory_of(_NUMPYS)
