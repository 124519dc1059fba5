"""Goals, the past and comparisons in the compiler, against the definitions."""

import operator
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from masa_like import DFA, FormulaError, compile_ltl
from masa_like.logic.compiler import compile_text
from tests.logic.semantics import LETTERS, any_formula, formulas, holds_finitely, text

labels = st.sampled_from(["a", "b", "a", "b", "true"])
SHORT = [list(trace) for length in (1, 2, 3) for trace in product(LETTERS, repeat=length)]
longer = st.lists(st.sampled_from(LETTERS), min_size=4, max_size=7)


def run(machine, trace, state=None):
    state = machine.initial if state is None else state
    for letter in trace:
        state = machine.successor(state, letter)
    return state


def accepts(machine, trace, state=None):
    return run(machine, trace, state) not in machine.unmet | machine.violations


@settings(max_examples=250)
@given(any_formula(labels), longer)
def test_a_finite_trace_is_accepted_exactly_if_the_formula_holds(formula, long_trace):
    machine = compile_text(text(formula), True, True)
    for trace in [*SHORT, long_trace]:
        assert accepts(machine, trace) == holds_finitely(formula, trace)


@settings(max_examples=100)
@given(any_formula(labels))
def test_a_finite_automaton_is_minimal_and_violated_once_nothing_can_satisfy_it(formula):
    machine = compile_text(text(formula), True, True)
    states = range(len(machine.roots))
    classes = [accepts(machine, [], state) for state in states]
    for _ in states:  # Moore's algorithm.
        rows = [(classes[s], *(classes[run(machine, [x], s)] for x in LETTERS)) for s in states]
        classes = [rows.index(row) for row in rows]
    assert len(set(classes)) == len(states)
    for state in states:
        hopeless = not any(accepts(machine, [], s) for s in machine.reachable([state]))
        assert hopeless == (state in machine.violations)


@pytest.mark.parametrize(
    ("formula", "states"),
    [("!lava U goal", 3), ("G !lava", 2), ("F goal", 2), ("F(key & F door) & G !lava", 4)],
)
def test_the_sizes_of_usual_goals(formula, states):
    assert len(compile_text(formula, True).roots) == states


@pytest.mark.parametrize("link", ["", "X"])
def test_a_sequence_of_eight_goals(link):
    formula = "!bad7 U goal7"
    for n in reversed(range(7)):
        formula = f"!bad{n} U (goal{n} & {link}({formula}))"
    machine, tour = compile_text(formula, True), [{f"goal{n}"} for n in range(8)]
    assert accepts(machine, tour)
    assert not accepts(machine, tour[:-1])
    assert run(machine, [*tour[:3], {"bad0", "bad1", "bad2", "bad3"}]) in machine.violations


bounded_with_past = formulas(
    labels,
    ["!", "X", "previous", "once", "historically"],
    ["&", "|", "<->", "since"],
    ["F", "once", "historically"],
    ["since"],
)


def ahead(formula):
    """Return a bound on how many steps ahead a formula looks."""
    if isinstance(formula, str) or isinstance(formula[0], int):
        return 0
    own = {"X": 1, "F": formula[-1][-1]}.get(formula[0], 0)
    return own + max(map(ahead, formula[1:]))


@settings(max_examples=200)
@given(bounded_with_past, longer, st.lists(st.sampled_from(LETTERS), min_size=12, max_size=12))
def test_the_past_in_a_safety_formula(formula, start, rest):
    # Judged at a window of steps, the formula is decided well before the trace ends.
    rule, trace = ("G", formula, (0, 3)), (start + rest * ahead(formula))
    try:
        passes = compile_ltl(text(rule)).first_violation(trace) is None
    except FormulaError as error:
        if "No trace satisfies" not in str(error):
            raise
        passes = False
    assert passes == holds_finitely(rule, trace)


def test_a_window_into_the_past_takes_one_state_for_each_step():
    dfa = compile_ltl("G(door -> once[0:500] key)")
    assert len(dfa.states) == 502
    assert dfa.first_violation([{"key"}, *[{"door"}] * 600]) == 501


SIGNS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    "==": operator.eq,
    "!=": operator.ne,
}
ATOMS = {f"v {sign} {limit}": (test, limit) for sign, test in SIGNS.items() for limit in (1, 2)}
VALUES = [
    frozenset(atom for atom, (test, limit) in ATOMS.items() if test(value, limit))
    for value in (0.5, 1, 1.5, 2, 2.5)
]


@settings(max_examples=100)
@given(formulas(st.sampled_from(list(ATOMS)), ["!"], ["&", "|", "<->"], max_leaves=6))
def test_the_compiler_knows_which_comparisons_can_hold_together(guard):
    truths = [holds_finitely(guard, [letter]) for letter in VALUES]
    dfa = compile_ltl(f"G(a -> X({text(guard)}))")
    assert dfa.first_violation([{"a"}]) == (None if any(truths) else 0)
    assert (len(dfa.states) == 1) == all(truths)
    for letter, truth in zip(VALUES, truths, strict=True):
        assert (dfa.first_violation([{"a"}, letter]) is None) == truth


@pytest.mark.parametrize("never", ["v < 3 & v > 5", "3 > v & v >= 1 + 2", "x < y & y <= x"])
def test_an_impossible_demand_is_violated_when_it_is_made(never):
    assert compile_ltl(f"G(a -> X({never}))").first_violation([set(), {"a"}]) == 1


def test_guards_that_exclude_each_other_do_not_overlap():
    dfa = DFA(["start", "slow", "fast"], "start", ["fast"])
    dfa.add_edge("start", "slow", "v < 3")
    dfa.add_edge("start", "fast", "v > 5")
    assert dfa.transition("start", {"v > 5"}) == "fast"
    assert ("start", "slow", "(v < 3)") in dfa.edges()
