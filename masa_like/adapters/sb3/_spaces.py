"""The wrappers that give a task the spaces in which Stable-Baselines3 learns well."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from masa_like._gym import Env
from masa_like.errors import InvalidValueError
from masa_like.learners.base import Options, is_playable
from masa_like.wrappers.saute import SauteWrapper

_READABLE = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
# A new policy's actions are about 0, give or take 1. A range must be about that too.
_LEAST_RANGE, _GREATEST_RANGE = 0.5, 10.0

Wrappers = list[Callable[[Env], Env]]


def as_learnt(env: Env, method: str, options: Options) -> Wrappers:
    """Return the wrappers through which a model of `train` sees its task, and acts in it."""
    return [*for_observations(env, method, options), *for_actions(env)]


def for_observations(env: Env, method: str, options: Options) -> Wrappers:
    space = env.observation_space
    parts = space.spaces.values() if isinstance(space, spaces.Dict) else [space]
    wrappers: Wrappers = []
    if not all(isinstance(p, _READABLE) and not np.any(getattr(p, "start", 0)) for p in parts):
        if not space.is_np_flattenable or any(isinstance(p, spaces.Text) for p in parts):
            raise InvalidValueError(
                f"Stable-Baselines3 cannot read observations from {space}. Pass wrappers=[...] "
                "that turn them into arrays."
            )
        wrappers.append(gym.wrappers.FlattenObservation)
    return [*wrappers, partial(SauteWrapper, **options)] if method == "saute" else wrappers


def for_actions(env: Env) -> Wrappers:
    space = env.action_space
    if isinstance(space, spaces.Box) and is_playable(space):
        ranges = space.high - space.low
        is_usual = (space.low <= 0) & (space.high >= 0) & (ranges >= _LEAST_RANGE)
        return [] if np.all(is_usual & (ranges <= _GREATEST_RANGE)) else [_from_unit_range]
    is_shifted = isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and np.any(space.start)
    return [_from_zero] if is_shifted else []


def _from_unit_range(env: Any) -> Env:
    space = env.action_space
    middle, half = (space.high + space.low) / 2, (space.high - space.low) / 2
    unit = spaces.Box(-1.0, 1.0, space.shape, space.dtype)
    return gym.wrappers.TransformAction(
        env, lambda action: np.clip(middle + half * action, space.low, space.high), unit
    )


def _from_zero(env: Any) -> Env:
    space = env.action_space
    is_one = isinstance(space, spaces.Discrete)
    counted = spaces.Discrete(space.n) if is_one else spaces.MultiDiscrete(space.nvec)
    return gym.wrappers.TransformAction(env, lambda action: action + space.start, counted)
