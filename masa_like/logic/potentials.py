"""How near each state of an automaton is to a violation, from 0 to 1."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from masa_like.logic.machine import Machine

Values = NDArray[np.float64]
# Shaping is sound with any potential, so the iteration may stop early.
_MOST_SWEEPS = 2_000
_TOLERANCE = 1e-10


def discounted_risk(machine: Machine, gamma: float) -> Values:
    """Return the mean of gamma ** (steps to a violation), if each label is a fair coin's toss."""
    look_ahead = _LookAhead(machine, lambda absent, present: (absent + present) / 2)
    values = look_ahead.violated.astype(np.float64)
    for _ in range(_MOST_SWEEPS):
        before, values = values, np.where(look_ahead.violated, 1.0, gamma * look_ahead(values))
        if np.max(values - before) <= _TOLERANCE:
            break
    return values


def nearness(machine: Machine) -> Values:
    """Return 1 / (1 + the fewest steps to a violation), or 0 where none can be reached."""
    look_ahead = _LookAhead(machine, np.minimum)
    return np.asarray(1.0 / (1.0 + _fewest_steps(look_ahead, look_ahead.violated)))


def goal_distances(machine: Machine, accepting: NDArray[np.bool_]) -> Values:
    """Return the fewest steps plus labels that lead to an accepting state, or infinity."""
    # Labels count too, or "a, then b" would be one step from its end both before and after a.
    look_ahead = _LookAhead(machine, lambda absent, present: np.minimum(absent, present + 1.0))
    return _fewest_steps(look_ahead, accepting)


def _fewest_steps(look_ahead: "_LookAhead", targets: NDArray[np.bool_]) -> Values:
    steps = np.where(targets, 0.0, np.inf)
    while True:
        before, steps = steps, np.minimum(steps, 1.0 + look_ahead(steps))
        if np.array_equal(before, steps):
            return steps


class _LookAhead:
    """Maps a value per state to a blend of the values of each state's successors."""

    def __init__(self, machine: Machine, blend: Callable[[Values, Values], Values]) -> None:
        self.violated = np.isin(np.arange(len(machine.roots)), list(machine.violations))
        self._blend = blend
        self._roots = np.array(machine.roots)
        self._n_nodes = len(machine.nodes)
        levels, absent, present = np.array(machine.nodes, dtype=np.intp).reshape(-1, 3).T
        rows = (np.flatnonzero(levels == level) for level in np.unique(levels)[::-1])
        self._layers = [(at, absent[at], present[at]) for at in rows]

    def __call__(self, values: Values) -> Values:
        # Reversed at the end, so that the leaf ~state, as an index, finds the state's value.
        of_diagram = np.concatenate([np.empty(self._n_nodes), values[::-1]])
        for at, absent, present in self._layers:
            of_diagram[at] = self._blend(of_diagram[absent], of_diagram[present])
        return of_diagram.take(self._roots)
