"""Finding the finite model of an unwrapped environment."""

from typing import Any

import gymnasium as gym

from masa_like.envs._tabular_env import TabularEnv
from masa_like.errors import NoModelError
from masa_like.models import TabularMDP
from masa_like.wrappers._model import USE_EVALUATE


def model_of(base: gym.Env[Any, Any]) -> TabularMDP:
    """Return the model that an unwrapped environment samples or declares as `.model`."""
    cls = type(base)
    model = getattr(base, "model", None)
    if not isinstance(model, TabularMDP):
        raise NoModelError(f"{cls.__name__} has no finite model. {USE_EVALUATE}")
    samples_it = (cls.step, cls.reset) == (TabularEnv.step, TabularEnv.reset)
    if isinstance(base, TabularEnv) and not samples_it:
        raise NoModelError(
            f"{cls.__name__} overrides step or reset, so the finite model that it inherits may "
            f"not describe it. {USE_EVALUATE}"
        )
    return model
