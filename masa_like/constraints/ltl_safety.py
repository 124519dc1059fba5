"""The `ltl_safety` constraint."""

import warnings
from typing import TYPE_CHECKING, Any

from masa_like._checks import one_of
from masa_like.constraints.constraint import Constraint, RiskBound
from masa_like.constraints.monitor import Automaton, Info
from masa_like.constraints.options import alternatives
from masa_like.errors import InvalidTypeError, MasaLikeWarning
from masa_like.labels import Labels

if TYPE_CHECKING:
    from masa_like.logic import DFA

OBS_TYPES = ("auto", "discrete", "box", "dict", "none")
_MOST_REMEMBERED = 100_000


class LTLSafety(Automaton):
    """Runs a snapshot of a DFA. A memory is the position of a state in `dfa.states`.

    A hand-built DFA may have edges out of a violation state. Each ordinary state that they lead
    to gets a second memory, after the others, so that the violation is not forgotten.

    Attributes:
        machine: The snapshot.
        state_of: For each memory, the position of its state.
    """

    def __init__(self, dfa: "DFA", obs_type: str, sticky_cost: bool) -> None:
        from masa_like.logic import DFACostFn
        from masa_like.logic.pending import Obligations

        self.obs_type = one_of("obs_type", obs_type, OBS_TYPES)
        self.cost_fn = DFACostFn(dfa, sticky_cost)
        self.machine = machine = dfa._snapshot()
        self.labels = frozenset(machine.labels)
        recovered = sorted(machine.reachable(machine.violations).keys() - machine.violations)
        self._second_memory = {state: at for at, state in enumerate(recovered, len(machine.roots))}
        self._violated = machine.violations | set(self._second_memory.values())
        self.state_of = (*range(len(machine.roots)), *recovered)
        self.n_states = len(self.state_of)
        self._obligations = Obligations(machine)
        self._moves = _Moves(self.n_states)

    def initial(self) -> int:
        return self.machine.initial

    def step(self, memory: int, labels: Labels, info: Info) -> tuple[int, float]:
        try:
            return self._moves.known[memory][labels]
        except (KeyError, TypeError):  # A plain set of labels cannot be a key.
            return self._first_step(memory, labels)

    def _first_step(self, memory: int, labels: Labels) -> tuple[int, float]:
        target, cost = self.cost_fn._move(self.state_of[memory], labels)
        if memory in self._violated:
            target = self._second_memory.get(target, target)
        return self._moves.remember(memory, labels, (target, cost))

    def satisfied(self, memory: int) -> bool:
        return memory not in self._violated

    def metrics(self, memory: int) -> dict[str, float]:
        violated = memory in self._violated
        pending = not violated and self._obligations.pending(int(memory))
        return {"violated": float(violated), "pending": float(pending)}


class _Moves:
    """The moves made so far, so that a step is one look-up however large the automaton."""

    def __init__(self, n_states: int) -> None:
        self.known: list[dict[Labels, tuple[int, float]]] = [{} for _ in range(n_states)]
        self._room = _MOST_REMEMBERED

    def __reduce__(self) -> tuple[Any, ...]:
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
    obs_type: str = "auto",
    sticky_cost: bool = False,
) -> Constraint:
    """A safety formula, or an automaton, is never violated."""
    from masa_like.logic import compile_ltl

    bound = RiskBound(alpha)
    if formula is not None:
        if dfa is not None:
            raise InvalidTypeError("Give formula or dfa, not both.")
        monitor = LTLSafety(compile_ltl(formula), obs_type, sticky_cost)
        return _doubted(monitor, bound, _forgotten_always(formula))
    if dfa is None:
        raise InvalidTypeError(
            "The 'ltl_safety' constraint needs formula=, such as 'G !lava', or dfa=."
        )
    monitor = LTLSafety(dfa, obs_type, sticky_cost)
    reachable = monitor.machine.reachable([monitor.initial()])
    if dfa._formula is None and monitor.machine.violations.isdisjoint(reachable):
        doubt = (
            "No edges lead from the automaton's initial state to an accepting (violation) state, "
            "so every episode will satisfy it. Add all edges before making the constraint."
        )
        return _doubted(monitor, bound, [doubt])
    return Constraint(monitor, bound)


def _forgotten_always(text: str) -> list[str]:
    from masa_like.logic.parser import parse_ltl
    from masa_like.logic.syntax import labels_of_the_present

    if not (labels := labels_of_the_present(parse_ltl(text))):
        return []
    return [
        f"The formula tests {', '.join(map(repr, sorted(labels)))} outside any G, and so at "
        "the reset alone. For a rule that applies at every step, write G(...) around all of "
        "it. If you mean the reset, write G[0:0](...)."
    ]


def _doubted(monitor: LTLSafety, bound: RiskBound, doubts: list[str]) -> Constraint:
    for doubt in doubts:
        warnings.warn(doubt, MasaLikeWarning, stacklevel=3)
    return Constraint(monitor, bound, _doubts=tuple(doubts))
