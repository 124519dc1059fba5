"""The cost of an automaton's moves."""

from collections.abc import Hashable, Iterable
from typing import NoReturn

from masa_like._checks import flag
from masa_like.errors import InvalidTypeError
from masa_like.labels import as_labels
from masa_like.logic._dfa import DFA


class DFACostFn:
    """Charges 1 for entering a violation state. It keeps no state of its own.

    Args:
        dfa: The automaton. Edges that are added to it later have no effect here.
        sticky_cost: Whether staying in a violation state costs 1 too.

    Examples:
        >>> from masa_like import compile_ltl
        >>> cost_fn = DFACostFn(compile_ltl("G !lava"))
        >>> cost_fn.cost(0, {"lava"}), cost_fn.cost(0, {"goal"}), cost_fn.cost(1, {"lava"})
        (1.0, 0.0, 0.0)
    """

    def __init__(self, dfa: DFA, sticky_cost: bool = False) -> None:
        if not isinstance(dfa, DFA):
            fix = " Pass a text as formula=, or to compile_ltl." if isinstance(dfa, str) else ""
            raise InvalidTypeError(f"dfa must be a DFA, not {dfa!r}.{fix}")
        self._dfa = dfa
        self._machine = dfa._snapshot()
        self._sticky = flag("sticky_cost", sticky_cost)

    @property
    def dfa(self) -> DFA:
        """The automaton that was given."""
        return self._dfa

    def cost(self, state: Hashable, labels: Iterable[str]) -> float:
        """Return the cost of a step with these labels from `state`, one of `dfa.states`."""
        return self._move(self._dfa._index(state), as_labels(labels, "labels"))[1]

    def __call__(self, labels: Iterable[str]) -> NoReturn:
        raise InvalidTypeError(
            "An automaton's cost depends on its state, so labels alone do not give it. Call "
            "cost(state, labels), or pass the automaton to the ltl_safety constraint as dfa=."
        )

    def _move(self, source: int, labels: frozenset[str]) -> tuple[int, float]:
        target = self._machine.successor(source, labels)
        charged = target in self._machine.violations and (self._sticky or target != source)
        return target, float(charged)
