from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from masa_like import MasaLikeError, make_env
from tests.support import Scripted, rollout


def with_costs(costs, budget):
    """Return the infos of an episode whose states, the reset state first, have these costs."""
    env = make_env(
        Scripted(),
        "cmdp",
        len(costs) - 1,
        label_fn=lambda t: {str(t)},
        cost_fn=lambda labels: costs[int(*labels)],
        budget=budget,
    )
    return rollout(env, [0] * len(costs))


@given(st.lists(st.integers(0, 30), min_size=2, max_size=12), st.integers(0, 150))
def test_the_verdict_is_that_of_exact_arithmetic(tenths, budget):
    episode = with_costs([t / 10 for t in tenths], budget / 10)[-1]["constraint"]["episode"]
    assert episode["satisfied"] == (sum(tenths) <= budget)
    assert episode["cum_cost"] == pytest.approx(sum(tenths) / 10)


@pytest.mark.parametrize(
    ("costs", "budget", "satisfied"),
    [
        ([0, 0.1, 0.1, 0.1], 0.3, 1.0),
        ([0, 0.1, 0.1, 0.10000001], 0.3, 0.0),
        ([0, 1e-300], 0, 0.0),
        ([1, 0], 0, 0.0),
        ([False, True], 0, 0.0),
        ([np.float32(0.5), np.int8(1), np.True_, Fraction(1, 2)], 3, 1.0),
    ],
)
def test_verdicts_at_the_edges(costs, budget, satisfied):
    assert with_costs(costs, budget)[-1]["constraint"]["episode"]["satisfied"] == satisfied


def test_any_positive_cost_is_a_violation():
    assert with_costs([0, 0.49], 9)[-1]["constraint"]["step"]["violation"] == 1.0


@pytest.mark.parametrize("at_reset", [True, False])
@pytest.mark.parametrize(
    "cost", [float("nan"), float("inf"), -0.1, np.zeros(2), np.zeros(0), None, "0", 1j]
)
def test_what_is_not_a_cost_is_refused(cost, at_reset):
    with pytest.raises(MasaLikeError, match=r"cost_fn .* a cost must be"):
        with_costs([cost, 0] if at_reset else [0, cost], 9)


@pytest.mark.parametrize(("first", "total"), [({}, 0.75), ({"harm": 2}, 2.75)])
def test_cost_key_reads_the_environments_own_cost(first, total):
    base = Scripted(infos=[first, {"harm": 0.5}, {"harm": 0.25}])
    infos = rollout(make_env(base, "cmdp", 2, cost_key="harm", budget=1), [0, 0])
    assert infos[-1]["cost"] == 0.25
    assert infos[-1]["constraint"]["episode"] == {"cum_cost": total, "satisfied": total <= 1}


def test_a_cost_key_that_a_step_lacks_is_an_error():
    base = Scripted(infos=[{}, {"cost": 0}, {"costs": 1}])
    with pytest.raises(MasaLikeError, match=r"'cost' is absent.*Did you mean 'costs'"):
        rollout(make_env(base, "cmdp", 2, cost_key="cost", budget=1), [0, 0])


@pytest.mark.parametrize("cost", [np.array(0.5), np.array([[0.5]]), np.float32(0.5)])
def test_a_cost_may_be_any_array_of_one_element(cost):
    total = with_costs([cost, cost], 9)[-1]["constraint"]["episode"]["cum_cost"]
    assert (total, type(total)) == (1.0, float)
