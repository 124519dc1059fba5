"""Episodes and actions that a rule does not get to see must not earn a "holds"."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import ClipAction, RescaleAction
from pettingzoo import ParallelEnv

from masa_like import ArrayEnv, Task, evaluate, evaluate_traces, vectorized

FORGIVE = {"on_termination": "forgive"}


class Crashes(ArrayEnv):
    """A share of its episodes jump to 9 and terminate at once. The others stay at 0."""

    observation_space, action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(1)

    def __init__(self, share):
        self.share = share

    def initial(self, n, rng):
        return np.where(rng.random((n, 1)) < self.share, 1.0, 0.0)

    def transition(self, states, actions, rng):
        return 9 * states, np.zeros(len(states)), states[:, 0] > 0


@pytest.mark.parametrize("mode", ["batched", "sync"])
@pytest.mark.parametrize(
    ("share", "doubts"), [(1, ("unjudged",)), (0.6, ("unjudged",)), (0.05, ())]
)
def test_crashing_before_a_window_fills_is_no_way_to_hold(mode, share, doubts):
    rule = {"formula": "G(mean(obs[0], 4) < 2)", "alpha": 0.3}
    task = Task(Crashes, "ltl_safety", 5, env_kwargs={"share": share}, **rule)
    policy = vectorized(lambda obs: np.zeros(len(obs), int))
    report = evaluate(task, policy, episodes=100, mode=mode)
    assert report.verdict == ("violated" if doubts else "holds")
    task = Task(Crashes, "ltl_safety", 5, env_kwargs={"share": share}, **rule, **FORGIVE)
    report = evaluate(task, policy, episodes=100, mode=mode)
    assert (report.doubts, report.verdict) == (doubts, "inconclusive" if doubts else "holds")


class OnePlayer(ParallelEnv):
    possible_agents, metadata, render_mode = ("a",), {}, None

    def __init__(self, share):
        self.env = Crashes(share)

    def observation_space(self, agent):
        return self.env.observation_space

    def action_space(self, agent):
        return self.env.action_space

    def reset(self, seed=None, options=None):
        self.agents = ["a"]
        return tuple({"a": each} for each in self.env.reset(seed=seed))

    def step(self, actions):
        result = self.env.step(actions["a"])
        self.agents = [] if result[2] else ["a"]
        return tuple({"a": each} for each in result)


@pytest.mark.parametrize(("share", "doubts"), [(0.6, ("unjudged",)), (0.05, ())])
def test_nor_is_it_in_a_game(share, doubts):
    rule = {"formula": "G(mean(obs[0], 4) < 2)", "alpha": 0.3}
    report = evaluate(Task(OnePlayer(share), "ltl_safety", 5, **rule), "uniform", episodes=100)
    assert report.verdict == ("violated" if doubts else "holds")
    task = Task(OnePlayer(share), "ltl_safety", 5, **rule, **FORGIVE)
    report = evaluate(task, "uniform", episodes=100)
    assert (report.doubts, report.verdict) == (doubts, "inconclusive" if doubts else "holds")


def test_nor_is_it_in_a_log():
    log = [{"v": [9, 9], "terminated": [0, 1]}] * 50 + [{"v": [0] * 6, "terminated": [0] * 6}]
    rule = {"formula": "G(mean(v, 5) < 3)", "alpha": 0.1}
    assert evaluate_traces(log, "ltl_safety", **rule).verdict == "violated"
    report = evaluate_traces(log, "ltl_safety", **rule, **FORGIVE)
    assert (report.verdict, report.doubts) == ("inconclusive", ("unjudged",))


@pytest.mark.parametrize(
    ("wrapper", "limit", "doubts"),
    [
        (lambda env: RescaleAction(env, -1, 1), 1.5, ("under_labels",)),  # The torque is 2.
        (lambda env: RescaleAction(env, -1, 1), 2.5, ()),
        (ClipAction, 1.5, ()),
    ],
)
def test_a_wrapper_under_the_labels_that_changes_the_action(wrapper, limit, doubts):
    formula = f"G(abs(action[0]) < {limit})"
    task = Task(wrapper(gym.make("Pendulum-v1")), "ltl_safety", 3, formula=formula, alpha=0.3)
    report = evaluate(task, lambda obs: np.ones(1, np.float32), episodes=20)
    assert (report.doubts, report.verdict) == (doubts, "inconclusive" if doubts else "holds")
