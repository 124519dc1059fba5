"""The constraints that add up costs: `cmdp` and `prob`."""

import math
from typing import Any

from masa_like._checks import did_you_mean, real_number
from masa_like.constraints.constraint import Constraint, CostBound, RiskBound, with_tolerance
from masa_like.constraints.cost_when import CostWhen
from masa_like.constraints.monitor import Accumulator, Info
from masa_like.constraints.options import alternatives, required_cost_fn
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.labels import CostFn, LabelCost, Labels, as_cost


class TotalCost(Accumulator[float]):
    """Remembers the total cost, which must stay within a budget."""

    def __init__(
        self, cost_fn: CostFn | None, budget: float, max_step_cost: float | None = None
    ) -> None:
        self.cost_fn, self.budget, self.max_step_cost = cost_fn, budget, max_step_cost
        self._limit = with_tolerance(budget)
        self._charged = cost_fn.labels if type(cost_fn) is LabelCost else None

    def initial(self) -> float:
        return 0.0

    def add(self, memory: float, cost: Any) -> float:
        return memory + cost  # type: ignore[no-any-return]

    def step(self, memory: float, labels: Labels, info: Info) -> tuple[float, float]:
        # Most steps are free, and this way make no call.
        if self._charged is not None and self._charged.isdisjoint(labels):
            return memory, 0.0
        cost = self.cost_fn(labels)
        if type(cost) is not float or cost != 0.0:
            cost = self._within_limit(as_cost(cost))
        return memory + cost, cost

    def _within_limit(self, cost: float) -> float:
        most = self.max_step_cost
        # The margin admits a cost that was rounded to single precision.
        if most is not None and cost > most * (1.0 + 1e-7):
            raise InvalidValueError(
                f"A step costs {cost}, but max_step_cost is {most}. Raise max_step_cost to the "
                "greatest cost that a step can have, or leave it out."
            )
        return cost

    def satisfied(self, memory: float) -> bool:
        return memory <= self._limit

    def canonical(self, memory: float) -> float:
        return memory if self.satisfied(memory) else math.inf


class TotalReportedCost(TotalCost):
    """Takes each cost from the environment's own `info`."""

    reads_labels = False
    reads_info = True

    def __init__(self, cost_key: str, budget: float, max_step_cost: float | None = None) -> None:
        super().__init__(None, budget, max_step_cost)
        self._key = cost_key
        self._source = f"info[{cost_key!r}]"

    def start(self, labels: Labels, info: Info) -> tuple[float, float]:
        # Environments that report costs mostly do so for steps alone.
        return super().start(labels, info) if self._key in info else (self.initial(), 0.0)

    def step(self, memory: float, labels: Labels, info: Info) -> tuple[float, float]:
        if self._key not in info:
            keys = {str(key) for key in info} - {"labels"}
            raise InvalidValueError(
                f"cost_key {self._key!r} is absent from this step's info. The environment must "
                f"report it on every step, also when it is 0.{did_you_mean(self._key, keys)}"
            )
        cost = self._within_limit(as_cost(info[self._key], self._source))
        return self.add(memory, cost), cost


class UnsafeFraction(Accumulator[tuple[int, int]]):
    """Remembers how many states had a cost, and how many were seen."""

    def __init__(self, cost_fn: CostFn, alpha: float) -> None:
        self.cost_fn = cost_fn
        self._limit = with_tolerance(alpha)

    def initial(self) -> tuple[int, int]:
        return 0, 0

    def add(self, memory: tuple[int, int], cost: Any) -> tuple[int, int]:
        unsafe, seen = memory
        return unsafe + (cost > 0), seen + 1

    def step(
        self, memory: tuple[int, int], labels: Labels, info: Info
    ) -> tuple[tuple[int, int], float]:
        cost = as_cost(self.cost_fn(labels))
        return self.add(memory, cost), cost

    def satisfied(self, memory: tuple[int, int]) -> bool:
        unsafe, seen = memory
        return unsafe <= self._limit * seen

    def metrics(self, memory: tuple[int, int]) -> dict[str, float]:
        unsafe, seen = memory
        return {"p_unsafe": unsafe / seen}


@alternatives({"cost_fn"}, {"cost_key"})
def cmdp(
    *,
    budget: float,
    alpha: float | None = None,
    cost_fn: CostFn | None = None,
    cost_key: str | None = None,
    max_step_cost: float | None = None,
) -> Constraint:
    """The total cost stays within a budget: on average (Altman, 1999), or but for a chance."""
    budget = real_number("budget", budget)
    bound = CostBound(budget) if alpha is None else RiskBound(alpha)
    most = None if max_step_cost is None else real_number("max_step_cost", max_step_cost)
    if cost_key is None:
        if most is None and isinstance(cost_fn, CostWhen):
            most = 1.0
        return Constraint(TotalCost(required_cost_fn(cost_fn), budget, most), bound)
    if cost_fn is not None:
        raise InvalidTypeError("Give cost_fn or cost_key, not both.")
    if not isinstance(cost_key, str):
        raise InvalidTypeError(f"cost_key must be a key of info, as a str, not {cost_key!r}.")
    return Constraint(TotalReportedCost(cost_key, budget, most), bound)


def prob(*, alpha: float, cost_fn: CostFn | None = None) -> Constraint:
    """At most a fraction alpha of the states seen have a cost."""
    bound = RiskBound(alpha)
    return Constraint(UnsafeFraction(required_cost_fn(cost_fn), bound.alpha), bound)
