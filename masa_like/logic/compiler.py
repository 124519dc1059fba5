"""From the text of a formula to its minimal automaton."""

from functools import lru_cache, reduce

from masa_like.errors import FormulaError
from masa_like.logic._diagrams import FALSE, Diagrams
from masa_like.logic._minimise import minimal_machine
from masa_like.logic._past import WithPast
from masa_like.logic._progression import Progression
from masa_like.logic.limits import MOST_WORK, Work, check_labels
from masa_like.logic.machine import Machine
from masa_like.logic.parser import parse_ltl
from masa_like.logic.syntax import Formula, labels_of, rules_of


# Each copy of a vector environment asks for the same formula.
@lru_cache(maxsize=8)
def compile_text(
    text: str,
    finite: bool = False,
    may_be_empty: bool = False,
    apart: bool = False,
    most_work: int = MOST_WORK,
) -> Machine:
    """Compile a safety formula or, if `finite`, any formula over finite traces.

    With `apart`, the automaton reads the labels of a group of agents: see `Progression`.
    """
    formula = parse_ltl(text)
    labels = labels_of(formula)
    check_labels(len(labels))
    work = Work(most_work)
    progression = Progression(labels, work, finite, apart)
    # All are translated first, so that a rule outside the fragment is refused at once.
    demands = dict.fromkeys([progression.demand_of(rule) for rule in rules_of(formula)])
    machines = []
    for demand, pasts in demands:
        source = WithPast(progression, demand, pasts) if pasts else progression
        initial = source.initial if isinstance(source, WithPast) else demand
        can_end = source.can_end if finite else None
        machine = minimal_machine(labels, source.diagrams, initial, source.step, can_end)
        machines.append(_without_empty_trace(machine, work) if finite else machine)
    machines.sort(key=lambda machine: len(machine.roots))
    machine = reduce(lambda left, right: _product(left, right, work, finite), machines)
    if finite:
        machine = _without_empty_trace(machine, work)
    if not may_be_empty and machine.violations.issuperset(machine.targets(machine.initial)):
        raise FormulaError(
            "No trace satisfies the formula, so every episode would violate it at its reset. "
            "Look for rules that contradict each other."
        )
    return machine


def is_possible(guard: Formula) -> bool:
    """Return whether some state satisfies a formula without temporal operators."""
    check_labels(len(labels := labels_of(guard)))
    return Progression(labels, Work()).translate(guard, True) != FALSE


def _product(left: Machine, right: Machine, work: Work, finite: bool) -> Machine:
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

    def can_end(leaf: int) -> bool:
        one, other = pairs[~leaf]
        return leaf != FALSE and one not in left.unmet and other not in right.unmet

    diagrams = Diagrams(work)
    join = diagrams.pointwise(settle, (left.nodes, right.nodes))
    initial = join(~left.initial, ~right.initial)
    return minimal_machine(left.labels, diagrams, initial, step, can_end if finite else None)


def _without_empty_trace(machine: Machine, work: Work) -> Machine:
    """Drop a first state that differs from another only on the empty trace, which no episode is."""
    roots = machine.roots
    twins = [at for at, root in enumerate(roots) if at and root == roots[machine.initial]]
    if not twins or machine.initial in machine.reachable(twins) or twins[0] in machine.violations:
        return machine
    diagrams = Diagrams(work)
    # Each state moves up by one, as the first leaf is FALSE.
    copy = diagrams.copier(machine.nodes, lambda x: FALSE if ~x in machine.violations else x - 1)
    return minimal_machine(
        machine.labels,
        diagrams,
        ~twins[0] - 1,
        lambda leaf: FALSE if leaf == FALSE else copy(roots[~leaf - 1]),
        lambda leaf: leaf != FALSE and ~leaf - 1 not in machine.unmet,
    )
