"""Base classes for wrappers, and ways to look through a stack."""

from collections.abc import Iterator
from typing import Any, SupportsFloat, TypeVar

import gymnasium as gym

Env = gym.Env[Any, Any]
StepResult = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]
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


def get_wrapped(env: Any, cls: type[_Layer]) -> _Layer | None:
    """Return the outermost layer of `env` that is a `cls`, or None.

    Examples:
        >>> from masa_like import make_env
        >>> from masa_like.wrappers import LabelledEnv
        >>> get_wrapped(make_env("colour_grid_world"), LabelledEnv).label_fn(36)
        frozenset({'blue'})
    """
    return next((layer for layer in layers(env) if isinstance(layer, cls)), None)


def is_wrapped(env: Any, cls: type) -> bool:
    """Return whether any layer of `env` is a `cls`."""
    return get_wrapped(env, cls) is not None


class FromInside:
    """An attribute that is read from the nearest inner layer of ours, unless a layer sets it."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, wrapper: Any, owner: type | None = None) -> Any:
        if wrapper is None:
            return self
        inner = get_wrapped(wrapper.env, ConstraintPersistentWrapper)
        return None if inner is None else getattr(inner, self._name)


class ConstraintPersistentWrapper(gym.Wrapper[Any, Any, Any, Any]):
    """A wrapper that keeps `_constraint`, `cost_fn` and `label_fn` in reach.

    Each comes from the layers inside, also across other libraries' wrappers, and is None where
    no layer has it.
    """

    _constraint: Any = FromInside()
    cost_fn: Any = FromInside()
    label_fn: Any = FromInside()


class ConstraintPersistentObsWrapper(ConstraintPersistentWrapper):
    """A `ConstraintPersistentWrapper` that passes each observation through `_get_obs`."""

    def _get_obs(self, obs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _get_obs(self, obs).")

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> ResetResult:
        obs, info = self.env.reset(seed=seed, options=options)
        return self._get_obs(obs), info

    def step(self, action: Any) -> StepResult:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return self._get_obs(obs), reward, terminated, truncated, info


class RecordedWrapper(ConstraintPersistentWrapper, gym.utils.RecordConstructorArgs):
    """A wrapper that Gymnasium can remake from `env.spec`, with the arguments uncopied."""

    def __init__(self, env: Env, **arguments: Any) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **arguments)
        ConstraintPersistentWrapper.__init__(self, env)
