"""Costs and verdicts in Stable-Baselines3's log."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from masa_like.core import infos


class SafetyCallback(BaseCallback):
    """Logs the cost and the violation rate of the episodes that ended since the last dump.

    The keys are `safety/ep_cost_mean`, `safety/violation_rate` and `safety/episodes`; for each
    named constraint, also the first two under `safety/NAME/`. An interval in which no episode
    ended logs none of them. It works with any `VecEnv` of environments from `make_env`.
    """

    def _on_step(self) -> bool:
        for copy in np.flatnonzero(self.locals["dones"]):
            info = self.locals["infos"][copy]
            self._record("safety", info.get("constraint", {}))
            for name, report in info.get("constraints", {}).items():
                self._record(f"safety/{name}", report)
            self.logger.record("safety/episodes", self.logger.name_to_count["safety/ep_cost_mean"])
        return True

    def _record(self, prefix: str, report: Mapping[str, Any]) -> None:
        # The logger averages until its next dump, whenever the algorithm makes that.
        episode = infos.verdict_in(report)
        self.logger.record_mean(f"{prefix}/ep_cost_mean", float(episode["cum_cost"]))
        self.logger.record_mean(f"{prefix}/violation_rate", 1.0 - float(episode["satisfied"]))
