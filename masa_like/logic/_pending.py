"""Which states of an automaton have an open obligation."""

from typing import Any

from masa_like.logic._diagrams import split
from masa_like.logic._machine import Machine

Pair = tuple[int, int]
_MOST_REMEMBERED = 500_000


class Obligations:
    """Tells whether a state forbids a continuation that the initial state allows.

    That is a question of language inclusion. It is answered on demand, by a search over pairs of
    diagrams, and each search leaves its findings to the next.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._violations = {~state for state in machine.violations}
        self._answers = {machine.initial: False}
        self._found_from: dict[int, int] = {}
        self._stricter: dict[Pair, bool] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Obligations, (self._machine,)

    def pending(self, state: int) -> bool:
        """Return the answer for a state that is no violation."""
        if state not in self._answers:
            self._answers[state] = self._answer(state)
        return self._answers[state]

    def _answer(self, state: int) -> bool:
        # Inclusion is transitive. Along a countdown, going by the state before is linear in all,
        # and comparing each state with the initial one would be quadratic.
        self._found_from = self._found_from or self._machine.reachable([self._machine.initial])
        before = self._found_from.get(state, state)
        if before != self._machine.initial and before in self._answers:
            known = self._answers[before]
            lenient, strict = (state, before) if known else (before, state)
            if not self._forbids_more(strict, lenient):
                return known
        return self._forbids_more(state, self._machine.initial)

    def _forbids_more(self, state: int, other: int) -> bool:
        """Return whether some trace violates from `state` and not from `other`."""
        if len(self._stricter) > _MOST_REMEMBERED:
            self._stricter = {}
        nodes, roots, stricter = self._machine.nodes, self._machine.roots, self._stricter
        queue = [(~state, ~other)]
        came_from: dict[Pair, Pair | None] = {queue[0]: None}
        for pair in queue:
            one, two = pair
            known = stricter.get(pair)
            if one == two or two in self._violations or known is False:
                continue
            if known or one in self._violations:
                on_path: Pair | None = pair
                while on_path is not None:
                    stricter[on_path] = True
                    on_path = came_from[on_path]
                return True
            both_leaves = one < 0 and two < 0
            onward = (
                [(roots[~one], roots[~two])] if both_leaves else split(nodes, one, nodes, two)[1:]
            )
            for following in onward:
                if following not in came_from:
                    came_from[following] = pair
                    queue.append(following)
        stricter.update(dict.fromkeys(queue, False))
        return False
