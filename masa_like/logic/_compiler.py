"""From the text of a safety formula to its minimal automaton."""

from collections.abc import Iterator
from functools import lru_cache, reduce

from masa_like.errors import FormulaError
from masa_like.logic._diagrams import FALSE, Diagrams
from masa_like.logic._machine import Machine
from masa_like.logic._minimise import minimal_machine
from masa_like.logic._progression import Progression
from masa_like.logic.limits import Work, check_labels
from masa_like.logic.parser import parse_ltl
from masa_like.logic.syntax import And, Formula, Neg, Or, Truth, Until, labels_of, negate


# Each copy of a vector environment asks for the same formula.
@lru_cache(maxsize=8)
def compile_text(text: str) -> Machine:
    formula = parse_ltl(text)
    labels = labels_of(formula)
    check_labels(len(labels))
    work = Work()
    progression = Progression(labels, work)
    # All are translated first, so that a rule outside the fragment is refused at once.
    demands = dict.fromkeys([progression.demand_of(rule) for rule in _rules(formula)])
    machines = [
        minimal_machine(labels, progression.diagrams, demand, progression.step)
        for demand in demands
    ]
    machines.sort(key=lambda machine: len(machine.roots))
    machine = reduce(lambda left, right: _product(left, right, work), machines)
    if machine.initial in machine.violations:
        raise FormulaError(
            "No trace satisfies the formula, so every episode would violate it at its reset. "
            "Look for rules that contradict each other."
        )
    return machine


def _rules(formula: Formula) -> Iterator[Formula]:
    """Yield formulas whose conjunction is `formula`. Each is cheaper to compile alone."""
    match formula:
        case And(operands):
            for operand in operands:
                yield from _rules(operand)
        case Neg(Or(operands)):
            for operand in operands:
                yield from _rules(negate(operand))
        case Neg(Until(Truth(), forbidden, first, last)):
            for rule in _rules(negate(forbidden)):
                yield Neg(Until(Truth(), negate(rule), first, last))
        case _:
            yield formula


def _product(left: Machine, right: Machine, work: Work) -> Machine:
    """Return the minimal automaton that is violated when either is."""
    pairs = [(-1, -1)]  # Holds the place of FALSE.
    left_violations, right_violations = ({~state for state in m.violations} for m in (left, right))

    def settle(one: int, other: int) -> int | None:
        if one in left_violations or other in right_violations:
            return FALSE
        if one >= 0 or other >= 0:
            return None
        pairs.append((~one, ~other))  # `pointwise` asks once for each pair.
        return ~(len(pairs) - 1)

    def step(leaf: int) -> int:
        one, other = pairs[~leaf]
        return FALSE if leaf == FALSE else join(left.roots[one], right.roots[other])

    diagrams = Diagrams(work)
    join = diagrams.pointwise(settle, (left.nodes, right.nodes))
    return minimal_machine(left.labels, diagrams, join(~left.initial, ~right.initial), step)
