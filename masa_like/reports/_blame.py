"""Which part of a formula a trace breaks, and the facts that break it."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from masa_like._arrays import Flags, Indices
from masa_like.labels import Labels
from masa_like.logic.syntax import (
    And,
    Atom,
    Formula,
    Iff,
    Implies,
    Neg,
    Or,
    Since,
    Until,
    negate,
    walk,
)

Sequel = Literal["any", "none", "same"]
"""What follows the last state: anything, nothing, or that state for ever."""
_MOST_REPEATS = 100_000


class Fact(NamedTuple):
    """`formula` had this truth at every step from `first` to `last`.

    Attributes:
        triggers: Whether it is the premise of an implication, and so started an obligation.
    """

    formula: Formula
    truth: bool
    first: int
    last: int
    triggers: bool = False


class Blame:
    """Evaluates formulas at every step of a trace. One more entry stands for all later steps."""

    def __init__(self, root: Formula, states: Sequence[Labels], sequel: Sequel) -> None:
        windows = (x.last or x.first for x in walk(root) if isinstance(x, Until | Since))
        repeats = min(sum(windows), _MOST_REPEATS) if sequel == "same" else 0
        self._states, self._sequel = [*states, *[states[-1]] * repeats], sequel
        self._end = len(self._states)
        self._known: dict[tuple[Formula, bool], Flags] = {}

    def is_sure(self, node: Formula, step: int, truth: bool) -> bool:
        """Return whether a formula has this truth at a step, whatever is still unknown."""
        return bool(self._truths(node, hopeful=not truth)[min(step, self._end)] == truth)

    def facts(self, node: Formula, step: int, truth: bool) -> Iterator[Fact]:
        """Yield why a formula is sure to have this truth at a step."""
        match node:
            case Atom():
                yield Fact(node, truth, step, step)
            case Neg(operand):
                yield from self.facts(operand, step, not truth)
            case Implies(left, right) if not truth:
                yield from (x._replace(triggers=True) for x in self.facts(left, step, True))
                yield from self.facts(right, step, False)
            case Implies(left, right):
                yield from self.facts(Or(negate(left), right), step, True)
            case And(operands) | Or(operands):
                causes = [each for each in operands if self.is_sure(each, step, truth)]
                for each in causes if truth == isinstance(node, And) else causes[:1]:
                    yield from self.facts(each, step, truth)
            case Iff():
                for each in node.children:
                    yield from self.facts(each, step, self.is_sure(each, step, True))
            case Until() | Since():
                yield from self._window_facts(node, step, truth)

    def _window_facts(self, node: Until | Since, step: int, truth: bool) -> Iterator[Fact]:
        way, edge = (1, self._end) if isinstance(node, Until) else (-1, 0)
        near = step + way * node.first
        far = edge if node.last is None else step + way * node.last
        if truth:
            steps = range(near, far + way, way)
            found = next((at for at in steps if self.is_sure(node.right, at, True)), near)
            yield from self.facts(node.right, found, True)
            return
        steps = range(step, min(max(far, 0), self._end), way)
        broke = next((at for at in steps if self.is_sure(node.left, at, False)), None)
        if broke is not None:
            far = broke
            yield from self.facts(node.left, broke, False)
        if near == far and 0 <= near < self._end and self.is_sure(node.right, near, False):
            yield from self.facts(node.right, near, False)
        elif near < 0:  # The window lies before the first state.
            yield Fact(node, False, step, step)
        elif way * (far - near) >= 0:
            yield Fact(node.right, False, max(min(near, far), 0), max(near, far))

    def _truths(self, node: Formula, hopeful: bool) -> Flags:
        """If `hopeful`, what is still unknown counts in the formula's favour, else against it."""
        if (key := (node, hopeful)) not in self._known:
            self._known[key] = self._evaluated(node, hopeful)
        return self._known[key]

    def _evaluated(self, node: Formula, hopeful: bool) -> Flags:
        match node:
            case Atom(label):
                given = [label in labels for labels in self._states]
                return np.array([*given, given[-1] if self._sequel == "same" else hopeful])
            case Neg(operand):
                return ~self._truths(operand, not hopeful)
            case And(operands) | Or(operands):
                join = np.logical_and if isinstance(node, And) else np.logical_or
                return np.asarray(join.reduce([self._truths(each, hopeful) for each in operands]))
            case Implies(left, right):
                return self._truths(Or(negate(left), right), hopeful)
            case Iff(left, right):
                return self._truths(And(Implies(left, right), Implies(right, left)), hopeful)
            case Until(left, right):
                goal = self._truths(right, hopeful).copy()
                goal[-1] &= self._sequel != "none"
                return _until(self._truths(left, hopeful), goal, node)
            case Since(left, right):
                # The same backwards, where nothing comes before the first state.
                past = (np.append(self._truths(x, hopeful)[::-1], False) for x in (left, right))
                truths = _until(next(past), next(past), node)[-2::-1].copy()
                truths[-1] = hopeful if self._sequel == "any" else truths[-1]
                return truths
        return np.ones(self._end + 1, np.bool_)


def _until(guard: Flags, goal: Flags, node: Until | Since) -> Flags:
    steps, end = np.arange(len(goal)), len(goal) - 1
    never = np.iinfo(np.int64).max

    def next_where(flags: Flags, start: Indices) -> Indices:
        found = np.minimum.accumulate(np.where(flags, steps, never)[::-1])[::-1]
        return np.maximum(found[np.minimum(start, end)], start)

    reached = next_where(goal, steps + node.first)
    in_time = reached < never if node.last is None else reached <= steps + node.last
    return in_time & (reached <= next_where(~guard, steps))
