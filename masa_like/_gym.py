"""Gymnasium's types as this package uses them, and ways to look through a stack."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, SupportsFloat, TypeVar

import gymnasium as gym

from masa_like.errors import InvalidTypeError

Env = gym.Env[Any, Any]
VectorEnv = gym.vector.VectorEnv[Any, Any, Any]
StepResult = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]
ResetOptions = dict[str, Any] | None
ResetResult = tuple[Any, dict[str, Any]]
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
        env = getattr(env, "venv", None) if inner is None else inner


def get_wrapped(
    env: Any, cls: type[_Layer] | None = None, *, wrapper_class: type[_Layer] | None = None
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


def is_wrapped(env: Any, cls: type | None = None, *, wrapper_class: type | None = None) -> bool:
    """Return whether any layer of `env` is a `cls`."""
    return get_wrapped(env, cls, wrapper_class=wrapper_class) is not None


@contextmanager
def watching_steps(layer: Any, watch: Callable[..., Any]) -> Iterator[None]:
    """Within the block, `layer.step(action)` calls `watch(real_step, action)`."""
    own_step = vars(layer).get("step")
    vars(layer)["step"] = partial(watch, layer.step)
    try:
        yield
    finally:
        del vars(layer)["step"]
        if own_step is not None:
            vars(layer)["step"] = own_step
