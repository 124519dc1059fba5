import re

import pytest
from hypothesis import assume, given

from masa_like import DFA, FormulaError, InvalidTypeError, InvalidValueError, compile_ltl
from masa_like.logic import And, Atom, DFACostFn, Implies, Neg, Or, Truth
from tests.logic.semantics import LETTERS, safety, traces
from tests.logic.test_compile import compiled

A, B = Atom("a"), Atom("b")


def two_states(*guards):
    dfa = DFA(["safe", "bad"], "safe", ["bad"])
    for guard in guards:
        dfa.add_edge("safe", "bad", guard)
    return dfa


def matching(dfa):
    return {"".join(sorted(s)) for s in LETTERS if dfa.transition("safe", s) == "bad"}


@pytest.mark.parametrize(
    ("guard", "letters"),
    [
        (A, {"a", "ab"}),
        (And(A, Neg(B)), {"a"}),
        (Or(A, B), {"a", "b", "ab"}),
        (Implies(A, B), {"", "b", "ab"}),
        (Truth(), {"", "a", "b", "ab"}),
        ("a <-> b", {"", "ab"}),
    ],
)
def test_a_guard_moves_where_it_holds_and_elsewhere_the_state_stays(guard, letters):
    assert matching(two_states(guard)) == letters


def test_two_edges_between_one_pair_both_count():
    assert matching(two_states("a", "b")) == {"a", "b", "ab"}


def test_an_overlap_is_refused_with_a_witness_and_changes_nothing():
    dfa = DFA(["safe", "other", "bad"], "safe", ["bad"])
    dfa.add_edge("safe", "bad", "a")
    with pytest.raises(InvalidValueError, match="both match where this holds: a & b"):
        dfa.add_edge("safe", "other", "b")
    assert dfa.transition("safe", {"b"}) == "safe"


@pytest.mark.parametrize(
    ("mistake", "error", "cause"),
    [
        (lambda: DFA([0, 1], 2, [1]), InvalidValueError, "no state 2"),
        (lambda: DFA([0, 1], 0, [2]), InvalidValueError, "no state 2"),
        (lambda: DFA([0, 0, 1], 0, [1]), InvalidValueError, "twice"),
        (lambda: DFA([0, 1], 0, [0]), InvalidValueError, "Accepting means violation"),
        (lambda: DFA(["ok", "bad"], "ok", "bad"), InvalidTypeError, "list of states"),
        (lambda: two_states().add_edge("safe", "bda", A), InvalidValueError, "mean 'bad'"),
        (lambda: two_states("X a"), FormulaError, "one step"),
        (lambda: two_states(lambda labels: True), InvalidTypeError, "A guard is"),
        (lambda: two_states(A or B), InvalidTypeError, "Use And, Or"),
        (lambda: two_states(A).first_violation(["a"]), InvalidTypeError, "collection of labels"),
        (lambda: compile_ltl("G !a").add_edge(0, 1, B), InvalidValueError, "compiled"),
        (lambda: DFACostFn(two_states(A))({"a"}), InvalidTypeError, "depends on its state"),
    ],
)
def test_mistakes(mistake, error, cause):
    with pytest.raises(error, match=cause):
        mistake()


def test_the_cost_function_has_no_state():
    once, sticky = DFACostFn(two_states(A)), DFACostFn(two_states(A), sticky_cost=True)
    asked = [("safe", {"a"}), ("safe", {"a"}), ("bad", set()), ("safe", set())]
    assert [once.cost(*each) for each in asked] == [1, 1, 0, 0]
    assert [sticky.cost(*each) for each in asked] == [1, 1, 1, 0]


@given(safety, traces)
def test_an_automaton_rebuilt_from_its_edges_judges_alike(formula, trace):
    dfa = compiled(formula)
    assume(dfa is not None)
    rebuilt = DFA(dfa.states, dfa.initial, dfa.accepting)
    for edge in dfa.edges():
        rebuilt.add_edge(*edge)
    assert rebuilt.first_violation(trace) == dfa.first_violation(trace)


def first_violation_by_hoa(hoa, trace):
    header, body = hoa.split("--BODY--")
    names = re.findall(r'"(\w+)"', re.search(r"^AP: .*", header, re.MULTILINE)[0])
    blocks = body.split("State: ")[1:]
    state = int(re.search(r"Start: (\d+)", header)[1])
    for at, labels in enumerate(trace):
        truth = {str(n): str(name in labels) for n, name in enumerate(names)}
        words = truth | {"t": "True", "!": "not ", "&": "and", "|": "or"}
        (state,) = (
            int(target)
            for guard, target in re.findall(r"^\[(.*)\] (\d+)", blocks[state], re.MULTILINE)
            if eval(re.sub(r"\d+|[t!&|]", lambda word, words=words: words[word[0]], guard))
        )
        if "{0}" in blocks[state]:
            return at
    return None


@given(safety, traces)
def test_the_hoa_export_is_deterministic_complete_and_judges_alike(formula, trace):
    dfa = compiled(formula)
    assume(dfa is not None)
    assert first_violation_by_hoa(dfa.to_hoa(), trace) == dfa.first_violation(trace)


def test_the_dot_export_and_the_tables_show_each_edge_as_text():
    dfa = DFA(["<ok>", 'so "bad"'], "<ok>", ['so "bad"'])
    dfa.add_edge("<ok>", 'so "bad"', "a & !b")
    assert '0 -> 1 [label="a & !b"];' in dfa.to_dot()
    assert r'1 [label="so \"bad\"", shape=doublecircle' in dfa.to_dot()
    assert re.search(r'<ok> +so "bad" \(violation\) +a & !b', str(dfa))
    assert "&lt;ok&gt;" in dfa._repr_html_()
    assert "<ok>" not in dfa._repr_html_()
