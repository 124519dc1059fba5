"""Tiny chances keep six significant digits. Every answer is a closed form or an exact fraction."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from masa_like import MasaLikeWarning, TabularMDP
from masa_like.solvers import _reachability
from masa_like.solvers._quotient import Quotient
from masa_like.solvers.model_check import check_query


@pytest.fixture
def floats_only(monkeypatch):
    """Treat small models as large ones, which cannot fall back on exact fractions."""
    monkeypatch.setattr(_reachability, "exact_values", lambda *_: None)


def digits(expected):
    return pytest.approx(float(expected), rel=1e-7, abs=0)


def ladder(n, chances=(0.1, 0.2)):
    rows = [
        (state, action, successor, chance, 0)
        for state in range(n)
        for action, up in enumerate(chances)
        for successor, chance in ((state + 1, up), (n + 1, 1 - up))
    ]
    labels = {"top": [n], "fallen": [n + 1]}
    return TabularMDP.from_transitions(rows, initial=0, terminal=[n, n + 1], labels=labels)


@pytest.mark.parametrize("n", [8, 30, 250])
@pytest.mark.parametrize("path", ['F "top"', 'G !"fallen"', 'G<=300 !"fallen"', 'F>=3 "top"'])
def test_a_ladder(n, path, floats_only):
    assert check_query(ladder(n), f"Pmin=? [ {path} ]") == digits(0.1**n)
    assert check_query(ladder(n), f"Pmax=? [ {path} ]") == digits(0.2**n)


def test_tiny_thresholds_and_tiny_risks(floats_only):
    model = ladder(46)
    assert check_query(model, 'Pmin<=1.00001e-46 [ F "top" ]') == 1
    assert check_query(model, 'Pmin<=0.99999e-46 [ F "top" ]') == 0
    assert 1 - 1e-12 < check_query(model, 'Pmax=? [ G !"top" ]') < 1


def test_a_chance_too_small_for_a_float_is_flagged_and_is_not_zero():
    with pytest.warns(MasaLikeWarning, match="only known to lie"):
        assert 0 < check_query(ladder(400), 'Pmin=? [ F "top" ]') < 1e-280


def test_a_long_gamblers_ruin_against_the_odds():
    n, start = 6000, 40
    rows = [
        (state, action, state + move, chance, 0)
        for state in range(1, n)
        for action, win in enumerate((0.49, 0.495))
        for move, chance in ((1, win), (-1, 1 - win))
    ]
    model = TabularMDP.from_transitions(rows, initial=start, terminal=[0, n], labels={"rich": [n]})
    for name, odds in (("min", Fraction(51, 49)), ("max", Fraction(505, 495))):
        expected = (odds**start - 1) / (odds**n - 1)
        assert check_query(model, f'P{name}=? [ F "rich" ]') == digits(expected)


def test_a_well_connected_chain():
    # Each of 10 levels is left upwards with chance 0.001, to any state of the next.
    width, levels, rng = 1500, 10, np.random.default_rng(0)
    top, fallen = width * levels, width * levels + 1
    rows = []
    for state in range(top):
        first = state - state % width
        above = np.minimum(first + width + rng.integers(width, size=4), top)
        rows += [(state, 0, each, 0.0005 / 4, 0) for each in above]
        rows += [(state, 0, each, 0.5 / 4, 0) for each in first + rng.integers(width, size=4)]
        rows.append((state, 0, fallen, 0.4995, 0))
    model = TabularMDP.from_transitions(
        rows, initial=0, terminal=[top, fallen], labels={"t": [top]}
    )
    assert check_query(model, 'P=? [ F "t" ]') == digits(1e-30)


def exact_chance(chain):
    """Eliminate all states but 0 and the last two, and return the chance of the last but one."""
    n = len(chain)
    for state in reversed(range(n)):
        chain[state][state] = 0
        chain[state][-1] += not any(chain[state])  # A trap is as good as the last state.
        leaving = sum(chain[state])
        chain[state] = [chance / leaving for chance in chain[state]]
        for row in chain[:state]:
            share, row[state] = row[state], 0
            row[:] = [own + share * other for own, other in zip(row, chain[state], strict=True)]
    return chain[0][n]


@given(st.integers(0, 10**6))
def test_rare_transitions_against_every_policy_in_fractions(seed):
    rng, n = np.random.default_rng(seed), 5
    weights = 10.0 ** -rng.choice([0, 0, 1, 6, 12], (n, 2, n + 2))
    weights *= rng.random(weights.shape) < 0.35
    weights[..., n] *= 1e-20
    weights[..., n + 1] += weights.sum(axis=2) == 0
    chances = weights / weights.sum(axis=2, keepdims=True)
    rows = [(*at, chance, 0) for at, chance in np.ndenumerate(chances)]
    model = TabularMDP.from_transitions(rows, initial=0, terminal=[n, n + 1], labels={"b": [n]})
    exact = [
        exact_chance([list(map(Fraction, row)) for row in chances[range(n), policy]])
        for policy in product(range(2), repeat=n)
    ]
    assert check_query(model, 'Pmin=? [ F "b" ]') == digits(min(exact))
    assert check_query(model, 'Pmax=? [ F "b" ]') == digits(max(exact))


def test_a_protocol_with_one_cycle_and_actions_that_nearly_repeat():
    # Each attempt runs down a wide funnel, then succeeds, fails, or waits and starts again.
    width, depth, waiting = 1000, 12, 40
    last = width * depth
    done, failed = last + waiting + 1, last + waiting + 2
    rows = [
        (state, action, min(state + width, last), 1.0, 0)
        for state in range(last)
        for action in range(3)
    ]
    rows += [
        (last + step, a, last + step + 1, 1.0, 0) for step in range(1, waiting) for a in range(3)
    ]
    rows += [(last + waiting, action, 0, 1.0, 0) for action in range(3)]
    # The chance of failing is too small to change a sum over the row.
    for action, chance in enumerate((2e-30, 3e-30, 1e-30)):
        outcomes = ((failed, chance), (done, 0.25), (last + 1, 0.75))
        rows += [(last, action, *outcome, 0) for outcome in outcomes]
    model = TabularMDP.from_transitions(
        rows, initial=7, terminal=[done, failed], labels={"failed": [failed]}
    )
    assert check_query(model, 'Pmin=? [ F "failed" ]') == digits(4e-30)
    assert check_query(model, 'Pmax=? [ F "failed" ]') == digits(12e-30)


def test_a_loop_that_only_merging_closes_is_found():
    # 0 leads to 1, and 1 to 2, so no run returns until 0 and 2 are one state. 3 stays apart.
    steps = np.zeros((5, 6))
    steps[[0, 1, 2, 3, 4], [1, 2, 4, 3, 5]] = 1
    system = Quotient(csr_array(steps), np.arange(5), np.array([0, 1, 2, 2, 3]), np.arange(6), 4)
    assert len(set(system.end_components())) == 4
    both, between, apart = system.merged(np.array([0, 1, 0, 2])).end_components()
    assert both == between != apart
