"""What the monitors of LTL formulas share, and the one that runs an automaton."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, TypeGuard, TypeVar

import numpy as np

from masa_like._arrays import Flags
from masa_like._checks import one_of
from masa_like.constraints.monitor import AnyMonitor, Automaton, Info, Monitor
from masa_like.labels import Labels

if TYPE_CHECKING:
    from masa_like.logic.machine import Machine
    from masa_like.logic.robustness import Gaps, Margin, Trace
    from masa_like.logic.syntax import Formula

OBS_TYPES = ("auto", "discrete", "box", "dict", "none")
MOST_REMEMBERED = 100_000
_Memory = TypeVar("_Memory")


class FormulaMonitor(Monitor[_Memory]):
    """Judges an LTL formula, or an automaton that was built by hand.

    Attributes:
        formula: The text, with its windows in steps, or None. `tree` is its syntax tree.
        on_termination: None under `ltlf`, where no end forgives.
        has_margin: Whether there is a formula, and all its atoms are comparisons.
    """

    def __init__(
        self, formula: str | None, labels: Iterable[str], obs_type: str, on_termination: str | None
    ) -> None:
        self.formula, self.labels, self.on_termination = formula, frozenset(labels), on_termination
        self.obs_type = one_of("obs_type", obs_type, OBS_TYPES)
        self.tree: Formula | None = None
        self.has_margin = False
        if formula is None:
            return
        from masa_like.logic.expressions import comparison_of
        from masa_like.logic.parser import parse_ltl
        from masa_like.logic.robustness import Robustness
        from masa_like.logic.starts import Starts
        from masa_like.logic.syntax import signs

        self.tree = parse_ltl(formula)
        self._signs, self._starts = signs(self.tree), Starts(self.tree)
        self.has_margin = bool(self.labels) and all(map(comparison_of, self.labels))
        if self.has_margin:
            self._robustness = Robustness(self.tree)

    def for_group(self) -> "FormulaMonitor[_Memory]":
        """Return the monitor for a group. For one agent, v < 1 rules out v > 5, but not for two."""
        return self

    @property
    def tabled(self) -> AnyMonitor:
        """The monitor with the whole automaton, if that is within the limits, or else this one."""
        return self

    def features(self, memory: _Memory) -> list[float]:
        """Return a memory that is no automaton's state as numbers from 0 to 1, for a learner."""
        return []

    def folded(self, gaps: "Gaps", before: "Trace | None") -> "Trace":
        """Return what `margin` needs of an episode so far. It is no longer than the windows."""
        return self._robustness.folded(self._robustness.extended(before, gaps))

    def margin(
        self,
        gaps: "Gaps",
        satisfied: bool | Flags,
        terminated: bool | Flags,
        before: "Trace | None" = None,
    ) -> "Margin":
        """Return the robustness of an episode, or of several of one length.

        `before` has any steps that came before those of `gaps`.
        """
        from masa_like.logic.program import Ending

        trace, of = self._robustness.extended(before, gaps), self._robustness.of
        forgives, repeats = self.on_termination is not None, self.on_termination == "repeat"
        margin = of(trace, Ending.NEXT if forgives else Ending.NONE)
        if forgives and _any(margin < 0.0) and _any(forgiven := (margin < 0.0) & satisfied):
            margin = np.where(forgiven, of(trace, Ending.ALL), margin)
        if self._reads_end and _any(terminated):
            final = of(trace, Ending.ALL if repeats else Ending.NONE, for_ever=repeats)
            margin = np.where(terminated, final, margin)
        # The automaton sees a violation coming, where the numbers so far may not show it.
        if satisfied is not True:
            margin = np.where(satisfied, margin, np.minimum(margin, 0.0))
        return margin + 0.0  # No -0.0.


def _any(flags: bool | np.bool_ | Flags) -> bool:
    return bool(flags.any() if isinstance(flags, np.ndarray) else flags)


def has_margin(monitor: AnyMonitor) -> TypeGuard[FormulaMonitor[object]]:
    return isinstance(monitor, FormulaMonitor) and monitor.has_margin


def steps_run_on(monitor: AnyMonitor, lags: Mapping[str, int]) -> int:
    """Return how often a terminal state repeats before the monitor's labels stop changing."""
    repeats = monitor.on_termination == "repeat"
    return max((lags.get(x, 0) for x in monitor.labels), default=0) if repeats else 0


def is_windowed(monitor: AnyMonitor) -> TypeGuard[FormulaMonitor[object]]:
    return isinstance(monitor, FormulaMonitor) and not monitor.has_table


class MachineMonitor(FormulaMonitor[int], Automaton):
    """Runs an automaton over labels.

    Attributes:
        machine: The automaton.
        state_of: For each memory, the position of its state.
    """

    def _load(self, machine: "Machine", state_of: Iterable[int]) -> None:
        self.machine, self.state_of = machine, tuple(state_of)
        self.n_states = len(self.state_of)
        self._moves = _Moves(self.n_states)

    def initial(self) -> int:
        return self.machine.initial

    def step(self, memory: int, labels: Labels, info: Info) -> tuple[int, float]:
        try:
            return self._moves.known[memory][labels]
        except (KeyError, TypeError):  # A plain set of labels cannot be a key.
            return self._moves.remember(memory, labels, self._move(memory, labels))

    @abstractmethod
    def _move(self, memory: int, labels: Labels) -> tuple[int, float]: ...


class _Moves:
    """The moves made so far, so that a step is one look-up however large the automaton."""

    def __init__(self, n_states: int) -> None:
        self.known: list[dict[Labels, tuple[int, float]]] = [{} for _ in range(n_states)]
        self._room = MOST_REMEMBERED

    def __reduce__(self) -> tuple[object, ...]:
        return _Moves, (len(self.known),)

    def remember(self, memory: int, labels: Labels, move: tuple[int, float]) -> tuple[int, float]:
        if self._room > 0 and type(labels) is frozenset:
            self._room -= 1
            self.known[memory][labels] = move
        return move
