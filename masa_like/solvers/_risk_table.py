"""What a shield looks up: how much risk each action adds to the least that is possible."""

from numbers import Real
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np

from masa_like._arrays import Floats
from masa_like._checks import probability
from masa_like.constraints import RiskBound
from masa_like.constraints.named import AnyConstraint, parts_of
from masa_like.errors import InfeasibleError, InvalidTypeError
from masa_like.solvers.product import Product
from masa_like.solvers.task import Task

# Lets an action through whose risk equals the allowance but for rounding.
ROUNDING = 1e-14


class RiskTable:
    """The risks of a task at every *node*: a step, a state and a memory.

    Attributes:
        excess: [node, action], the least risk after the action minus the least risk at the node.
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
        self.least = float(task.model.initial @ self.start_risks)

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
_TABLES: WeakValueDictionary[tuple[int, int, int], RiskTable] = WeakValueDictionary()


def risk_table(task: Task) -> RiskTable:
    key = id(task.model), id(task.constraint), task.horizon
    table = _TABLES.get(key)
    if table is None:
        table = _TABLES[key] = RiskTable(task)
    return table


def shield_bound(shield: object, constraint: AnyConstraint) -> RiskBound:
    """Read `make_env`'s `shield` argument. True takes the tightest `alpha` of the constraint."""
    if shield is not True:
        if not isinstance(shield, Real):
            raise InvalidTypeError(f"shield must be True or a probability, not {shield!r}.")
        return RiskBound(probability("shield", shield))
    bounds = []
    for part in parts_of(constraint):
        if not isinstance(part.bound, RiskBound):
            raise InvalidTypeError(
                f"shield=True takes the constraint's alpha, but {part.type!r} has a budget. Give "
                "the chance of exceeding it that you accept, such as shield=0.01."
            )
        bounds.append(part.bound)
    return min(bounds, key=lambda bound: bound.limit)
