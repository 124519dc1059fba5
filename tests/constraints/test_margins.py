"""Margins, against RTAMT and against the verdicts."""

import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from masa_like import FormulaError, Judge, make_constraint, make_env
from masa_like.constraints.named import ConstraintSet
from tests.logic.semantics import any_formula, formulas, text

atoms = st.sampled_from(["x <= 1", "x > 0.25", "y < x", "abs(x - y) >= 0.5", "y == 1"])
numbers = st.integers(-8, 8).map(lambda n: n / 4)
traces = st.lists(st.tuples(numbers, numbers), min_size=2, max_size=9)


def judged(kind, formula, trace, terminated=False, **options):
    """Return the outcome of a trace of (x, y), or None if no trace could satisfy the formula."""
    try:
        constraints = ConstraintSet(make_constraint(kind, formula=formula, **options))
    except FormulaError:
        return None
    judge = Judge(constraints.given, signals={"x": "obs[0]", "y": "obs[1]"})
    judge.start(trace[0])
    for obs in trace[1:]:
        judge.step(obs)
    return judge.finish(terminated and len(trace) > 1).whole


def in_rtamt(formula):
    names = {"!": "not", "&": "and", "|": "or", "->": "implies", "F": "eventually", "G": "always"}
    names |= {"U": "until", "WX": "next", "X": "s_next", "previous": "s_prev"}
    if isinstance(formula, str) or isinstance(formula[0], int):
        return formula
    return names.get(formula[0], formula[0]), *map(in_rtamt, formula[1:])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@settings(max_examples=100)
@given(
    formulas(
        atoms,
        ["!", "F", "G", "X", "WX", "previous", "once", "historically"],
        ["&", "|", "->", "U", "since"],
        ["F", "G", "once", "historically"],
        ["U", "since"],
    ),
    traces,
)
def test_the_margin_is_rtamts_robustness(formula, trace):
    rtamt = pytest.importorskip("rtamt")
    outcome = judged("ltlf", f"G[0:0]({text(formula)})", trace)
    assume(outcome is not None)
    spec = rtamt.StlDiscreteTimeOfflineSpecification()
    spec.declare_var("x", "float")
    spec.declare_var("y", "float")
    spec.spec = text(in_rtamt(formula))
    spec.parse()
    x, y = map(list, zip(*trace, strict=True))
    expected = spec.evaluate({"time": list(range(len(trace))), "x": x, "y": y})[0][1]
    assert outcome.metrics["margin"] == expected


@settings(max_examples=150)
@given(any_formula(atoms), traces, st.sampled_from(["ltlf", "repeat", "forgive", "violate"]))
def test_the_margins_sign_never_contradicts_the_verdict(formula, trace, kind):
    if kind == "ltlf":
        outcome = judged("ltlf", f"G[0:0]({text(formula)})", trace)
    else:
        outcome = judged("ltl_safety", f"G({text(formula)})", trace, True, on_termination=kind)
    assume(outcome is not None)
    margin = outcome.metrics["margin"]
    assert margin >= 0 if outcome.satisfied else margin <= 0


def test_a_forgiven_deadline_does_not_count_against_the_margin():
    rule, trace = "G(x < 10 -> F[1:3] x >= 10)", [(9.0, 0), (10.5, 0), (12.0, 0), (7.0, 0)]
    assert judged("ltl_safety", rule, trace).metrics["margin"] == 2.0
    assert judged("ltl_safety", rule, trace, True).metrics["margin"] == -3.0
    strict = judged("ltl_safety", rule, trace, True, on_termination="violate")
    assert (strict.satisfied, strict.metrics["margin"]) == (False, -3.0)


def test_an_infinite_signal_has_a_margin():
    assert judged("ltl_safety", "G(x > 1)", [(math.inf, 0), (3.0, 0)]).metrics["margin"] == 2.0


def test_the_margin_of_a_real_episode():
    rules = {
        "pole": make_constraint("ltl_safety", formula="G(abs(obs[2]) < 0.1)", obs_type="none"),
        "cart": make_constraint("ltlf", formula="F(obs[0] > 0.05)", obs_type="none"),
    }
    env = make_env("CartPole-v1", rules, 8)
    for seed in (0, 1):
        seen = [env.reset(seed=seed)[0]]
        for _ in range(8):
            obs, *_, info = env.step(1)
            seen.append(obs)
        pole, cart = 0.1 - float(np.abs(seen)[:, 2].max()), float(np.max(seen, 0)[0]) - 0.05
        assert info["constraints"]["pole"]["episode"]["margin"] == pole
        assert info["constraints"]["cart"]["episode"]["margin"] == cart
        assert info["constraint"]["episode"]["margin"] == min(pole, cart)


def test_a_formula_with_a_label_has_no_margin():
    env = make_env("bridge_crossing", "ltl_safety", 1, formula="G(obs > 0 & !lava)")
    env.reset(seed=0)
    assert "margin" not in env.step(0)[4]["constraint"]["episode"]
