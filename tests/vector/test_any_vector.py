"""make_vec_env and evaluate on vectors that the user has made."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from masa_like import (
    InvalidTypeError,
    InvalidValueError,
    Task,
    evaluate,
    finished_episodes,
    make_env,
    make_vec_env,
    replay,
    vectorized,
)
from tests.vector.support import assert_same

RULE = {"cost_when": "obs[0] >= 2 & info.n > 0", "budget": 1}


class Counter(gym.Env):
    """Counts up by its action, and ends at `last`. Only the last state of 2 has a cost."""

    observation_space = gym.spaces.Box(0, 99, (1,), np.float64)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, last):
        self.last = last

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.n = 0
        return np.zeros(1), {"n": 0}

    def step(self, action):
        self.n += int(action)
        return np.array([float(self.n)]), 1.0, self.n == self.last, False, {"n": self.n}


def counters(mode, wrap=lambda env: env):
    makers = [lambda last=last: wrap(Counter(last)) for last in (1, 2, 9)]
    return SyncVectorEnv(makers, autoreset_mode=mode)


def judged(env):
    return make_env(env, "cmdp", 4, **RULE)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_it_equals_a_vector_of_single_stacks(mode):
    ours, theirs = make_vec_env(counters(mode), "cmdp", 4, **RULE), counters(mode, judged)
    assert_same(ours.reset(seed=0), theirs.reset(seed=0))
    for actions in np.random.default_rng(0).random((40, 3)) < 0.7:
        expected = theirs.step(actions.astype(int))
        assert_same(ours.step(actions.astype(int)), expected)
        if mode is AutoresetMode.DISABLED and (ended := expected[2] | expected[3]).any():
            assert_same(*(envs.reset(options={"reset_mask": ended}) for envs in (ours, theirs)))


@pytest.mark.parametrize("policy", [lambda obs: 1, vectorized(lambda obs: np.ones(len(obs), int))])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_short_episodes_are_not_favoured(mode, policy):
    task = Task(counters(mode), "cmdp", 4, **RULE)
    for envs in (task, task.make_vec(), counters(mode, judged)):
        report = evaluate(envs, policy, episodes=29)
        assert report.per_episode["ep_length"].tolist() == ([1, 2, 4] * 10)[:29]
        assert report.per_episode["cum_cost"].tolist() == ([0, 1, 3] * 10)[:29]
        assert [step["cost"] for step in replay(envs, policy, report, 4)] == [0, 0, 1]


def test_each_copy_has_its_own_memory_of_a_policy():
    class EveryOther:
        def reset(self):
            self.calls = 0

        def __call__(self, obs):
            self.calls += 1
            return self.calls % 2

    report = evaluate(counters(AutoresetMode.NEXT_STEP, judged), EveryOther(), episodes=6)
    assert report.per_episode["ep_length"].tolist() == [1, 3, 4] * 2


def test_gymnasiums_own_cartpole_which_cannot_reset_one_copy():
    rule = {"cost_when": "abs(obs[2]) > 0.1", "budget": 5}
    envs = make_vec_env(gym.make_vec("CartPole-v1", 8), "cmdp", 15, **rule)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    found = [
        x for _ in range(50) for x in finished_episodes(envs.step(envs.action_space.sample())[4])
    ]
    assert min(x["ep_length"] for x in found) < 15 == max(x["ep_length"] for x in found)
    report, single = (
        evaluate(each, episodes=200, confidence=0.99).expected_cost
        for each in (envs, Task("CartPole-v1", "cmdp", 15, **rule))
    )
    assert max(report.low, single.low) < min(report.high, single.high)


@pytest.mark.parametrize("mode", ["batched", "sync", "async"])
def test_our_own_vectors_with_a_shield_and_several_rules(mode):
    rules = {"a": {"type": "cmdp", "budget": 0}, "b": {"type": "ltl_safety", "formula": "G !lava"}}
    envs = make_vec_env("bridge_crossing", rules, 12, num_envs=2, mode=mode, shield=0.01)
    report = evaluate(envs, lambda obs: 3, episodes=4)  # Up, into the lava.
    assert report.per_episode["satisfied[b]"].all()
    assert report.per_episode["interventions"].all()
    if mode != "async":
        with ThreadPoolExecutor(2) as pool:
            again = evaluate(envs, lambda obs: 3, episodes=4, executor=pool)
        assert_same(dict(again.per_episode), dict(report.per_episode))
    envs.close()


class ResetsAll(gym.vector.VectorWrapper):
    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=seed)


def test_a_vector_that_ignores_the_mask_is_found_out():
    envs = make_vec_env(ResetsAll(counters(AutoresetMode.SAME_STEP)), "cmdp", 4, **RULE)
    envs.reset()
    for actions in [1, 0, 0], [0, 0, 0], [0, 0, 0]:
        envs.step(np.array(actions))
    envs.source.unwrapped.envs[0].last = 9
    with pytest.raises(InvalidValueError, match="changed other copies"):
        envs.step(np.array([1, 0, 0]))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"num_envs": 2}, "leave out num_envs"),
        ({"shield": 0.1}, "takes no shield"),
        ({"label_fn": lambda obs, env: set()}, "has no `env`"),
        ({"autoreset_mode": "same_step"}, "Leave autoreset_mode out"),
    ],
)
def test_what_a_made_vector_cannot_do(keywords, message):
    make = partial(make_vec_env, counters(AutoresetMode.NEXT_STEP), "cmdp", 4, **RULE)
    with pytest.raises((InvalidTypeError, InvalidValueError), match=message):
        make(**keywords)


def test_a_vector_without_a_constraint_is_refused():
    with pytest.raises(InvalidTypeError, match="has no constraint"):
        evaluate(gym.make_vec("CartPole-v1", 2))
