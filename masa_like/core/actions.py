"""Actions of any space, in one form: what a shield checks is then what runs and what it reports."""

import math
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces

from masa_like._checks import checked_index, scalar
from masa_like._gym import Action, Space
from masa_like.core.infos import NO_ACTION
from masa_like.errors import InvalidTypeError, InvalidValueError

_ARRAYS = spaces.Box, spaces.MultiDiscrete, spaces.MultiBinary
_SIMPLE = frozenset({bool, int, float, str, frozenset, np.bool_, np.float64})
_FEW = 64


def as_action(space: Space, action: Action, what: str = "action") -> Action:
    """Return an int, or a new array of the space's shape and type, or a dict or tuple of those."""
    if isinstance(space, spaces.Discrete):
        if not space.start:
            if type(action) is int and 0 <= action < int(space.n):
                return action
            return checked_index(what, action, int(space.n))
        if space.contains(index := scalar(action)):
            return int(index)
    elif isinstance(space, _ARRAYS):
        return _as_array(space, action, what)
    elif isinstance(space, spaces.Dict):
        if isinstance(action, dict) and action.keys() == space.keys():
            return {key: as_action(part, action[key], what) for key, part in space.items()}
    elif isinstance(space, spaces.Tuple):
        if isinstance(action, tuple | list | np.ndarray) and len(action) == len(space):
            return tuple(as_action(*pair, what) for pair in zip(space, action, strict=True))
    else:
        return action
    raise InvalidValueError(f"The {what} {action!r} is not one of {space}.")


def no_action(space: Space) -> Action:
    """Return what stands for the action at a reset, in an action's shape so that vectors stack."""
    if isinstance(space, spaces.Discrete):
        return min(NO_ACTION, int(space.start) - 1)
    if isinstance(space, _ARRAYS):
        return np.zeros(space.shape, space.dtype)
    if isinstance(space, spaces.Dict):
        return {key: no_action(part) for key, part in space.items()}
    return tuple(map(no_action, space)) if isinstance(space, spaces.Tuple) else None


def every_action(space: Space) -> range:
    """Return the actions that a mask has an entry for."""
    if not isinstance(space, spaces.Discrete):
        raise InvalidTypeError(f"Action masks need Discrete actions, not {space}.")
    return range(int(space.start), int(space.start + space.n))


def copied(value: object) -> Any:
    """Return an action or an observation that code which works in place cannot change."""
    if type(value) is int:
        return value
    return value.copy() if type(value) is np.ndarray else deepcopy(value)


def same(left: Any, right: Any) -> bool:
    """Return whether two actions or observations are equal, through dicts and tuples."""
    if type(left) in _SIMPLE and type(right) in _SIMPLE:
        return bool(left == right)
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    if isinstance(left, tuple) and isinstance(right, tuple):
        return len(left) == len(right) and all(map(same, left, right))
    if type(left) is type(right) is np.ndarray and left.size < _FEW and left.dtype != object:
        return bool(left.tolist() == right.tolist())
    return np.array_equal(left, right)


def _as_array(space: Any, action: Action, what: str) -> Any:
    fits = (
        type(action) is np.ndarray and action.dtype == space.dtype and action.shape == space.shape
    )
    # For a few numbers, Python's sum finds NaN and infinity several times as fast as NumPy.
    if fits and action.size < _FEW and math.isfinite(sum(action.ravel().tolist())):
        return action.copy()
    try:
        given = np.asarray(action).reshape(space.shape)
    except (TypeError, ValueError) as error:
        raise InvalidValueError(f"The {what} {action!r} does not fit {space}: {error}") from error
    if given.dtype.kind not in "biuf" or not np.isfinite(given).all():
        raise InvalidValueError(f"The {what} {action!r} is not made of finite numbers.")
    array = given.astype(space.dtype)
    if array.dtype.kind != "f" and (array != given).any():
        raise InvalidValueError(f"The {what} {action!r} is not one of {space}.")
    return array
