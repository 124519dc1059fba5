"""When a formula starts, if some of its labels have no value in the first states.

A formula waits for its values. But a conjunct that has all of its own must not lose a deadline
to another's wait. The formula then runs with each missing label at its best, which asks nothing
of a conjunct that holds at every step, and does not look back at those labels.
"""

from collections.abc import Mapping
from functools import cached_property

from masa_like.labels import Labels
from masa_like.logic.program import Program
from masa_like.logic.syntax import (
    Formula,
    Neg,
    Since,
    Truth,
    Until,
    is_temporal,
    labels_of,
    rules_of,
    signs,
    walk,
)


class Starts:
    """Answers for a formula, given the labels that are `unknown` in a state."""

    def __init__(self, formula: Formula) -> None:
        self._parts = [(frozenset(labels_of(rule)), rule) for rule in rules_of(formula)]
        self._answers: dict[Labels, tuple[bool, bool]] = {}

    def runs(self, unknown: Labels) -> bool:
        """Return whether the formula reads this state, and does not wait."""
        return self._answer(unknown)[0]

    def loses(self, unknown: Labels) -> bool:
        """Return whether the formula waits, though that could hide a conjunct's failure."""
        return self._answer(unknown)[1]

    def latest(self, starts: Mapping[str, int]) -> tuple[int, int]:
        """Return the start and the deadline of the conjunct that is last able to fail."""
        begins = (max(map(starts.__getitem__, labels), default=0) for labels, _ in self._parts)
        return max(zip(begins, self._deadlines, strict=True), key=sum)

    @cached_property
    def _deadlines(self) -> list[int]:
        return [Program(rule).latest_deadline() for _, rule in self._parts]

    def _answer(self, unknown: Labels) -> tuple[bool, bool]:
        if unknown not in self._answers:
            late = [rule for labels, rule in self._parts if labels & unknown]
            urgent = [x for own, x in self._parts if not (own & unknown or _is_invariant(x))]
            runs = not late or (bool(urgent) and all(_can_run(rule, unknown) for rule in late))
            self._answers[unknown] = runs, not (runs or all(map(_is_goal, urgent)))
        return self._answers[unknown]


def _sought(rule: Formula) -> Formula | None:
    """Return `a` of `F a`, or None for any other formula."""
    match rule:
        case Until(Truth(), goal, 0, None):
            return goal
    return None


def _forbidden(rule: Formula) -> Formula | None:
    return _sought(rule.operand) if isinstance(rule, Neg) else None


def _is_invariant(rule: Formula) -> bool:
    """A state that breaks one counts during a wait too."""
    return (bad := _forbidden(rule)) is not None and not is_temporal(bad)


def _is_goal(rule: Formula) -> bool:
    """A wait can only miss the state that meets one."""
    return _sought(rule) is not None and not any(isinstance(x, Since) for x in walk(rule))


def _can_run(rule: Formula, unknown: Labels) -> bool:
    if _is_invariant(rule):
        return True
    own = signs(rule)
    has_best = not any((x, True) in own and (x, False) in own for x in unknown)
    recalled = (x for node in walk(rule) if isinstance(node, Since) for x in labels_of(node))
    return _forbidden(rule) is not None and has_best and unknown.isdisjoint(recalled)
