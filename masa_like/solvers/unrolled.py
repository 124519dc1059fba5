"""A `MonitorTable` laid out step by step, up to a horizon."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from masa_like._arrays import Floats, Indices
from masa_like.constraints.monitor import Accumulator, AnyMonitor, Info, Monitor
from masa_like.constraints.table import MonitorTable
from masa_like.errors import InvalidValueError, LimitError
from masa_like.labels import Labels

MOST_MEMORIES = 100_000
MOST_MONITOR_STEPS = 1_000_000


class Layer:
    """The memories that monitors can have after some number of states, and where they go next.

    Attributes:
        numbers: Their numbers in the `MonitorTable`, in increasing order.
        satisfied: [memory, monitor], the verdicts if the episode ends here.
        moves: [memory, letter], the index of the next memory in the next layer.
        costs: [memory, letter, monitor], what that step costs.
    """

    moves: Indices
    costs: Floats

    def __init__(self, table: MonitorTable, numbers: Indices) -> None:
        self.numbers = numbers
        self.index = {number: at for at, number in enumerate(numbers.tolist())}
        self.memories = tuple(table.memories[number] for number in self.index)
        self.satisfied = table.verdicts(filter(None, self.index))

    def __len__(self) -> int:
        return len(self.memories)


class Unrolled:
    """`layers[t]` holds the memories after t steps.

    A layer per step keeps a monitor that counts steps, as `prob` does, as small as it can be.
    Equal layers are one object, so an automaton is tabulated once.

    Args:
        monitors: The monitors, which run side by side.
        letters: The distinct label sets of a model.
        horizon: The number of steps.
        tracked: The positions of the monitors whose verdicts are needed. Any other accumulator
            keeps no memory, as its costs do not depend on it.
    """

    def __init__(
        self,
        monitors: Sequence[AnyMonitor],
        letters: Sequence[Labels],
        horizon: int,
        tracked: Collection[int],
    ) -> None:
        monitors = [
            _Forgetful(monitor)
            if isinstance(monitor, Accumulator) and at not in tracked
            else monitor
            for at, monitor in enumerate(monitors)
        ]
        self._table = MonitorTable(monitors, letters, MOST_MONITOR_STEPS)
        known: dict[bytes, Layer] = {}
        self._start = layer = Layer(self._table, np.zeros(1, np.intp))
        self.layers: list[Layer] = []
        following: dict[int, Layer] = {}
        steps_left = MOST_MONITOR_STEPS
        for _ in range(horizon + 1):
            if id(layer) not in following:
                steps_left -= len(layer) * len(letters)
                if steps_left < 0 or len(layer) > MOST_MEMORIES:
                    raise LimitError(
                        f"The constraint has too many memories to tabulate: {len(layer):,} after "
                        f"{len(self.layers) - 1} steps. Arbitrary real costs have no finite "
                        "monitor; whole-number costs, or a shorter horizon, need fewer."
                    )
                following[id(layer)] = self._expand(layer, known)
            layer = following[id(layer)]
            self.layers.append(layer)

    def before(self, step: int) -> Layer:
        """Return the layer whose `moves` and `costs` lead into `layers[step]`."""
        return self.layers[step - 1] if step else self._start

    def index(self, step: int, memories: Sequence[object]) -> int:
        """Return where the memories of the monitors, after `step` steps, are in their layer."""
        try:
            return self.layers[step].index[self._table.number(memories) or 0]
        except LookupError:
            raise InvalidValueError(
                f"The constraint's memory {memories!r} cannot occur at step {step} of the finite "
                "model. label_fn and cost_fn must give the same result for the same input."
            ) from None

    def _expand(self, layer: Layer, known: dict[bytes, Layer]) -> Layer:
        reached, layer.costs = self._table.rows(layer.numbers)
        numbers = np.unique(reached)
        layer.moves = numbers.searchsorted(reached)
        if (key := numbers.tobytes()) not in known:
            known[key] = Layer(self._table, numbers)
        return known[key]


class _Forgetful(Monitor[None]):
    """Charges an accumulator's costs and remembers nothing. Its verdict means nothing."""

    def __init__(self, accumulator: Accumulator[Any]) -> None:
        self._accumulator = accumulator

    def initial(self) -> None:
        return None

    def step(self, memory: None, labels: Labels, info: Info) -> tuple[None, float]:
        return None, self._accumulator.start(labels, info)[1]

    def satisfied(self, memory: None) -> bool:
        return False

    def canonical(self, memory: object) -> None:
        return None
