"""A monitor with one memory for each copy, held in arrays.

Nothing here knows what a constraint means: every number comes from the monitor's own methods.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from typing import Any, Self

import numpy as np

from masa_like._arrays import EVERY, Copies, Flags, Floats, Indices, object_array
from masa_like.constraints import Monitor
from masa_like.constraints.monitor import NO_INFO, Accumulator, Automaton
from masa_like.constraints.table import MonitorTable
from masa_like.errors import LimitError, NoModelError
from masa_like.labels import Labels, as_cost

# Of a plugin's monitor, whose memories may be endless. An automaton's are known to be finite.
_MOST_MOVES = 50_000


class BatchedMonitor(ABC):
    """Arguments and results align with `copies`.

    Attributes:
        costs: The cost of the last state that each copy saw.
        totals: The cost of each copy's episode so far.
    """

    def __init__(self, num_envs: int) -> None:
        self.costs = np.zeros(num_envs)
        self.totals = np.zeros(num_envs)

    def see(self, copies: Copies, letters: Indices, first: bool) -> Floats:
        """Consume one letter in each copy, which with `first` is its reset's. Return the costs."""
        self.costs[copies] = costs = self._advance(copies, letters, first)
        if first:
            self.totals[copies] = costs
        else:
            self.totals[copies] += costs
        return costs

    def fork(self, copies: Indices) -> Self:
        """Return a monitor with the memories of these copies. It shares this one's tables."""
        forked = copy(self)
        forked.costs, forked.totals = self.costs[copies], self.totals[copies]
        return forked

    @abstractmethod
    def load(self, memory: object) -> None:
        """Give every copy this memory of the monitor's."""

    @abstractmethod
    def _advance(self, copies: Copies, letters: Indices, first: bool) -> Floats: ...

    @abstractmethod
    def memory(self, copies: Copies = EVERY) -> Any:
        """Return the monitor's memory, with an array in place of each number."""

    @abstractmethod
    def satisfied(self, copies: Copies = EVERY) -> Flags: ...

    @abstractmethod
    def metrics(self, copies: Copies = EVERY) -> dict[str, Floats]: ...


def batched_monitor(
    monitor: Monitor[Any], letters: Sequence[Labels], horizon: int, num_envs: int
) -> BatchedMonitor:
    """Raises NoModelError if the monitor reads `info`, or has too many memories for a table."""
    if isinstance(monitor, Accumulator):
        return _Accumulated(monitor, letters, num_envs)
    return _Tabulated(monitor, letters, horizon, num_envs)


class _Accumulated(BatchedMonitor):
    """An accumulator, whose memory is a number or a tuple of numbers."""

    def __init__(self, monitor: Accumulator[Any], letters: Sequence[Labels], num_envs: int) -> None:
        super().__init__(num_envs)
        self._monitor = monitor
        self._cost_of = np.array([as_cost(monitor.start(x, NO_INFO)[1]) for x in letters])
        initial = monitor.initial()
        self._is_tuple = isinstance(initial, tuple)
        self._columns = [np.full(num_envs, number) for number in self._numbers(initial)]

    def fork(self, copies: Indices) -> Self:
        forked = super().fork(copies)
        forked._columns = [column[copies] for column in self._columns]
        return forked

    def load(self, memory: object) -> None:
        for column, number in zip(self._columns, self._numbers(memory), strict=True):
            column[:] = number

    def _numbers(self, memory: object) -> Any:
        return memory if self._is_tuple else (memory,)

    def _advance(self, copies: Copies, letters: Indices, first: bool) -> Floats:
        costs = self._cost_of.take(letters)
        after = self._monitor.add(self._monitor.initial() if first else self.memory(copies), costs)
        for column, values in zip(self._columns, self._numbers(after), strict=True):
            column[copies] = values
        return costs

    def memory(self, copies: Copies = EVERY) -> Any:
        if self._is_tuple:
            return tuple(column[copies] for column in self._columns)
        return self._columns[0][copies]

    def satisfied(self, copies: Copies = EVERY) -> Flags:
        return np.asarray(self._monitor.satisfied(self.memory(copies)))

    def metrics(self, copies: Copies = EVERY) -> dict[str, Floats]:
        figures = self._monitor.metrics(self.memory(copies))
        return {name: np.asarray(values, np.float64) for name, values in figures.items()}


class _Tabulated(BatchedMonitor):
    """Any other monitor, as tables over the memories that it can reach within the horizon."""

    def __init__(
        self, monitor: Monitor[Any], letters: Sequence[Labels], horizon: int, num_envs: int
    ) -> None:
        super().__init__(num_envs)
        numbered = isinstance(monitor, Automaton)
        table = MonitorTable([monitor], letters, math.inf if numbered else _MOST_MOVES, merge=False)
        try:
            moves, costs = table.rows(table.explore(horizon))
        except LimitError as error:
            raise NoModelError(str(error)) from error
        # Memories first met at the horizon move only in copies that are about to be reset.
        padding = 0, (len(table.memories) - len(moves)) * len(letters)
        self._next, self._cost_of = np.pad(moves.ravel(), padding), np.pad(costs.ravel(), padding)
        self._n_letters = len(letters)
        # Memory 0 comes before the reset and is never shown, so it repeats memory 1.
        numbers = [1, *range(1, len(table.memories))]
        memories = [table.memories[at][0] for at in numbers]
        self._memories = np.array(memories, np.int64) if numbered else object_array(memories)
        self._verdicts = table.verdicts(numbers)[:, 0]
        each = [monitor.metrics(memory) for memory in memories]
        if any(own.keys() != each[0].keys() for own in each):
            raise NoModelError(f"The names in {type(monitor).__name__}.metrics vary.")
        self._metrics = {key: np.array([float(own[key]) for own in each]) for key in each[0]}
        self._at, self._table = np.zeros(num_envs, np.intp), table

    def fork(self, copies: Indices) -> Self:
        forked = super().fork(copies)
        forked._at = self._at[copies]
        return forked

    def load(self, memory: object) -> None:
        self._at[:] = self._table.number([memory])

    def _advance(self, copies: Copies, letters: Indices, first: bool) -> Floats:
        cells = letters if first else self._at[copies] * self._n_letters + letters
        self._at[copies] = self._next.take(cells)
        return self._cost_of.take(cells)

    def memory(self, copies: Copies = EVERY) -> Any:
        return self._memories.take(self._at[copies])

    def satisfied(self, copies: Copies = EVERY) -> Flags:
        return self._verdicts.take(self._at[copies])

    def metrics(self, copies: Copies = EVERY) -> dict[str, Floats]:
        return {name: table.take(self._at[copies]) for name, table in self._metrics.items()}
