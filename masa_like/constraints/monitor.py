"""The machine that reads a trace and judges it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import combinations, islice
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar

import numpy as np

from masa_like.constraints.cost_when import CostWhen
from masa_like.errors import InvalidTypeError, NoModelError
from masa_like.labels import (
    MISSING,
    TERMINATED,
    LabelCost,
    Labels,
    SignalLabel,
    Signs,
    missing_in,
    visible,
)

if TYPE_CHECKING:
    from masa_like.logic.starts import Starts

Memory = TypeVar("Memory")
Info = Mapping[str, Any]
_MOST_GUESSES = 256


class Monitor(ABC, Generic[Memory]):
    """An immutable machine over a trace. Its caller owns the memory.

    A memory is an immutable, hashable value, such as a number or a tuple. A monitor never
    changes itself, so wrappers, batches and solvers can all share one.

    Examples:
        >>> class NeverTwiceInARow(Monitor):
        ...     def initial(self):
        ...         return 0
        ...     def step(self, run, labels, info):
        ...         if run < 2:
        ...             run = run + 1 if "hot" in labels else 0
        ...         return run, float("hot" in labels)
        ...     def satisfied(self, run):
        ...         return run < 2
        >>> monitor = NeverTwiceInARow()
        >>> memory, cost = monitor.start({"hot"}, {})
        >>> memory, cost = monitor.step(memory, {"hot"}, {})
        >>> monitor.satisfied(memory)
        False
    """

    cost_fn: Any = None
    """The cost function that the stack exposes, if there is one."""

    labels: Labels = frozenset()
    """The labels that the monitor names. They are checked against the environment's."""

    reads_labels: bool = True
    """If False, the environment needs no `label_fn`."""

    reads_info: bool = False
    """Set this if `step` reads `info`. A model has no `info`, so exact analysis then refuses."""

    _reads_end = False
    """Whether a state that terminates its episode also has the label `TERMINATED`."""

    on_termination: str | None = None
    """As for `ltl_safety`, if an episode that terminates can be worse off than one cut short."""
    _signs: Signs = frozenset()
    """Which of its labels help an episode to be satisfied, and which harm it."""

    _deadline = 0
    """The steps that an episode needs for each part of the rule to be able to fail."""

    _starts: "Starts | None" = None
    """When its formula starts, if it has one."""

    has_table = True
    """If False, its memories are too many to tabulate, and each copy is stepped on its own."""

    max_step_cost: float | None = None
    """The greatest cost of one state, if the monitor declares it and raises on a greater one."""

    @abstractmethod
    def initial(self) -> Memory:
        """Return the memory before anything is seen."""

    @abstractmethod
    def step(self, memory: Memory, labels: Labels, info: Info) -> tuple[Memory, float]:
        """Return the memory after seeing one state, and the cost: finite and at least 0."""

    @abstractmethod
    def satisfied(self, memory: Memory) -> bool:
        """Return whether an episode that ends with this memory is satisfied."""

    def start(self, labels: Labels, info: Info) -> tuple[Memory, float]:
        """Return the memory and the cost after seeing the reset state."""
        return self.step(self.initial(), labels, info)

    def metrics(self, memory: Memory) -> dict[str, float]:
        """Return the monitor's own metrics for an episode that ends with this memory."""
        return {}

    def canonical(self, memory: Memory) -> Memory:
        """Return one memory for all that have the same future costs and verdicts.

        Merging memories keeps the solvers' tables small, or makes them finite at all.
        """
        return memory


AnyMonitor = Monitor[Any]


class Accumulator(Monitor[Memory]):
    """A monitor that adds up costs which do not depend on its memory.

    `add`, `satisfied` and `metrics` are plain arithmetic, so they also work on a memory whose
    numbers are arrays.
    """

    @abstractmethod
    def add(self, memory: Memory, cost: object) -> Memory:
        """Return the memory after a state with this cost."""

    def start(self, labels: Labels, info: Info) -> tuple[Memory, float]:
        # Tables ask this for the cost of each letter of a model, the terminal ones too.
        return moved(self, self.initial(), labels, info)


class Automaton(Monitor[int]):
    """A monitor whose memories are the numbers 0 to `n_states` - 1."""

    n_states: int
    obs_type: str = "none"
    """How the state joins the observation."""


def declared_labels(monitor: AnyMonitor) -> list[str]:
    """Return the labels that a monitor and its cost function name, comparisons included."""
    declares = isinstance(monitor.cost_fn, LabelCost | CostWhen)
    return [*monitor.labels, *(monitor.cost_fn.labels if declares else ())]


def reads_given_labels(monitor: AnyMonitor) -> bool:
    """Return whether a monitor may read a label other than a comparison or a path."""
    declared = declared_labels(monitor)
    computed = bool(declared) and all(isinstance(label, SignalLabel) for label in declared)
    return monitor.reads_labels and not computed


def reads_any_label(monitor: AnyMonitor) -> bool:
    """Return whether a monitor reads labels without saying which."""
    return monitor.reads_labels and not declared_labels(monitor)


def signs_of(monitor: AnyMonitor) -> Signs:
    """Return which labels are known to help a monitor's episodes, and which to harm them."""
    if isinstance(monitor.cost_fn, LabelCost):
        return frozenset((label, False) for label in monitor.cost_fn.labels)
    return monitor.cost_fn.signs if isinstance(monitor.cost_fn, CostWhen) else monitor._signs


def moved(
    monitor: Monitor[Memory], memory: Memory | None, labels: Labels, info: Info
) -> tuple[Memory, float]:
    """Step a monitor, or with no memory start it, on labels that may include the hidden ones.

    No value is invented for a label that is missing. A sum is charged the least that any value
    would cost. Any other rule waits to start, unless every value would break it, or it has a
    conjunct that cannot wait.
    """
    move = monitor.start if memory is None else partial(monitor.step, memory)
    if MISSING not in labels:
        return move(labels if monitor._reads_end else visible(labels), info)
    known = visible(labels) | (labels & {TERMINATED} if monitor._reads_end else set())
    declared, unknown = declared_labels(monitor), missing_in(labels)
    if declared or not monitor.reads_labels:
        unknown = unknown.intersection(declared)
    if not unknown:
        return move(known, info)
    moves, starts = [], monitor._starts
    for guess in islice(_guesses(unknown, signs_of(monitor)), _MOST_GUESSES):
        moves.append(move(known | guess, info))
        if moves[-1][1]:
            continue
        if isinstance(monitor, Accumulator) or not declared or (starts and starts.runs(unknown)):
            break
        return monitor.initial() if memory is None else memory, 0.0
    return min(moves, key=lambda each: each[1])


def _guesses(unknown: Labels, signs: Signs) -> Iterator[Labels]:
    """Yield each subset of some labels, starting with the one that is likeliest to be harmless."""
    best = frozenset(label for label in unknown if (label, True) in signs)
    for size in range(len(unknown) + 1):
        yield from map(best.symmetric_difference, combinations(sorted(unknown), size))


def verdict_of(monitor: AnyMonitor, memory: object) -> bool:
    """Ask a monitor for its verdict, and refuse an answer that is merely truthy."""
    satisfied = monitor.satisfied(memory)
    if not isinstance(satisfied, bool | np.bool_):
        raise InvalidTypeError(
            f"{type(monitor).__name__}.satisfied must return True or False, not {satisfied!r}."
        )
    return bool(satisfied)


class _NoInfo(Mapping[str, object]):
    """Stands in for `info` where a model is stepped, so that a monitor cannot read it as empty."""

    def _refuse(self, *_: object) -> NoReturn:
        raise NoModelError(
            "The constraint reads `info`, which a finite model does not have. "
            "Step the environment itself, as evaluate() and mode='sync' do."
        )

    __getitem__ = __iter__ = __len__ = _refuse


NO_INFO: Info = _NoInfo()
