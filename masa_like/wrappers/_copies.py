"""Telling a vector from a single environment, and asking it about its copies."""

from typing import Any

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.wrappers._list_vec import VecEnvWrapperBase
from masa_like.wrappers._reports import Reports
from masa_like.wrappers.base import Env, is_wrapped, layers


def is_single(env: Any) -> bool:
    # A vector of the list API is a gymnasium.Env too.
    return isinstance(env, gym.Env) and not is_wrapped(env, VecEnvWrapperBase)


def single(env: Env, fix: str = "Give it to each copy, as wrappers= does.") -> Env:
    """Return `env`, for a wrapper that would misread a vector's results."""
    if not is_single(env):
        raise InvalidTypeError(f"This wrapper takes a single environment, not {env!r}. {fix}")
    return env


def reports_of_copies(vector: Any) -> Reports:
    """Return the reader for the one constraint that all copies of `vector` have."""
    *_, inner = layers(vector)
    # Asked first, as a worker dies of an AttributeError.
    if not copies_have(vector, "_constraint"):
        constraints: list[Any] = [None]
    elif hasattr(inner, "get_attr"):
        constraints = inner.get_attr("_constraint")
    else:
        constraints = [inner._constraint]
    if None in constraints:
        raise InvalidValueError(
            f"The copies of {vector!r} have no constraint. Make them with make_env or make_vec_env."
        )
    first, *others = map(Reports, constraints)
    if any(other.bounds != first.bounds for other in others):
        raise InvalidValueError(
            "The copies of a vector share their multipliers, but these differ in their bounds. "
            "Make them alike, or use two vectors."
        )
    return first


def copies_have(vector: Any, name: str) -> bool:
    """Return whether the stack of every copy has an attribute."""
    *_, inner = layers(vector)
    if isinstance(inner, SyncVectorEnv | AsyncVectorEnv):
        return all(inner.call("has_wrapper_attr", name))
    return bool(inner.has_attr(name)) if hasattr(inner, "has_attr") else hasattr(inner, name)
