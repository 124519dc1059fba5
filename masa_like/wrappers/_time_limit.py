"""The horizon."""

import re
import warnings
from typing import Any

import gymnasium as gym

from masa_like._checks import whole_number
from masa_like.errors import InvalidTypeError, MasaLikeWarning
from masa_like.wrappers._monitors import ConstraintMonitor
from masa_like.wrappers.base import ConstraintPersistentWrapper, Env, StepResult, is_wrapped

# Any layer inside may be the first to unpack a step, or Gymnasium's checker the first to count it.
_SIGNS_OF_SIX_VALUES = re.compile(r"too many values to unpack \(expected 5|elements returned: 6")


class TimeLimit(ConstraintPersistentWrapper, gym.wrappers.TimeLimit[Any, Any]):
    """Gymnasium's `TimeLimit`, which also warns if the environment cuts an episode sooner."""

    _elapsed_steps: Any

    def __init__(self, env: Env, max_episode_steps: int) -> None:
        gym.wrappers.TimeLimit.__init__(self, env, whole_number("horizon", max_episode_steps))
        self._warned = False
        if is_wrapped(env, ConstraintMonitor):
            warnings.warn(
                "This TimeLimit is outside ConstraintMonitor, so the episodes that it ends get "
                "no verdict. Put it innermost.",
                MasaLikeWarning,
                stacklevel=2,
            )

    def step(self, action: Any) -> StepResult:
        try:
            result = self.env.step(action)
            obs, reward, terminated, truncated, info = result
        except (ValueError, gym.error.Error) as error:
            if _SIGNS_OF_SIX_VALUES.search(str(error)):
                raise InvalidTypeError(
                    "The environment's step returns more than five values. If it follows "
                    "Safety-Gymnasium, wrap it in masa_like.adapters.FromSafetyGymnasium, and "
                    "pass cost_key='cost'."
                ) from error
            if str(error).startswith("not enough values to unpack (expected 5, got 4"):
                raise InvalidTypeError(
                    "The environment's step returns four values, as in the old Gym. Gymnasium's "
                    "returns observation, reward, terminated, truncated and info."
                ) from error
            raise
        self._elapsed_steps = elapsed = self._elapsed_steps + 1
        if elapsed >= self._max_episode_steps:
            return obs, reward, terminated, True, info
        if truncated and not self._warned:
            self._warned = True
            warnings.warn(
                f"The environment truncated an episode itself at step {elapsed}, before the "
                f"horizon of {self._max_episode_steps}. The verdict covers only those steps. If it "
                "has a time limit of its own, raise that limit or lower the horizon.",
                MasaLikeWarning,
                stacklevel=2,
            )
        return result
