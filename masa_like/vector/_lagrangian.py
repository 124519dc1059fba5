"""Moving a `LagrangianWrapper` from each copy to the vector, where it serves all of them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym

from masa_like.errors import MasaLikeError
from masa_like.factory.recipe import Recipe
from masa_like.wrappers import FlattenDictObsWrapper, LagrangianWrapper, OneHotObsWrapper

VectorEnv = gym.vector.VectorEnv[Any, Any, Any]
_BLIND_TO_REWARDS = (FlattenDictObsWrapper, OneHotObsWrapper)


def lift_lagrangian(recipe: Recipe) -> tuple[Recipe, Callable[[VectorEnv], VectorEnv]]:
    """Return the recipe of one copy, and the function that finishes the vector.

    The wrapper moves only if that changes no reward. If it stays, the copies share their
    multipliers in one process, and raise an error that names the fix in several.
    """
    for at, wrapper in reversed(list(enumerate(recipe.wrappers))):
        if (wrapper.func if isinstance(wrapper, partial) else wrapper) is LagrangianWrapper:
            others = recipe.wrappers[:at] + recipe.wrappers[at + 1 :]
            return replace(recipe, wrappers=others), partial(_wrap_or_close, wrapper)
        if wrapper not in _BLIND_TO_REWARDS:
            break
    return recipe, lambda envs: envs


def _wrap_or_close(wrapper: Callable[[Any], Any], envs: Any) -> Any:
    try:
        return wrapper(envs)
    except MasaLikeError:
        envs.close()  # The caller never gets hold of its workers.
        raise
