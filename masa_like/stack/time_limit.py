"""The horizon."""

import warnings
from collections.abc import Callable, Mapping, Sized
from dataclasses import fields
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from masa_like._checks import as_seed, takes_keyword, whole_number
from masa_like._gym import (
    Action,
    Env,
    ResetOptions,
    ResetResult,
    StepResult,
    is_wrapped,
    layers,
    watching,
)
from masa_like._gym_private import TimeLimitBase, step_limit
from masa_like.errors import InvalidTypeError, MasaLikeWarning
from masa_like.stack.base import ConstraintPersistentWrapper, Effect
from masa_like.stack.monitors import ConstraintMonitor

_OLD_RESET = (
    "An environment's reset must take seed= and options=, and return the observation and a dict "
    "of info. The old Gym's did not."
)


class StackSpec(EnvSpec):
    """The spec of one of our ids, whose entry point makes the whole stack with its time limit."""

    def make(self, **kwargs: Any) -> Env:
        # Gymnasium would put a second limit outside, where it ends episodes without a verdict.
        unlimited: dict[str, Any] = {"max_episode_steps": -1, "spec_horizon": None}
        return gym.make(self, **unlimited | kwargs)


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

    def step(self, action: Action) -> StepResult:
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

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> ResetResult:
        self._steps = 0
        reset = self.env.reset if self._counted else partial(self._checked, "reset", _check_reset)
        return reset(seed=as_seed(seed), options=options)

    def _first_step(self, action: Action) -> StepResult:
        result: StepResult = self._checked("step", _check_step, action)
        self._counted = True
        return result

    def _checked(
        self, method: str, check: Callable[[Any], None], *args: object, **named: object
    ) -> Any:
        """Check what a call returns, or else what the base returned before a wrapper failed."""
        from_base = []

        def note(call: Callable[..., object], *args: object, **named: object) -> object:
            if not all(takes_keyword(call, name) for name in named):
                raise InvalidTypeError(_OLD_RESET)
            from_base.append(call(*args, **named))
            return from_base[-1]

        try:
            with watching(self.unwrapped, method, note):
                result = getattr(self.env, method)(*args, **named)
        except (AssertionError, TypeError, ValueError, gym.error.Error):
            for each in from_base:
                check(each)
            raise
        check(result)
        return result

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        spec = self.env.spec
        if spec is None or not self._made_by_id:
            return gym.wrappers.TimeLimit.spec.fget(self)  # type: ignore[attr-defined,no-any-return]
        given: dict[str, Any] = {
            each.name: getattr(spec, each.name) for each in fields(spec) if each.init
        }
        given["max_episode_steps"] = self._horizon
        given["kwargs"] = spec.kwargs | {"spec_horizon": self._horizon}
        return StackSpec(**given)


def _check_reset(result: object) -> None:
    if not (
        isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], Mapping)
    ):
        raise InvalidTypeError(f"{_OLD_RESET} Its own returned a {type(result).__name__}.")


def _check_step(result: Sized) -> None:
    if (count := len(result)) > 5:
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
