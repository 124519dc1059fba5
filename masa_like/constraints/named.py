"""The constraints of a task, by name, and the finite task that they are part of."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from masa_like.constraints.constraint import Constraint
from masa_like.constraints.monitor import (
    AnyMonitor,
    Automaton,
    Info,
    Monitor,
    moved,
    reads_given_labels,
    verdict_of,
)
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.labels import MISSING, TERMINATED, Labels, as_cost
from masa_like.models import TabularMDP

Memories = tuple[Any, ...]
UNNAMED = "constraint"
_Value = TypeVar("_Value")


class JointMonitor(Monitor[Memories]):
    """Runs monitors side by side. It sums their costs, and is satisfied only if all are."""

    def __init__(self, monitors: tuple[AnyMonitor, ...]) -> None:
        self.monitors = monitors
        self.labels = frozenset().union(*(monitor.labels for monitor in monitors))
        self.reads_labels = any(map(reads_given_labels, monitors))
        self._reads_end = any(monitor._reads_end for monitor in monitors)
        self.reads_info = any(monitor.reads_info for monitor in monitors)

    def initial(self) -> Memories:
        return tuple(monitor.initial() for monitor in self.monitors)

    def step_each(
        self, memory: Memories | None, labels: Labels, info: Info
    ) -> tuple[Memories, list[float]]:
        """Return the next memory and each monitor's cost. A memory of None means the reset."""
        if memory is None or MISSING in labels or TERMINATED in labels:
            pairs = zip(self.monitors, memory or [None] * len(self.monitors), strict=True)
            moves = [moved(monitor, own, labels, info) for monitor, own in pairs]
        else:
            moves = [
                x.step(own, labels, info) for x, own in zip(self.monitors, memory, strict=True)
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


class ConstraintSet(Mapping[str, Constraint]):
    """Constraints in the order of their names. A lone constraint is called `UNNAMED`.

    Attributes:
        named: Whether the user gave names. That decides only how results are laid out.
        parts: The constraints.
        automata: The monitors that are automata, by their position in `parts`.
    """

    cost_fn = None

    def __init__(self, given: Constraint | Mapping[str, Constraint]) -> None:
        self.named = not isinstance(given, Constraint)
        self._by_name = {UNNAMED: given} if isinstance(given, Constraint) else _checked(given)
        self.parts = tuple(self._by_name.values())
        self.type = "joint" if self.named else self.parts[0].type
        self.monitor = JointMonitor(tuple(part.monitor for part in self.parts))
        monitors = enumerate(self.monitor.monitors)
        self.automata = {at: each for at, each in monitors if isinstance(each, Automaton)}

    @property
    def given(self) -> "Constraint | ConstraintSet":
        """The lone constraint, or else this mapping."""
        return self if self.named else self.parts[0]

    @property
    def only_automaton(self) -> int | None:
        """The position of the automaton, if there is exactly one."""
        return next(iter(self.automata)) if len(self.automata) == 1 else None

    def changed(self, change: Callable[[Constraint], Constraint]) -> "ConstraintSet":
        """Return the set with `change` applied to each constraint."""
        changed = {name: change(part) for name, part in self.items()}
        return ConstraintSet(changed if self.named else changed[UNNAMED])

    def whole_and_parts(
        self, each: Sequence[_Value], combine: Callable[[], _Value]
    ) -> tuple[_Value, dict[str, _Value]]:
        """Lay out a value per constraint: the value of the whole, and the named values."""
        return (combine(), dict(zip(self, each, strict=True))) if self.named else (each[0], {})

    def __getitem__(self, name: str) -> Constraint:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self.parts)

    def __repr__(self) -> str:
        return f"ConstraintSet({self._by_name!r})"


def _checked(parts: Mapping[str, Constraint]) -> dict[str, Constraint]:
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
    return dict(sorted(parts.items()))


@dataclass(frozen=True)
class FiniteTask:
    """A model, labelled as the stack labels it, with its constraints and a horizon."""

    model: TabularMDP
    constraints: ConstraintSet
    horizon: int
