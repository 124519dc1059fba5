"""Safe, ordinary uses hold with no argument, and their unsafe twins do not."""

import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers.vector import TransformObservation
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

from masa_like import Task, evaluate, make_constraint, make_env, make_marl_env, make_vec_env, verify

STAY, UP = 0, 1


class Lift(gym.Env):
    """Action 1 goes up a floor. Floor 3 is too high, and floor 5 ends the episode."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (2,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.floor = 0
        return self._obs(), {"floor": 0}

    def step(self, action):
        self.floor += int(action)
        return self._obs(), 1.0, self.floor == 5, False, {"floor": self.floor, "cost": 0.0}

    def _obs(self):
        return np.float32([self.floor, self.np_random.random()])


def high(obs):
    return {"high"} if obs[0] >= 3 else set()


def judge(policy=lambda obs: STAY, base=None, accept=(), executor=None, **rule):
    if "budget" not in rule:
        rule = {"formula": "G !high", "alpha": 0.5} | rule
    rule = {"label_fn": high} | rule
    env = make_env(base or Lift(), "cmdp" if "budget" in rule else "ltl_safety", 8, **rule)
    return evaluate(env, policy, episodes=20, accept=accept, executor=executor)


def outcome(report):
    return report.verdict, *report.doubts


@pytest.mark.parametrize(
    "label_fn",
    [
        high,
        lambda obs: {"high"} if obs[0] > 900 else (),
        lambda obs, info: {"high"} if info["floor"] == 4 else (),
        lambda obs, env: {"high"} if env.floor == 4 else (),
        lambda obs, action: {"high"} if action == UP else (),
        lambda obs: {0: (), 1: (), 2: (), 3: {"high"}}[int(obs[0])],
    ],
)
def test_a_label_that_the_policy_avoids_is_no_doubt(label_fn):
    assert outcome(judge(label_fn=label_fn)) == ("holds",)


def test_a_label_that_nothing_gives_is_settled_by_one_argument():
    report = judge(formula="G !top")
    assert outcome(report) == ("inconclusive", "unseen_label")
    assert "known_labels=['high', 'top']" in report.warnings[0]
    assert "inconclusive (doubts: unseen_label" in str(report)
    assert outcome(judge(formula="G !top", known_labels=["high", "top"])) == ("holds",)
    accepted = str(judge(formula="G !top", accept=["unseen_label"]))
    assert "holds (accepted: unseen_label" in accepted
    assert "Accepted doubt unseen_label: The constraint names" in accepted


@pytest.mark.parametrize("held", [None, threading.Lock()])
def test_asking_disturbs_neither_the_sample_nor_the_environment(held):
    def run(**known):
        base = Lift()
        base.held = held
        np.random.seed(3)
        report = judge(base=base, label_fn=lambda obs, env: high([env.floor]), **known)
        return report, (base.floor, base.np_random.random(), np.random.random())

    (asked, after), (told, expected) = run(), run(known_labels=["high"])
    assert (asked.per_episode, after) == (told.per_episode, expected)
    assert asked.verdict == ("holds" if held is None else "inconclusive")


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"cost_fn": lambda labels: float("high" in labels)}, ("holds",)),
        ({"cost_key": "cost"}, ("holds",)),
        ({"cost_fn": lambda labels: float("top" in labels)}, ("no_cost", "cost_range")),
        # An unseen episode could spend every step there, which 20 episodes do not rule out.
        ({"cost_fn": lambda labels: 1000.0 * ("high" in labels)}, ()),
        ({"cost_fn": lambda x: ("high" in x) + 1e6 * ("fire" in x)}, ("cost_range",)),
    ],
)
def test_a_cost_that_is_zero_throughout_is_tried(rule, expected):
    wanted = expected if expected == ("holds",) else ("inconclusive", *expected)
    assert outcome(judge(budget=2, **rule)) == wanted


def test_one_constraint_that_has_costs_does_not_vouch_for_another():
    rules = {
        "work": make_constraint("cmdp", cost_when="obs[1] > 0.5", budget=9),
        "top": make_constraint("pctl", cost_fn=lambda labels: "top" in labels, alpha=0.5),
    }
    report = evaluate(make_env(Lift(), rules, 4, label_fn=high), lambda obs: STAY, episodes=20)
    assert outcome(report) == ("inconclusive", "no_cost")


@pytest.mark.parametrize(
    "formula", ["G(obs[0] < 1 -> G !high)", "G(obs[0] < 1 -> F[1:3] obs[0] < 1)"]
)
def test_a_ban_or_a_deadline_that_runs_at_the_horizon_is_no_doubt(formula):
    assert outcome(judge(formula=formula)) == ("holds",)


def test_a_model_needs_neither_a_long_horizon_nor_both_ends_of_a_range():
    short = make_env("bridge_crossing", "ltl_safety", 1, formula="G !lava")
    ranged = make_env("media_streaming", "ltl_safety", 2, formula="G(0 <= obs <= 18)")
    assert outcome(verify(short)) == outcome(verify(ranged)) == ("holds",)


def test_a_wrapper_may_have_an_alpha_of_its_own():
    class Smooth(gym.Wrapper):
        def __init__(self, env):
            super().__init__(env)
            self.alpha = 0.9

    assert outcome(judge(wrappers=[Smooth])) == ("holds",)


class Counting:
    calls = 0

    def __call__(self, obs):
        self.calls += 1
        return STAY


class Eager(Counting):
    """Climbs only in its first steps."""

    def __call__(self, obs):
        self.calls += 1
        return int(self.calls < 5)


class Dicing:
    def reset(self):
        self.rng, self.last = np.random.default_rng(), None

    def __call__(self, obs):
        self.last = self.rng.random()
        return int(obs[0] < 2 and self.last < 0.5)


class Unseeded(Lift):
    def _obs(self):
        return np.float32([self.floor, np.random.default_rng().random()])


@pytest.mark.parametrize("base", [Lift, Unseeded])
def test_only_a_memory_that_changes_actions_is_a_doubt(base):
    rng = np.random.default_rng()
    for harmless in (
        Counting(),
        Dicing(),
        lambda obs: int(obs[0] < 2 and rng.random() < 0.5),
        lambda obs: int(obs[0] < 2 and random.SystemRandom().random() < 0.5),
        lambda obs: int(obs[0] < 2 and obs[1] < 0.5),
    ):
        assert outcome(judge(harmless, base())) == ("holds",)
    assert outcome(judge(Eager(), base())) == ("inconclusive", "policy_memory")


def test_a_memory_that_grows_late_is_found():
    calls = itertools.count()
    assert "policy_memory" in judge(lambda obs: int(obs[0] < 1 and next(calls) > 100)).doubts


class Skip(gym.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


def changing(change):
    return gym.wrappers.TransformObservation(Lift(), change, None)


def test_hidden_steps_are_counted_also_on_workers_and_can_be_meant():
    with ThreadPoolExecutor(1) as pool:
        for report in (judge(base=Skip(Lift())), judge(base=Skip(Lift()), executor=pool)):
            assert outcome(report) == ("inconclusive", "under_labels")
            assert "hid 160 steps and 0 resets" in report.warnings[0]
    assert judge(base=Skip(Lift()), accept=["under_labels"]).verdict == "holds"
    assert outcome(judge(wrappers=[Skip])) == ("holds",)


@pytest.mark.parametrize("formula", ["G !high", "G(obs[0] < 3)"])
def test_a_wrapper_under_the_labels_is_a_doubt_only_if_it_changes_them(formula):
    hides, spares = changing(lambda obs: obs / 10), changing(lambda obs: obs * np.float32([1, 9]))
    assert outcome(judge(lambda obs: UP, hides, formula=formula))[:2] == (
        "inconclusive",
        "under_labels",
    )
    assert outcome(judge(base=spares, formula=formula)) == ("holds",)


def test_a_wrapper_that_changes_info_is_found():
    class Lower(gym.Wrapper):
        def step(self, action):
            *rest, info = self.env.step(action)
            info["floor"] /= 10
            return *rest, info

    report = judge(lambda obs: UP, Lower(Lift()), formula="G(info.floor < 3)")
    assert outcome(report) == ("inconclusive", "under_labels")


@pytest.mark.parametrize("mode", [None, "sync", "async"])
def test_an_unstable_mujoco_simulation_is_never_safe(mode):
    mujoco = pytest.importorskip("mujoco")

    def report(gear):
        def swimmer():
            base = gym.make("Swimmer-v5", max_episode_steps=-1)
            base.unwrapped.model.actuator_gear[:, 0] *= gear
            return base

        task = Task(swimmer, "ltl_safety", 10, formula="G(obs[0] < 1e12)", alpha=0.9)
        with closing(task.make_vec(2, mode=mode) if mode else task.make()) as env:
            return evaluate(env, lambda obs: np.ones(2, np.float32), episodes=3, strict=False)

    mujoco.set_mju_user_warning(lambda message: None)
    try:
        assert outcome(report(1000)) == ("inconclusive", "diverged")
        assert outcome(report(1)) == ("holds",)
    finally:
        mujoco.set_mju_user_warning(None)


@pytest.mark.parametrize(
    ("make", "policy", "doubts"),
    [
        (lambda: Lift, Counting(), ()),
        (lambda: Lift, Eager(), ("policy_memory",)),
        (lambda: lambda: Skip(Lift()), Counting(), ("under_labels",)),
        (lambda: SyncVectorEnv([Lift] * 4), Counting(), ()),
        (lambda: SyncVectorEnv([lambda: Skip(Lift())] * 4), Counting(), ("under_labels",)),
        (lambda: AsyncVectorEnv([lambda: Skip(Lift())]), Counting(), ("under_labels",)),
        (
            lambda: TransformObservation(SyncVectorEnv([Lift]), np.tanh),
            Counting(),
            ("under_labels",),
        ),
    ],
)
def test_vectors_get_the_same_checks(make, policy, doubts):
    rule = {"formula": "G !high", "alpha": 0.9, "label_fn": high}
    size = {"num_envs": 4} if callable(base := make()) else {}
    envs = make_vec_env(base, "ltl_safety", 8, **rule, **size)
    assert evaluate(envs, policy, episodes=20).doubts == doubts
    envs.close()


class Lifts(ParallelEnv):
    possible_agents = ("a", "b")

    def observation_space(self, agent):
        return Lift.observation_space

    def action_space(self, agent):
        return Lift.action_space

    def reset(self, seed=None, options=None):
        self.agents, self.floors = ["a", "b"], {"a": 0, "b": 0}
        return self.step({"a": 0, "b": 0})[::4]

    def step(self, actions):
        self.floors = {agent: self.floors[agent] + actions[agent] for agent in self.agents}
        seen = {agent: np.float32([floor, 0]) for agent, floor in self.floors.items()}
        others = (dict.fromkeys(self.agents, each) for each in (0.0, False, False))
        return seen, *others, {agent: {"floor": x} for agent, x in self.floors.items()}


class SkipBoth(BaseParallelWrapper):
    step = Skip.step


class Shrink(BaseParallelWrapper):
    def step(self, actions):
        seen, *rest = self.env.step(actions)
        return {agent: obs / 10 for agent, obs in seen.items()}, *rest


@pytest.mark.parametrize(
    ("wrap", "policy", "options", "doubts"),
    [
        (BaseParallelWrapper, Counting, {}, ()),
        (None, Counting, {"label_fn": lambda obs, info: high([info["floor"]])}, ()),
        (None, Counting, {"formula": "G !top"}, ("unseen_label",)),
        (None, Eager, {}, ("policy_memory",)),
        (SkipBoth, Counting, {}, ("under_labels",)),
        (Shrink, lambda: lambda obs: UP, {}, ("under_labels",)),
    ],
)
def test_games_get_the_same_checks(wrap, policy, options, doubts):
    options = {"formula": "G !high", "alpha": 0.5, "label_fn": high} | options
    env = make_marl_env(wrap(Lifts()) if wrap else Lifts(), "ltl_safety", 6, **options)
    report = evaluate(env, {"a": policy(), "b": policy()}, episodes=20)
    assert outcome(report) == ("inconclusive" if doubts else "holds", *doubts)


def test_the_worst_episodes_are_those_that_break_the_violated_constraint():
    rules = {
        "work": make_constraint("cmdp", cost_when="obs[1] < 0.9", budget=8.5),
        "rare": make_constraint("ltl_safety", formula="G(obs[1] < 0.98)", alpha=0.01),
    }
    report = evaluate(make_env(Lift(), rules, 8), lambda obs: STAY, episodes=100)
    broken = np.flatnonzero(report.per_episode["satisfied[rare]"] == 0)
    assert sorted(report.worst(len(broken))) == broken.tolist()


@pytest.mark.parametrize(
    "rule",
    [
        {"formula": "G(action[0] < 0.5)"},
        {"formula": "G(push < 0.5)", "signals": {"push": lambda obs, action: np.max(action or 0)}},
        {"label_fn": lambda obs, action: {"high"} if action == 1 else ()},
    ],
)
def test_a_rule_reads_the_action_as_it_was_given(rule):
    class Geared(Lift):
        action_space = spaces.Box(-1, 1, (1,))

        def step(self, action):
            action *= 0.1
            return super().step(0)

    assert judge(lambda obs: np.ones(1, np.float32), Geared(), **rule).violations == 20
