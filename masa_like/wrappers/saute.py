"""The remaining budget as part of the observation."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from masa_like._checks import real_number
from masa_like._files import StrPath, check_saved, read_versioned, write_versioned
from masa_like._gym import (
    Action,
    Env,
    Observation,
    ResetOptions,
    ResetResult,
    Space,
    StepResult,
    is_multiagent,
)
from masa_like.constraints import CostBound
from masa_like.constraints.accumulators import TotalCost
from masa_like.constraints.monitor import Info
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.stack.base import RecordedWrapper, single
from masa_like.stack.scan import Stack
from masa_like.wrappers.observations import float_box, one_hot, one_hot_space

_KIND, _VERSION = "saute", 1
_OF_NUMBERS: tuple[Any, Any] = max, min


class SauteWrapper(RecordedWrapper):
    """Shows the agent how much of each budget is left (Sootla et al., 2022).

    Each constraint with a budget adds one feature, in the order of their names: the fraction
    that is left, from 1 down to -1. It is negative exactly when the episode is over budget. For
    a budget of 0, it is minus the cost so far. A flat Box gets the features appended, and so does
    a Discrete, made one-hot. A Dict gets the key "budget". Any other space becomes a Dict of
    "orig" and "budget".

    Args:
        env: A stack with at least one `cmdp` constraint.
        unsafe_reward: The reward of every step that ends over a budget. It should be below any
            reward that the environment gives. With None, rewards stay as they are, and nothing
            makes a learner keep to the budget.

    Examples:
        >>> from masa_like import make_env
        >>> env = make_env("colour_grid_world", "cmdp", budget=4, env_kwargs={"slip_prob": 0.0})
        >>> env = SauteWrapper(env, unsafe_reward=-1.0)
        >>> _ = env.reset(seed=0)
        >>> [float(env.step(2)[0][-1]) for _ in range(4)]
        [1.0, 1.0, 1.0, 0.75]
    """

    def __init__(self, env: Env, unsafe_reward: float | None = None) -> None:
        if is_multiagent(env):
            raise InvalidTypeError(
                "SauteWrapper has no form for several agents. Train a game under LagrangianWrapper."
            )
        stack = Stack(single(env))
        self._reader = stack.info_reader()
        super().__init__(env, unsafe_reward=unsafe_reward)
        self._bounds: dict[str, CostBound] = {}
        for name, part in stack.spec.constraints.items():
            if isinstance(part.bound, CostBound):
                self._bounds[name] = part.bound
            elif part.type == "cmdp" and isinstance(part.monitor, TotalCost):  # With an alpha.
                self._bounds[name] = CostBound(part.monitor.budget)
        if not self._bounds:
            raise InvalidValueError(
                "SauteWrapper needs a budget, but the constraint bounds a probability. Use the "
                "'cmdp' constraint, or else LagrangianWrapper or a shield."
            )
        if unsafe_reward is not None:
            unsafe_reward = real_number("unsafe_reward", unsafe_reward, -math.inf)
        self.unsafe_reward = unsafe_reward
        self._inner_space = env.observation_space
        self.observation_space = _with_budgets(env.observation_space, len(self._bounds))

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> ResetResult:
        obs, info = self.env.reset(seed=seed, options=options)
        return self._join(obs, self._fractions_left(info)), info

    def step(self, action: Action) -> StepResult:
        obs, reward, terminated, truncated, info = self.env.step(action)
        left = self._fractions_left(info)
        if self.unsafe_reward is not None and min(left) < 0.0:
            reward = self.unsafe_reward
        return self._join(obs, left), reward, terminated, truncated, info

    def save(self, path: StrPath) -> None:
        """Write the budgets to a JSON file, atomically. The wrapper learns nothing else."""
        write_versioned(path, _KIND, _VERSION, {"budgets": self._budgets()})

    def load(self, path: StrPath) -> None:
        """Check that a file from `save` has this wrapper's budgets, so its features mean the same.

        Raises:
            FileFormatError: If the file is damaged, or has other budgets.
        """
        with read_versioned(path, _KIND, _VERSION) as stored:
            check_saved(path, "budgets", stored["budgets"], self._budgets())

    def _budgets(self) -> dict[str, float]:
        return {name: bound.budget for name, bound in self._bounds.items()}

    def _fractions_left(self, info: Info) -> list[Any]:
        """Return a number for each budget, or an array if `info` is a vector's."""
        return [
            _fraction_left(bound, self._reader.cum_cost(info, name))
            for name, bound in self._bounds.items()
        ]

    def _join(self, obs: Observation, left: list[Any], batched: bool = False) -> Observation:
        features = np.array(left).T
        if isinstance(self.observation_space, spaces.Box):
            parts = one_hot(self._inner_space, obs, batched), features
            return np.concatenate(parts, axis=-1, dtype=self.observation_space.dtype)
        members = obs if isinstance(self._inner_space, spaces.Dict) else {"orig": obs}
        return {**members, "budget": features.astype(np.float32, order="C")}


def _fraction_left(bound: CostBound, cum_cost: Any) -> object:
    most, least = (np.maximum, np.minimum) if isinstance(cum_cost, np.ndarray) else _OF_NUMBERS
    left, within = (bound.budget - cum_cost) / (bound.budget or 1.0), bound.admits(cum_cost)
    # The verdict decides the sign: it forgives the rounding of sums, and float32 must not add any.
    return within * most(left, 0.0) + (1 - within) * least(most(left, -1.0), -1e-9)


def _with_budgets(inner: Space, count: int) -> Space:
    ones = np.ones(count, np.float32)
    flat = one_hot_space(inner)
    if isinstance(flat, spaces.Box) and len(flat.shape) == 1:
        return float_box(np.append(flat.low, -ones), np.append(flat.high, ones))
    members = inner.spaces if isinstance(inner, spaces.Dict) else {"orig": inner}
    if "budget" in members:
        raise InvalidValueError(
            "The observation already has the key 'budget'. Put FlattenDictObsWrapper inside "
            "SauteWrapper."
        )
    return spaces.Dict([*members.items(), ("budget", float_box(-ones, ones))])
