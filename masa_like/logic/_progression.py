"""What a formula still demands after one step (Bacchus and Kabanza, 2000).

A *demand* is a disjunction of *clauses*, and a clause is a conjunction of *obligations*. Each
obligation is an until, or its dual, with the steps of its window as the bits of an int. Working
on those bits is what keeps deadlines from multiplying: the nearer one absorbs the later.
"""

import math
from functools import reduce
from typing import NamedTuple

from masa_like.errors import FormulaError
from masa_like.logic._diagrams import FALSE, TRUE, Diagrams, Operation, settle_and, settle_or
from masa_like.logic.expressions import related
from masa_like.logic.limits import ENDLESS, Work, check_states
from masa_like.logic.syntax import And, Atom, Formula, Iff, Implies, Neg, Or, Since, Truth, Until

Kind = tuple[bool, int, int]
"""Whether one step of the window will do (until) or all must (release); then the two sides."""

Obligation = tuple[Kind, int]
Clause = frozenset[Obligation]
Demand = frozenset[Clause]


class Past(NamedTuple):
    """A since, or its dual. Diagrams test its value as a variable with a negative level."""

    level: int
    wanted: bool
    left: int
    right: int
    window: int


class Progression:
    """Builds the diagrams from a step's labels to the demand on the rest of the trace.

    Args:
        labels: What the levels of the diagrams stand for.
        work: The budget.
        finite: Whether traces end. An open until has then failed, and an open release has held.
        apart: Whether no comparison says anything of another, as in a group of agents.
    """

    def __init__(
        self,
        labels: tuple[str, ...],
        work: Work,
        finite: bool = False,
        apart: bool = False,
    ) -> None:
        self.diagrams, self._finite = Diagrams(work), finite
        groups = related([*map(str, labels)] if apart else labels)
        self._related = {
            labels[level]: (levels[: at + 1], rows)
            for levels, rows in groups
            for at, level in enumerate(levels)
        }
        self._past_levels: dict[tuple[bool, int, int, int], int] = {}
        self._endless: dict[tuple[bool, int], Obligation] = {}
        self._pasts: dict[Past, None] = {}
        self._demands: list[Demand] = [frozenset(), frozenset({frozenset()})]
        self._leaves = dict(zip(self._demands, (FALSE, TRUE), strict=True))
        self._translated: dict[tuple[int, bool], int] = {}
        self.both = self.diagrams.pointwise(self._settle_and)
        self.either = self.diagrams.pointwise(self._settle_or)

    def operations(self, wanted: bool) -> tuple[Operation, Operation]:
        """Return "and" and "or", which change places under a negation."""
        return (self.both, self.either) if wanted else (self.either, self.both)

    def demand_of(self, formula: Formula) -> tuple[int, tuple[Past, ...]]:
        """Return the leaf that stands for the whole formula, and its past operators."""
        self._translated.clear()
        self._pasts.clear()
        return self._owe((False, FALSE, self.translate(formula, True)), 1), tuple(self._pasts)

    def can_end(self, leaf: int) -> bool:
        """Return whether a finite trace may end with this demand open."""
        return any(not any(kind[0] for kind, _ in clause) for clause in self._demands[~leaf])

    def step(self, leaf: int) -> int:
        """Return the diagram that takes a demand one step on."""
        each = []
        for clause in self._demands[~leaf]:
            self.diagrams.work.spend(len(clause))
            steps = (self._step_obligation(*obligation) for obligation in sorted(clause))
            each.append(reduce(self.both, steps, TRUE))
        # In one order, and from the bottom up, so that demands share the work on common clauses.
        nodes = self.diagrams.nodes
        each.sort(key=lambda top: (nodes[top][0] if top >= 0 else math.inf, top), reverse=True)
        return reduce(self.either, each, FALSE)

    def translate(self, formula: Formula, wanted: bool) -> int:
        """Return the diagram of the first step of a trace on which `formula` is `wanted`."""
        key = id(formula), wanted
        if key not in self._translated:
            self._translated[key] = self._translate_anew(formula, wanted)
        return self._translated[key]

    def _translate_anew(self, formula: Formula, wanted: bool) -> int:
        both, either = self.operations(wanted)
        yes, no = (TRUE, FALSE) if wanted else (FALSE, TRUE)
        match formula:
            case Truth():
                return yes
            case Atom(label):
                return self._test(*self._related[label], 0, no, yes)
            case Neg(operand):
                return self.translate(operand, not wanted)
            case And(operands):
                return self._fold(both, operands, wanted)
            case Or(operands):
                return self._fold(either, operands, wanted)
            case Implies(left, right):
                return either(self.translate(left, not wanted), self.translate(right, wanted))
            case Iff(left, right):
                return self.either(
                    self.both(self.translate(left, True), self.translate(right, wanted)),
                    self.both(self.translate(left, False), self.translate(right, not wanted)),
                )
            case Until():
                return self._translate_until(formula, wanted)
            case Since(left, right):
                sides = self.translate(left, wanted), self.translate(right, wanted)
                key = wanted, *sides, _window(formula)
                level = self._past_levels.setdefault(key, ~len(self._past_levels))
                self._pasts[Past(level, *key)] = None
                return self.diagrams.node(level, FALSE, TRUE)
        raise FormulaError("A formula with P is for the pctl constraint or model_check.")

    def _test(
        self, levels: list[int], rows: list[tuple[bool, ...]], at: int, no: int, yes: int
    ) -> int:
        """Return the diagram of the last of some related labels, given their possible truths.

        It skips each label that those before it decide. So a set of labels that cannot occur,
        such as v < 3 with v > 5, is read as one that can, and leads nowhere new.
        """
        if len({row[len(levels) - 1] for row in rows}) == 1:
            return yes if rows[0][len(levels) - 1] else no
        sides = ([row for row in rows if row[at] == truth] for truth in (False, True))
        branches = [self._test(levels, side, at + 1, no, yes) for side in sides if side]
        return self.diagrams.node(levels[at], branches[0], branches[-1])

    def _fold(self, operation: Operation, operands: tuple[Formula, ...], wanted: bool) -> int:
        return reduce(operation, [self.translate(each, wanted) for each in reversed(operands)])

    def _translate_until(self, until: Until, wanted: bool) -> int:
        if wanted and until.last is None and not self._finite:
            raise FormulaError(ENDLESS)
        window = _window(until)
        left, right = self.translate(until.left, wanted), self.translate(until.right, wanted)
        if wanted and left == TRUE and until.first == until.last and not self._finite:
            # X is its own dual, and in this form the windows of one clause merge.
            return self._step_obligation((False, FALSE, right), window)
        first_step = self._step_obligation((wanted, left, right), window)
        if until.last is None:
            self._endless[wanted, first_step] = (wanted, left, right), window
        return first_step

    def _step_obligation(self, kind: Kind, window: int) -> int:
        one_will_do, left, right = kind
        both, either = self.operations(one_will_do)
        expired = FALSE if one_will_do else TRUE
        later = both(left, self._owe(kind, window >> 1) if window >> 1 else expired)
        return either(right, later) if window & 1 else later

    def _owe(self, kind: Kind, window: int) -> int:
        if window == 1 and self._finite:
            # X(a U b) owes what a U b itself owes later on. Two names would double the states.
            kind, window = self._endless.get((kind[0], kind[2]), (kind, window))
        return self._leaf(frozenset({frozenset({(kind, window)})}))

    def _leaf(self, demand: Demand) -> int:
        leaf = self._leaves.setdefault(demand, ~len(self._demands))
        if ~leaf == len(self._demands):
            self._demands.append(demand)
            # Wide windows take memory, and time to hash.
            bits = sum(window.bit_length() for clause in demand for _, window in clause)
            self.diagrams.work.spend(4 + bits // 1024)
        return leaf

    def _settle_and(self, left: int, right: int) -> int | None:
        settled = settle_and(left, right)
        if settled is not None or left >= 0 or right >= 0:
            return settled
        clauses = set()
        for one in self._demands[~left]:
            for other in self._demands[~right]:
                self.diagrams.work.spend(2 + len(one) * len(other) // 4)
                clauses.add(_conjoin(one, other))
        return self._weakest(clauses)

    def _settle_or(self, left: int, right: int) -> int | None:
        settled = settle_or(left, right)
        if settled is not None or left >= 0 or right >= 0:
            return settled
        # Within one demand, no clause implies another.
        one, other = self._demands[~left], self._demands[~right]
        mine, theirs = one - other, other - one
        self.diagrams.work.spend(
            (len(theirs) * sum(map(len, mine)) + len(mine) * sum(map(len, theirs))) // 2
        )
        mine = frozenset(c for c in mine if not any(_implies(c, o) for o in theirs))
        theirs = frozenset(c for c in theirs if not any(_implies(c, o) for o in mine))
        return self._leaf(one & other | mine | theirs)

    def _weakest(self, clauses: set[Clause]) -> int:
        """Return the leaf of a disjunction, without the clauses that imply another."""
        self.diagrams.work.spend((len(clauses) - 1) * sum(map(len, clauses)) // 2)
        kept = (c for c in clauses if not any(c is not o and _implies(c, o) for o in clauses))
        return self._leaf(frozenset(kept))


def _window(node: Until | Since) -> int:
    check_states(node.first if node.last is None else node.last)
    # A negative int has all its higher bits set: a window without an end.
    return (0 if node.last is None else 2 << node.last) - (1 << node.first)


def _conjoin(one: Clause, other: Clause) -> Clause:
    windows: dict[Kind, list[int]] = {}
    for kind, window in one | other:
        windows.setdefault(kind, []).append(window)
    clause = []
    for kind, group in windows.items():
        if kind[0]:
            clause += [(kind, w) for w in group if not any(v != w and v & w == v for v in group)]
        else:
            clause.append((kind, group[0] | group[-1]))  # Each side has at most one.
    return frozenset(clause)


def _implies(stronger: Clause, weaker: Clause) -> bool:
    for kind, window in weaker - stronger:
        for own_kind, own in stronger:
            if own_kind == kind and own & window == (own if kind[0] else window):
                break
        else:
            return False
    return True
