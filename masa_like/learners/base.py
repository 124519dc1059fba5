"""What the five learners share: each step's costs, their prices, and a schedule."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecEnv

from masa_like._arrays import Floats
from masa_like._checks import known_keywords, merged, one_of
from masa_like._gym import Space, get_wrapped
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.factory import Task
from masa_like.learners.vec_env import SB3VecEnv
from masa_like.wrappers.lagrangian import VectorLagrangian
from masa_like.wrappers.lagrangian_sb3 import VecEnvLagrangian
from masa_like.wrappers.multipliers import Controller, Gains, Penaliser

# A critic counts in this many of the costliest step, which keeps its values near 1.
_STEPS_IN_A_UNIT = 2.5

Options = dict[str, Any]
"""Keywords of a learner, or of a method."""


class CostAware(BaseAlgorithm):
    """The base of the learners. It goes before a Stable-Baselines3 algorithm.

    Args:
        policy: As for that algorithm.
        env: A `Task`, what `make_env` or `make_vec_env` returns, or a `VecEnv` of such.
        constraints: The names of the constraints to heed. By default, all.
        gains: The keywords of `LagrangianWrapper` that set its gains.
        **options: The algorithm's own keywords. Those of `defaults` suit the task if left out.

    Attributes:
        controller: The multipliers, once learning has begun. They are saved with the model.
    """

    def __init__(
        self,
        policy: str | type[BasePolicy],
        env: object,
        *,
        constraints: Sequence[str] | None = None,
        gains: Mapping[str, float | str | None] | None = None,
        **options: Any,
    ) -> None:
        self.controller = Controller({}, Gains(), 0)
        venv = None if env is None else self._wrap_env(env)  # `load` gives none.
        if venv is not None:
            meter, settings = _meter_of(venv), merged({}, "gains", gains)
            known_keywords("gains", Gains, settings)
            if isinstance(constraints, str):
                raise InvalidTypeError(f"constraints must be a list, such as [{constraints!r}].")
            bounds = meter._reader.bounds
            names = bounds if constraints is None else constraints
            heeded = {name: bounds[one_of("constraint", name, bounds)] for name in names}
            self.controller = Controller(heeded, Gains(**settings), venv.num_envs)
            task = venv.get_attr("task", 0)[0] if venv.has_attr("task") else None
            options = self.defaults(venv.num_envs, task and task.horizon, options)
        self._cost_units = np.zeros(len(self.controller.bounds))
        super().__init__(policy, venv, **options)

    @classmethod
    def defaults(cls, copies: int, horizon: int | None, given: Options) -> Options:
        """Return the keywords that were `given`, with others to suit so many copies of a task."""
        # A critic values what would come after the horizon too, but the bound is on one episode.
        # If it looks far beyond, no price may give a cost near the bound, and the price swings.
        return {"gamma": min(max(1.0 - 2.0 / (horizon or 200), 0.9), 0.99), **given}

    @property
    def multipliers(self) -> dict[str, float]:
        """The price of a unit of each constraint's cost, by its name."""
        return {name: own.multiplier for name, own in self.controller.states.items()}

    @staticmethod
    def _wrap_env(env: Any, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        if isinstance(env, Task):
            env = env.make_vec(1)
        if isinstance(env, VectorEnv):
            if get_wrapped(env, Penaliser) is None:
                env = VectorLagrangian(env, Gains(), True)
                env.charges = False
            env = SB3VecEnv(env)
        venv = BaseAlgorithm._wrap_env(env, verbose, monitor_wrapper)
        if not is_playable(venv.action_space):
            raise InvalidValueError(
                f"Stable-Baselines3 cannot act in {venv.action_space}. It takes choices that "
                "count from 0, or a bounded Box of floats: add a wrapper that gives those."
            )
        if get_wrapped(venv, Penaliser) is None:
            venv = VecEnvLagrangian(venv, Gains(), True, charges=False)
        if _meter_of(venv).charges:
            raise InvalidValueError(
                "This learner prices costs itself, so under a LagrangianWrapper each would be paid "
                "twice. Take the wrapper away."
            )
        return venv

    def _setup_learn(self, *args: Any, **kwargs: Any) -> Any:
        self._meter = _meter_of(self.env)
        if not self.controller.bounds.items() <= self._meter._reader.bounds.items():
            raise InvalidValueError(
                f"The model learnt under the bounds {self.controller.bounds}, which this "
                "environment does not have. Make a new model, and use set_parameters."
            )
        if self._meter.controller is not self.controller:
            self._meter.serve(self.controller)
        found = super()._setup_learn(*args, **kwargs)
        self._steps_learnt = self.num_timesteps
        return found

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_meter"]

    def _update_current_progress_remaining(self, num_timesteps: int, total_timesteps: int) -> None:
        # Counted to the rollout's start, or a rate that falls to 0 would waste the last one.
        done, self._steps_learnt = min(self._steps_learnt, total_timesteps - 1), num_timesteps
        super()._update_current_progress_remaining(done, total_timesteps)

    def _step_costs(self) -> Floats:
        """Return the costs of the step just taken, as [copy, constraint]."""
        costs = np.stack([self._meter.costs[name] for name in self.controller.bounds], 1)
        self._cost_units = np.maximum(self._cost_units, _STEPS_IN_A_UNIT * np.abs(costs).max(0))
        return costs

    def _in_units(self, costs: Floats) -> torch.Tensor:
        return self._tensor(costs / np.where(self._cost_units > 0.0, self._cost_units, 1.0))

    def _prices(self) -> torch.Tensor:
        """Return what a unit of each cost critic is worth in the rewards that the learner sees."""
        prices = self._cost_units * list(self.multipliers.values())
        if (scaled := self.get_vec_normalize_env()) is not None:
            prices = prices / scaled.unnormalize_reward(np.ones(1))
        return self._tensor(prices)

    def _tensor(self, values: object) -> torch.Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)


def is_playable(actions: Space) -> bool:
    """Return whether Stable-Baselines3 plays every action of a space, and no other."""
    if isinstance(actions, spaces.Box):
        return actions.dtype.kind == "f" and actions.is_bounded() and actions.shape != ()
    is_choice = isinstance(actions, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary)
    return is_choice and len(actions.shape or ()) < 2 and not np.any(getattr(actions, "start", 0))


def _meter_of(venv: object) -> Penaliser:
    if (meter := get_wrapped(venv, Penaliser)) is None:
        raise InvalidValueError("The model has no environment to learn in. Call set_env first.")
    return meter
