"""Joining a rule with a slower one must not lose what it would have found alone."""

from functools import cache

import numpy as np
import pytest
from gymnasium import spaces

from masa_like import ArrayEnv, FormulaError, Judge, Task, evaluate, evaluate_traces, vectorized

SIGNALS = {"x": "obs[0]", "y": "obs[1]"}
TRACES = np.random.default_rng(0).choice(4, (60, 15, 2), p=[0.4, 0.3, 0.2, 0.1]).astype(float)
QUICK = [
    "G(x > 1 -> F[1:3] y > 1)",
    "G(x > 2 -> G y < 3)",
    "G(y > 2 -> once x > 1)",
    "F[0:2] x > 1",
    "G(x > 2 -> X[12] y < 1)",  # Judged by windows.
    "G(x - prev(x) > 1 -> X y < 2)",
]
SLOW = ["G(action < 3)", "G(info.w < 3)", "G(mean(y, 2) < 2.5)", "G(prev(y) > 2 -> X x < 2)"]


@cache
def judge_of(formula, kind):
    return Judge(kind, formula=formula, signals=SIGNALS)


def judged(formula, trace, kind="ltl_safety"):
    judge = judge_of(formula, kind)
    judge.start(trace[0])
    for obs in trace[1:]:
        judge.step(obs, action=obs[1], info={"w": obs[0]})
    return judge.finish(terminated=trace[-1, 0] == 1)


@pytest.mark.parametrize("slow", SLOW)
@pytest.mark.parametrize("quick", QUICK)
def test_a_conjunction_is_satisfied_just_if_each_part_is_alone(quick, slow):
    for trace in TRACES[:25]:
        parts = [judged(quick, trace), judged(slow, trace)]
        whole = judged(f"{quick} & {slow}", trace)
        assert whole.satisfied == all(part.satisfied for part in parts)
        assert whole.margin >= 0 if whole.satisfied else whole.margin <= 0


def test_the_parts_under_one_g_start_apart_too():
    trace = np.array([[0, 0], [0, 0], [2, 0], *[[0, 0]] * 12], float)
    record = judged("G((x > 1 -> F[1:3] y > 1) & mean(y, 10) < 1)", trace)
    assert (record.satisfied, record.first_failure, record.margin) == (False, 5, -1.0)


def test_a_goal_at_the_reset_is_not_missed():
    trace = np.array([[3, 0], [0, 0], [0, 0]], float)
    assert judged("F(x > 2) & G(action < 1)", trace, "ltlf").satisfied


@pytest.mark.parametrize(
    "slow", ["F[0:3] action > 1", "G(y > 1 -> once info.w > 1)", "G[0:2] prev(y) < 1"]
)
def test_parts_that_cannot_start_apart_are_refused(slow):
    with pytest.raises(FormulaError, match="a constraint of its own"):
        judged(f"{QUICK[0]} & {slow}", TRACES[0])


def test_each_part_needs_time_only_from_its_own_start():
    Judge("ltl_safety", 60, formula="G(obs > 1 -> F[0:50] obs < 1) & G(mean(obs, 20) < 1)")
    with pytest.raises(FormulaError, match="before step 69, as it starts at step 19"):
        Judge(
            "ltl_safety",
            60,
            formula="G(obs > 1 -> X obs < 1) & G(mean(obs, 20) > 1 -> F[0:50] obs < 1)",
        )


class Scripted(ArrayEnv):
    """Plays one of the traces, whose number is its return."""

    observation_space, action_space = spaces.Box(0, 3, (2,)), spaces.Discrete(2)

    def initial(self, n, rng):
        return np.stack([rng.integers(len(TRACES), size=n), np.zeros(n, int)], axis=1)

    def transition(self, states, actions, rng):
        rewards = states[:, 0] * (states[:, 1] == 0) * 1.0
        return states + np.array([0, 1]), rewards, np.zeros(len(states), bool)

    def observation(self, states):
        return TRACES[states[:, 0], states[:, 1]]


def test_a_batch_and_a_log_agree_with_the_parts_and_say_why():
    quick, slow = "G(x > 1 -> F[1:3] y > 1)", "G(mean(y, 5) < 2.1)"
    log = [{"x": trace[:, 0], "y": trace[:, 1]} for trace in TRACES]
    one, two, both = (
        evaluate_traces(log, "ltl_safety", formula=formula).per_episode
        for formula in (quick, slow, f"{quick} & {slow}")
    )
    task = Task(Scripted, "ltl_safety", 14, formula=f"{quick} & {slow}", signals=SIGNALS)
    policy = vectorized(lambda obs: np.zeros(len(obs), int))
    batch = evaluate(task, policy, episodes=200, mode="batched").per_episode
    assert (both["satisfied"] == one["satisfied"] * two["satisfied"]).all()
    assert (both["margin"] <= np.minimum(one["margin"], two["margin"])).all()
    for column in ("satisfied", "margin"):
        assert batch[column] == pytest.approx(both[column][batch["ep_reward"].astype(int)])

    run = {"x": [0, 2, 0, 0, 0, 0], "y": [0] * 6}
    (why,) = evaluate_traces(run, "ltl_safety", formula=f"{quick} & {slow}").explanations
    assert (why.started, why.step) == (1, 4)
