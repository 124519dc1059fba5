"""The rule of `Shield`, for many copies at once."""

import numpy as np
from numpy.typing import NDArray

from masa_like._arrays import Indices
from masa_like.solvers._risk_table import ROUNDING, risk_table, shield_bound
from masa_like.solvers.task import Task


class BatchedShield:
    """Keeps an allowance for each copy. `copies` is an index array, and the others align with it.

    Attributes:
        risk_left: Each copy's allowance. It is updated in place.
    """

    def __init__(self, task: Task, bound: float | bool, num_envs: int) -> None:
        self._bound = shield_bound(bound, task.constraint)
        self._table = table = risk_table(task)
        self._leeway = ROUNDING * self._bound.alpha
        self.risk_left = np.full(num_envs, table.allowance(self._bound))
        self._released = np.ones(num_envs, np.bool_)
        self._steps = np.zeros(num_envs, np.intp)
        self._memories = np.zeros(num_envs, np.intp)
        self._nodes = np.zeros(num_envs, np.intp)
        # All layers' moves in one array, as the copies are at different steps.
        layers = table.unrolled.layers[:-1]
        self._moves = np.concatenate([layer.moves for layer in layers])
        self._first_move = np.cumsum([0, *map(len, layers)])

    def reset(self, copies: Indices, states: Indices, chosen: bool = False) -> None:
        """Begin episodes. `chosen` says that the caller picked the states, not the model."""
        table = self._table
        if chosen:
            self.risk_left[copies] = [table.allowance(self._bound, int(s)) for s in states]
        else:
            self.risk_left[copies] = table.allowance(self._bound)
        self._released[copies] = False
        self._steps[copies] = 0
        self._arrive(copies, states, table.unrolled.before(0).moves[0, self._letters(states)])

    def choose(self, copies: Indices, proposed: Indices) -> Indices:
        """Return the actions to execute, and charge them."""
        nodes, left = self._nodes[copies], self.risk_left[copies]
        excess = np.where(self._released[copies], 0.0, self._table.excess[nodes, proposed])
        blocked = excess > left + self._leeway
        self.risk_left[copies] = np.where(blocked, left, np.maximum(left - excess, 0.0))
        executed = np.array(proposed, np.intp)
        executed[blocked] = self._table.excess[nodes[blocked]].argmin(axis=1)
        return executed

    def advance(self, copies: Indices, next_states: Indices) -> None:
        """Follow the copies into the states that they entered."""
        rows = self._first_move[self._steps[copies]] + self._memories[copies]
        self._steps[copies] += 1
        self._arrive(copies, next_states, self._moves[rows, self._letters(next_states)])

    def action_masks(self) -> NDArray[np.bool_]:
        """Return which actions would pass untouched, as [copy, action]."""
        allowed = self._table.excess[self._nodes] <= (self.risk_left + self._leeway)[:, None]
        masks: NDArray[np.bool_] = allowed | self._released[:, None]
        return masks

    def _letters(self, states: Indices) -> Indices:
        return self._table.task.model._labelling.letter_of[states]

    def _arrive(self, copies: Indices, states: Indices, memories: Indices) -> None:
        table, steps = self._table, self._steps[copies]
        ended = (steps == table.task.horizon) | table.task.model.terminal[states]
        nodes = np.where(ended, 0, table.node(np.where(ended, 0, steps), states, memories))
        self._memories[copies], self._nodes[copies] = memories, nodes
        covered = table.spread[nodes] <= self.risk_left[copies] + self._leeway
        self._released[copies] |= ended | covered
