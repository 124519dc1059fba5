import pickle
import re
import threading

import gymnasium as gym
import numpy as np
import pytest

from masa_like import InvalidTypeError, InvalidValueError, describe, make_env, trace_step
from masa_like.wrappers import OneHotObsWrapper
from tests.support import Scripted


def cells(text):
    return [re.split(r"\s{2,}", line) for line in str(text).splitlines()[1:]]


def grid(*wrappers):
    return make_env("colour_grid_world", "cmdp", 6, wrappers=wrappers)


class Twice(gym.Wrapper):
    def step(self, action):
        self.env.step(action)
        obs, reward, terminated, truncated, info = self.env.step(action)
        del info["labels"]
        info["constraint"]["step"]["cost"] = 9.0
        return obs, reward, terminated, truncated, info


def test_describe_shows_each_layers_own_spaces():
    two = gym.spaces.Discrete(2)
    env = grid(OneHotObsWrapper, lambda env: gym.wrappers.TransformAction(env, abs, two))
    rows = cells(describe(env))
    assert rows[:3] == [
        ["TransformAction", "Box(0.0, 1.0, (81,), float32)", "Discrete(2)"],
        ["OneHotObsWrapper", "Box(0.0, 1.0, (81,), float32)", "Discrete(5)"],
        ["RewardMonitor", "Discrete(81)", "Discrete(5)"],
    ]
    assert (len(rows), rows[-1][0]) == (8, "ColourGridWorld")
    assert repr(describe(env)) == str(describe(env))


def test_describe_keeps_a_long_space_on_one_line():
    low = -np.arange(1, 40, dtype=np.float32)
    env = gym.wrappers.TransformObservation(Scripted(), abs, gym.spaces.Box(low, -low))
    assert [row[0] for row in cells(describe(env))] == ["TransformObservation", "Scripted"]


def test_describe_looks_into_a_vector():
    vector = gym.wrappers.vector.NormalizeReward(gym.vector.SyncVectorEnv([grid, grid]))
    names = [row[0] for row in cells(describe(vector))]
    assert names[:3] == ["NormalizeReward", "SyncVectorEnv", "RewardMonitor"]


@pytest.mark.parametrize("wrong", ["colour_grid_world", None, Scripted])
def test_only_environments_are_taken(wrong):
    with pytest.raises(InvalidTypeError, match="Expected an environment"):
        describe(wrong)
    with pytest.raises(InvalidTypeError, match="Expected an environment"):
        trace_step(wrong, 0)


def test_a_traced_episode_equals_a_plain_one():
    traced, plain = grid(OneHotObsWrapper), grid(OneHotObsWrapper)
    traced.reset(seed=3)
    plain.reset(seed=3)
    for _ in range(6):
        np.testing.assert_equal(trace_step(traced, 2).result, plain.step(2))


def test_each_layer_shows_what_it_received_and_returned():
    env = grid(
        lambda env: gym.wrappers.TransformAction(env, lambda a: a + 2, gym.spaces.Discrete(3)),
        lambda env: gym.wrappers.TransformReward(env, lambda reward: reward - 5),
        OneHotObsWrapper,
    )
    env.reset(seed=1)
    steps = trace_step(env, 0).steps
    assert [step.action for step in steps] == [0, 0, 0, 2, 2, 2, 2, 2, 2]
    assert [step.result[1] for step in steps[:3]] == [-5.0, -5.0, 0.0]
    assert (steps[0].result[0].argmax(), steps[1].result[0]) == (9, 9)
    # Outer layers write into the very dict that inner ones returned.
    assert [len(step.result[4]) for step in steps[3:]] == [4, 3, 2, 1, 0, 0]


def test_repeated_steps_and_changes_to_info_show():
    env = grid(Twice)
    env.reset(seed=1)
    trace = trace_step(env, 2)
    assert [step.depth for step in trace.steps] == [0, *range(1, 7), *range(1, 7)]
    assert cells(trace)[0] == ["Twice", "2", "18", "0.0", "no", "~constraint -labels"]


def test_info_may_hold_what_cannot_be_copied():
    lock = threading.Lock()
    env = gym.Wrapper(Scripted(infos=[{}, {"lock": lock, "nan": np.array([np.nan])}]))
    env.reset()
    trace = trace_step(env, 0)
    assert trace.steps[1].result[4]["lock"] is lock
    assert [row[5:] for row in cells(trace)] == [[], ["+lock +nan"]]


def test_an_error_passes_and_leaves_no_hook_behind():
    env = grid()
    env.reset()
    with pytest.raises(InvalidValueError, match="outside Discrete"):
        trace_step(env, 7)
    assert "step" not in vars(env)
    assert pickle.loads(pickle.dumps(env)).reset()[0] == 0


def test_a_vector_step_is_traced():
    vector = gym.wrappers.vector.TransformReward(gym.vector.SyncVectorEnv([grid] * 2), np.cos)
    vector.reset(seed=0)
    assert [row[3] for row in cells(trace_step(vector, np.array([4, 4])))] == ["[1. 1.]", "[0. 0.]"]
