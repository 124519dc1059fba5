"""Finding and making the environment at the bottom of the stack."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from masa_like._checks import known_keywords
from masa_like._gym import Env, ResetOptions, ResetResult, VectorEnv, is_multiagent, layers
from masa_like._gym_private import find_spec
from masa_like._imports import require
from masa_like.core.array_env import ArrayEnv, StateLabels
from masa_like.errors import (
    InvalidTypeError,
    InvalidValueError,
    UnknownNameError,
)
from masa_like.labels import LabelFn
from masa_like.models import TabularMDP
from masa_like.plugins.choice import read_constraint
from masa_like.plugins.entries import EnvEntry, resolve
from masa_like.plugins.gym_ids import registry_name
from masa_like.plugins.registry import ENVIRONMENTS
from masa_like.reports.text import refuse_redacted
from masa_like.stack.base import Effect, RecordedWrapper, effect_of
from masa_like.stack.time_limit import TimeLimit, horizon_of

EnvChoice = str | Env | VectorEnv | Callable[..., Env]


class Instance:
    """The factory of an environment that the caller made."""

    def __init__(self, env: Env | VectorEnv) -> None:
        self.env = env

    def __call__(self) -> Env | VectorEnv:
        return self.env


def entry_for(choice: EnvChoice) -> EnvEntry:
    """Return the registry entry of a name, or a bare entry for anything else."""
    if isinstance(choice, str):
        if (entry := ENVIRONMENTS.find(registry_name(choice))) is None:
            return _unregistered_entry(choice)
        return replace(entry, constraint=read_constraint(entry.constraint))
    if isinstance(choice, gym.Env) or is_multiagent(choice):
        made = cast(Env, choice)
        return EnvEntry(
            "caller", type(made.unwrapped).__name__, Instance(made), multiagent=is_multiagent(made)
        )
    if isinstance(choice, gym.vector.VectorEnv):
        limit = getattr(choice.spec, "max_episode_steps", None)
        return EnvEntry("caller", type(choice.unwrapped).__name__, Instance(choice), horizon=limit)
    if callable(choice):
        name = getattr(choice, "__name__", "").strip("_")
        return EnvEntry("caller", name if name.isidentifier() else "The environment", choice)
    raise InvalidTypeError(
        "name must be a registry name, a Gymnasium id, a gymnasium.Env or VectorEnv, a PettingZoo "
        "environment, or a function "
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


def make_base(entry: EnvEntry, env_kwargs: Mapping[str, object], several: bool | None) -> Any:
    """Return the entry's environment, with a game as a `ParallelEnv`.

    `several` says whether it must have several agents, or must not. None takes either.
    """
    refuse_redacted(env_kwargs)
    if entry.multiagent:
        require_agents(entry, True, several)
        require("pettingzoo", "multiagent")
    factory = resolve("factory", entry.factory)
    if isinstance(factory, Instance) and env_kwargs:
        raise InvalidTypeError("env_kwargs cannot apply to an environment that is already made.")
    known_keywords(f"env_kwargs of {entry.name}", factory, env_kwargs)
    env = factory(**env_kwargs)
    if not (is_multiagent(env) or isinstance(env, gym.Env)):
        kind = "PettingZoo environment" if several else "single gymnasium.Env"
        hint = " Give a vector to make_vec_env." if isinstance(env, gym.vector.VectorEnv) else ""
        raise InvalidTypeError(f"{entry.name} must make a {kind}, not {env!r}.{hint}")
    require_agents(entry, is_multiagent(env), several)
    return _as_parallel(entry.name, env) if is_multiagent(env) else env


def require_agents(entry: EnvEntry, has_several: bool, several: bool | None) -> None:
    if has_several and several is False:
        raise InvalidTypeError(f"{entry.name} has several agents. Make it with make_marl_env.")
    if several and not has_several:
        raise InvalidTypeError(f"{entry.name} has a single agent. Make it with make_env.")


def _as_parallel(name: str, env: Env) -> object:
    zoo = require("pettingzoo", "multiagent")
    if not getattr(env, "possible_agents", None):
        raise InvalidValueError(
            f"{name} lists no possible_agents, so no constraint can be given to each. Set that "
            "attribute to every agent that can appear."
        )
    if isinstance(env, zoo.ParallelEnv):
        return env
    if not getattr(env, "metadata", {}).get("is_parallelizable"):
        raise InvalidValueError(
            f"{name} is turn-based, and PettingZoo cannot convert it to a ParallelEnv. If its "
            "state changes only once all agents have moved, set metadata['is_parallelizable']."
        )
    return require("pettingzoo.utils", "multiagent").aec_to_parallel(env)


def own_label_fn(entry: EnvEntry, base: Env) -> LabelFn | None:
    """Return the entry's `label_fn`, or else the labels that the environment itself has."""
    if entry.label_fn is not None:
        return resolve("label_fn", entry.label_fn)
    if isinstance(base.unwrapped, ArrayEnv):
        return StateLabels.of(base.unwrapped)
    # Under a wrapper, the observations may no longer be those that they are for.
    if is_multiagent(base):
        own = getattr(base, "label_fn", None) if base is base.unwrapped else None
        return None if own is None else resolve("label_fn", own)
    model, wrappers = getattr(base.unwrapped, "model", None), layers(base)
    is_plain = all(effect_of(x) is Effect.NEUTRAL for x in wrappers if isinstance(x, gym.Wrapper))
    has_labels = isinstance(model, TabularMDP) and model.label_names
    return model._labelling if model is not None and has_labels and is_plain else None


def with_time_limit(
    base: Env, horizon: int | None, entry: EnvEntry, env_kwargs: Mapping[str, object]
) -> Env:
    """Add the horizon, having made sure that no limit inside `base` ends episodes sooner."""
    limit = horizon_of(base)
    horizon = horizon or limit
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
