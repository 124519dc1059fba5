"""The monitor of a formula whose automaton is large, and the choice between the two."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from masa_like.constraints.formula import FormulaMonitor, MachineMonitor
from masa_like.constraints.monitor import AnyMonitor, Info
from masa_like.errors import FormulaError, LimitError
from masa_like.labels import TERMINATED, Labels

if TYPE_CHECKING:
    from masa_like.logic.truths import Bits

Tails = tuple["Bits", ...]
Compile = Callable[[int], MachineMonitor]
"""Builds the automaton's monitor within so many operations, or raises `LimitError`."""

_VIOLATED: Tails = ()


class WindowMonitor(FormulaMonitor[Tails]):
    """Remembers the labels of the steps that the windows span, for each part of the formula.

    It reports a violation once the labels show one. An automaton may see it coming sooner, where
    two obligations contradict each other.

    Attributes:
        reach: The steps that the windows span together.
    """

    has_table = False

    def __init__(
        self,
        formula: str,
        compile_: Compile,
        obs_type: str,
        sticky_cost: bool = False,
        on_termination: str | None = None,
    ) -> None:
        from masa_like.logic.limits import ENDLESS, check_labels
        from masa_like.logic.parser import parse_ltl
        from masa_like.logic.program import Ending
        from masa_like.logic.syntax import labels_of, rules_of
        from masa_like.logic.truths import Truths

        tree = parse_ltl(formula)
        check_labels(len(labels_of(tree)))
        super().__init__(formula, labels_of(tree), obs_type, on_termination)
        self._parts = tuple(map(Truths, dict.fromkeys(rules_of(tree))))
        self._compile, self._cost_after = compile_, float(sticky_cost)
        self._hopeful, self._strict = Ending.ALL, Ending.NONE
        programs = [part.program for part in self._parts]
        self.reach = sum(program.span - 1 for program in programs)
        self.can_fold = all(program.can_fold for program in programs)
        self._reads_end = on_termination in ("repeat", "violate")
        if on_termination is not None:
            if any(program.ops[at].wanted for program in programs for at in program.goals):
                raise FormulaError(ENDLESS)
            self._deadline = max(program.latest_deadline() for program in programs)

    @cached_property
    def tabled(self) -> AnyMonitor:
        """The automaton's monitor, for exact analysis, or this one if that is past the limits."""
        from masa_like.logic.limits import MOST_WORK

        try:
            return self._compile(MOST_WORK)
        except LimitError:
            return self

    def initial(self) -> Tails:
        return tuple(part.empty() for part in self._parts)

    def step(self, memory: Tails, labels: Labels, info: Info) -> tuple[Tails, float]:
        if not memory:
            return _VIOLATED, self._cost_after
        tails, ends = [], self._reads_end and TERMINATED in labels
        for part, before in zip(self._parts, memory, strict=True):
            tails.append(tail := part.extended(before, labels))
            ending = self._hopeful
            if ends and self.on_termination == "repeat":
                tail = part.extended(tail, labels, part.program.span)
            elif ends:
                ending = self._strict
            if not part.value(tail, ending):
                return _VIOLATED, 1.0
        return tuple(tails), 0.0

    def satisfied(self, memory: Tails) -> bool:
        return bool(memory) and (self.on_termination is not None or not self._is_pending(memory))

    def metrics(self, memory: Tails) -> dict[str, float]:
        return {"violated": float(not memory), "pending": float(self._is_pending(memory))}

    def features(self, memory: Tails) -> list[float]:
        """Return the memory as numbers from 0 to 1. The first says whether it is violated."""
        pairs = zip(self._parts, memory or self.initial(), strict=True)
        return [float(not memory), *(x for part, tail in pairs for x in part.features(tail))]

    def _is_pending(self, memory: Tails) -> bool:
        pairs = zip(self._parts, memory, strict=False)
        return not all(part.value(tail, self._strict) for part, tail in pairs)


def smaller_monitor(windows: WindowMonitor, needs_table: bool) -> AnyMonitor:
    """Prefer the automaton, whose step is quicker, while it is in proportion to the windows."""
    from masa_like.logic.limits import MOST_WORK

    if needs_table or windows.obs_type == "discrete" or not windows.can_fold:
        return windows._compile(MOST_WORK)
    # Only an automaton can tell that a ban is in force, which "violate" counts as open.
    if not windows.reach or windows.on_termination == "violate":
        return windows.tabled
    try:
        automaton = windows._compile(min(MOST_WORK, 40_000 + 40 * windows.reach))
    except LimitError:
        return windows
    return automaton if automaton.n_states <= 1024 + 2 * windows.reach else windows
