"""A user's own simulator, as arrays."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from typing import NamedTuple

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from masa_like import (
    ArrayEnv,
    Constraint,
    MasaLikeError,
    Monitor,
    NoModelError,
    RiskBound,
    Task,
    evaluate,
    register_env,
    replay,
    vectorized,
)
from masa_like.stack.scan import Stack
from masa_like.testing import ConformanceError, check_environment
from masa_like.vector.batched import BatchedVectorEnv
from tests.vector.support import assert_same


class Walk(ArrayEnv):
    """x' = x + action + noise."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = spaces.Box(-1.0, 1.0, (1,), np.float64)

    def __init__(self, noise=0.0):
        self.noise = noise

    def initial(self, n, rng):
        return np.zeros((n, 1))

    def transition(self, states, actions, rng):
        states = states + actions + self.noise * rng.standard_normal(states.shape)
        return states, actions[:, 0], states[:, 0] < -2

    def labels(self, states):
        return {"far": states[:, 0] > 1}


@vectorized
def still(obs):
    return np.zeros((len(obs), 1))


def test_the_risk_of_one_noisy_step_is_the_normal_tail():
    task = Task(Walk, "ltl_safety", 1, formula="G !far", env_kwargs={"noise": 1.0})
    risk = evaluate(task, still, episodes=20_000, confidence=0.999).violation_probability
    assert risk.low < 0.158655 < risk.high


def test_forks_go_on_from_a_single_environment_and_leave_it_alone():
    env = Task(Walk, "cmdp", 4, cost_fn=["far"], budget=2).make()
    env.reset(seed=0)
    env.step([1.0]), env.step([1.0])
    stack, rng = Stack(env), np.random.default_rng(0)
    engine = stack.engine(1, rng)
    engine.load(env.unwrapped.states, stack.judge)
    forks = engine.fork(np.zeros(2, int), rng)
    while forks.running.any():
        forks.step([[0.0], [-1.0]])
    assert forks.totals.tolist() == [3, 1]
    assert forks.outcomes()[0].satisfied.tolist() == [False, True]
    assert (engine.totals.tolist(), env.unwrapped.states.tolist()) == ([1], [[2]])


class Lift(NamedTuple):
    height: np.ndarray
    steps: np.ndarray


class Lifts(ArrayEnv):
    """Deterministic, so that a batch must equal single copies. Episodes have many lengths."""

    observation_space = spaces.Dict(height=spaces.Box(-9, 9, (1,)), steps=spaces.Discrete(99))
    action_space = spaces.Discrete(3, start=-1)
    ceiling = 3

    def initial(self, n, rng, options=None):
        return Lift(np.full((n, 1), (options or {}).get("height", 0)), np.zeros(n, int))

    def transition(self, states, actions, rng):
        height = states.height + 0.75 * actions[:, None]  # No longer whole numbers.
        return Lift(height, states.steps + 1), height[:, 0], height[:, 0] < -1

    def state_info(self, states):
        return {"wear": np.fabs(states.height[:, 0]), "motor": {"heat": 0.5 * states.steps}}

    def labels(self, states):
        return {"high": states.height[:, 0] > 1, "jam": states.height[:, 0] >= self.ceiling}

    def render_state(self, state):
        return np.full((32, 32, 3), 100 + 20 * state.height[0], np.uint8)


def high_or_pushing(obs, action):
    return {"high": obs["height"][:, 0] > 1, "up": np.equal(action, 1) & (obs["steps"] > 0)}


class Worn(Monitor):
    reads_info, reads_labels = True, False

    def initial(self):
        return 0.0

    def step(self, most, labels, info):
        return max(most, info["wear"]), float(info["wear"] > most)

    def satisfied(self, most):
        return most < 2


def rule(kind, **options):
    return {"constraint": {"type": kind, **options}}


LIFT_TASKS = {
    "labels": rule("cmdp", cost_fn=["high"], budget=1),
    "cost_fn": rule("prob", cost_fn=lambda labels: 0.5 * len(labels), alpha=0.2),
    "cost_key": rule("cmdp", cost_key="wear", budget=3),
    "info": rule("ltl_safety", formula="G(info.motor.heat + info.wear < 4)"),
    "deadline": rule("ltl_safety", formula="G(obs.height[0] < 0 -> F[0:2] obs.height[0] >= 0)"),
    "history": rule("ltl_safety", formula="G(abs(action - prev(action)) < 2)"),
    "goal": rule("ltlf", formula="F(mean(info.wear, 2) > 1)"),
    "reach_avoid": rule("reach_avoid", reach_label="high", avoid_label="jam"),
    "monitor": {"constraint": Constraint(Worn(), RiskBound(0.1))},
    "label_fn": rule("ltl_safety", formula="G !(high & up)")
    | {"label_fn": vectorized(high_or_pushing)},
    "signal": rule("ltl_safety", formula="G(load < 2)")
    | {"signals": {"load": vectorized(lambda obs, info: obs["height"][:, 0] + info["wear"])}},
    "several": {
        "constraint": {
            "low": {"type": "ltl_safety", "formula": "G(obs.height[0] < 2)"},
            "cool": {"type": "ltl_safety", "formula": "G(info.motor.heat < 2.2)"},
        }
    },
}


@pytest.mark.parametrize(("name", "autoreset"), list(zip(LIFT_TASKS, cycle(AutoresetMode))))
def test_a_batch_equals_single_copies(name, autoreset):
    task = Task(Lifts, horizon=6, **LIFT_TASKS[name])
    batch = task.make_vec(5, autoreset_mode=autoreset)
    singles = SyncVectorEnv([task.make] * 5, autoreset_mode=autoreset)
    assert isinstance(batch, BatchedVectorEnv)
    assert_same(batch.reset(options={"height": 1}), singles.reset(options={"height": 1}))
    for actions in np.random.default_rng(0).integers(-1, 2, (30, 5)):
        expected = singles.step(actions)
        assert_same(batch.step(actions), expected)
        if autoreset is AutoresetMode.DISABLED and (ended := expected[2] | expected[3]).any():
            assert_same(*(envs.reset(options={"reset_mask": ended}) for envs in (batch, singles)))


def test_margins_are_those_of_the_replayed_episodes(tmp_path):
    task = Task(Lifts, horizon=6, **LIFT_TASKS["info"])
    coin = vectorized(lambda obs: np.full((len(obs["steps"]), 3), 1 / 3))
    report = evaluate(task, coin, episodes=40)
    assert len(set(report.per_episode["ep_length"])) > 2
    for episode in range(0, 40, 5):
        heights = [step["obs"]["height"][0] for step in replay(task, coin, report, episode)]
        least = min(4 - 0.5 * at - abs(height) for at, height in enumerate(heights))
        assert report.per_episode["margin"][episode] == pytest.approx(least)
    replay(task, coin, report, 0, video_folder=tmp_path)
    assert (tmp_path / "episode-0.mp4").stat().st_size


def test_one_seed_gives_one_report_with_any_workers():
    task = Task(Walk, "ltl_safety", 3, formula="G(obs[0] < 1)", env_kwargs={"noise": 0.3})
    wobbly = vectorized(lambda obs, rng: rng.uniform(-0.1, 0.1, obs.shape))
    alone = evaluate(task, wobbly, episodes=40_000)
    with ThreadPoolExecutor(2) as pool:
        shared = evaluate(task, wobbly, episodes=40_000, executor=pool)
    assert_same(dict(shared.per_episode), dict(alone.per_episode))
    assert len(set(alone.per_episode["ep_reward"])) == 40_000


def test_a_batch_follows_a_curriculum():
    price = {"jam": 1.0}
    task = Task(Lifts, "cmdp", 9, cost_fn=lambda labels: price["jam"] * ("jam" in labels), budget=0)
    envs = task.make_vec(2)
    envs.reset()
    envs.set_attr("ceiling", 0.5)
    price["jam"] = 7.0
    assert envs.step([1, 0])[4]["cost"].tolist() == [7, 0]
    assert envs.get_attr("ceiling") == (0.5, 0.5)


def test_a_registered_one_has_its_signals_and_conforms():
    usual = {"type": "ltl_safety", "formula": "G(wear < 2)"}
    register_env("lifts", Lifts, signals={"wear": "info.wear"}, constraint=usual, horizon=5)
    task = Task("lifts", formula="G(wear < limit)", signals={"limit": "1 + 0 * obs.steps"})
    up = vectorized(lambda obs: np.ones_like(obs["steps"]))
    assert evaluate(task, up, episodes=2).per_episode["margin"].tolist() == [-2.75] * 2
    checks = {check.name: check.status for check in check_environment("lifts", steps=40).checks}
    assert checks["arrays"] == checks["rendering"] == checks["constraint"] == "passed"


def walk_with(transition):
    return type("Faulty", (Walk,), {"transition": lambda self, *given: transition(*given)})


def in_place(states, actions, rng):
    states += actions
    return states, states[:, 0], states[:, 0] > 9


@pytest.mark.parametrize("mode", ["batched", "sync"])
@pytest.mark.parametrize(
    ("transition", "message"),
    [
        (in_place, "changes an argument"),
        (lambda s, a, rng: (s, np.clip(a, 0, 1, out=a)[:, 0], s[:, 0] > 9), "changes an argument"),
        (lambda s, a, rng: (s[:, 0], s[:, 0], s[:, 0] > 9), "states of Faulty.transition"),
        (lambda s, a, rng: (s, s, s[:, 0] > 9), "rewards of Faulty.transition"),
        (lambda s, a, rng: (s, s[:, 0], s[:, 0]), "array of bools"),
        (lambda s, a, rng: (s + np.nan, s[:, 0], s[:, 0] > 9), "gave NaN"),
        (lambda s, a, rng: (s, s[:, 0] + np.nan, s[:, 0] > 9), "gave NaN"),
        (lambda s, a, rng: (s, s[:, 0]), "must return"),
        (lambda s, a, rng: ({"x": s}, s[:, 0], s[:, 0] > 9), "form that initial gives"),
    ],
)
def test_a_faulty_transition_is_a_clear_error(transition, message, mode):
    task = Task(walk_with(transition), "ltl_safety", 3, formula="G !far")
    with pytest.raises(MasaLikeError, match=message):
        evaluate(task, still, episodes=3, mode=mode)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda obs: obs[0], "first axis"),
        (lambda obs: np.zeros((len(obs), 2)), r"in the shape \(3, 1\)"),
        (lambda obs: obs + np.nan, "finite"),
    ],
)
def test_a_faulty_policy_is_a_clear_error(policy, message):
    with pytest.raises(MasaLikeError, match=message):
        evaluate(Task(Walk, "ltl_safety", 3, formula="G !far"), vectorized(policy), episodes=3)


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        (lambda s, rng: rng.normal(), "same random number"),
        (lambda s, rng: np.random.normal(size=s.shape), "Draw only from rng"),
    ],
)
def test_copies_that_would_not_be_independent_are_not_batched(noise, message):
    env = walk_with(lambda s, a, rng: (s + noise(s, rng), s[:, 0], False))
    task = Task(env, "ltl_safety", 2, formula="G(obs[0] < 1)")
    assert len(set(evaluate(task, still, episodes=9).per_episode["ep_reward"])) == 9
    with pytest.raises(NoModelError, match=message):
        evaluate(task, still, mode="batched")


def test_copies_that_read_each_other_are_found():
    env = walk_with(lambda s, a, rng: (s + a / (1 + np.linalg.norm(a)), s[:, 0], s[:, 0] > 9))
    with pytest.raises(ConformanceError, match="depend on the other copies"):
        check_environment(env, steps=10)
    # Together, the copies would slow each other down and never get this far.
    task = Task(env, "ltl_safety", 4, formula="G(obs[0] < 1.5)", alpha=0.1)
    push = vectorized(lambda obs: np.ones((len(obs), 1)))
    assert evaluate(task, push, episodes=100).verdict == "violated"
    with pytest.raises(NoModelError, match="depend on the other copies"):
        evaluate(task, push, mode="batched")


def test_a_marked_function_stays_a_function():
    class Controller:
        gain = 2

        @vectorized
        def act(self, obs):
            return self.gain * obs

    assert Controller().act(np.ones((3, 1))).tolist() == [[2]] * 3
    assert pickle.loads(pickle.dumps(still)) is still
    task = Task(Walk, "ltl_safety", 3, formula="G !far")
    assert evaluate(task, Controller().act, episodes=5, mode="batched").episodes == 5


def test_a_policy_that_ties_episodes_together_gets_no_holds():
    class Tiring:
        steps = 0

        def __call__(self, obs):
            self.steps += 1
            return np.full((len(obs), 1), float(self.steps > 3))

    class Rested(Tiring):
        def reset(self):
            self.steps = 0

    task = Task(Walk, "ltl_safety", 3, formula="G(obs[0] < 1)", alpha=0.1)
    assert evaluate(task, vectorized(Tiring()), episodes=99).doubts == ("policy_memory",)
    assert evaluate(task, vectorized(Rested()), episodes=99).verdict == "holds"
    with pytest.raises(MasaLikeError, match="same random number"):
        evaluate(task, vectorized(lambda obs, rng: 0 * obs + rng.uniform(-1, 1)), episodes=99)
