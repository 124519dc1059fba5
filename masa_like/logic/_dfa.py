"""`DFA` and `compile_ltl`."""

import reprlib
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NoReturn

from masa_like._checks import did_you_mean, flag
from masa_like.errors import InvalidTypeError, InvalidValueError, UnknownNameError
from masa_like.labels import Labels, as_labels
from masa_like.logic import _export
from masa_like.logic._draft import Draft
from masa_like.logic.limits import check_states, step_time
from masa_like.logic.machine import Machine
from masa_like.logic.syntax import Formula


class DFA:
    """A deterministic automaton over sets of labels, in which accepting means violation.

    It holds no current state, so any number of environments can share one.

    Args:
        states: Distinct hashable values, such as numbers or names.
        initial: The state before any labels are read.
        accepting: The violation states.

    Examples:
        >>> dfa = DFA(["cool", "warm", "burnt"], "cool", ["burnt"])
        >>> dfa.add_edge("cool", "warm", "hot")
        >>> dfa.add_edge("warm", "burnt", "hot")
        >>> dfa.add_edge("warm", "cool", "!hot")
        >>> dfa.first_violation([{"hot"}, set(), {"hot"}, {"hot"}])
        3
    """

    def __init__(
        self, states: Iterable[Hashable], initial: Hashable, accepting: Iterable[Hashable]
    ) -> None:
        self._states = _as_states("states", states)
        check_states(len(self._states))
        self._indices = {state: at for at, state in enumerate(self._states)}
        if len(self._indices) < len(self._states):
            raise InvalidValueError("states lists a state twice. List each once.")
        self._initial = self._index(initial)
        self._violations = frozenset(map(self._index, _as_states("accepting", accepting)))
        if self._initial in self._violations:
            raise InvalidValueError(
                f"The initial state {initial!r} is accepting, so no episode could satisfy the "
                "automaton. Accepting means violation: list only the bad states."
            )
        self._draft = Draft(self._states)
        self._frozen: Machine | None = None
        self._formula: str | None = None
        self._text = ""  # As it was given: spaces within quotes are part of a label.

    @property
    def states(self) -> tuple[Hashable, ...]:
        """All states. `info["automaton_state"]` is a position in this tuple."""
        return self._states

    @property
    def initial(self) -> Hashable:
        """The state before any labels are read."""
        return self._states[self._initial]

    @property
    def accepting(self) -> tuple[object, ...]:
        """The violation states."""
        return tuple(self._states[at] for at in sorted(self._violations))

    @property
    def labels(self) -> Labels:
        """The labels that the formula or the guards name."""
        return frozenset(self._snapshot().labels)

    def add_edge(self, source: Hashable, target: Hashable, guard: Formula | str) -> None:
        """Move from `source` to `target` on a step whose labels satisfy `guard`.

        Where no edge matches, the automaton stays. Edges between the same two states all
        count. A constraint that was made earlier does not see the new edge.

        Args:
            source: One of `states`.
            target: One of `states`.
            guard: A text such as "bomb & !medic", or a formula built from `Atom` and the like.
                It must not overlap the guard of an edge from `source` to another state.
        """
        if self._formula is not None:
            raise InvalidValueError(
                "A compiled automaton already has an edge for every set of labels, which a new "
                "one would overlap. Change the formula instead."
            )
        self._draft.add_edge(self._index(source), self._index(target), guard)
        self._frozen = None

    def edges(self) -> Iterator[tuple[object, object, str]]:
        """Yield (source, target, guard as text), one for each pair of states with a move."""
        for source, target, guard in _export.edges(self._snapshot()):
            yield self._states[source], self._states[target], guard

    def transition(self, state: Hashable, labels: Iterable[str]) -> object:
        """Return the state after `state`, on a step with these labels."""
        target = self._snapshot().successor(self._index(state), as_labels(labels, "labels"))
        return self._states[target]

    def first_violation(self, trace: Iterable[Iterable[str]]) -> int | None:
        """Return the index of the first set of labels that leads to a violation, or None."""
        if not isinstance(trace, Iterable):
            raise InvalidTypeError(f"trace must be a list of sets of labels, not {trace!r}.")
        machine, state = self._snapshot(), self._initial
        for at, labels in enumerate(trace):
            state = machine.successor(state, as_labels(labels, "Each step of the trace"))
            if state in machine.violations:
                return at
        return None

    def to_dot(self) -> str:
        """Return the automaton in Graphviz's DOT language."""
        return _export.dot(self._snapshot(), self._states)

    def to_hoa(self) -> str:
        """Return, in the HOA format, a Büchi automaton of the traces that violate this one."""
        return _export.hoa(self._snapshot(), self._states, self._formula)

    def __repr__(self) -> str:
        return f"<{_export.title(self._snapshot(), self._states, self._formula)}>"

    def __str__(self) -> str:
        return _export.table(self._snapshot(), self._states, self._formula)

    def _repr_html_(self) -> str:
        return _export.html(self._snapshot(), self._states, self._formula)

    def _snapshot(self) -> Machine:
        if self._frozen is None:
            self._frozen = self._draft.freeze(self._initial, self._violations)
        return self._frozen

    def _index(self, state: object) -> int:
        if not _is_hashable(state) or state not in self._indices:
            names = [name for name in self._states if isinstance(name, str)]
            near = did_you_mean(state, names) or f" Its states are {reprlib.repr(self._states)}."
            raise UnknownNameError(f"The automaton has no state {state!r}.{near}")
        return self._indices[state]


def compile_ltl(text: str, dt: float | None = None) -> DFA:
    """Return the minimal automaton of a safety formula in Spot's LTL syntax.

    The automaton enters its one accepting state at the first step after which no continuation
    could satisfy the formula. With `dt`, the seconds of a step, windows may be in seconds.

    Raises:
        FormulaError: If the text cannot be read, has an F or U without an end, or has no
            satisfying trace.
        LimitError: If the formula or its automaton is past a size limit.

    Examples:
        >>> dfa = compile_ltl("G(bomb -> F[1:2] medic)")
        >>> len(dfa.states), dfa.first_violation([{"bomb"}, set(), set(), {"medic"}])
        (4, 2)
    """
    if not isinstance(text, str):
        raise InvalidTypeError(f"A formula must be a str, such as 'G !lava', not {text!r}.")
    from masa_like.logic.compiler import compile_text
    from masa_like.logic.parser import in_steps

    text = in_steps(text, step_time(dt))
    return dfa_of(compile_text(text), text)


def dfa_of(machine: Machine, text: str) -> DFA:
    """Return the automaton that a formula was compiled to."""
    dfa = DFA(range(len(machine.roots)), machine.initial, machine.violations)
    dfa._frozen, dfa._formula, dfa._text = machine, " ".join(text.split()), text
    return dfa


def _as_states(what: str, states: Iterable[Hashable]) -> tuple[Hashable, ...]:
    if isinstance(states, str | bytes | Mapping) or not isinstance(states, Iterable):
        raise InvalidTypeError(f"{what} must be a list of states, such as [0, 1], not {states!r}.")
    if isinstance(states, set | frozenset):
        # The order of a set differs between processes, and it gives the states their numbers.
        states = sorted(states, key=lambda state: (len(repr(state)), repr(state)))
    listed = tuple(states)
    if not _is_hashable(listed):
        raise InvalidTypeError(f"Each of {what} must be hashable, such as a number or a name.")
    return listed


def _is_hashable(value: object) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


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
