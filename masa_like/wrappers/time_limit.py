"""The horizon."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import gymnasium as gym

from masa_like._checks import whole_number
from masa_like._gym import Env, StepResult, is_wrapped, layers, watching_steps
from masa_like._gym_private import TimeLimitBase, step_limit
from masa_like.errors import InvalidTypeError, MasaLikeWarning
from masa_like.wrappers.base import ConstraintPersistentWrapper, Effect
from masa_like.wrappers.monitors import ConstraintMonitor


class TimeLimit(ConstraintPersistentWrapper, TimeLimitBase):
    """Gymnasium's `TimeLimit`, which also warns if the environment cuts an episode sooner."""

    _effect = Effect.NEUTRAL

    def __init__(self, env: Env, max_episode_steps: int) -> None:
        gym.wrappers.TimeLimit.__init__(self, env, whole_number("horizon", max_episode_steps))
        self._warned = self._counted = False
        if is_wrapped(env, ConstraintMonitor):
            warnings.warn(
                "This TimeLimit is outside ConstraintMonitor, so the episodes that it ends get "
                "no verdict. Put it innermost.",
                MasaLikeWarning,
                stacklevel=2,
            )

    def step(self, action: Any) -> StepResult:
        result = self.env.step(action) if self._counted else self._first_step(action)
        obs, reward, terminated, truncated, info = result
        self._steps = elapsed = self._steps + 1
        if elapsed >= self._horizon:
            return obs, reward, terminated, True, info
        if truncated and not self._warned:
            self._warned = True
            warnings.warn(
                f"The environment truncated an episode itself at step {elapsed}, before the "
                f"horizon of {self._horizon}. The verdict covers only those steps. If it "
                "has a time limit of its own, raise that limit or lower the horizon.",
                MasaLikeWarning,
                stacklevel=2,
            )
        return result

    def _first_step(self, action: Any) -> Any:
        """Count the values of a step. A wrapper inside may fail first on a wrong count."""
        counts = []

        def count(step: Callable[[Any], Any], action: Any) -> Any:
            counts.append(len(result := step(action)))
            return result

        try:
            with ExitStack() as watching:
                for layer in layers(self.env):
                    if isinstance(layer, gym.Wrapper):
                        watching.enter_context(watching_steps(layer.env, count))
                result = count(self.env.step, action)
        except (ValueError, gym.error.Error):
            _check_count(counts[-1] if counts else 5)
            raise
        _check_count(len(result))
        self._counted = True
        return result


def _check_count(count: int) -> None:
    if count > 5:
        raise InvalidTypeError(
            "The environment's step returns more than five values. If it follows "
            "Safety-Gymnasium, wrap it in masa_like.adapters.FromSafetyGymnasium, and "
            "pass cost_key='cost'."
        )
    if count == 4:
        raise InvalidTypeError(
            "The environment's step returns four values, as in the old Gym. Gymnasium's "
            "returns observation, reward, terminated, truncated and info."
        )


def horizon_of(env: Env) -> int | None:
    """Return the shortest time limit among the layers, if there is one."""
    limits = [layer for layer in layers(env) if isinstance(layer, gym.wrappers.TimeLimit)]
    return min(map(step_limit, limits), default=None)
