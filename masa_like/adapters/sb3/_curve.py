"""The learning curve of one seed, written as it grows."""

import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

from stable_baselines3.common.callbacks import BaseCallback

from masa_like.adapters.sb3._tally import Tally
from masa_like.core import infos
from masa_like.reports.runs import save_curve

_MOST_POINTS = 100
_SECONDS_BETWEEN_WRITES = 1.0


class CurveCallback(BaseCallback):
    """Adds a point after each hundredth of the steps, with the episodes that ended in it."""

    def __init__(self, folder: Path, steps: int, on_write: Callable[[], None]) -> None:
        super().__init__()
        self._folder, self._interval, self._on_write = folder, steps / _MOST_POINTS, on_write
        self._tally = Tally()
        self._points: list[dict[str, float | None]] = []
        self._episodes: defaultdict[str, list[float]] = defaultdict(list)
        self._last_steps, self._written = 0, time.monotonic()

    def _on_training_start(self) -> None:
        self._tally.watch(self.training_env)

    def _on_step(self) -> bool:
        episodes = self._episodes
        for info in self._tally.add_step(self.locals["dones"], self.locals["infos"]):
            verdict = infos.verdict_in(info["constraint"])
            episodes["return"].append(info["metrics"]["episode"]["ep_reward"])
            episodes["cost"].append(verdict["cum_cost"])
            episodes["violation_rate"].append(1.0 - verdict["satisfied"])
            for name, report in info.get("constraints", {}).items():
                episodes[f"cost[{name}]"].append(report["episode"]["cum_cost"])
                episodes[f"violation_rate[{name}]"].append(1.0 - report["episode"]["satisfied"])
        if self._tally.steps // self._interval > self._last_steps // self._interval:
            self._add_point()
            if time.monotonic() - self._written > _SECONDS_BETWEEN_WRITES:
                self.write()
        return True

    def write(self) -> None:
        """Write the curve up to the latest step."""
        self._add_point()
        save_curve(self._folder, self._points)
        self._written = time.monotonic()
        self._on_write()

    def _add_point(self) -> None:
        tally = self._tally
        if tally.steps > self._last_steps:
            point: dict[str, float | None] = {
                "steps": tally.steps,
                "episodes": len(self._episodes.get("cost", ())),
                "total_cost": tally.cost,
            }
            point |= {name: fmean(values) for name, values in self._episodes.items()}
            if tally.interventions is not None:
                point["interventions"] = tally.interventions
            point |= {f"multiplier[{name}]": own for name, own in tally.multipliers().items()}
            self._points.append(point)
            self._episodes.clear()
            self._last_steps = tally.steps
