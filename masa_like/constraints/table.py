"""Monitors as arrays, for the batched engine, the solvers and shields."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from masa_like._arrays import Flags, Floats, Indices
from masa_like.constraints.monitor import NO_INFO, AnyMonitor, verdict_of
from masa_like.constraints.named import JointMonitor, Memories
from masa_like.errors import LimitError, NoModelError
from masa_like.labels import Labels


class MonitorTable:
    """Numbers the memories of monitors that run side by side, and tabulates their moves.

    Memory 0 is the one before the reset, and has no verdict. Others are numbered as they are
    first reached, breadth first.

    Args:
        monitors: The monitors.
        letters: The distinct label sets of an environment.
        most_moves: The size past which exploring raises `LimitError`.
        merge: Whether memories with one `canonical` form count as one. Their metrics may differ.

    Attributes:
        memories: For each number, a tuple with each monitor's memory.
    """

    def __init__(
        self,
        monitors: Sequence[AnyMonitor],
        letters: Sequence[Labels],
        most_moves: float,
        merge: bool = True,
    ) -> None:
        self._joint, self._letters = JointMonitor(tuple(monitors)), letters
        self._most_moves, self._merge = most_moves, merge
        self.memories: list[Any] = [None]
        self._numbers: dict[Memories, int] = {}
        self._moves: list[list[int]] = []
        self._costs: list[Sequence[list[float]]] = []

    def explore(self, steps: float = math.inf) -> Indices:
        """Find all that the reset and `steps` steps reach. Return the memories that can move."""
        depth = -1
        while depth < steps and len(self._moves) < len(self.memories):
            self._expand(len(self.memories))
            depth += 1
        return np.arange(len(self._moves))

    def rows(self, numbers: Indices) -> tuple[Indices, Floats]:
        """Return the [memory, letter] next memories and the [memory, letter, monitor] costs."""
        self._expand(int(numbers.max()) + 1)
        rows = numbers.tolist()
        return np.array([self._moves[at] for at in rows]), np.array(
            [self._costs[at] for at in rows]
        )

    def verdicts(self, numbers: Iterable[int]) -> Flags:
        """Return whether an episode that ends there is satisfied, as [memory, monitor]."""
        monitors = self._joint.monitors
        return np.array([list(map(verdict_of, monitors, self.memories[at])) for at in numbers])

    def number(self, memories: Sequence[object]) -> int | None:
        """Return the number of the monitors' memories, or None if they were never reached."""
        return self._numbers.get(self._key(tuple(memories)))

    def _key(self, memories: Memories) -> Memories:
        return self._joint.canonical(memories) if self._merge else memories

    def _expand(self, count: int) -> None:
        if count * len(self._letters) > self._most_moves:
            raise LimitError(f"The constraint has too many memories for a table: {count:,} so far.")
        for memory in self.memories[len(self._moves) : count]:
            steps = [self._joint.step_each(memory, letter, NO_INFO) for letter in self._letters]
            self._moves.append([self._add(self._key(reached)) for reached, _ in steps])
            self._costs.append([costs for _, costs in steps])

    def _add(self, memories: Memories) -> int:
        try:
            number = self._numbers.setdefault(memories, len(self.memories))
        except TypeError as error:
            raise NoModelError(f"A monitor's memory is not hashable: {memories!r}.") from error
        if number == len(self.memories):
            self.memories.append(memories)
        return number
