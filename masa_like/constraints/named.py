"""Several named constraints at once."""

import math
from collections.abc import Mapping
from typing import Any

from masa_like.constraints.constraint import Constraint
from masa_like.constraints.monitor import Automaton, Info, Monitor, verdict_of
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.labels import Labels, as_cost

Memories = tuple[Any, ...]
UNNAMED = "constraint"


class JointMonitor(Monitor[Memories]):
    """Runs monitors side by side. It sums their costs, and is satisfied only if all are."""

    def __init__(self, monitors: tuple[Monitor[Any], ...]) -> None:
        self.monitors = monitors
        self.labels = frozenset().union(*(monitor.labels for monitor in monitors))
        self.reads_labels = any(monitor.reads_labels for monitor in monitors)
        self.reads_info = any(monitor.reads_info for monitor in monitors)

    def initial(self) -> Memories:
        return tuple(monitor.initial() for monitor in self.monitors)

    def step_each(
        self, memory: Memories | None, labels: Labels, info: Info
    ) -> tuple[Memories, list[float]]:
        """Return the next memory and each monitor's cost. A memory of None means the reset."""
        if memory is None:
            moves = [monitor.start(labels, info) for monitor in self.monitors]
        else:
            moves = [
                monitor.step(own, labels, info)
                for monitor, own in zip(self.monitors, memory, strict=True)
            ]
        costs = [as_cost(cost, "A monitor's cost") for _, cost in moves]
        return tuple(own for own, _ in moves), costs

    def step(self, memory: Memories | None, labels: Labels, info: Info) -> tuple[Memories, float]:
        memories, costs = self.step_each(memory, labels, info)
        return memories, math.fsum(costs)

    def start(self, labels: Labels, info: Info) -> tuple[Memories, float]:
        return self.step(None, labels, info)

    def satisfied(self, memory: Memories) -> bool:
        return all(map(verdict_of, self.monitors, memory))

    def canonical(self, memory: Memories) -> Memories:
        return tuple(
            monitor.canonical(own) for monitor, own in zip(self.monitors, memory, strict=True)
        )


class JointConstraint(Mapping[str, Constraint]):
    """Named constraints, each with its own bound. They are kept in the order of their names."""

    type = "joint"

    def __init__(self, parts: Mapping[str, Constraint]) -> None:
        if not parts:
            raise InvalidValueError("The dict of constraints is empty. Give at least one.")
        for name, part in parts.items():
            if not isinstance(name, str) or not isinstance(part, Constraint):
                raise InvalidTypeError(
                    "A dict of constraints maps names to results of make_constraint(...), "
                    f"but it maps {name!r} to {part!r}."
                )
            # Gymnasium's vector environments keep the mask of "name" under "_name".
            if not name or name.startswith("_") or name == "final_obs":
                raise InvalidValueError(
                    f"A constraint cannot be named {name!r}: vector environments reserve "
                    "'final_obs' and names that start with an underscore, and it cannot be empty."
                )
        self._parts = dict(sorted(parts.items()))
        self.monitor = JointMonitor(tuple(part.monitor for part in self._parts.values()))

    def __getitem__(self, name: str) -> Constraint:
        return self._parts[name]

    def __iter__(self) -> Any:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    def __repr__(self) -> str:
        return f"JointConstraint({self._parts!r})"


AnyConstraint = Constraint | JointConstraint


def parts_of(constraint: AnyConstraint) -> list[Constraint]:
    """Return the constraints of a joint one in the order of its memory, or else the single one."""
    return list(parts_by_name(constraint).values())


def parts_by_name(constraint: AnyConstraint) -> dict[str, Constraint]:
    """Return the constraints by name. A single constraint is called `UNNAMED`."""
    return dict(constraint) if isinstance(constraint, JointConstraint) else {UNNAMED: constraint}


def automata_of(constraint: AnyConstraint) -> dict[int, Automaton]:
    """Return the automata among `parts_of(constraint)`, by their position there."""
    monitors = (part.monitor for part in parts_of(constraint))
    return {at: monitor for at, monitor in enumerate(monitors) if isinstance(monitor, Automaton)}
