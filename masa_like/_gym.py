"""Gymnasium's types as this package uses them, and ways to look through a stack."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, update_wrapper
from typing import Any, SupportsFloat, TypeAlias, TypeVar

import gymnasium as gym

from masa_like._arrays import Array
from masa_like.errors import InvalidTypeError

Env = gym.Env[Any, Any]
VectorEnv = gym.vector.VectorEnv[Any, Any, Any]
Space = gym.spaces.Space[Any]
# A space may hold anything: numbers, arrays, text, graphs, and dicts and tuples of those.
Observation: TypeAlias = Any
Action: TypeAlias = Any
InfoDict = dict[str, Any]
StepResult = tuple[Observation, SupportsFloat, bool, bool, InfoDict]
VectorStep = tuple[Observation, Array, Array, Array, InfoDict]
Seeds = int | list[int | None] | None
ResetOptions = dict[str, Any] | None
ResetResult = tuple[Observation, InfoDict]
_Layer = TypeVar("_Layer")


def layers(env: Any) -> Iterator[Any]:
    """Yield `env` and what it wraps, outermost first, following `.env` and `.venv`."""
    seen = set()
    while env is not None and id(env) not in seen:
        seen.add(id(env))
        yield env
        # `.venv` comes first: such wrappers forward unknown names, `.env` too, past their layers.
        # Touching a single environment's `__dict__` would slow each of its steps in CPython.
        inner = None if isinstance(env, gym.Env) else getattr(env, "__dict__", {}).get("venv")
        if inner is None:
            inner = getattr(env, "env", None)
        if inner is None:  # PettingZoo's conversion of a turn-based environment.
            inner = getattr(env, "aec_env", None)
        env = getattr(env, "venv", None) if inner is None else inner


def get_wrapped(
    env: object, cls: type[_Layer] | None = None, *, wrapper_class: type[_Layer] | None = None
) -> _Layer | None:
    """Return the outermost layer of `env` that is a `cls`, or None.

    `wrapper_class` is another name for `cls`.

    Examples:
        >>> from masa_like import make_env
        >>> from masa_like.wrappers import LabelledEnv
        >>> get_wrapped(make_env("colour_grid_world"), LabelledEnv).label_fn(36)
        frozenset({'blue'})
    """
    wanted = cls or wrapper_class
    if wanted is None or (cls and wrapper_class):
        raise InvalidTypeError("Give the class to look for once, as cls or as wrapper_class.")
    return next((layer for layer in layers(env) if isinstance(layer, wanted)), None)


def is_wrapped(env: object, cls: type | None = None, *, wrapper_class: type | None = None) -> bool:
    """Return whether any layer of `env` is a `cls`."""
    return get_wrapped(env, cls, wrapper_class=wrapper_class) is not None


@contextmanager
def watching(layer: object, method: str, watch: Callable[..., object]) -> Iterator[None]:
    """Within the block, a call of the layer's method goes to `watch(real_method, ...)`."""
    held, real = vars(layer), getattr(layer, method)
    if held:  # Once `vars` has seen them, CPython reads attributes slowly until one is popped.
        held.update([held.popitem()])
    own, held[method] = held.get(method), update_wrapper(partial(watch, real), real)
    try:
        yield
    finally:
        del held[method]
        if own is not None:
            held[method] = own


def is_multiagent(env: object) -> bool:
    """Return whether `env` is PettingZoo's. Nothing is, unless that library is already loaded."""
    zoo = sys.modules.get("pettingzoo")
    return zoo is not None and isinstance(env, zoo.ParallelEnv | zoo.AECEnv)
