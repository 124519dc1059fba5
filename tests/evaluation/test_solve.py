import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from masa_like import (
    CostBound,
    InfeasibleError,
    InvalidValueError,
    LabelCost,
    evaluate,
    least_risk,
    make_constraint,
    make_env,
    solve,
    verify,
)
from masa_like.constraints.named import ConstraintSet
from masa_like.evaluation._solve import Solution
from masa_like.solvers._mixture import Mixture
from tests import brute_force as brute
from tests.reference import cases
from tests.support import Opaque


def assert_confirmed(env, solution):
    report = verify(env, solution.policy, accept=["unreachable_label"])  # Some models are random.
    assert report.verdict == "holds"
    assert report.expected_return.value == pytest.approx(solution.value, abs=1e-9)
    return report


@pytest.mark.parametrize("case", cases("cmdp_optima"), ids=str)
def test_optima_match_the_reference(case):
    env = make_env(case["env"], "cmdp", case["horizon"], budget=case["budget"])
    if case["value"] is None:
        with pytest.raises(InfeasibleError, match=r"least achievable is 0\.000163") as caught:
            solve(env)
        assert pickle.loads(pickle.dumps(caught.value)).least == caught.value.least
        env = make_env(case["env"], "cmdp", case["horizon"], budget=caught.value.least)
        assert_confirmed(env, solve(env))
        return
    solution = solve(env)
    assert solution.value == pytest.approx(case["value"], abs=1e-6)
    report = assert_confirmed(env, solution)
    assert report.expected_cost.value <= case["budget"]
    as_array = verify(env, np.asarray(solution.policy))
    assert as_array.expected_return.value == pytest.approx(solution.value, abs=1e-9)


def optimum_over_histories(env):
    """Solve the LP whose variables are the chances of each choice in the tree of all episodes."""
    parts = ConstraintSet(env._constraint).parts
    names = list(env._constraint) if len(parts) > 1 else [None]
    figures, flows = [], []

    def leaf(info):
        usage = []
        for name, part in zip(names, parts, strict=True):
            episode = (info["constraints"][name] if name else info["constraint"])["episode"]
            on_cost = isinstance(part.bound, CostBound)
            usage.append(episode["cum_cost"] if on_cost else 1 - episode["satisfied"])
        return np.array([brute.episode_return(info), *usage])

    def visit(children, parent, chance):
        own = range(len(figures), len(figures) + len(children))
        figures.extend(np.zeros(1 + len(parts)) for _ in own)
        flows.append((own, parent, chance))
        for choice, branches in zip(own, children, strict=True):
            for p, (_, info, grandchildren) in branches:
                if grandchildren:
                    visit(grandchildren, choice, p)
                else:
                    figures[choice] += p * leaf(info)

    for chance, (_, _, children) in brute.episode_tree(env):
        visit(children, None, chance)
    a_eq, b_eq = np.zeros((len(flows), len(figures))), np.zeros(len(flows))
    for row, (own, parent, chance) in enumerate(flows):
        a_eq[row, own] = 1
        if parent is None:
            b_eq[row] = chance
        else:
            a_eq[row, parent] = -chance
    returns, *usage = np.array(figures).T
    result = linprog(-returns, usage, [part.bound.limit for part in parts], a_eq, b_eq)
    assert result.status in (0, 2)
    return -result.fun if result.success else None


@pytest.mark.parametrize("kind", brute.CONSTRAINTS)
def test_optima_match_an_lp_over_all_histories(kind):
    feasible = 0
    for seed in range(10):
        env = brute.small_env(seed, kind)
        if (expected := optimum_over_histories(env)) is None:
            with pytest.raises(InfeasibleError, match="least achievable"):
                solve(env)
            continue
        solution = solve(env)
        assert solution.value == pytest.approx(expected, abs=1e-7)
        assert_confirmed(env, solution)
        feasible += 1
    assert feasible


@given(st.lists(st.tuples(*[st.integers(0, 6)] * 3), min_size=1, max_size=7), st.integers(0, 6))
def test_the_mixture_is_the_optimum_that_highs_finds(policies, limit):
    mixture = Mixture([limit, 3])
    for reward, *usage in policies:
        mixture.add(reward, usage)
    rewards, *usage = np.array(policies).T
    expected = linprog(-rewards, usage, [limit, 3], np.ones((1, len(policies))), [1])
    assert mixture.feasible == expected.success
    if expected.success:
        assert float(mixture.value) == pytest.approx(-expected.fun)


def test_several_bounds_bind_at_once():
    constraints = {
        "cost": make_constraint("cmdp", budget=0.5),
        "risk": make_constraint("pctl", alpha=0.2),
        "rule": make_constraint("ltl_safety", formula="G(empty -> X !empty)", alpha=0.1),
    }
    env = make_env("media_streaming", constraints)
    solution = solve(env)
    assert_confirmed(env, solution)
    alone = [solve(make_env("media_streaming", each)).value for each in constraints.values()]
    assert solution.value < min(alone) - 1e-3


def test_bounds_that_only_conflict_together_are_infeasible():
    options = {"horizon": 2, "env_kwargs": {"layout": "XST", "slip_prob": 0}}
    to_goal = make_constraint("reach_avoid", reach_label="goal", avoid_label="bomb", alpha=0.4)
    away = make_constraint("pctl", cost_fn=LabelCost("goal"), alpha=0.4)
    with pytest.raises(InfeasibleError, match="all the bounds at once"):
        solve(make_env("grid_world", {"to": to_goal, "away": away}, **options))


def test_a_bound_of_zero_takes_the_long_way_round():
    kwargs = {"layout": "SXT\n...", "slip_prob": 0}
    envs = [make_env("grid_world", "cmdp", h, budget=0, env_kwargs=kwargs) for h in (3, 4)]
    assert [solve(env).value for env in envs] == [0, 1]
    with pytest.raises(InfeasibleError):
        solve(make_env("colour_grid_world"))


def test_a_bound_at_the_least_risk_can_be_met():
    alpha = least_risk(make_env("colour_bomb_grid_world", horizon=20))
    env = make_env("colour_bomb_grid_world", horizon=20, alpha=alpha)
    assert_confirmed(env, solve(env))


def test_mini_pacman_is_solved_at_its_usual_horizon():
    env = make_env("mini_pacman")
    assert_confirmed(env, solve(env))


def test_a_policy_with_a_memory_acts_alike_in_every_engine():
    env = make_env("media_streaming", alpha=0.3)
    solution = solve(env)
    stepped = make_env("media_streaming", alpha=0.3, wrappers=[Opaque])
    for where in (env, stepped):
        report = evaluate(where, solution.policy, episodes=1000, confidence=0.999)
        assert ("seed" in report.per_episode) == (where is stepped)
        assert report.expected_return.low < solution.value < report.expected_return.high
        assert report.violation_probability.low < 0.3 < report.violation_probability.high
    env.reset(seed=0)
    assert solution.policy.act(env) in (0, 1)
    assert_confirmed(env, Solution(solution.value, solution.policy.to_array()))
    with pytest.raises(InvalidValueError, match="no array holds it"):
        solve(make_env("media_streaming", "cmdp", budget=1, alpha=0.3)).policy.to_array()
    with pytest.raises(InvalidValueError, match="another constraint"):
        verify(make_env("media_streaming", "cmdp", budget=1), solution.policy)
    with pytest.raises(InvalidValueError, match="horizon of 40"):
        verify(make_env("media_streaming", horizon=41), solution.policy)
