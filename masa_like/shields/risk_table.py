"""The risk that is still to come in a finite task, if a backup policy acts from here on."""

from collections.abc import Callable
from typing import Self
from weakref import WeakValueDictionary

import numpy as np

from masa_like._arrays import Floats, Indices
from masa_like.constraints import RiskBound
from masa_like.constraints.monitor import NO_INFO
from masa_like.constraints.named import FiniteTask
from masa_like.errors import InfeasibleError
from masa_like.solvers.optimum import constrained_optimum
from masa_like.solvers.product import Product
from masa_like.solvers.unrolled import Layer

_Chances = Callable[[int, Layer], Floats]
"""From a step and its memories to the backup's [state, memory, action] probabilities."""


class RiskTable:
    """The risks of a task at every *node*: a step, a state and a memory.

    Args:
        task: The finite task.
        backup: What to call the backup.
        chances: How it acts. By default, it takes the least risk.

    Attributes:
        excess: [node, action], the backup's risk after the action minus its risk at the node.
        fallback: [node], the backup's likeliest action among those with no positive excess.
        spread: [node], the greatest risk of any policy minus the backup's.
        start_risks: [state], the backup's risk in an episode that starts there.
    """

    def __init__(self, task: FiniteTask, backup: str, chances: _Chances | None = None) -> None:
        product = Product(task, stored=True)
        self.task, self.backup, self.unrolled = task, backup, product.unrolled
        self._is_safest = chances is None
        n_states, n_actions = task.model.n_states, task.model.n_actions
        self._widths = np.array([len(layer) for layer in product.layers[:-1]])
        self._firsts = n_states * np.concatenate([[0], np.cumsum(self._widths)])
        self.excess = np.empty((self._firsts[-1], n_actions))
        self.fallback = np.empty(self._firsts[-1], np.min_scalar_type(n_actions))
        self.spread = np.empty(self._firsts[-1])

        def riskiest(step: int, risks: Floats) -> Floats:
            greatest: Floats = risks.max(axis=1)
            self.spread[self._nodes_at(step)] = greatest.ravel()
            return greatest

        def back_up(step: int, by_action: Floats) -> Floats:
            risks, nodes = by_action.transpose(0, 2, 1), self._nodes_at(step)
            if chances is None:
                risk, fallback = risks.min(axis=2), risks.argmin(axis=2)
            else:
                risk, fallback = _under(chances(step, product.layers[step]), risks)
            self.excess[nodes] = (risks - risk[..., None]).reshape(-1, n_actions)
            self.fallback[nodes] = fallback.ravel()
            self.spread[nodes] -= risk.ravel()
            return np.ascontiguousarray(risk)

        failure = product.objective(any_failure=1.0)
        product.backward(failure, riskiest)
        self.start_risks = product.backward(failure, back_up)
        self._risk = float(task.model.initial @ self.start_risks)
        # All layers' moves in one array, as the copies of a batch are at different steps.
        layers = [self.unrolled.before(step) for step in range(task.horizon)]
        distinct = list(dict.fromkeys(layers))
        firsts = dict(zip(distinct, np.cumsum([0, *map(len, distinct)]), strict=False))
        self._moves = np.concatenate([layer.moves for layer in distinct])
        self._first_moves = np.array([firsts[layer] for layer in layers])

    def follow(self, step: Indices, memory_index: Indices, state: Indices) -> Indices:
        """Return the indices of the memories after entering states at a step."""
        letters = self.task.model._labelling.letter_of[state]
        moves: Indices = self._moves[self._first_moves[step] + memory_index, letters]
        return moves

    def node(self, step: Indices, state: Indices, memory_index: Indices | int) -> Indices:
        """Return the row of `excess` and `spread`, for numbers or for arrays of them."""
        nodes: Indices = self._firsts[step] + self._widths[step] * state + memory_index
        return nodes

    def allowance(self, bound: RiskBound, start_state: int | None = None) -> float:
        """Return the risk that an episode may take beyond the backup's."""
        risk = self._risk if start_state is None else float(self.start_risks[start_state])
        if bound.admits(risk):
            return max(bound.limit - risk, 0.0)
        origin = "" if start_state is None else f" from state {start_state}"
        if self._is_safest:
            raise InfeasibleError(
                f"No shield can keep the {bound}{origin}: the least risk of any policy is "
                f"{risk:.9g}.",
                risk,
            )
        raise InfeasibleError(
            f"The backup does not keep the {bound}{origin}: its own risk is {risk:.9g}. Give a "
            "safer one, such as 'safest'."
        )

    def _nodes_at(self, step: int) -> slice:
        return slice(self._firsts[step], self._firsts[step + 1])

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self


def _under(chances: Floats, risks: Floats) -> tuple[Floats, Indices]:
    """Return a backup's risk at each node, and the action that stands in for its draw."""
    # Rounding must not put the mean below all of its terms, or no action would be left.
    least = np.where(chances > 0, risks, np.inf).min(axis=2)
    risk = np.maximum((chances * risks).sum(axis=2), least)
    return risk, np.where(risks <= risk[..., None], chances, -1.0).argmax(axis=2)


# The copies of a vector environment share one table. It keeps its task, and so these ids, alive.
_TABLES: WeakValueDictionary[tuple[object, ...], RiskTable] = WeakValueDictionary()


def computed_table(task: FiniteTask, optimal_under: RiskBound | None) -> RiskTable:
    """Return the table of the safest policy, or of the one with the best return under a bound."""
    parts, letters = task.constraints.parts, task.model._labelling.letters
    # A cost_fn may charge otherwise than when the last table was made.
    costs = tuple(task.constraints.monitor.start(letter, NO_INFO)[1] for letter in letters)
    key = id(task.model), tuple(map(id, parts)), costs, task.horizon, optimal_under
    if (table := _TABLES.get(key)) is not None:
        return table
    if optimal_under is None:
        table = RiskTable(task, "the safest policy")
    else:
        # It tracks every monitor, as the table does, so both number the memories alike.
        best = constrained_optimum(task, optimal_under).probabilities
        table = RiskTable(task, "the optimal policy", lambda step, _: best[step])
    _TABLES[key] = table
    return table
