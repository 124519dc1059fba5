"""Following a formula without its automaton, against the definitions."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from masa_like.logic.parser import parse_ltl
from masa_like.logic.program import Ending, Program
from masa_like.logic.robustness import Robustness
from masa_like.logic.truths import Truths
from tests.logic.semantics import LETTERS, any_formula, holds_finitely, text

FORMULAS = any_formula(st.sampled_from(["a", "b", "a", "b", "true"]))


@settings(max_examples=250)
@given(FORMULAS, st.lists(st.sampled_from(LETTERS), min_size=1, max_size=11))
def test_truths_are_those_of_the_definitions_however_often_they_are_folded(formula, trace):
    truths = Truths(parse_ltl(text(formula)))
    whole = short = truths.empty()
    hopeless = False
    for steps, letter in enumerate(trace, 1):
        whole, short = truths.extended(whole, letter), truths.extended(short, letter)
        if truths.program.can_fold:
            short = truths.folded(short)
            assert short.length <= truths.program.span
        holds = holds_finitely(formula, trace[:steps])
        assert truths.value(whole, Ending.NONE) == truths.value(short, Ending.NONE) == holds
        assert truths.value(whole, Ending.ALL) == truths.value(short, Ending.ALL)
        hopeless |= not truths.value(whole, Ending.ALL)
        assert not (hopeless and holds)
        if truths.program.can_fold:
            assert len(truths.features(whole)) == len(truths.features(truths.empty()))


@settings(max_examples=150)
@given(any_formula(st.sampled_from(["x > 0", "y <= 0"])), st.integers(0, 99))
def test_folding_changes_no_margin(formula, seed):
    robustness, rng = Robustness(parse_ltl(text(formula))), np.random.default_rng(seed)
    gaps = {"x > 0": rng.normal(0.5, 1, 90), "y <= 0": rng.normal(-0.5, 1, 90)}
    trace = None
    for start in range(0, 90, 9):
        chunk = {label: column[start : start + 9] for label, column in gaps.items()}
        trace = robustness.folded(robustness.extended(trace, chunk))
    whole = robustness.extended(None, gaps)
    many = robustness.extended(None, {k: np.stack([-v, v], axis=1) for k, v in gaps.items()})
    for ending in Ending:
        margin = robustness.of(whole, ending)
        assert robustness.of(trace, ending) == margin == robustness.of(many, ending)[1]


def test_a_long_trace_keeps_only_its_windows():
    truths, draw = Truths(parse_ltl("G(a -> F[0:500] G[0:200] b)")), random.Random(0)
    tail = truths.empty()
    for _ in range(3000):
        tail = truths.extended(tail, draw.choice([{"b"}, {"a", "b"}]))
    assert tail.length < 800
    assert truths.value(tail, Ending.ALL)


@pytest.mark.parametrize(
    ("formula", "steps"),
    [
        ("G !a", 0),
        ("G(a -> G[0:50] b)", 0),
        ("G(a -> F[2:10] b)", 10),
        ("G !G[0:7] a", 7),
        ("F[0:5] F[0:6] a", 11),
        ("F[0:5] G[2:60] a", 7),
        ("G[4:9](a -> X b)", 5),
        ("a U[0:8] b", 8),
        ("G(a -> once[0:90] b)", 0),
        ("G(a | X[9] true)", 0),
    ],
)
def test_the_steps_that_each_window_needs_to_fail(formula, steps):
    assert Program(parse_ltl(formula)).latest_deadline() == steps
