"""What a learner's steps have cost so far."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from masa_like._gym import get_wrapped
from masa_like.adapters.sb3._vec_env import SB3VecEnv
from masa_like.constraints.monitor import Info
from masa_like.core import infos
from masa_like.wrappers.multipliers import Penaliser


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

    def add_step(self, dones: Any, each: Sequence[Info]) -> list[Info]:
        """Count a step of the vector, and return the `info` of each episode that it ended."""
        ended = [each[copy] for copy in np.flatnonzero(dones).tolist()]
        for info in ended:
            self._settled_cost += float(infos.verdict_in(info.get("constraint", {}))["cum_cost"])
        # The adapter's arrays are much quicker to read than an info for each copy.
        running: list[Info]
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
