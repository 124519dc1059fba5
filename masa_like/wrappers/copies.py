"""Seeds, actions and results as NumPy and PyTorch give them, in the forms that vectors need."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import spaces

from masa_like._arrays import Array, Flags, object_array
from masa_like._checks import as_reward, as_seed, scalar
from masa_like._gym import Action, Env, Space, StepResult
from masa_like.core.actions import as_action
from masa_like.core.snapshots import is_tensor, snapshot
from masa_like.errors import InvalidValueError

_SEED_LIMIT = 2**32  # Of NumPy's RandomState.
_NUMERIC = "biufc"


def seeds_for(seed: object, count: int) -> list[int | None]:
    """Return each copy's seed. One seed counts up, and stays within 32 bits if it fits them."""
    if isinstance(seed := scalar(seed), Iterable) and not isinstance(seed, str):
        if len(seeds := list(map(as_seed, seed))) != count:
            raise InvalidValueError(f"Give one seed, or {count}, not {len(seeds)}.")
        return seeds
    if (first := as_seed(seed)) is None:
        return [None] * count
    return [
        own % _SEED_LIMIT if first < _SEED_LIMIT else own for own in range(first, first + count)
    ]


def action_for(space: Space, action: Action) -> Action:
    """Convert a tensor, or an array that stands for one choice. Leave the rest to the copy."""
    if isinstance(space, spaces.Dict) and isinstance(action, dict):
        return {key: action_for(space.spaces.get(key), own) for key, own in action.items()}  # type: ignore[arg-type]
    if isinstance(space, spaces.Tuple) and isinstance(action, tuple) and len(action) == len(space):
        return tuple(map(action_for, space, action))
    if is_tensor(action):
        return as_action(space, action.detach().cpu().numpy())
    if isinstance(space, spaces.Discrete) and isinstance(action, np.ndarray):
        return as_action(space, action)
    return action


def without_tensors(actions: Action) -> object:
    """Return a batch of actions with an array for each tensor, which a pipe sends slowly."""
    if isinstance(actions, dict):
        return {key: without_tensors(part) for key, part in actions.items()}
    if type(actions) in (list, tuple):
        return type(actions)(map(without_tensors, actions))
    return actions.detach().cpu().numpy() if is_tensor(actions) else actions


def plain_step(env: Env, action: Action) -> StepResult:
    """Step one copy. An episode's last observation and info are copied, to outlast the reset."""
    if not isinstance(action, int | np.integer):
        action = action_for(env.action_space, action)
    obs, reward, terminated, truncated, info = env.step(action)
    terminated, truncated = bool(terminated), bool(truncated)
    if terminated or truncated:
        obs, info = snapshot(obs), snapshot(info)
    return obs, reward if type(reward) is float else as_reward(reward), terminated, truncated, info


class PlainSteps:
    """Stands in for a copy within Gymnasium's vectors, and steps it with `plain_step`."""

    def __init__(self, env: Env) -> None:
        self.env = env

    def step(self, action: Action) -> StepResult:
        return plain_step(self.env, action)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)


def widened(held: Array, mask: Flags, value: object) -> Array:
    """Return an array of the copies' values that can also take `value` without changing it."""
    if held.ndim == 1 and (
        held.dtype.char == "O" or (held.dtype.char, type(value)) == ("d", float)
    ):
        return held
    if isinstance(value, int | float | complex | np.generic | np.ndarray):
        new = np.asarray(value)
        kinds = held.dtype.kind, new.dtype.kind
        alike = kinds[0] == kinds[1] or (kinds[0] in _NUMERIC and kinds[1] in _NUMERIC)
        if alike and new.shape == held.shape[1:]:
            return held.astype(np.promote_types(held.dtype, new.dtype), copy=False)
    return object_array([own if has else None for own, has in zip(held, mask, strict=True)])
