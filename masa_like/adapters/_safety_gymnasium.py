"""Safety-Gymnasium's step, `(obs, reward, cost, terminated, truncated, info)`, both ways."""

from typing import Any, SupportsFloat

import gymnasium as gym

from masa_like._checks import as_reward, scalar
from masa_like._gym import (
    Action,
    Env,
    InfoDict,
    Observation,
    ResetOptions,
    ResetResult,
    StepResult,
    get_wrapped,
)
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.labels import as_cost
from masa_like.stack.base import RecordedWrapper, is_single
from masa_like.wrappers.flat_info import unreported_cost

# What gym.make adds that cannot pass six values on.
_FIVE_VALUE_WRAPPERS = (gym.wrappers.PassiveEnvChecker, gym.wrappers.TimeLimit)


class FromSafetyGymnasium(RecordedWrapper):
    """Gives a six-value environment Gymnasium's step, with the cost in `info["cost"]`.

    Pass the result to `make_env`, with `cost_key="cost"`.

    Args:
        env: An environment whose step returns six values.
    """

    def __init__(self, env: Env) -> None:
        super().__init__(_single(env, self))
        for cls in _FIVE_VALUE_WRAPPERS:
            # A subclass with a step of its own may well take six.
            if (layer := get_wrapped(env, cls)) is not None and type(layer).step is cls.step:
                raise InvalidValueError(
                    f"Gymnasium's {cls.__name__} is inside, and cannot pass six values on. Use "
                    "gym.make(id, max_episode_steps=-1, disable_env_checker=True)."
                )

    def step(self, action: Action) -> StepResult:
        result: tuple[Any, ...] = self.env.step(action)
        if len(result) != 6:
            raise InvalidTypeError(
                f"FromSafetyGymnasium needs a step of six values, but got {len(result)}. "
                "An environment with Gymnasium's five needs no adapter."
            )
        obs, reward, cost, terminated, truncated, info = result
        info = {**info, "cost": as_cost(cost, "The third value of the step")}
        return obs, as_reward(reward), bool(terminated), bool(truncated), info


class ToSafetyGymnasium(RecordedWrapper):
    """Gives a stack the six-value step. Put it outermost.

    A six-value reset has no cost, so what the first state is charged moves to the first step, in
    the third value and in `info["cost"]`. An episode's costs thus add up to its `cum_cost`.

    Args:
        env: An environment that reports `info["cost"]`, as those of `make_env` do.

    Examples:
        >>> from masa_like import make_env
        >>> env = ToSafetyGymnasium(make_env("colour_grid_world"))
        >>> _ = env.reset(seed=0)
        >>> obs, reward, cost, terminated, truncated, info = env.step(2)
        >>> obs, cost
        (9, 0.0)
    """

    def __init__(self, env: Env) -> None:
        super().__init__(_single(env, self))
        self._owed = self._total = 0.0

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> ResetResult:
        obs, info = self.env.reset(seed=seed, options=options)
        if "cost" not in info and "constraint" not in info:
            # Environments that report costs themselves mostly do so for steps alone.
            self._owed = self._total = 0.0
            return obs, info
        self._owed = self._total = _cost_in(info)
        return obs, {**info, "cost": 0.0}

    def step(  # type: ignore[override]
        self, action: Action
    ) -> tuple[Observation, SupportsFloat, float, bool, bool, InfoDict]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        cost = _cost_in(info)
        if (step := info.get("constraint", {}).get("step")) is not None:
            self._owed += unreported_cost(step, self._total)
            self._total = 0.0 if terminated or truncated else step["cum_cost"]
        if self._owed:
            cost, self._owed = self._owed + cost, 0.0
            info = {**info, "cost": cost}
        return obs, reward, cost, terminated, truncated, info


def _single(env: Env, adapter: object) -> Env:
    if not is_single(env):
        raise InvalidTypeError(
            f"{type(adapter).__name__} wraps a single gymnasium.Env, not {env!r}."
        )
    return env


def _cost_in(info: InfoDict) -> float:
    if "cost" not in info:
        raise InvalidValueError(
            "ToSafetyGymnasium found no 'cost' in info. Wrap what make_env returns, and let no "
            "wrapper in between drop its info."
        )
    if "raw_cost" in info:  # A shaped cost may be negative.
        return float(scalar(info["cost"]))
    return as_cost(info["cost"], "info['cost']")
