"""The monitor of a formula whose automaton is large, and the choice between the two.

Import this where it is used: it loads lark.
"""

from collections.abc import Callable
from functools import cached_property

from masa_like.constraints.formula import FormulaMonitor, MachineMonitor
from masa_like.constraints.monitor import AnyMonitor, Info
from masa_like.errors import FormulaError, LimitError
from masa_like.labels import TERMINATED, Labels
from masa_like.logic.limits import ENDLESS, MOST_WORK, check_labels
from masa_like.logic.parser import parse_ltl
from masa_like.logic.program import Ending
from masa_like.logic.syntax import (
    Until,
    labels_of,
    labels_of_the_present,
    labels_with_edges,
    rules_of,
    walk,
)
from masa_like.logic.truths import Bits, Truths

Tails = tuple[Bits, ...]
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
        tree = parse_ltl(formula)
        check_labels(len(labels_of(tree)))
        super().__init__(formula, labels_of(tree), obs_type, on_termination)
        self._parts = tuple(map(Truths, rules_of(tree)))
        self._compile, self._cost_after = compile_, float(sticky_cost)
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
            ending = Ending.ALL
            if ends and self.on_termination == "repeat":
                tail = part.extended(tail, labels, part.program.span)
            elif ends:
                ending = Ending.NONE
            if not part.value(tail, ending):
                return _VIOLATED, 1.0
        return tuple(tails), 0.0

    def satisfied(self, memory: Tails) -> bool:
        return bool(memory) and (self.on_termination is not None or not self._is_pending(memory))

    def metrics(self, memory: Tails) -> dict[str, float]:
        return {"violated": float(not memory), "pending": float(self._is_pending(memory))}

    def features(self, memory: Tails) -> list[float]:
        pairs = zip(self._parts, memory or self.initial(), strict=True)
        return [float(not memory), *(x for part, tail in pairs for x in part.features(tail))]

    def _is_pending(self, memory: Tails) -> bool:
        pairs = zip(self._parts, memory, strict=False)
        return not all(part.value(tail, Ending.NONE) for part, tail in pairs)


def chosen(windows: WindowMonitor, is_old: bool) -> AnyMonitor:
    """Check a formula. Prefer its automaton, which is quicker, while that fits the windows."""
    if not is_old:
        require_always(windows)
    if is_old or windows.obs_type == "discrete" or not windows.can_fold:
        return windows._compile(MOST_WORK)
    # Only an automaton can tell that a ban is in force, which "violate" counts as open.
    if not windows.reach or windows.on_termination == "violate":
        return windows.tabled
    try:
        automaton = windows._compile(min(MOST_WORK, 40_000 + 40 * windows.reach))
    except LimitError:
        return windows
    return automaton if automaton.n_states <= 1024 + 2 * windows.reach else windows


def require_always(monitor: FormulaMonitor[Tails] | MachineMonitor) -> None:
    """Refuse a formula that speaks of the reset alone or, under `ltl_safety`, in part."""
    if (tree := monitor.tree) is None:
        return
    bare, is_safety = labels_of_the_present(tree), monitor.on_termination is not None
    # A rule on a change, such as G(!a & X a -> X X b), needs a part of its own for the reset.
    for part in rules_of(tree) if bare and is_safety else ():
        bare -= set() if labels_of_the_present(part) else labels_with_edges(part)
    if (bare and is_safety) or not any(isinstance(node, Until) for node in walk(tree)):
        text, names = " ".join(str(monitor.formula).split()), map(repr, sorted(map(str, bare)))
        goal = "" if is_safety else f" For a goal, write F({text})."
        raise FormulaError(
            f"The formula tests {', '.join(names) or text} outside any G, and so at the reset "
            f"alone. For a rule that applies at every step, write G({text}).{goal} If you mean "
            "the reset, put G[0:0] before that part."
        )
