"""A model in step with its monitors, swept backwards and forwards over the horizon.

The product is never built. A value is a dense [state, memory] array, and one step is the model's
sparse matrix times that array, after a lookup in the monitors' table.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from masa_like._arrays import Floats, Indices
from masa_like.constraints.named import FiniteTask
from masa_like.errors import LimitError
from masa_like.solvers.matrix import transition_matrix
from masa_like.solvers.unrolled import Layer, Unrolled

Chooser = Callable[[int, Indices, Indices], Floats]
"""From a step, and states with their memories' indices, to [n, action] probabilities."""

MOST_STEPS = 100_000
MOST_CHOICES_PER_STEP = 20_000_000
MOST_CHOICES_SWEPT = 2_000_000_000
MOST_CHOICES_STORED = 100_000_000

# Positive figures are kept above this, so that a tiny risk never underflows to a false zero.
_FLOOR = 1e-200


@dataclass(frozen=True)
class Objective:
    """Weights on the return, on each monitor's cost and failure, and on any failure at all."""

    reward: float
    costs: Floats
    failures: Floats
    any_failure: float = 0.0


@dataclass
class Totals:
    """Expectations of an episode under a policy, named as in `Objective`.

    Attributes:
        endings: For each layer, the chance of ending with each of its memories.
    """

    reward: float
    costs: Floats
    failures: Floats
    any_failure: float = 0.0
    endings: dict[Layer, Floats] = field(default_factory=dict)


class Product:
    """A task's model with its monitors. A *choice* is a state, a memory and an action.

    Args:
        task: The model, the constraint and the horizon.
        tracked: As for `Unrolled`; by default every monitor.
        stored: Whether the caller keeps a table of all steps, which lowers the size limit.
    """

    def __init__(
        self, task: FiniteTask, tracked: Collection[int] | None = None, stored: bool = False
    ) -> None:
        self.model = model = task.model
        self.horizon = task.horizon
        monitors = [part.monitor for part in task.constraints.parts]
        self.n_parts = len(monitors)
        most = MOST_CHOICES_STORED if stored else MOST_CHOICES_SWEPT
        rows = model.n_states * model.n_actions
        _within("steps", task.horizon, MOST_STEPS)
        _within("choices over the horizon", rows * task.horizon, most)
        tracked = range(self.n_parts) if tracked is None else tracked
        self.unrolled = Unrolled(monitors, model._labelling.letters, task.horizon, tracked)
        self.layers = self.unrolled.layers
        _within("choices in one step", rows * max(map(len, self.layers)), MOST_CHOICES_PER_STEP)
        _within("choices over the horizon", rows * sum(map(len, self.layers[:-1])), most)
        self._letter_of = model._labelling.letter_of
        self._matrix = transition_matrix(model)
        self._rewards = np.add.reduceat(model._probabilities * model._rewards, model._offsets[:-1])

    def objective(self, *, reward: float = 0.0, any_failure: float = 0.0) -> Objective:
        return Objective(reward, np.zeros(self.n_parts), np.zeros(self.n_parts), any_failure)

    def backward(self, objective: Objective, decide: Callable[[int, Floats], Floats]) -> Floats:
        """Run backward induction, and return the value of starting in each state.

        `decide(step, worth)` takes the [state, action, memory] values of the choices, last step
        first, and returns the [state, memory] values.
        """
        model = self.model
        values = np.zeros((model.n_states, len(self.layers[-1])))
        for step in reversed(range(self.horizon)):
            worth = np.asarray(self._matrix @ self._on_entry(step + 1, values, objective))
            if objective.reward:
                worth += objective.reward * self._rewards[:, None]
            values = decide(step, worth.reshape(model.n_states, model.n_actions, -1))
            values[(values > 0) & (values < _FLOOR)] = _FLOOR
        return self._on_entry(0, values, objective)[:, 0]

    def least(self, objective: Objective) -> Floats:
        """Return the smallest expectation of the objective, for each start state."""
        return self.backward(objective, lambda _, worth: worth.min(axis=1))

    def totals(self, choose: Chooser) -> Totals:
        """Return the expectations of an episode under a policy."""
        totals = Totals(0.0, np.zeros(self.n_parts), np.zeros(self.n_parts))
        for _ in self.forward(choose, totals):
            pass
        return totals

    def forward(self, choose: Chooser, totals: Totals) -> Iterator[Floats]:
        """Yield each step's [state, action, memory] probabilities, while adding to `totals`."""
        model, backwards = self.model, self._matrix.T
        arriving = model.initial[:, None]
        for step in range(self.horizon):
            running = self._enter(step, arriving, totals)
            states, memories = np.nonzero(running)
            taken = np.zeros((model.n_states, model.n_actions, running.shape[1]))
            if states.size:
                chance = np.maximum(running[states, memories], _FLOOR)[:, None]
                taken[states, :, memories] = chance * choose(step, states, memories)
            yield taken
            rows = taken.reshape(-1, running.shape[1])
            totals.reward += float((self._rewards @ rows).sum())
            arriving = np.asarray(backwards @ rows)
        self._enter(self.horizon, arriving, totals)

    def _ends(self, step: int) -> NDArray[np.bool_]:
        return self.model.terminal | (step == self.horizon)

    def _on_entry(self, step: int, values: Floats, objective: Objective) -> Floats:
        """Return the [state, earlier memory] values of entering a state at `step`."""
        before, failed = self.unrolled.before(step), ~self.layers[step].satisfied
        at_end = failed @ objective.failures + objective.any_failure * failed.any(axis=1)
        settled = np.where(self._ends(step)[:, None], at_end, values)
        entered = np.take_along_axis(settled, before.moves.T[self._letter_of], axis=1)
        if objective.costs.any():
            entered += (before.costs @ objective.costs).T[self._letter_of]
        return entered

    def _enter(self, step: int, arriving: Floats, totals: Totals) -> Floats:
        """Charge the [state, earlier memory] arrivals, and return those that go on, by memory."""
        before, layer = self.unrolled.before(step), self.layers[step]
        n_states, width = len(arriving), len(layer)
        totals.costs += np.einsum("sm,msp->p", arriving, before.costs[:, self._letter_of])
        cells = before.moves.T[self._letter_of] + width * np.arange(n_states)[:, None]
        summed = np.bincount(cells.ravel(), arriving.ravel(), n_states * width)
        running = np.asarray(summed, np.float64).reshape(n_states, width)
        ends = self._ends(step)
        ended, failed = running[ends].sum(axis=0), ~layer.satisfied
        totals.failures += ended @ failed
        totals.any_failure += float(ended @ failed.any(axis=1))
        totals.endings[layer] = totals.endings.get(layer, 0.0) + ended
        running[ends] = 0.0
        return running


def _within(what: str, count: int, most: int) -> None:
    if count > most:
        raise LimitError(
            f"The product of model, constraint and horizon has {count:,} {what}, past the limit "
            f"of {most:,}. Shorten the horizon, or use evaluate()."
        )
