"""Wrappers that turn observations into the arrays that networks take."""

from typing import Any

import numpy as np
from gymnasium import spaces

from masa_like._checks import scalar
from masa_like._gym import Env, Observation, Space
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.stack.base import ConstraintPersistentObsWrapper, Effect, RecordedWrapper, single

_DISCRETE = (spaces.Discrete, spaces.MultiDiscrete)


class OneHotObsWrapper(RecordedWrapper, ConstraintPersistentObsWrapper):
    """Turns each Discrete or MultiDiscrete observation into a one-hot float32 vector.

    A Dict or a Tuple keeps its structure. Whatever is not discrete stays as it is.

    Examples:
        >>> from masa_like import make_env
        >>> env = make_env("colour_grid_world", wrappers=[OneHotObsWrapper])
        >>> env.observation_space, env.reset(seed=0)[0][:3]
        (Box(0.0, 1.0, (81,), float32), array([1., 0., 0.], dtype=float32))
    """

    _effect = Effect.OBSERVES

    def __init__(self, env: Env) -> None:
        super().__init__(single(env))
        self._inner_space = env.observation_space
        self.observation_space = one_hot_space(env.observation_space)

    def _get_obs(self, obs: Observation) -> Observation:
        return one_hot(self._inner_space, obs)

    def _get_batch(self, batch: Observation) -> Observation:
        return one_hot(self._inner_space, batch, batched=True)


class FlattenDictObsWrapper(RecordedWrapper, ConstraintPersistentObsWrapper):
    """Joins the members of a Dict observation into one vector, in the order of the space's keys.

    Discrete members become one-hot. The vector is float32, unless a Box member needs float64.

    Examples:
        >>> from masa_like import make_env
        >>> options = {"formula": "G !blue", "obs_type": "dict"}
        >>> env = make_env("colour_grid_world", "ltl_safety", **options)
        >>> FlattenDictObsWrapper(env).observation_space
        Box(0.0, 1.0, (83,), float32)
    """

    _effect = Effect.OBSERVES

    def __init__(self, env: Env) -> None:
        super().__init__(single(env))
        inner = env.observation_space
        if not isinstance(inner, spaces.Dict):
            raise InvalidTypeError(
                f"FlattenDictObsWrapper needs a Dict of observations, not {inner}. Use "
                "OneHotObsWrapper for a Discrete, or gymnasium.wrappers.FlattenObservation."
            )
        self._inner_space = inner
        self._encoded_space = encoded = one_hot_space(inner)
        flat = spaces.flatten_space(encoded) if len(inner) and inner.is_np_flattenable else None
        if not isinstance(flat, spaces.Box):
            raise InvalidTypeError(
                f"{inner} has no fixed length. Drop the members that vary, with "
                "gymnasium.wrappers.FilterObservation."
            )
        self.observation_space = float_box(flat.low, flat.high)

    def _get_obs(self, obs: Observation) -> Observation:
        flat = spaces.flatten(self._encoded_space, one_hot(self._inner_space, obs))
        return np.asarray(flat, self.observation_space.dtype)

    def _get_batch(self, batch: Observation) -> Observation:
        members = _members(self._encoded_space, one_hot(self._inner_space, batch, batched=True))
        columns = [member.reshape(len(member), -1) for member in members]
        return np.concatenate(columns, axis=1, dtype=self.observation_space.dtype)


def _members(space: Space, obs: Observation) -> list[Observation]:
    """Return the arrays in an observation, in the order in which Gymnasium flattens them."""
    if isinstance(space, spaces.Dict):
        return [array for key, member in space.items() for array in _members(member, obs[key])]
    if isinstance(space, spaces.Tuple):
        return [array for pair in zip(space, obs, strict=True) for array in _members(*pair)]
    return [obs]


def float_box(low: Any, high: Any) -> spaces.Box:
    """Return a Box of float32, or of a wider float if the bounds' type needs one."""
    dtype = np.result_type(low, np.float32)
    return spaces.Box(low.astype(dtype), high.astype(dtype), dtype=dtype.type)


def one_hot_space(space: Space) -> Space:
    if isinstance(space, _DISCRETE):
        return spaces.Box(0.0, 1.0, (spaces.flatdim(space),), np.float32)
    if isinstance(space, spaces.Dict):
        # As pairs, since a Dict sorts the keys of a dict.
        return spaces.Dict([(key, one_hot_space(member)) for key, member in space.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(map(one_hot_space, space))
    return space


def one_hot(space: Space, obs: Observation, batched: bool = False) -> Observation:
    """Return the member of `one_hot_space(space)` that stands for `obs`, or a batch of those."""
    if isinstance(space, spaces.Discrete) and not batched:
        # Plain Python, as the general way would take longer than the rest of a step.
        size, index = int(space.n), int(obs if type(obs) is int else scalar(obs)) - int(space.start)
        if 0 <= index < size:
            vector = np.zeros(size, np.float32)
            vector[index] = 1.0
            return vector
    elif isinstance(space, _DISCRETE):
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        offsets = (np.asarray(obs, np.int64) - space.start).reshape(-1, len(sizes))
        if ((offsets >= 0) & (offsets < sizes)).all():
            ends = sizes.cumsum(dtype=np.int64)
            vectors = np.zeros((len(offsets), ends[-1]), np.float32)
            vectors[np.arange(len(offsets))[:, None], offsets + (ends - sizes.astype(int))] = 1.0
            return vectors if batched else vectors[0]
    elif isinstance(space, spaces.Dict):
        return {key: one_hot(member, obs[key], batched) for key, member in space.items()}
    elif isinstance(space, spaces.Tuple):
        return tuple(one_hot(member, obs[at], batched) for at, member in enumerate(space))
    else:
        return obs
    raise InvalidValueError(
        f"The observation {obs!r} is outside its space {space}. The layer that made it must set "
        "its observation_space."
    )
