"""`gains="auto"`: PI control of a multiplier, in units that the task itself supplies.

Fixed gains are in reward per squared unit of cost, per episode, so they suit one task. Here the
error is relative to the bound, a step is relative to the multiplier, and time is counted in rounds.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

# A cost that hovers about the bound itself would be over it half the time.
_AIM, _LEAST_AIM = 0.9, 0.3
# A verdict's interval needs two standard errors, and the noise of validation two more. It also
# allows for about four unseen episodes of the greatest cost.
_STANDARD_ERRORS, _UNSEEN_EPISODES = 4.0, 4.0
# The P term is strong, as a learner that is left alone soon stops exploring.
_KP, _KI = 0.7, 0.15
_GREATEST_RATIO = 20.0
_GREATEST_DURATION = 3.0
# A short round that is far over the bound counts for this long, or the price would lag the learner.
_RISE = 1.4
# Below this share of the scale a multiplier moves by sums, and above it by factors.
_KNEE = 0.5
# In scales. Past it, a learner no longer notices the reward.
_CEILING = 1000.0

# A round is long enough for its mean cost to mean something.
_LEAST_STEPS = 2048
_LEAST_EPISODES = 8
_LEAST_COSTLY_STEPS = 8
# A round's weight in the average error grows with its episodes, up to a limit.
_EPISODES_FOR_HALF, _GREATEST_WEIGHT = 4, 0.75


@dataclass
class Round:
    """The steps and episodes since a multiplier last moved.

    Attributes:
        total: The episodes' summed cost, or under a bound on a probability their failures.
        squares: The sum of the squares of the same.
    """

    steps: int = 0
    squared_rewards: float = 0.0
    costly_steps: int = 0
    step_costs: float = 0.0
    episodes: int = 0
    total: float = 0.0
    squares: float = 0.0

    @property
    def mean(self) -> float:
        return self.total / self.episodes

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
        last: The round before it, if there was one.
        rollout: If it is known, the steps between two updates of the learner.
        judged_on: If it is known, how many episodes will judge the result, and how many of the
            steps that this sees each has at most.
        scale: The multiplier at which a typical costly step cancels a typical reward, each from
            the round where it was greatest. It is 0 until there have been rewards and costs.
    """

    def __init__(self, bound: float, counts_failures: bool) -> None:
        self.bound, self._counts_failures = bound, counts_failures
        self.round = Round()
        self.last: Round | None = None
        self.rollout = math.inf
        self.judged_on: tuple[int, int] | None = None
        self.scale = self._step_cost = self._reward = 0.0

    def finished_round(self, copies: int) -> Round | None:
        """If the round is over, return it, and begin the next."""
        now = self.round
        step_cost = max(self._step_cost, now.step_costs / (now.costly_steps or 1))
        # Under a small bound, a short round would mostly have no cost, and sometimes far too much.
        enough = _LEAST_COSTLY_STEPS * (1.0 if self._counts_failures else step_cost)
        if (
            now.episodes < max(copies, _LEAST_EPISODES)
            or now.steps < _LEAST_STEPS
            or max(now.total, now.episodes * self.bound) < enough
        ):
            return None
        # The greatest of each, as a learner that gives up has small rewards and small costs.
        self._step_cost = step_cost
        self._reward = max(self._reward, math.sqrt(now.squared_rewards / now.steps))
        self.scale = self._reward / self._step_cost if self._step_cost else 0.0
        self.round, self.last = Round(), now
        return now

    def aim(self, ended: Round) -> float:
        """Return the mean to aim at: under the bound by as much as a verdict needs."""
        if self.judged_on is None:
            return _AIM * self.bound
        episodes, horizon = self.judged_on
        variance = max(ended.squares / ended.episodes - ended.mean**2, 0.0)
        greatest = 1.0 if self._counts_failures else self._step_cost * horizon
        room = _STANDARD_ERRORS * math.sqrt(variance / episodes)
        room += _UNSEEN_EPISODES * greatest / episodes
        return min(max(self.bound - room, _LEAST_AIM * self.bound), _AIM * self.bound)

    def weight_of_penalty(self, ended: Round, multiplier: float) -> float:
        """Return a round's mean penalty over a typical reward, or 0 if there has been none."""
        return multiplier * ended.step_costs / ended.steps / (self._reward or math.inf)

    @property
    def _unit(self) -> float:
        # While nothing has paid a reward, any price will do.
        return self.scale or 1.0 / (self._step_cost or 1.0)

    def controlled(
        self, ended: Round, copies: int, multiplier: float, integral: float, average: float | None
    ) -> tuple[float, float, float]:
        """Return the multiplier, the integral and the average error after a round."""
        aim = self.aim(ended)
        ratio = ended.mean / aim if aim else 2.0 if ended.mean else 1.0
        error = math.log(min(ratio, _GREATEST_RATIO)) if ratio > 1.0 else ratio - 1.0
        if average is not None:
            weight = min(ended.episodes / (ended.episodes + _EPISODES_FOR_HALF), _GREATEST_WEIGHT)
            # It may come from a file that was saved under fixed gains, in units of cost.
            average = min(max(average, -1.0), math.log(_GREATEST_RATIO))
            error = average + weight * (error - average)
        # With more copies a learner takes more steps between updates, though not in proportion.
        duration = ended.steps / (_LEAST_STEPS * math.sqrt(copies))
        # Where updates are known to be frequent, two of them are a whole round's worth.
        duration = max(duration, min(ended.steps / max(2 * self.rollout, _LEAST_STEPS), 1.0))
        # Long rounds are few, so each counts for more. In full, one would overshoot.
        duration = min(duration, math.sqrt(duration), _GREATEST_DURATION)
        # Linear in the cost, so that the mean cost comes to rest at the aim.
        step = _KI * min(duration * (ratio - 1.0), max(duration, _RISE))
        # Once the penalty outweighs the rewards, the learner needs time, and not a higher price.
        if step > 0.0:
            step /= max(self.weight_of_penalty(ended, multiplier), 1.0)
        most = max(_CEILING * self._unit, integral)
        integral = min(self._moved(integral, step), most)
        return min(self._moved(integral, _KP * error), most), integral, error

    def _moved(self, value: float, exponent: float) -> float:
        return max(value + (value + _KNEE * self._unit) * math.expm1(exponent), 0.0)
