"""The shield of a finite task, which charges each action the risk that it adds."""

from numbers import Real
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np

from masa_like._arrays import Flags, Floats, Indices
from masa_like._checks import probability
from masa_like.constraints import RiskBound
from masa_like.constraints.named import ConstraintSet, Task
from masa_like.core.dynamics import BatchDynamics
from masa_like.core.tracker import Tracker
from masa_like.errors import InfeasibleError, InvalidTypeError, InvalidValueError
from masa_like.shields.rule import ShieldRule
from masa_like.solvers.product import Product

# Lets an action through whose risk equals the allowance but for rounding.
ROUNDING = 1e-14


class Allowance(ShieldRule):
    """Passes an action if the episode's allowance covers its excess over the safest one.

    Args:
        task: The finite task.
        bound: The bound on the risk.
        count: The number of copies.
        tracker: In a single environment, where the monitors' real memories are.
    """

    def __init__(
        self, task: Task, bound: RiskBound, count: int = 1, tracker: Tracker | None = None
    ) -> None:
        super().__init__(bound, count)
        self._bound, self._table, self._tracker = bound, risk_table(task), tracker
        self._leeway = ROUNDING * bound.alpha
        self.risk_left = np.full(count, self._table.allowance(bound))
        self._guarded = np.zeros(count, np.bool_)
        self._steps, self._memories, self._nodes = np.zeros((3, count), np.intp)

    def start(self, copies: Any, states: Any, chosen: bool) -> None:
        # A start that was chosen, not drawn, must keep the bound on its own.
        start = int(np.ravel(states)[0]) if chosen else None
        self.risk_left[copies] = self._table.allowance(self._bound, start)
        self._guarded[copies], self._steps[copies], self._memories[copies] = True, -1, 0
        self.arrive(copies, states)

    def filter(self, copies: Any, proposed: Any) -> Any:
        table, nodes, left = self._table, self._nodes[copies], self.risk_left[copies]
        excess = table.excess[nodes, proposed] * self._guarded[copies]
        passes = excess <= left + self._leeway
        left = left - excess * passes
        self.risk_left[copies] = left * (left > 0.0) + 0.0
        return proposed * passes + table.safest[nodes] * ~passes

    def arrive(self, copies: Any, states: Any) -> None:
        table = self._table
        if self._tracker is not None:
            states = int(states)
        self._steps[copies] = steps = self._steps[copies] + 1
        if self._tracker is None:
            self._memories[copies] = memories = table.follow(steps, self._memories[copies], states)
        elif table.task.model.terminal[states]:
            raise InvalidValueError(
                f"The episode goes on in state {states}, which is terminal in the finite model."
            )
        else:
            memories = table.unrolled.index(steps, self._tracker.memories)
        self._nodes[copies] = nodes = table.node(steps, states, memories)
        # Once the allowance covers the riskiest policy, nothing is left to guard in this episode.
        self._guarded[copies] &= table.spread[nodes] > self.risk_left[copies] + self._leeway

    def mask(self, copies: Any) -> Flags:
        left = np.where(self._guarded[copies], self.risk_left[copies] + self._leeway, np.inf)
        allowed: Flags = self._table.excess[self._nodes[copies]] <= left[..., None]
        return allowed

    def for_batch(self, dynamics: BatchDynamics) -> "Allowance":
        return Allowance(self._table.task, self._bound, len(dynamics.states))


class RiskTable:
    """The risks of a task at every *node*: a step, a state and a memory.

    Attributes:
        excess: [node, action], the least risk after the action minus the least risk at the node.
        safest: [node], the action with no excess.
        spread: [node], the greatest risk of any policy minus the least.
        start_risks: [state], the least risk of an episode that starts there.
        least: The least risk from the start distribution.
    """

    def __init__(self, task: Task) -> None:
        product = Product(task, stored=True)
        self.task, self.unrolled = task, product.unrolled
        n_states, n_actions = task.model.n_states, task.model.n_actions
        self._widths = np.array([len(layer) for layer in product.layers[:-1]])
        self._firsts = n_states * np.concatenate([[0], np.cumsum(self._widths)])
        self.excess = np.empty((self._firsts[-1], n_actions))
        self.spread = np.empty(self._firsts[-1])

        def riskiest(step: int, risks: Floats) -> Floats:
            greatest: Floats = risks.max(axis=1)
            self.spread[self._nodes_at(step)] = greatest.ravel()
            return greatest

        def safest(step: int, risks: Floats) -> Floats:
            least: Floats = risks.min(axis=1)
            excess = risks - least[:, None]
            self.excess[self._nodes_at(step)] = excess.transpose(0, 2, 1).reshape(-1, n_actions)
            self.spread[self._nodes_at(step)] -= least.ravel()
            return least

        failure = product.objective(any_failure=1.0)
        product.backward(failure, riskiest)
        self.start_risks = product.backward(failure, safest)
        self.safest = self.excess.argmin(axis=1).astype(np.min_scalar_type(n_actions))
        self.least = float(task.model.initial @ self.start_risks)
        # All layers' moves in one array, as the copies of a batch are at different steps.
        layers = [self.unrolled.before(step) for step in range(task.horizon)]
        distinct = list(dict.fromkeys(layers))
        firsts = dict(zip(distinct, np.cumsum([0, *map(len, distinct)]), strict=False))
        self._moves = np.concatenate([layer.moves for layer in distinct])
        self._first_moves = np.array([firsts[layer] for layer in layers])

    def follow(self, step: Indices, memory_index: Indices, state: Indices) -> Any:
        """Return the indices of the memories after entering states at a step."""
        letters = self.task.model._labelling.letter_of[state]
        return self._moves[self._first_moves[step] + memory_index, letters]

    def node(self, step: Any, state: Any, memory_index: Any) -> Any:
        """Return the row of `excess` and `spread`, for numbers or for arrays of them."""
        return self._firsts[step] + state * self._widths[step] + memory_index

    def allowance(self, bound: RiskBound, start_state: int | None = None) -> float:
        """Return the risk that an episode may take beyond the least."""
        least = self.least if start_state is None else float(self.start_risks[start_state])
        if not bound.admits(least):
            origin = "" if start_state is None else f" from state {start_state}"
            raise InfeasibleError(
                f"No shield can keep the {bound}{origin}: the least risk of any policy is "
                f"{least:.9g}.",
                least,
            )
        return max(bound.limit - least, 0.0)

    def _nodes_at(self, step: int) -> slice:
        return slice(self._firsts[step], self._firsts[step + 1])

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


# The copies of a vector environment share one table. It keeps its task, and so these ids, alive.
_TABLES: WeakValueDictionary[tuple[Any, ...], RiskTable] = WeakValueDictionary()


def risk_table(task: Task) -> RiskTable:
    key = id(task.model), tuple(map(id, task.constraints.parts)), task.horizon
    table = _TABLES.get(key)
    if table is None:
        table = _TABLES[key] = RiskTable(task)
    return table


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
