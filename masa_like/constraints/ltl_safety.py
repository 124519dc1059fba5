"""The `ltl_safety` constraint, and what it shares with `ltlf`."""

import warnings
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeGuard

from masa_like._arrays import Floats
from masa_like._checks import one_of
from masa_like.constraints.constraint import Constraint, RiskBound
from masa_like.constraints.monitor import Automaton, Info, Monitor
from masa_like.constraints.options import alternatives
from masa_like.errors import InvalidTypeError, MasaLikeWarning
from masa_like.labels import TERMINATED, Labels, SignalLabel

if TYPE_CHECKING:
    from masa_like.logic import DFA
    from masa_like.logic.machine import Machine
    from masa_like.logic.syntax import Formula

OBS_TYPES = ("auto", "discrete", "box", "dict", "none")
_MOST_REMEMBERED = 100_000


class MachineMonitor(Automaton):
    """Runs an automaton over labels.

    Attributes:
        machine: The automaton.
        formula: The text that it was compiled from, if any.
        state_of: For each memory, the position of its state.
        has_margin: Whether there is a formula, and all its atoms are comparisons.
    """

    _forgives = False

    def __init__(self, machine: "Machine", formula: str | None, state_of: Iterable[int]) -> None:
        self.machine, self.formula, self.state_of = machine, formula, tuple(state_of)
        self.labels = frozenset(machine.labels)
        self.n_states = len(self.state_of)
        self._moves = _Moves(self.n_states)
        self.has_margin = False
        if formula is not None and any(isinstance(label, SignalLabel) for label in self.labels):
            from masa_like.logic.expressions import comparison_of
            from masa_like.logic.parser import parse_ltl
            from masa_like.logic.robustness import Robustness

            if all(map(comparison_of, self.labels)):
                self.has_margin, tree = True, parse_ltl(formula)
                # They differ in which obligations count as met when the end cuts them short.
                self._strict = Robustness(tree, open_next=False, open_windows=False)
                self._usual = Robustness(tree, open_next=True, open_windows=False)
                self._lenient = Robustness(tree, open_next=True, open_windows=True)

    def initial(self) -> int:
        return self.machine.initial

    def step(self, memory: int, labels: Labels, info: Info) -> tuple[int, float]:
        try:
            return self._moves.known[memory][labels]
        except (KeyError, TypeError):  # A plain set of labels cannot be a key.
            return self._moves.remember(memory, labels, self._move(memory, labels))

    @abstractmethod
    def _move(self, memory: int, labels: Labels) -> tuple[int, float]: ...

    @abstractmethod
    def for_group(self, of_all: Labels) -> "MachineMonitor":
        """Compile the formula for agents whose values differ. `of_all` must hold for each."""

    def margin(self, gaps: Mapping[str, Floats], satisfied: bool, terminated: bool) -> float:
        """Return an episode's robustness, from each comparison's left side minus its right."""
        forgiven = self._forgives and not (terminated and self._reads_end)
        margin = (self._usual if forgiven else self._strict).of(gaps)
        if satisfied and forgiven and margin < 0.0:
            return self._lenient.of(gaps)
        # The automaton sees a violation coming, where the numbers so far may not show it.
        return margin if satisfied else min(margin, 0.0)


class LTLSafety(MachineMonitor):
    """Runs a snapshot of a DFA. A memory is the position of a state in `dfa.states`.

    A hand-built DFA may have edges out of a violation state. Each ordinary state that they lead
    to gets a second memory, after the others, so that the violation is not forgotten.
    """

    _forgives = True

    def __init__(
        self,
        dfa: "DFA",
        obs_type: str,
        sticky_cost: bool,
        on_termination: str = "forgive",
        of_all: Labels | None = None,
    ) -> None:
        from masa_like.logic import DFACostFn
        from masa_like.logic.pending import Obligations, unmet_states

        self.obs_type = one_of("obs_type", obs_type, OBS_TYPES)
        self.cost_fn = DFACostFn(dfa, sticky_cost)
        machine = dfa._snapshot()
        recovered = sorted(machine.reachable(machine.violations).keys() - machine.violations)
        super().__init__(machine, dfa._formula, (*range(len(machine.roots)), *recovered))
        self._second_memory = {state: at for at, state in enumerate(recovered, len(machine.roots))}
        self._violated = machine.violations | set(self._second_memory.values())
        self._obligations, self._unmet = Obligations(machine), frozenset[int]()
        self._on_termination = one_of("on_termination", on_termination, ("forgive", "violate"))
        self._reads_end = on_termination == "violate" and bool(machine.violations)
        if self._reads_end and self.formula is not None:
            from masa_like.logic.compiler import compile_text

            # A deadline is open also where the initial state has one that is as near.
            self._unmet = unmet_states(machine, compile_text(dfa._text, True, True, of_all))

    def for_group(self, of_all: Labels) -> "LTLSafety":
        dfa, ending = self.cost_fn.dfa._for_group(of_all), self._on_termination
        return LTLSafety(dfa, self.obs_type, self.cost_fn._sticky, ending, of_all)

    def _move(self, memory: int, labels: Labels) -> tuple[int, float]:
        target, cost = self.cost_fn._move(self.state_of[memory], labels)
        if memory in self._violated:
            return self._second_memory.get(target, target), cost
        if self._reads_end and TERMINATED in labels and self._is_pending(target):
            return min(self.machine.violations), 1.0
        return target, cost

    def _is_pending(self, memory: int) -> bool:
        if memory in self._violated:
            return False
        return memory in self._unmet or self._obligations.pending(int(memory))

    def satisfied(self, memory: int) -> bool:
        return memory not in self._violated

    def metrics(self, memory: int) -> dict[str, float]:
        violated = memory in self._violated
        return {"violated": float(violated), "pending": float(self._is_pending(memory))}


def has_margin(monitor: Monitor[Any]) -> TypeGuard[MachineMonitor]:
    return isinstance(monitor, MachineMonitor) and monitor.has_margin


class _Moves:
    """The moves made so far, so that a step is one look-up however large the automaton."""

    def __init__(self, n_states: int) -> None:
        self.known: list[dict[Labels, tuple[int, float]]] = [{} for _ in range(n_states)]
        self._room = _MOST_REMEMBERED

    def __reduce__(self) -> tuple[object, ...]:
        return _Moves, (len(self.known),)

    def remember(self, memory: int, labels: Labels, move: tuple[int, float]) -> tuple[int, float]:
        if self._room > 0 and type(labels) is frozenset:
            self._room -= 1
            self.known[memory][labels] = move
        return move


@alternatives({"formula"}, {"dfa"})
def ltl_safety(
    *,
    formula: str | None = None,
    dfa: "DFA | None" = None,
    alpha: float = 0.0,
    obs_type: str = "none",
    sticky_cost: bool = False,
    on_termination: str = "forgive",
) -> Constraint:
    """A safety formula, or an automaton, is never violated."""
    from masa_like.logic import compile_ltl

    bound = RiskBound(alpha)
    if formula is not None:
        from masa_like.logic.parser import parse_ltl

        if dfa is not None:
            raise InvalidTypeError("Give formula or dfa, not both.")
        monitor = LTLSafety(compile_ltl(formula), obs_type, sticky_cost, on_termination)
        return doubted(monitor, bound, forgotten_always(parse_ltl(formula)))
    if dfa is None:
        raise InvalidTypeError(
            "The 'ltl_safety' constraint needs formula=, such as 'G !lava', or dfa=."
        )
    monitor = LTLSafety(dfa, obs_type, sticky_cost, on_termination)
    reachable = monitor.machine.reachable([monitor.initial()])
    if dfa._formula is None and monitor.machine.violations.isdisjoint(reachable):
        doubt = (
            "No edges lead from the automaton's initial state to an accepting (violation) state, "
            "so every episode will satisfy it. Add all edges before making the constraint."
        )
        return doubted(monitor, bound, [doubt])
    return Constraint(monitor, bound)


def forgotten_always(formula: "Formula") -> list[str]:
    from masa_like.logic.syntax import labels_of_the_present

    if not (labels := labels_of_the_present(formula)):
        return []
    return [
        f"The formula tests {', '.join(map(repr, sorted(labels)))} outside any G, and so at "
        "the reset alone. For a rule that applies at every step, write G(...) around all of "
        "it. If you mean the reset, write G[0:0](...)."
    ]


def doubted(monitor: MachineMonitor, bound: RiskBound, doubts: list[str]) -> Constraint:
    for doubt in doubts:
        warnings.warn(doubt, MasaLikeWarning, stacklevel=3)
    return Constraint(monitor, bound, _doubts=tuple(doubts))
