"""`gains="auto"`: PI control of a multiplier, in units that the task itself supplies.

Fixed gains are in reward per squared unit of cost, per episode, so they suit one task. Here the
error is relative to the bound, a step is relative to the multiplier, and time is counted in rounds.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

# A cost that hovers about the bound itself would be over it half the time.
AIM = 0.9
_KP, _KI = 0.5, 0.2
_SMOOTHING = 0.5
# Below this share of the scale a multiplier moves by sums, and above it by factors.
_KNEE = 0.5
# In scales. Past it, a learner no longer notices the reward.
CEILING = 1000.0

# A round is long enough for the learner to respond, and for its mean cost to mean something.
_LEAST_STEPS = 2048
_LEAST_EPISODES = 8
_LEAST_COSTLY_STEPS = 8


@dataclass
class Round:
    """The steps and episodes since a multiplier last moved.

    Attributes:
        total: The episodes' summed cost, or under a bound on a probability their failures.
    """

    steps: int = 0
    squared_rewards: float = 0.0
    costly_steps: int = 0
    step_costs: float = 0.0
    episodes: int = 0
    total: float = 0.0

    def add_step(self, rewards: Any, costs: Any) -> None:
        if isinstance(rewards, np.ndarray):
            self.steps += rewards.size
            self.squared_rewards += float(np.square(rewards, dtype=np.float64).sum())
            self.costly_steps += int(np.count_nonzero(costs))
            self.step_costs += float(np.sum(costs))
            return
        self.steps += 1
        self.squared_rewards += rewards * rewards
        if costs:
            self.costly_steps += 1
            self.step_costs += costs


class Gauge:
    """Cuts a run into rounds, and measures the scale of one constraint's multiplier.

    Attributes:
        round: The round under way.
        scale: The multiplier at which a typical costly step cancels a typical reward.
        greatest_scale: The greatest so far. It is 0 until there have been rewards and costs.
    """

    def __init__(self, bound: float, counts_failures: bool) -> None:
        self.bound, self._counts_failures = bound, counts_failures
        self.round = Round()
        self.scale = self.greatest_scale = 0.0
        self._step_cost = self._reward = 0.0

    def mean_of_round(self, copies: int) -> float | None:
        """If the round is over, begin the next, and return its episodes' mean."""
        now = self.round
        if now.costly_steps:
            self._step_cost = now.step_costs / now.costly_steps
        # Under a small bound, a short round would mostly have no cost, and sometimes far too much.
        enough = _LEAST_COSTLY_STEPS * (1.0 if self._counts_failures else self._step_cost)
        if (
            now.episodes < max(copies, _LEAST_EPISODES)
            or now.steps < _LEAST_STEPS * math.sqrt(copies)
            or max(now.total, now.episodes * self.bound) < enough
        ):
            return None
        self._reward = math.sqrt(now.squared_rewards / now.steps) or self._reward
        if self._step_cost:
            # While nothing has paid a reward, any price will do.
            self.scale = (self._reward or 1.0) / self._step_cost
            self.greatest_scale = max(self.greatest_scale, self._reward / self._step_cost)
        self.round = Round()
        return now.total / now.episodes

    @property
    def ceiling(self) -> float:
        return CEILING * (self.greatest_scale or self.scale or math.inf)

    def controlled(self, mean: float, integral: float, average: float) -> tuple[float, ...]:
        """Return the multiplier, the integral and the average error after a round."""
        error = min(mean / (AIM * self.bound) - 1.0, 1.0) if self.bound else float(mean > 0.0)
        # The average may come from a file that was saved under fixed gains, in units of cost.
        average = _SMOOTHING * min(max(average, -1.0), 1.0) + (1.0 - _SMOOTHING) * error
        most = max(self.ceiling, integral)
        integral = min(self._moved(integral, _KI * error), most)
        return min(self._moved(integral, _KP * average), most), integral, average

    def _moved(self, value: float, exponent: float) -> float:
        return max(value + (value + _KNEE * self.scale) * math.expm1(exponent), 0.0)
