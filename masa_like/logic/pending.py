"""Which states of an automaton have an open obligation."""

from collections import deque
from functools import cached_property

from masa_like.logic._diagrams import split
from masa_like.logic.machine import Machine

Pair = tuple[int, int]
_MOST_REMEMBERED = 500_000
_LONG = 32


def unmet_states(machine: Machine, finite: Machine) -> frozenset[int]:
    """Return the states that some trace reaches which `finite` does not accept as a whole."""
    failing, found = finite.unmet | finite.violations, set()
    queue = [(machine.roots[machine.initial], finite.roots[finite.initial])]
    seen = set(queue)
    for one, two in queue:
        if one >= 0 or two >= 0:
            following = split(machine.nodes, one, finite.nodes, two)[1:]
        else:
            following = ((machine.roots[~one], finite.roots[~two]),) * 2
            if ~two in failing:
                found.add(~one)
        queue += set(following) - seen
        seen.update(following)
    return frozenset(found)


class Obligations:
    """Tells whether a state forbids a continuation that the initial state allows.

    That is a question of language inclusion. It is answered on demand, by a search over pairs of
    diagrams, and each search leaves its findings to the next.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._violations = {~state for state in machine.violations}
        self._answers = {machine.initial: False}
        self._stricter: dict[Pair, bool] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return Obligations, (self._machine,)

    def pending(self, state: int) -> bool:
        """Return the answer for a state that is no violation."""
        if state not in self._answers:
            self._answers[state] = self._answer(state)
        return self._answers[state]

    def _answer(self, state: int) -> bool:
        before = self._deep_states.get(state)
        # Inclusion is transitive. Along a countdown, going by the state before is linear in all,
        # and comparing each state with the initial one would be quadratic.
        if before is not None and before in self._answers:
            known = self._answers[before]
            lenient, strict = (state, before) if known else (before, state)
            if not self._forbids_more(strict, lenient):
                return known
        return self._forbids_more(state, self._machine.initial)

    @cached_property
    def _deep_states(self) -> dict[int, int]:
        """Maps each state that only a long trace reaches to the state before it."""
        found_from = self._machine.reachable([self._machine.initial])
        depths: dict[int, int] = {}
        for state, before in found_from.items():
            depths[state] = depths.get(before, -1) + 1
        return {state: before for state, before in found_from.items() if depths[state] > _LONG}

    def _forbids_more(self, state: int, other: int) -> bool:
        """Return whether some trace violates from `state` and not from `other`."""
        if len(self._stricter) > _MOST_REMEMBERED:
            self._stricter = {}
        nodes, roots, stricter = self._machine.nodes, self._machine.roots, self._stricter
        queue = deque([(~state, ~other)])
        came_from: dict[Pair, Pair | None] = {queue[0]: None}
        while queue:
            one, two = pair = queue.popleft()
            known = stricter.get(pair)
            if one == two or two in self._violations or known is False:
                continue
            if known or one in self._violations:
                on_path: Pair | None = pair
                while on_path is not None:
                    stricter[on_path] = True
                    on_path = came_from[on_path]
                return True
            if one < 0 and two < 0:
                absent = present = roots[~one], roots[~two]
            else:
                _, absent, present = split(nodes, one, nodes, two)
            # Traces with few labels go first: doing nothing misses most deadlines.
            if absent not in came_from:
                came_from[absent] = pair
                queue.appendleft(absent)
            if present not in came_from:
                came_from[present] = pair
                queue.append(present)
        stricter.update(dict.fromkeys(came_from, False))
        return False
