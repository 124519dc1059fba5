"""What a formula still demands after one step (Bacchus and Kabanza, 2000).

A *demand* is a disjunction of *clauses*, and a clause is a conjunction of *obligations*. Each
obligation is an until, or its dual, with the steps of its window as the bits of an int. Working
on those bits is what keeps deadlines from multiplying: the nearer one absorbs the later.
"""

from functools import reduce

from masa_like.errors import FormulaError
from masa_like.logic._diagrams import FALSE, TRUE, Diagrams, Operation, settle_and, settle_or
from masa_like.logic.limits import Work, check_states
from masa_like.logic.syntax import And, Atom, Formula, Iff, Implies, Neg, Or, Truth, Until

Kind = tuple[bool, int, int]
"""Whether one step of the window will do (until) or all must (release); then the two sides."""

Obligation = tuple[Kind, int]
Clause = frozenset[Obligation]
Demand = frozenset[Clause]


class Progression:
    """Builds the diagrams from a step's labels to the demand on the rest of the trace."""

    def __init__(self, labels: tuple[str, ...], work: Work) -> None:
        self.diagrams = Diagrams(work)
        self._levels = {label: level for level, label in enumerate(labels)}
        self._demands: list[Demand] = [frozenset(), frozenset({frozenset()})]
        self._leaves = dict(zip(self._demands, (FALSE, TRUE), strict=True))
        self._translated: dict[tuple[int, bool], int] = {}
        self._and = self.diagrams.pointwise(self._settle_and)
        self._or = self.diagrams.pointwise(self._settle_or)

    def demand_of(self, formula: Formula) -> int:
        """Return the leaf that stands for the whole formula."""
        self._translated.clear()
        return self._owe((False, FALSE, self.translate(formula, True)), 1)

    def step(self, leaf: int) -> int:
        """Return the diagram that takes a demand one step on."""
        result = FALSE
        for clause in self._demands[~leaf]:
            self.diagrams.work.spend(len(clause))
            steps = (self._step_obligation(*obligation) for obligation in sorted(clause))
            result = self._or(result, reduce(self._and, steps, TRUE))
        return result

    def translate(self, formula: Formula, wanted: bool) -> int:
        """Return the diagram of the first step of a trace on which `formula` is `wanted`."""
        key = id(formula), wanted
        if key not in self._translated:
            self._translated[key] = self._translate_anew(formula, wanted)
        return self._translated[key]

    def _translate_anew(self, formula: Formula, wanted: bool) -> int:
        both, either = (self._and, self._or) if wanted else (self._or, self._and)
        yes, no = (TRUE, FALSE) if wanted else (FALSE, TRUE)
        match formula:
            case Truth():
                return yes
            case Atom(label):
                return self.diagrams.node(self._levels[label], no, yes)
            case Neg(operand):
                return self.translate(operand, not wanted)
            case And(operands):
                return self._fold(both, operands, wanted)
            case Or(operands):
                return self._fold(either, operands, wanted)
            case Implies(left, right):
                return either(self.translate(left, not wanted), self.translate(right, wanted))
            case Iff(left, right):
                return self._or(
                    self._and(self.translate(left, True), self.translate(right, wanted)),
                    self._and(self.translate(left, False), self.translate(right, not wanted)),
                )
            case Until():
                return self._translate_until(formula, wanted)
        raise FormulaError("A formula with P is for the pctl constraint or model_check.")

    def _fold(self, operation: Operation, operands: tuple[Formula, ...], wanted: bool) -> int:
        return reduce(operation, [self.translate(each, wanted) for each in reversed(operands)])

    def _translate_until(self, until: Until, wanted: bool) -> int:
        if wanted and until.last is None:
            raise FormulaError(_NOT_SAFETY)
        check_states(until.first if until.last is None else until.last)
        # A negative int has all its higher bits set: a window without an end.
        window = (0 if until.last is None else 2 << until.last) - (1 << until.first)
        left, right = self.translate(until.left, wanted), self.translate(until.right, wanted)
        if wanted and left == TRUE and until.first == until.last:
            # X is its own dual, and in this form the windows of one clause merge.
            return self._step_obligation((False, FALSE, right), window)
        return self._step_obligation((wanted, left, right), window)

    def _step_obligation(self, kind: Kind, window: int) -> int:
        one_will_do, left, right = kind
        both, either = (self._and, self._or) if one_will_do else (self._or, self._and)
        expired = FALSE if one_will_do else TRUE
        later = both(left, self._owe(kind, window >> 1) if window >> 1 else expired)
        return either(right, later) if window & 1 else later

    def _owe(self, kind: Kind, window: int) -> int:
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
        return self._weakest({*self._demands[~left], *self._demands[~right]})

    def _weakest(self, clauses: set[Clause]) -> int:
        """Return the leaf of a disjunction, without the clauses that imply another."""
        self.diagrams.work.spend((len(clauses) - 1) * sum(map(len, clauses)) // 2)
        kept = (c for c in clauses if not any(c is not o and _implies(c, o) for o in clauses))
        return self._leaf(frozenset(kept))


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


_NOT_SAFETY = (
    "The formula is not a safety formula: it has an F or U without an end (or a negated G, W or "
    "R), which no finite episode can violate. A G to the left of -> is negated: write G(a -> b), "
    "not G a -> b. For a deadline, give a bound, as in F[0:100] goal; an episode that ends sooner "
    "satisfies it. To demand that a goal is reached, use the reach_avoid constraint. Write W for "
    "an until that may wait for ever."
)
