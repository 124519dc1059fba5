"""The shield of a finite task, which charges each action the risk that it adds."""

from numbers import Real
from typing import Any

import numpy as np

from masa_like._arrays import Flags
from masa_like._checks import probability
from masa_like._gym import Action
from masa_like.constraints import RiskBound
from masa_like.constraints.named import ConstraintSet
from masa_like.core.dynamics import BatchDynamics
from masa_like.core.judge import Judge
from masa_like.core.shield_rule import ShieldRule
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.shields.risk_table import RiskTable

# Lets an action through whose risk equals the allowance but for rounding.
ROUNDING = 1e-14


class Allowance(ShieldRule):
    """Passes an action if the episode's allowance covers its excess over the backup's risk.

    Args:
        table: The risks under the backup.
        bound: The bound on the risk.
        count: The number of copies.
        judge: In a single environment, where the monitors' real memories are.
    """

    def __init__(
        self, table: RiskTable, bound: RiskBound, count: int = 1, judge: Judge | None = None
    ) -> None:
        super().__init__(bound, count)
        self._bound, self._table, self._judge = bound, table, judge
        self._leeway = ROUNDING * bound.alpha
        self.risk_left = np.full(count, self._table.allowance(bound))
        self._guarded = np.zeros(count, np.bool_)
        self._steps, self._memories, self._nodes = np.zeros((3, count), np.intp)

    @property
    def summary(self) -> str:
        return f"finite model, with {self._table.backup} as backup"

    def start(self, copies: Any, states: Any, chosen: bool) -> None:
        # A start that was chosen, not drawn, must keep the bound on its own.
        start = int(np.ravel(states)[0]) if chosen else None
        self.risk_left[copies] = self._table.allowance(self._bound, start)
        self._guarded[copies], self._steps[copies], self._memories[copies] = True, -1, 0
        self.arrive(copies, states)

    def filter(self, copies: Any, proposed: Action) -> Action:
        table, nodes, left = self._table, self._nodes[copies], self.risk_left[copies]
        guarded = self._guarded[copies]
        passes = table.excess[nodes, proposed] * guarded <= left + self._leeway
        executed = proposed * passes + table.fallback[nodes] * ~passes
        left = left - table.excess[nodes, executed] * guarded
        self.risk_left[copies] = left * (left > 0.0) + 0.0
        return executed

    def arrive(self, copies: Any, states: Any) -> None:
        table = self._table
        if self._judge is not None:
            states = int(states)
        self._steps[copies] = steps = self._steps[copies] + 1
        if self._judge is None:
            self._memories[copies] = memories = table.follow(steps, self._memories[copies], states)
        elif table.task.model.terminal[states]:
            raise InvalidValueError(
                f"The episode goes on in state {states}, which is terminal in the finite model."
            )
        else:
            memories = table.unrolled.index(steps, self._judge.memories)
        self._nodes[copies] = nodes = table.node(steps, states, memories)
        # Once the allowance covers the riskiest policy, nothing is left to guard in this episode.
        self._guarded[copies] &= table.spread[nodes] > self.risk_left[copies] + self._leeway

    def mask(self, copies: Any) -> Flags:
        left = np.where(self._guarded[copies], self.risk_left[copies] + self._leeway, np.inf)
        allowed: Flags = self._table.excess[self._nodes[copies]] <= left[..., None]
        return allowed

    def for_batch(self, dynamics: BatchDynamics) -> "Allowance":
        return Allowance(self._table, self._bound, len(dynamics.states))


def shield_bound(shield: object, constraints: ConstraintSet) -> RiskBound:
    """Read `make_env`'s `shield` argument. True takes the tightest `alpha` of the constraint."""
    if shield is not True:
        if not isinstance(shield, Real):
            raise InvalidTypeError(
                f"shield must be True or a probability, or an ActionFilter, not {shield!r}."
            )
        return RiskBound(probability("shield", shield))
    bounds = []
    for part in constraints.parts:
        if not isinstance(part.bound, RiskBound):
            raise InvalidTypeError(
                f"shield=True takes the constraint's alpha, but {part.type!r} has a budget. Give "
                "the chance of exceeding it that you accept, such as shield=0.01."
            )
        bounds.append(part.bound)
    return min(bounds, key=lambda bound: bound.limit)
