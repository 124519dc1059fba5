"""`ltlf`, `on_termination` and `max_step_cost` on real stacks."""

import numpy as np
import pytest

from masa_like import (
    FormulaError,
    InvalidValueError,
    Judge,
    TabularEnv,
    TabularMDP,
    make_constraint,
    make_env,
    make_vec_env,
    solve,
    verify,
)
from masa_like.wrappers import RewardShapingWrapper


def corridor(labels, terminates=True):
    """Return an environment that passes through states with these labels, one at each step."""
    last = len(labels) - 1
    rows = [(state, 0, min(state + 1, last), 1.0, 0.0) for state in range(last + (not terminates))]
    named = {name: [at for at, own in enumerate(labels) if name in own] for name in "abc"}
    ends = [last] * terminates
    return TabularEnv(TabularMDP.from_transitions(rows, initial=0, terminal=ends, labels=named))


def walked(labels, constraint, terminates=True, **options):
    env = make_env(corridor(labels, terminates), constraint, len(labels) - 1, **options)
    infos = [env.reset()[1], *(env.step(0)[4] for _ in labels[1:])]
    assert [info["labels"] for info in infos] == list(map(frozenset, labels))
    episode = infos[-1]["constraint"]["episode"]
    assert verify(env, "uniform").violation_probability.value == 1 - episode["satisfied"]
    return [info["cost"] for info in infos], episode


@pytest.mark.parametrize(
    ("formula", "labels", "costs", "satisfied", "pending"),
    [
        ("!a U b", ["", "b", "a"], [0, 0, 0], 1, 0),
        ("!a U b", ["", "a", "b"], [0, 1, 0], 0, 0),
        ("!a U b", ["", "", ""], [0, 0, 0], 0, 1),
        ("G(a -> X b)", ["", "a"], [0, 0], 0, 1),
        ("G(a -> WX b)", ["", "a"], [0, 0], 1, 0),
        ("F G a", ["a", "", "a"], [0, 0, 0], 1, 0),
        ("F(b & once a) & G !c", ["b", "a", "b", "c"], [0, 0, 0, 1], 0, 0),
    ],
)
def test_ltlf(formula, labels, costs, satisfied, pending):
    charged, episode = walked(labels, "ltlf", formula=formula)
    assert (charged, episode["satisfied"], episode["pending"]) == (costs, satisfied, pending)


def test_a_goal_that_nothing_satisfies_is_refused():
    with pytest.raises(FormulaError, match="No trace satisfies"):
        make_constraint("ltlf", formula="F a & G !a")


def test_a_goal_is_solved_shielded_and_shaped():
    options = {"formula": "!lava U goal", "alpha": 0.05}
    env = make_env("bridge_crossing", "ltlf", 40, obs_type="auto", **options)
    same = make_env("bridge_crossing", "pctl", 40, formula='P>=0.95 [ !"lava" U "goal" ]')
    assert env.observation_space.n == 3 * same.observation_space.n
    best = [solve(each).value for each in (env, same)]
    assert best[0] == pytest.approx(best[1])
    assert RewardShapingWrapper(env, impl="distance").potentials == (0.5, 0.0, 1.0)
    shielded, done = make_env("bridge_crossing", "ltlf", 80, shield=True, **options), False
    shielded.reset(seed=0)
    while not done:
        *_, terminated, truncated, info = shielded.step(0)
        done = terminated or truncated
    assert info["constraint"]["episode"]["satisfied"]


@pytest.mark.parametrize(
    ("formula", "labels", "is_open"),
    [
        ("G(a -> F[1:3] b)", ["", "", "a", ""], True),
        ("G(a -> F[1:3] b)", ["", "", "", "a"], True),
        ("G(a -> F[1:3] b)", ["", "", "a", "b"], False),
        ("G(a -> X !b)", ["", "a"], True),
        ("F[0:2] a & G(a -> F[1:3] a)", ["", "", "a", ""], True),
        ("G !c", ["a", "b"], False),
        ("G(b -> once a)", ["a", "b"], False),
    ],
)
def test_only_termination_turns_an_open_obligation_into_a_violation(formula, labels, is_open):
    strict = {"formula": formula, "on_termination": "violate"}
    costs, episode = walked(labels, "ltl_safety", **strict)
    assert (costs[-1], episode["violated"], episode["satisfied"]) == (is_open, is_open, not is_open)
    assert walked(labels, "ltl_safety", formula=formula, on_termination="forgive")[1]["satisfied"]
    truncated = walked(labels, "ltl_safety", False, **strict)[1]
    assert (truncated["satisfied"], truncated["pending"]) == (1, is_open)


def test_no_other_constraint_and_no_user_sees_the_end_as_a_label():
    rules = {
        "count": make_constraint("cmdp", cost_fn=len, budget=1),
        "any": make_constraint("pctl", cost_fn=lambda labels: len(labels - {"a"}), alpha=0),
        "due": make_constraint("ltl_safety", formula="G(a -> X b)", on_termination="violate"),
    }
    assert walked(["", "a"], rules)[0] == [0, 2]
    exact = verify(make_env(corridor(["", "a"]), rules, 5), "uniform").constraints
    assert [exact[name].expected_cost.value for name in rules] == [1, 0, 1]
    envs = make_vec_env(lambda: corridor(["", "a"]), rules, 5, num_envs=2, mode="batched")
    envs.reset(seed=0)
    infos = envs.step(np.zeros(2, int))[4]
    assert [infos["constraints"][name]["step"]["cost"][0] for name in rules] == [1, 0, 1]
    assert infos["labels"][0] == {"a"}


def test_a_step_may_not_cost_more_than_was_declared():
    options = {"cost_fn": len, "budget": 9}
    assert walked(["a", "ab"], "cmdp", max_step_cost=2, **options)[0] == [1, 2]
    env = make_env(corridor(["a", "ab"]), "cmdp", 5, max_step_cost=1.5, **options)
    env.reset()
    for use in (lambda: env.step(0), lambda: verify(env, "uniform")):
        with pytest.raises(InvalidValueError, match=r"max_step_cost is 1\.5"):
            use()


def test_a_reported_cost_has_the_same_limit():
    env = make_env("FrozenLake-v1", "cmdp", cost_key="prob", budget=9, max_step_cost=0.5)
    with pytest.raises(InvalidValueError, match=r"costs 1\.0"):
        env.reset()


def test_a_first_state_can_also_terminate():
    rule = make_constraint("ltl_safety", formula="G(a -> X b)", on_termination="violate")
    tracker = Judge(rule, label_fn=set)
    assert [tracker.begin(0, frozenset("a"), {}, terminated=end) for end in (True, False)] == [1, 0]
