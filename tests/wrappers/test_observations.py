import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from masa_like import InvalidTypeError, InvalidValueError, make_env
from masa_like.wrappers import FlattenDictObsWrapper, OneHotObsWrapper
from tests.support import rollout

BOX = spaces.Box(-2, 3, (2, 2), np.float32)
DICTS = [
    spaces.Dict([("z", spaces.Discrete(3, start=-1)), ("a", BOX)]),
    spaces.Dict(a=spaces.Dict(b=spaces.MultiDiscrete([2, 3])), c=spaces.MultiBinary(2)),
    spaces.Dict(a=spaces.Box(0, 255, (3,), np.uint8), b=spaces.Tuple([spaces.Discrete(2), BOX])),
    spaces.Dict(a=spaces.Box(-np.inf, np.inf, (), np.float64), b=spaces.Discrete(2)),
]
OTHERS = [
    spaces.Discrete(4),
    spaces.Discrete(100, start=-50, dtype=np.int8),
    spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-1, 5]]),
    spaces.Tuple([spaces.Discrete(3), BOX]),
    BOX,
]


class Shows(gym.Env):
    """Shows the observation given as the action."""

    def __init__(self, space):
        self.observation_space = self.action_space = space

    def step(self, action):
        return action, 0.0, False, False, {}


def samples(space):
    space.seed(0)
    return [space.sample() for _ in range(20)]


@pytest.mark.parametrize("space", DICTS + OTHERS, ids=str)
def test_one_hot_is_in_its_space_and_agrees_with_gymnasiums_encoding(space):
    env = OneHotObsWrapper(Shows(space))
    for sample in samples(space):
        obs = env.step(sample)[0]
        assert obs in env.observation_space
        flat = spaces.flatten(env.observation_space, obs)
        np.testing.assert_array_equal(flat, spaces.flatten(space, sample))


@pytest.mark.parametrize("space", DICTS, ids=str)
def test_flatten_is_in_its_space_and_agrees_with_gymnasiums(space):
    env = FlattenDictObsWrapper(Shows(space))
    assert env.observation_space.dtype == (np.float64 if space is DICTS[-1] else np.float32)
    np.testing.assert_array_equal(env.observation_space.low, spaces.flatten_space(space).low)
    for sample in samples(space):
        obs = env.step(dict(reversed(sample.items())))[0]
        assert obs in env.observation_space
        np.testing.assert_array_equal(obs, spaces.flatten(space, sample))


@pytest.mark.parametrize(
    ("space", "obs"),
    [(spaces.Discrete(3), -1), (spaces.Discrete(3), 3), (spaces.MultiDiscrete([2, 2]), [2, 0])],
)
def test_an_observation_outside_its_space_is_refused(space, obs):
    with pytest.raises(InvalidValueError, match="outside its space"):
        OneHotObsWrapper(Shows(space)).step(obs)


@pytest.mark.parametrize(
    ("space", "mend"),
    [(OTHERS[0], "OneHotObsWrapper"), (spaces.Dict(a=spaces.Sequence(BOX)), "FilterObservation")],
)
def test_flatten_refuses_what_it_cannot_flatten(space, mend):
    with pytest.raises(InvalidTypeError, match=mend):
        FlattenDictObsWrapper(Shows(space))


@pytest.mark.parametrize("wrappers", [[], [OneHotObsWrapper]])
def test_on_a_stack_with_an_automaton(wrappers):
    options = {"formula": "G !blue", "obs_type": "dict", "env_kwargs": {"slip_prob": 0.0}}
    plain = make_env("colour_grid_world", "ltl_safety", 4, **options)
    env = make_env(
        "colour_grid_world", "ltl_safety", 4, wrappers=[*wrappers, FlattenDictObsWrapper], **options
    )
    env = pickle.loads(pickle.dumps(env))
    assert rollout(env, [2] * 4) == rollout(plain, [2] * 4)
    first, second = env.reset()[0], env.step(2)[0]
    assert (first[2:].argmax(), second[2:].argmax(), second.sum()) == (0, 9, 2)
    assert env.label_fn(36) == {"blue"}
