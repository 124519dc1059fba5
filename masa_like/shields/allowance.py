"""The shield of a finite task, which charges each action the risk that it adds."""

from collections.abc import Callable
from numbers import Real

import numpy as np

from masa_like._arrays import Flags, Indices
from masa_like._checks import probability
from masa_like._gym import Action, StepResult
from masa_like.constraints import RiskBound
from masa_like.constraints.named import ConstraintSet
from masa_like.core.dynamics import BatchDynamics
from masa_like.core.judge import Judge
from masa_like.core.shield_rule import ShieldRule
from masa_like.errors import InvalidTypeError
from masa_like.shields.model_watch import ModelWatch
from masa_like.shields.risk_table import RiskTable

# Lets an action through whose risk equals the allowance but for rounding.
ROUNDING = 1e-14


class Allowance(ShieldRule):
    """Passes an action if the episode's allowance covers its excess over the backup's risk.

    Args:
        table: The risks under the backup.
        bound: The bound on the risk.
        count: The number of copies.
    """

    def __init__(self, table: RiskTable, bound: RiskBound, count: int = 1) -> None:
        super().__init__(bound, count)
        self._bound, self._table = bound, table
        self._leeway = ROUNDING * bound.alpha
        self.risk_left = np.full(count, self._table.allowance(bound))
        self._is_needed = np.zeros(count, np.bool_)
        self._steps, self._memories, self._nodes = np.zeros((3, count), np.intp)

    @property
    def summary(self) -> str:
        return f"finite model, with {self._table.backup} as backup"

    def start(self, copies: Indices, states: Indices, chosen: bool) -> None:
        # A start that was chosen, not drawn, must keep the bound on its own.
        start = int(np.ravel(states)[0]) if chosen else None
        self.risk_left[copies] = self._table.allowance(self._bound, start)
        self._is_needed[copies], self._steps[copies], self._memories[copies] = True, -1, 0
        self.arrive(copies, states)

    def filter(self, copies: Indices, proposed: Action) -> Action:
        table, nodes, left = self._table, self._nodes[copies], self.risk_left[copies]
        needed = self._is_needed[copies]
        passes = table.excess[nodes, proposed] * needed <= left + self._leeway
        executed = proposed * passes + table.fallback[nodes] * ~passes
        left = left - table.excess[nodes, executed] * needed
        self.risk_left[copies] = left * (left > 0.0) + 0.0
        return executed

    def arrive(self, copies: Indices, states: Indices) -> None:
        table = self._table
        self._steps[copies] = steps = self._steps[copies] + 1
        memories = self._memories_at(copies, steps, states)
        self._nodes[copies] = nodes = table.node(steps, states, memories)
        # Once the allowance covers the riskiest policy, nothing is left to guard in this episode.
        self._is_needed[copies] &= table.spread[nodes] > self.risk_left[copies] + self._leeway

    def mask(self, copies: Indices) -> Flags:
        left = np.where(self._is_needed[copies], self.risk_left[copies] + self._leeway, np.inf)
        allowed: Flags = self._table.excess[self._nodes[copies]] <= left[..., None]
        return allowed

    def for_batch(self, dynamics: BatchDynamics) -> "Allowance":
        return Allowance(self._table, self._bound, dynamics.num_envs)

    def _memories_at(self, copies: Indices, steps: Indices, states: Indices) -> Indices | int:
        self._memories[copies] = memories = self._table.follow(
            steps, self._memories[copies], states
        )
        return memories


class WatchedAllowance(Allowance):
    """The same in a single environment, whose real steps may turn out to differ from the model's.

    Args:
        table: The risks under the backup.
        watch: Compares the table's task with the real one.
        tabulate: Returns both again, for the task as it then is.
        bound: The bound on the risk.
        judge: Where the monitors' real memories are.
    """

    def __init__(
        self,
        table: RiskTable,
        watch: ModelWatch,
        tabulate: Callable[[], tuple[RiskTable, ModelWatch]],
        bound: RiskBound,
        judge: Judge,
    ) -> None:
        super().__init__(table, bound)
        self._watch, self._tabulate, self._judge = watch, tabulate, judge

    def start(self, copies: Indices, states: Indices, chosen: bool) -> None:
        if self._watch.is_stale():
            self._table, self._watch = self._tabulate()
        super().start(copies, states, chosen=not self._watch.begin() or chosen)

    def filter(self, copies: Indices, proposed: Action) -> Action:
        self._executed = int(super().filter(copies, proposed))
        return self._executed

    def confirm(self, result: StepResult) -> None:
        self._watch.follow(self._executed, result)

    def _memories_at(self, copies: Indices, steps: Indices, states: Indices) -> int:
        memories = [self._judge.memories[at] for at in self.guarded]
        return self._table.unrolled.index(self._judge.steps, memories)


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
