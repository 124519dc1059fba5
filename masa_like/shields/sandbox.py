"""Stepping an environment without leaving a trace.

The real layers are stepped, while each holds a copy of its attributes. So simulated steps run the
very code of real ones, and a `label_fn` or a backup that refers to the environment sees them.
"""

import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from functools import cache
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from masa_like._gym import Env, layers
from masa_like.core.randomness import KINDS, Generators, reachable
from masa_like.errors import InvalidTypeError
from masa_like.shields.in_place import InPlace, is_physics

_PICTURE_TAKERS = (
    gym.wrappers.HumanRendering,
    gym.wrappers.RecordVideo,
    gym.wrappers.RenderCollection,
)
_UNCHANGED_BY_STEPS = (bool, int, float, str, type(None), np.number, gym.Space, EnvSpec)
# Likewise, by package and class, so that none has to be imported. Most cannot be copied.
_FIXTURES = {
    ("gymnasium", "MujocoRenderer"),
    ("mujoco", "Renderer"),
    ("pygame", "Clock"),
    ("pygame", "Font"),
    ("pygame", "Surface"),
}
_type_of: Callable[[object], type] = type  # mypy takes `type(x)` to be unhashable.
_CONTAINERS = frozenset({deque, dict, list, set})
_ATOMS = frozenset({bool, int, float, str, type(None)})
_COPY_HOOKS = ("__deepcopy__", "__getstate__", "__reduce__", "__reduce_ex__", "__setstate__")


class SavesState(Protocol):
    """Saves and restores an unwrapped environment that cannot be copied."""

    def save(self, env: Env) -> object: ...
    def restore(self, env: Env, state: object) -> object: ...


class Sandbox:
    """Undoes the steps that are taken within `undone()`.

    Args:
        env: The outermost layer that will be stepped.
        flat: Objects of ours, layers or not, that change only their own attributes and the lists,
            sets and dicts among those.
        simulator: Takes the place of a copy of the unwrapped environment.
    """

    def __init__(self, env: Env, flat: Sequence[object], simulator: SavesState | None) -> None:
        if isinstance(simulator, type):
            raise InvalidTypeError(
                f"simulator is the class {simulator.__name__}. Pass an instance of it, with "
                "save(env) and restore(env, state)."
            )
        if simulator is not None and not all(
            callable(getattr(simulator, name, None)) for name in ("save", "restore")
        ):
            raise InvalidTypeError(
                f"simulator must have save(env) and restore(env, state), and {simulator!r} has not."
            )
        self._all = list(layers(env))
        self.layers = [layer for layer in self._all if not isinstance(layer, _PICTURE_TAKERS)]
        self._base, self._flat, self._simulator = env.unwrapped, flat, simulator
        self._deep = [x for x in reversed(self.layers) if not any(x is each for each in flat)]
        if simulator is not None:
            self._deep = [layer for layer in self._deep if layer is not self._base]

    def prepare(self) -> None:
        """Let a reset be simulated before any real one. A `simulator` has nothing to save yet."""
        if self._simulator is not None:
            self._base.reset()

    def find_generators(self) -> None:
        """Search the layers again, as a reset may have made generators."""
        self._generators, self._moves_generators = self._search(), True
        self._in_place = InPlace()
        reached = (
            reachable(self._deep) if "mujoco" in sys.modules and self._simulator is None else ()
        )
        self._physics = [each for each in reached if is_physics(each)]
        # Generators are not copied, so that a draw shows in the ones that were found.
        found = *self._generators.found, self._base.np_random
        self._kept = [*self._all, *self._flat, *found, self._base.metadata]
        with self.undone() as inside:
            # An object may copy its generators itself, and a `restore` may replace them.
            moved = set(map(id, inside.found)) != set(map(id, self._generators.found))
        self._moves_generators = moved or self._simulator is not None

    def _search(self) -> Generators:
        labellers = (getattr(each, "_labeller", None) for each in self._flat)
        functions = ((each.label_fn, each.signals) for each in labellers if each is not None)
        return Generators([*self._deep, self._base, *functions])

    @contextmanager
    def undone(self) -> Iterator[Generators]:
        """Yield the generators that a step within the block could draw from."""
        base = self._base
        with ExitStack() as undo:
            kept = {id(each): each for each in self._kept}
            if self._simulator is not None:
                undo.callback(self._simulator.restore, base, self._simulator.save(base))
            # Everything is copied before anything is swapped, so that no copy is copied again.
            met = [x for layer in self._deep for x in vars(layer).values() if type(x) not in _ATOMS]
            self._in_place.keep(met + self._physics, kept, undo)
            for _ in range(2):
                memo: dict[int, Any] = kept.copy()
                twins = [_copy_of(layer, memo) for layer in self._deep]
                # `deepcopy` lists there what it has copied. A view among that needs another try.
                if not self._in_place.keep(memo.get(id(memo), ()), kept, undo):
                    break
            targets = (*self._flat, *self._deep)
            undo.callback(_swap, targets, [vars(each) for each in targets])
            flat = [_one_level(vars(each)) for each in self._flat]
            _swap(targets, flat + [attributes for attributes, _ in twins])
            for layer, (_, slots) in zip(self._deep, twins, strict=True):
                for name, value in slots.items():
                    _assign(layer, name, value, undo)
            if len(self.layers) < len(self._all):
                for outer, inner in zip(self.layers, self.layers[1:], strict=False):
                    outer.env = inner
            if base.render_mode == "human":
                _assign(base, "render_mode", None, undo)
            newer = (isinstance(memo[key], KINDS) for key in memo.keys() - kept.keys())
            is_stale = self._moves_generators or any(newer)
            yield self._search() if is_stale else self._generators


def _copy_of(layer: object, memo: dict[int, object]) -> tuple[dict[str, object], dict[str, object]]:
    """Return copies of a layer's attributes: those in its `__dict__`, and those in slots."""
    own: dict[str, object] = vars(layer)
    shared = {id(value): value for value in own.values() if _is_shared(_type_of(value))}
    memo |= shared
    try:
        if not _copies_itself(_type_of(layer)):
            copies = {k: v if id(v) in shared else _copy(v, memo) for k, v in own.items()}
            return copies, {k: deepcopy(v, memo) for k, v in _slots(layer).items()}
        del memo[id(layer)]
        twin = deepcopy(layer, memo)
    except (TypeError, ValueError, RuntimeError, AttributeError, pickle.PickleError) as error:
        raise InvalidTypeError(_uncopyable(layer, error)) from error
    if twin is layer:
        raise InvalidTypeError(_uncopyable(layer, "deepcopy returns the original"))
    memo[id(layer)] = layer
    # The twin and the layer share one dict, so parts that refer to the twin stay up to date.
    return vars(twin), _slots(twin)


def _copy(value: object, memo: dict[int, object]) -> object:
    """Return a deep copy. The usual attributes skip `deepcopy`, which is slow to get to them."""
    if (known := memo.get(id(value))) is not None:
        return known
    if type(value) is np.ndarray and not value.dtype.hasobject:
        return memo.setdefault(id(value), value.copy("K"))
    if type(value) is dict and _ATOMS.issuperset(map(type, (*value, *value.values()))):
        return memo.setdefault(id(value), value.copy())
    return deepcopy(value, memo)


def _uncopyable(layer: object, cause: object) -> str:
    fix = (
        "Put that wrapper outside the shield, with wrappers=."
        if isinstance(layer, gym.Wrapper)
        else "Pass shield_kwargs={'simulator': ...}, with save(env) and restore(env, state)."
    )
    return f"Looking ahead needs a copy of {type(layer).__name__}, which failed: {cause}. {fix}"


@cache
def _copies_itself(cls: type) -> bool:
    """EzPickle does not count: its copy is made anew, and has lost the state."""
    owners = (c for c in cls.__mro__ if c not in (object, gym.utils.EzPickle))
    return any(hook in vars(owner) for owner in owners for hook in _COPY_HOOKS)


@cache
def _is_shared(cls: type) -> bool:
    name = cls.__module__.partition(".")[0], cls.__name__
    return issubclass(cls, _UNCHANGED_BY_STEPS) or name in _FIXTURES


def _slots(layer: object) -> dict[str, object]:
    state = object.__getstate__(layer)
    return state[1] if isinstance(state, tuple) else {}


def _one_level(attributes: dict[str, Any]) -> dict[str, object]:
    return {k: v.copy() if type(v) in _CONTAINERS else v for k, v in attributes.items()}


def _swap(targets: Sequence[object], attributes: Sequence[dict[str, object]]) -> None:
    for target, own in zip(targets, attributes, strict=True):
        object.__setattr__(target, "__dict__", own)


def _assign(target: object, name: str, value: object, undo: ExitStack[Any]) -> None:
    undo.callback(setattr, target, name, getattr(target, name))
    setattr(target, name, value)
