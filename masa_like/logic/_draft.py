"""The edges of an automaton that is being built by hand."""

from collections.abc import Hashable

from masa_like.errors import FormulaError, InvalidTypeError, InvalidValueError
from masa_like.logic._diagrams import FALSE, Diagrams, leaves
from masa_like.logic._guards import guard_text, label_text
from masa_like.logic.limits import Work, check_labels
from masa_like.logic.machine import Machine
from masa_like.logic.syntax import Formula, is_temporal, labels_of


class Draft:
    """Holds one diagram per state. The leaf past the last state means "no edge yet"."""

    def __init__(self, states: tuple[Hashable, ...]) -> None:
        self._states = states
        self._open, self._clash = ~len(states), ~(len(states) + 1)
        self._labels: tuple[str, ...] = ()
        self._store = Diagrams(Work())
        self._roots = [self._open] * len(states)

    def add_edge(self, source: int, target: int, guard: Formula | str) -> None:
        from masa_like.logic._progression import Progression

        formula = _as_guard(guard)
        labels = tuple(dict.fromkeys(self._labels + labels_of(formula)))
        check_labels(len(labels))
        self._store.work = Work()
        progression = Progression(labels, self._store.work)
        condition = progression.translate(formula, True)

        def settle(old: int, holds: int) -> int | None:
            if holds == FALSE:
                return old
            if old >= 0 or holds >= 0:
                return None
            return ~target if old in (self._open, ~target) else self._clash

        nodes = self._store.nodes
        overlay = self._store.pointwise(settle, (nodes, progression.diagrams.nodes))
        root = overlay(self._roots[source], condition)
        if self._clash in leaves(nodes, root, set()):
            where = guard_text(nodes, root, ~self._clash, lambda at: label_text(labels[at]))
            raise InvalidValueError(
                f"The edge from {self._states[source]!r} to {self._states[target]!r} overlaps an "
                f"earlier edge to another state: both match where this holds: {where}. Make the "
                "guards exclude each other."
            )
        self._labels, self._roots[source] = labels, root

    def freeze(self, initial: int, violations: frozenset[int]) -> Machine:
        """Return the automaton as it is now, in which a state stays where no edge matches."""
        compact = Diagrams(Work())
        roots = tuple(self._closed(state, compact) for state in range(len(self._states)))
        return Machine(self._labels, tuple(compact.nodes), roots, initial, violations)

    def _closed(self, state: int, into: Diagrams) -> int:
        copy = into.copier(self._store.nodes, lambda leaf: ~state if leaf == self._open else leaf)
        return copy(self._roots[state])


def _as_guard(guard: Formula | str) -> Formula:
    if isinstance(guard, str):
        from masa_like.logic.parser import parse_ltl

        guard = parse_ltl(guard)
    if not isinstance(guard, Formula):
        raise InvalidTypeError(
            "A guard is a text such as 'bomb & !medic', or is built from Atom, Neg, And, Or, "
            f"Implies and Truth(), not {guard!r}."
        )
    if is_temporal(guard):
        raise FormulaError(
            "A guard speaks of one step, so it cannot hold F, G, X, U, W, R or the past. "
            "For a rule over time, use compile_ltl."
        )
    return guard
