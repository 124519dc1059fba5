"""Finding and making the environment at the bottom of the stack."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from masa_like._checks import known_keywords
from masa_like._gym import Env, ResetOptions, ResetResult, is_multiagent
from masa_like._gym_private import find_spec
from masa_like.errors import (
    InvalidTypeError,
    InvalidValueError,
    SeveralAgentsError,
    UnknownNameError,
)
from masa_like.factory.plain_data import read_constraint
from masa_like.models import TabularMDP
from masa_like.plugins.entries import EnvEntry, resolve
from masa_like.plugins.gym_ids import registry_name
from masa_like.plugins.registry import ENVIRONMENTS
from masa_like.wrappers.base import Effect, RecordedWrapper
from masa_like.wrappers.time_limit import TimeLimit, horizon_of

EnvChoice = str | Env | Callable[..., Env]


class Instance:
    """The factory of an environment that the caller made."""

    def __init__(self, env: Env) -> None:
        self.env = env

    def __call__(self) -> Env:
        return self.env


def entry_for(choice: EnvChoice) -> EnvEntry:
    """Return the registry entry of a name, or a bare entry for anything else."""
    if isinstance(choice, str):
        if (entry := ENVIRONMENTS.find(registry_name(choice))) is None:
            return _unregistered_entry(choice)
        return replace(entry, constraint=read_constraint(entry.constraint))
    if isinstance(choice, gym.Env) or is_multiagent(choice):
        made: Any = choice
        return EnvEntry(
            "caller", type(made.unwrapped).__name__, Instance(made), multiagent=is_multiagent(made)
        )
    if callable(choice):
        name = getattr(choice, "__name__", "").strip("_")
        return EnvEntry("caller", name if name.isidentifier() else "The environment", choice)
    raise InvalidTypeError(
        "name must be a registry name, a Gymnasium id, a single gymnasium.Env, or a function "
        f"that makes one, not {choice!r}."
        + (" Wrap a model in TabularEnv." if isinstance(choice, TabularMDP) else "")
    )


def _unregistered_entry(name: str) -> EnvEntry:
    """Read a Gymnasium id, or else a "module:name" that points at a factory."""
    try:
        return _gymnasium_entry(name)
    except UnknownNameError:
        # Looking for "module:id" has imported the module.
        module, _, path = name.partition(":")
        if not hasattr(sys.modules.get(module), path.partition(".")[0] or "?"):
            raise
    return EnvEntry("caller", name, name)


def _gymnasium_entry(gym_id: str) -> EnvEntry:
    try:
        spec = find_spec(gym_id)
    except gym.error.DeprecatedEnv as error:
        raise InvalidValueError(str(error)) from error
    except ModuleNotFoundError as error:
        raise UnknownNameError(f"Unknown environment {gym_id!r}: {error}") from error
    except (gym.error.Error, ValueError) as error:
        foreign = (other for other in gym.registry if registry_name(other) == other)
        raise ENVIRONMENTS.unknown(gym_id, foreign) from error
    factory = partial(_make_registered, spec)
    return EnvEntry("gymnasium", spec.id, factory, horizon=spec.max_episode_steps)


def _make_registered(spec: EnvSpec, /, **env_kwargs: Any) -> Env:
    if "max_episode_steps" in env_kwargs:
        raise InvalidTypeError("Pass the time limit as horizon=, not as max_episode_steps.")
    if (point := spec.entry_point) is not None:
        creator = load_env_creator(point) if isinstance(point, str) else point
        known_keywords(f"env_kwargs of {spec.id}", creator, env_kwargs)
    # The stack has its own time limit, and its own guard on the order of calls.
    bare = replace(spec, max_episode_steps=None, order_enforce=False, disable_env_checker=True)
    return gym.make(bare, **env_kwargs)


def make_base(entry: EnvEntry, env_kwargs: Mapping[str, Any]) -> Env:
    if entry.multiagent:
        raise several_agents(entry)
    factory = resolve("factory", entry.factory)
    if isinstance(factory, Instance) and env_kwargs:
        raise InvalidTypeError("env_kwargs cannot apply to an environment that is already made.")
    known_keywords(f"env_kwargs of {entry.name}", factory, env_kwargs)
    env = factory(**env_kwargs)
    if is_multiagent(env):
        raise several_agents(entry)
    if not isinstance(env, gym.Env):
        raise InvalidTypeError(f"{entry.name} must make a single gymnasium.Env, not {env!r}.")
    return env


def several_agents(entry: EnvEntry) -> SeveralAgentsError:
    return SeveralAgentsError(f"{entry.name} has several agents. Make it with make_marl_env.")


def with_time_limit(
    base: Env, horizon: int | None, entry: EnvEntry, env_kwargs: Mapping[str, Any]
) -> Env:
    """Add the horizon, having made sure that no limit inside `base` ends episodes sooner."""
    limit = horizon_of(base)
    horizon = horizon or entry.horizon or limit
    if horizon is None:
        raise InvalidTypeError(f"{entry.name} has no usual horizon. Pass horizon=, a step limit.")
    if limit is not None and limit < horizon:
        raise InvalidValueError(
            f"{entry.name} carries a TimeLimit of {limit} steps, shorter than the horizon of "
            f"{horizon}. Pass its id, or make it with gym.make(id, max_episode_steps=-1)."
        )
    unwrapped: Any = base.unwrapped
    is_minigrid = any(cls.__name__ == "MiniGridEnv" for cls in type(unwrapped).__mro__)
    if is_minigrid and unwrapped.max_steps < horizon:
        if entry.provider != "gymnasium" or "max_steps" in env_kwargs:
            raise InvalidValueError(
                f"{entry.name} stops at max_steps={unwrapped.max_steps}, sooner than the horizon. "
                f"Make it with max_steps={horizon}."
            )
        base = MiniGridHorizon(base, horizon)
    return TimeLimit(base, horizon)


class MiniGridHorizon(RecordedWrapper):
    """Raises MiniGrid's own step limit to the horizon, which BabyAI sets at each reset."""

    _effect = Effect.NEUTRAL

    def __init__(self, env: Env, horizon: int) -> None:
        super().__init__(env, horizon=horizon)
        self._horizon = horizon
        self._raise_limit()

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> ResetResult:
        result = self.env.reset(seed=seed, options=options)
        self._raise_limit()
        return result

    def _raise_limit(self) -> None:
        grid: Any = self.unwrapped
        grid.max_steps = max(grid.max_steps, self._horizon)
