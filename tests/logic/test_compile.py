from itertools import product

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from masa_like import FormulaError, LimitError, compile_ltl
from tests.logic.semantics import LETTERS, bounded, holds, reach, safety, text, traces
from tests.reference import cases

loops = st.lists(st.sampled_from(LETTERS), min_size=1, max_size=3)


def compiled(formula):
    """Return the automaton, or None if the formula is refused as unsatisfiable."""
    try:
        return compile_ltl(text(formula))
    except FormulaError as error:
        if "No trace satisfies" not in str(error):
            raise
        return None


def state_after(dfa, trace):
    state = dfa.initial
    for labels in trace:
        state = dfa.transition(state, labels)
    return state


@pytest.mark.parametrize("case", cases("ltl_cases"), ids=lambda case: case["formula"])
def test_the_reference_cases(case):
    dfa = compile_ltl(case["formula"])
    assert len(dfa.states) == case["states"]
    for trace in case["traces"]:
        assert dfa.first_violation(map(set, trace["labels"])) == trace["violated_at"]


@settings(max_examples=200)
@given(bounded, traces)
def test_a_violation_is_the_first_step_that_no_continuation_mends(formula, trace):
    assume(reach(formula) <= 4)

    def hopeless(prefix):
        rests = product(LETTERS, repeat=max(reach(formula) + 1 - len(prefix), 0))
        return not any(holds(formula, [*prefix, *rest], [set()]) for rest in rests)

    dfa = compiled(formula)
    assert (dfa is None) == hopeless([])
    if dfa is not None:
        expected = next((at for at in range(len(trace)) if hopeless(trace[: at + 1])), None)
        assert dfa.first_violation(trace) == expected


@settings(max_examples=300)
@given(safety, traces, loops)
def test_an_endless_trace_is_violated_exactly_if_the_formula_fails(formula, stem, loop):
    dfa = compiled(formula)
    passes = dfa is not None and dfa.first_violation(stem + loop * len(dfa.states)) is None
    assert passes == holds(formula, stem, loop)


@settings(max_examples=200)
@given(safety, traces)
def test_a_trace_that_is_not_violated_yet_has_a_satisfying_continuation(formula, trace):
    dfa = compiled(formula)
    assume(dfa is not None and dfa.first_violation(trace) is None)
    visited, word = [state_after(dfa, trace)], []
    while visited[-1] not in visited[:-1]:
        safe = [s for s in LETTERS if dfa.transition(visited[-1], s) not in dfa.accepting]
        word.append(safe[0])
        visited.append(dfa.transition(visited[-1], safe[0]))
    turn = visited.index(visited[-1])
    assert holds(formula, trace + word[:turn], word[turn:])


@settings(max_examples=200)
@given(safety)
def test_no_two_states_are_equivalent(formula):
    dfa = compiled(formula)
    assume(dfa is not None and len(dfa.states) < 40)
    moves = {state: [dfa.transition(state, s) for s in LETTERS] for state in dfa.states}
    classes = {state: state in dfa.accepting for state in dfa.states}
    for _ in dfa.states:
        looks = {q: (classes[q], *(classes[target] for target in moves[q])) for q in dfa.states}
        classes = {q: list(looks.values()).index(look) for q, look in looks.items()}
    assert len(set(classes.values())) == len(dfa.states)


def test_a_long_deadline_has_a_state_for_each_step_left():
    dfa = compile_ltl("G(a -> F[1:200] b)")
    assert len(dfa.states) == 202
    assert dfa.first_violation([{"a"}] * 300) == 200
    assert dfa.first_violation([{"a"}] * 200 + [{"b"}] + [set()] * 300) is None


def test_an_exact_delay_remembers_every_step():
    assert len(compile_ltl("G(a -> X[12] b)").states) == 4097


def test_simple_rules_over_twelve_labels():
    dfa = compile_ltl(" & ".join(f"G(a{i} -> X b{i})" for i in range(6)))
    assert len(dfa.states) == 2**6 + 1
    assert dfa.first_violation([{"a1", "a5"}, {"b1", "b5", "a2"}, {"b1"}]) == 2


@pytest.mark.parametrize("formula", ["F goal", "a U b", "G F a", "!G a", "G(a -> F b)", "!(a W b)"])
def test_a_formula_outside_the_safety_fragment_gets_a_pointer(formula):
    with pytest.raises(FormulaError, match=r"(?s)ltlf.*F\[0:100\]"):
        compile_ltl(formula)


@pytest.mark.parametrize("formula", ["false", "G a & X !a", "G(a -> X a) & a & F[1:9] !a"])
def test_a_formula_that_no_trace_satisfies_is_refused(formula):
    with pytest.raises(FormulaError, match="No trace satisfies"):
        compile_ltl(formula)


@pytest.mark.parametrize(
    ("formula", "limit"),
    [
        ("G(a -> X[40] b)", "states|operations"),
        ("G(a -> F[1:30000] b)", "states"),
        ("(" * 10_000 + "a" + ")" * 10_000, "characters"),
        ("(" * 4_000 + "a" + ")" * 4_000, "nests"),
        ("X " * 4_000 + "a", "nests"),
        ("G !(" + " | ".join(f"a{i}" for i in range(65)) + ")", "labels"),
        ("F[0:" + "9" * 5_000 + "] a", "step bound"),
    ],
    ids=["delay", "deadline", "length", "brackets", "operators", "labels", "number"],
)
def test_past_a_limit_a_formula_is_refused(formula, limit):
    with pytest.raises(LimitError, match=limit):
        compile_ltl(formula)
