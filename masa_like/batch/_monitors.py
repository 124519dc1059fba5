"""A monitor with one memory for each copy, held in arrays.

Nothing here knows what a constraint means: every number comes from the monitor's own methods.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from copy import copy
from functools import partial
from types import NoneType
from typing import Self

import numpy as np

from masa_like._arrays import (
    EVERY,
    Batch,
    Copies,
    Flags,
    Floats,
    Indices,
    mapped,
    object_array,
    row,
    rows,
)
from masa_like.constraints import Constraint
from masa_like.constraints.accumulators import TotalReportedCost
from masa_like.constraints.cost_when import CostWhen
from masa_like.constraints.monitor import (
    NO_INFO,
    Accumulator,
    AnyMonitor,
    Automaton,
    moved,
    verdict_of,
)
from masa_like.constraints.table import MonitorTable
from masa_like.core.dynamics import BatchDynamics
from masa_like.errors import LimitError, NoModelError
from masa_like.labels import LabelCost, Labels, as_cost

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

    def see(self, copies: Copies, letters: Indices, infos: Batch, first: bool) -> None:
        """Consume one letter in each copy, which with `first` is its reset's.

        `infos` are the environment's own, or None if no monitor reads them.
        """
        self.costs[copies] = costs = self._advance(copies, letters, infos, first)
        if first:
            self.totals[copies] = costs
        else:
            self.totals[copies] += costs

    def run_on(self, copies: Indices, letters: Indices) -> None:
        """Consume a repeat of each copy's terminal state, which is charged its greatest cost."""
        costs = np.maximum(self._advance(copies, letters, None, False), self.costs[copies])
        self.totals[copies] += costs - self.costs[copies]
        self.costs[copies] = costs

    def fork(self, copies: Indices) -> Self:
        """Return a monitor with the memories of these copies. It shares this one's tables."""
        forked = copy(self)
        forked.costs, forked.totals = self.costs[copies], self.totals[copies]
        return forked

    @abstractmethod
    def load(self, memory: object) -> None:
        """Give every copy this memory of the monitor's."""

    @abstractmethod
    def _advance(self, copies: Copies, letters: Indices, infos: Batch, first: bool) -> Floats: ...

    @abstractmethod
    def memory(self, copies: Copies = EVERY) -> Batch:
        """Return the monitor's memory, with an array in place of each number."""

    @abstractmethod
    def satisfied(self, copies: Copies = EVERY) -> Flags: ...

    @abstractmethod
    def metrics(self, copies: Copies = EVERY) -> dict[str, Floats]: ...


def is_data(part: Constraint) -> bool:
    """Return whether only data and our own code decide its costs, so no table can go stale."""
    from masa_like.logic import DFACostFn

    is_ours = type(part.monitor).__module__.startswith("masa_like.")
    is_built_in = str(getattr(part.cost_fn, "__module__", "")).startswith("masa_like.envs.")
    kinds = NoneType, LabelCost, CostWhen, DFACostFn
    return is_ours and (is_built_in or type(part.cost_fn) in kinds)


def batched_monitor(part: Constraint, dynamics: BatchDynamics, horizon: int) -> BatchedMonitor:
    """Raises NoModelError if a finite model's monitor has too many memories for a table."""
    monitor, letters, num_envs = part.monitor, dynamics.letters, dynamics.num_envs
    live = not (dynamics.unwrapped.is_table or is_data(part))
    if isinstance(monitor, Accumulator):
        return _Accumulated(monitor, letters, num_envs, live)
    if live or not monitor.has_table:
        return _OneByOne(monitor, letters, num_envs)
    return _Tabulated(monitor, letters, horizon, num_envs)


class _Accumulated(BatchedMonitor):
    """An accumulator, whose memory is a number or a tuple of numbers.

    If `live`, it asks again at each step what the letters that occur cost.
    """

    def __init__(
        self, monitor: Accumulator[Batch], letters: Sequence[Labels], num_envs: int, live: bool
    ) -> None:
        super().__init__(num_envs)
        self._monitor, self._letters, self._live = monitor, letters, live
        self._cost_of = np.zeros(len(letters))
        if not (live or monitor.reads_info):
            self._ask(range(len(letters)))
        self._memory = mapped(partial(np.full, num_envs), monitor.initial())

    def fork(self, copies: Indices) -> Self:
        forked = super().fork(copies)
        forked._memory = self.memory(copies)
        return forked

    def load(self, memory: object) -> None:
        mapped(np.ndarray.fill, self._memory, memory)

    def _ask(self, letters: Iterable[int]) -> None:
        for at in letters:
            self._cost_of[at] = as_cost(self._monitor.start(self._letters[at], NO_INFO)[1])

    def _advance(self, copies: Copies, letters: Indices, infos: Batch, first: bool) -> Floats:
        if infos is not None and isinstance(self._monitor, TotalReportedCost):
            costs = _reported(self._monitor, infos, len(letters), first)
        else:
            if self._live:
                self._ask(np.bincount(letters).nonzero()[0].tolist())
            costs = self._cost_of.take(letters)
        after = self._monitor.add(self._monitor.initial() if first else self.memory(copies), costs)
        if isinstance(after, tuple):
            for column, values in zip(self._memory, after, strict=True):
                column[copies] = values
        else:
            self._memory[copies] = after
        return costs

    def memory(self, copies: Copies = EVERY) -> Batch:
        return rows(self._memory, copies)

    def satisfied(self, copies: Copies = EVERY) -> Flags:
        return np.asarray(self._monitor.satisfied(self.memory(copies)))

    def metrics(self, copies: Copies = EVERY) -> dict[str, Floats]:
        figures = self._monitor.metrics(self.memory(copies))
        return {name: np.asarray(values, np.float64) for name, values in figures.items()}


def _reported(monitor: TotalReportedCost, infos: Batch, count: int, first: bool) -> Floats:
    costs = np.asarray(infos.get(monitor._key, np.zeros(count)), np.float64).reshape(count, -1)
    for at in costs[:, 0].argmin(), costs[:, 0].argmax():  # It refuses what is no cost.
        (monitor.start if first else partial(monitor.step, 0.0))(frozenset(), row(infos, int(at)))
    return costs[:, 0]


class _OneByOne(BatchedMonitor):
    """A monitor that is called for each copy, as no table can stand for it."""

    def __init__(self, monitor: AnyMonitor, letters: Sequence[Labels], num_envs: int) -> None:
        super().__init__(num_envs)
        self._monitor, self._letters = monitor, letters
        self._memories = object_array([monitor.initial()] * num_envs)

    def fork(self, copies: Indices) -> Self:
        forked = super().fork(copies)
        forked._memories = self._memories[copies]
        return forked

    def load(self, memory: object) -> None:
        self._memories.fill(memory)

    def _advance(self, copies: Copies, letters: Indices, infos: Batch, first: bool) -> Floats:
        before = [None] * len(letters) if first else self._memories[copies]
        each = (NO_INFO if infos is None else row(infos, at) for at in range(len(letters)))
        labels = map(self._letters.__getitem__, letters.tolist())
        after, costs = zip(*map(partial(moved, self._monitor), before, labels, each), strict=True)
        self._memories[copies] = object_array(after)
        return np.array([as_cost(cost, "The monitor's cost") for cost in costs])

    def memory(self, copies: Copies = EVERY) -> Batch:
        memories = self._memories[copies]
        return memories.astype(np.int64) if isinstance(self._monitor, Automaton) else memories

    def satisfied(self, copies: Copies = EVERY) -> Flags:
        return np.array([verdict_of(self._monitor, each) for each in self._memories[copies]])

    def metrics(self, copies: Copies = EVERY) -> dict[str, Floats]:
        return _metrics_of(self._monitor, self._memories[copies])


def _metrics_of(monitor: AnyMonitor, memories: Iterable[object]) -> dict[str, Floats]:
    each = [monitor.metrics(memory) for memory in memories]
    if any(own.keys() != each[0].keys() for own in each):
        raise NoModelError(f"The names in {type(monitor).__name__}.metrics vary.")
    return {key: np.array([float(own[key]) for own in each]) for key in each[0]}


class _Tabulated(BatchedMonitor):
    """Any other monitor, as tables over the memories that it can reach within the horizon."""

    def __init__(
        self, monitor: AnyMonitor, letters: Sequence[Labels], horizon: int, num_envs: int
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
        self._metrics = _metrics_of(monitor, memories)
        self._at, self._table = np.zeros(num_envs, np.intp), table

    def fork(self, copies: Indices) -> Self:
        forked = super().fork(copies)
        forked._at = self._at[copies]
        return forked

    def load(self, memory: object) -> None:
        self._at.fill(self._table.number([memory]))

    def _advance(self, copies: Copies, letters: Indices, infos: Batch, first: bool) -> Floats:
        cells = letters if first else self._at[copies] * self._n_letters + letters
        self._at[copies] = self._next.take(cells)
        return self._cost_of.take(cells)

    def memory(self, copies: Copies = EVERY) -> Batch:
        return self._memories.take(self._at[copies])

    def satisfied(self, copies: Copies = EVERY) -> Flags:
        return self._verdicts.take(self._at[copies])

    def metrics(self, copies: Copies = EVERY) -> dict[str, Floats]:
        return {name: table.take(self._at[copies]) for name, table in self._metrics.items()}
