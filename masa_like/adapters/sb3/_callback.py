"""Costs and verdicts in Stable-Baselines3's log."""

from collections.abc import Mapping, Sequence

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import HumanOutputFormat
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from masa_like._arrays import Flags
from masa_like._gym import get_wrapped
from masa_like.constraints.monitor import Info
from masa_like.core import infos
from masa_like.errors import InvalidValueError
from masa_like.learners.vec_env import SB3VecEnv
from masa_like.wrappers.multipliers import Penaliser


class SafetyCallback(BaseCallback):
    """Logs the cost and the violation rate of the episodes that ended since the last dump.

    The keys are `safety/ep_cost_mean`, `safety/violation_rate` and `safety/episodes`; for each
    named constraint, also the first two under `safety/NAME/`. Over all of training, unfinished
    episodes included, there are `safety/total_cost`, `safety/cost_rate` (per step) and, under a
    shield, `safety/interventions`. With a Lagrangian there is `safety/multiplier`, or
    `safety/NAME/multiplier`. An interval in which no episode ended logs none of them. It works
    with any `VecEnv` of environments from `make_env`.
    """

    def __init__(self, verbose: int = 0) -> None:
        super().__init__(verbose)
        self._tally = Tally()
        self._named = False

    def _on_training_start(self) -> None:
        if self.model.num_timesteps == 0:
            self._tally = Tally()
        venv = self.training_env
        if isinstance(venv, _Tap):  # An error ended the last run.
            venv = self.model.env = venv.venv
        self._tally.watch(venv)
        # Other algorithms, such as ARS, do not show their steps to a callback.
        self._tapped = not isinstance(self.model, OnPolicyAlgorithm | OffPolicyAlgorithm)
        if self._tapped:
            if self.locals.get("async_eval") is not None:
                raise InvalidValueError(
                    "With async_eval, episodes run where SafetyCallback cannot see their costs. "
                    "Leave out one of the two."
                )
            self.model.env = _Tap(venv, self)

    def _on_training_end(self) -> None:
        if isinstance(self.model.env, _Tap):
            self.model.env = self.model.env.venv

    def _on_step(self) -> bool:
        if not self._tapped:
            self._see(self.locals["dones"], self.locals["infos"])
        return True

    def _on_rollout_end(self) -> None:
        if self.logger.name_to_count.get("safety/ep_cost_mean"):
            self._record_totals()

    def _see(self, dones: Flags, each: Sequence[Info]) -> None:
        ended = self._tally.add_step(dones, each)
        for info in ended:
            self._record("safety", info["constraint"])
            self._named = "constraints" in info
            for name, report in info.get("constraints", {}).items():
                self._record(f"safety/{name}", report)
        if ended:
            self._record_totals()

    def _record(self, prefix: str, report: Mapping[str, object]) -> None:
        # The logger averages until its next dump, whenever the algorithm makes that.
        episode, longest = infos.verdict_in(report), f"{prefix}/violation_rate"
        self.logger.record_mean(f"{prefix}/ep_cost_mean", float(episode["cum_cost"]))
        self.logger.record_mean(longest, 1.0 - float(episode["satisfied"]))
        for output in self.logger.output_formats:
            # It cuts long keys short, and raises an error if two then look alike.
            if isinstance(output, HumanOutputFormat):
                output.max_length = max(output.max_length, len(longest))

    def _record_totals(self) -> None:
        tally, record = self._tally, self.logger.record
        record("safety/episodes", self.logger.name_to_count["safety/ep_cost_mean"])
        record("safety/total_cost", tally.cost)
        record("safety/cost_rate", tally.cost / tally.steps)
        if tally.interventions is not None:
            record("safety/interventions", tally.interventions)
        for name, multiplier in tally.multipliers().items():
            record(f"safety/{name}/multiplier" if self._named else "safety/multiplier", multiplier)


class _Tap(VecEnvWrapper):
    """Shows a vector's steps to a callback."""

    def __init__(self, venv: VecEnv, callback: SafetyCallback) -> None:
        super().__init__(venv)
        self._callback = callback

    def reset(self) -> VecEnvObs:
        self._callback._tally.abandon_episodes()
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, dones, each = self.venv.step_wait()
        self._callback._see(dones, each)
        return obs, rewards, dones, each


class Tally:
    """Counts steps, costs and interventions, those of unfinished episodes included.

    Attributes:
        steps: The steps of all copies together.
        interventions: How many actions a shield replaced, or None without one.
    """

    def __init__(self) -> None:
        self.steps = 0
        self.interventions: int | None = None
        self._settled_cost = 0.0
        self._running_cost = 0.0

    @property
    def cost(self) -> float:
        return self._settled_cost + self._running_cost

    def watch(self, venv: VecEnv) -> None:
        """Take the next steps from this vector."""
        self._venv = venv
        self._adapter = get_wrapped(venv, SB3VecEnv)
        self._penaliser = get_wrapped(venv, Penaliser)
        self._on_copies = self._penaliser is None and venv.has_attr("multipliers")

    def multipliers(self) -> dict[str, float]:
        """Return those of the `LagrangianWrapper` on the vector or on its copies, if any."""
        if self._on_copies:
            return dict(self._venv.get_attr("multipliers", 0)[0])
        return {} if self._penaliser is None else self._penaliser.multipliers

    def abandon_episodes(self) -> None:
        """Keep the cost of the episodes under way, which a reset cuts short."""
        self._settled_cost, self._running_cost = self.cost, 0.0

    def add_step(self, dones: Flags, each: Sequence[Info]) -> list[Info]:
        """Count a step of the vector, and return the `info` of each episode that it ended."""
        ended = [each[copy] for copy in np.flatnonzero(dones).tolist()]
        for info in ended:
            self._settled_cost += float(infos.verdict_in(info.get("constraint", {}))["cum_cost"])
        # The adapter's arrays are much quicker to read than an info for each copy.
        running: list[Info]
        among: Flags | np.bool_
        if self._adapter is not None:
            running, among = [self._adapter.step_infos], ~dones
        else:
            running, among = [each[copy] for copy in np.flatnonzero(~dones).tolist()], np.True_
        costs = (info["constraint"]["step"]["cum_cost"] for info in running if "constraint" in info)
        self._running_cost = float(sum(np.sum(cost * among) for cost in costs))
        for group, mask in ((running, among), (ended, np.True_)):
            for shield in (info["shield"] for info in group if "shield" in info):
                count = int(np.count_nonzero(shield["intervened"] & mask))
                self.interventions = (self.interventions or 0) + count
        self.steps += len(dones)
        return ended
