from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from masa_like import InvalidTypeError, InvalidValueError, make_env, make_vec_env, register_env
from masa_like.adapters import FromSafetyGymnasium, ToSafetyGymnasium
from masa_like.plugins.registry import ENVIRONMENTS
from masa_like.wrappers import RewardShapingWrapper
from tests.support import Scripted, rollout
from tests.vector.support import corridor, play, seven_tenths

OPTIONS = {"constraint": "cmdp", "horizon": 3, "cost_key": "cost", "budget": 1.0}


class SixValues(Scripted):
    """Action 1 costs `price`. Its own info claims that nothing does."""

    def __init__(self, price=0.7):
        super().__init__()
        self.price = price

    def step(self, action):
        obs, reward, terminated, truncated, _ = super().step(action)
        return obs, reward, self.price if action else 0, terminated, truncated, {"cost": 0}


@pytest.fixture
def _registered(monkeypatch):
    monkeypatch.setattr(ENVIRONMENTS, "_entries", dict(ENVIRONMENTS._entries))
    gym.register("SixValues-v0", SixValues, max_episode_steps=10)
    register_env("six_values", SixValues)
    yield
    del gym.registry["SixValues-v0"], gym.registry["masa_like/six_values-v0"]


def test_the_third_value_is_the_cost():
    infos = rollout(make_env(FromSafetyGymnasium(SixValues()), **OPTIONS), [1, 0, 1])
    assert [info["cost"] for info in infos] == [0.0, 0.7, 0.0, 0.7]
    assert infos[-1]["constraint"]["episode"] == {"cum_cost": 1.4, "satisfied": 0.0}


ROUTES = {
    "instance": SixValues,
    "function": lambda: SixValues,
    "gym id": lambda: "SixValues-v0",
    "registry name": lambda: "six_values",
    "wrapped": lambda: gym.wrappers.TransformReward(SixValues(), abs),
    "gym.make": partial(gym.make, "SixValues-v0"),
    "gym.make unchecked": partial(gym.make, "SixValues-v0", disable_env_checker=True),
}


@pytest.mark.usefixtures("_registered")
@pytest.mark.parametrize("route", ROUTES)
def test_six_values_given_straight_to_make_env_name_the_adapter(route):
    with pytest.raises(InvalidTypeError, match=r"FromSafetyGymnasium.*cost_key='cost'"):
        rollout(make_env(ROUTES[route](), **OPTIONS), [1])


@pytest.mark.filterwarnings("ignore:.*ERROR:UserWarning")  # Gymnasium's echo of a worker's error.
@pytest.mark.parametrize("mode", ["auto", "async"])
def test_six_values_given_to_make_vec_env_name_the_adapter(mode):
    envs = make_vec_env(SixValues, num_envs=2, mode=mode, **OPTIONS)
    with pytest.raises(InvalidTypeError, match="FromSafetyGymnasium"):
        play(envs, [[0, 1]])
    envs.close()


@pytest.mark.usefixtures("_registered")
def test_what_gym_make_adds_is_refused_with_a_mend_that_works():
    with pytest.raises(InvalidValueError, match="max_episode_steps=-1, disable_env_checker=True"):
        FromSafetyGymnasium(gym.make("SixValues-v0"))
    bare = gym.make("SixValues-v0", max_episode_steps=-1, disable_env_checker=True)
    assert rollout(FromSafetyGymnasium(bare), [1])[-1]["cost"] == 0.7


@pytest.mark.parametrize("price", [np.nan, -1.0, None, [0.1, 0.2]])
def test_a_cost_that_is_no_cost_is_refused(price):
    with pytest.raises((InvalidTypeError, InvalidValueError), match="third value"):
        rollout(FromSafetyGymnasium(SixValues(price)), [1])


def test_the_wrong_kind_of_environment_is_refused():
    with pytest.raises(InvalidTypeError, match="needs no adapter"):
        rollout(FromSafetyGymnasium(Scripted()), [0])
    with pytest.raises(InvalidValueError, match="no 'cost' in info"):
        rollout(ToSafetyGymnasium(Scripted()), [0])
    with pytest.raises(InvalidTypeError, match="single"):
        ToSafetyGymnasium(make_vec_env("colour_grid_world", num_envs=2))


def test_the_cost_of_the_reset_reaches_a_six_value_learner_once():
    env = ToSafetyGymnasium(make_env(corridor, "cmdp", 2, cost_fn=seven_tenths, budget=2.0))
    for start, expected in ((2, [1.4, 0.7]), (0, [0.0, 0.0]), (2, [1.4, 0.7])):
        env.reset(options={"start_state": 2})
        assert env.reset(options={"start_state": start})[1]["cost"] == 0.0
        steps = [env.step(0), env.step(0)]
        assert [step[2] for step in steps] == [step[5]["cost"] for step in steps] == expected
        assert steps[-1][3:5] == (False, True)
        assert steps[-1][5]["constraint"]["episode"]["cum_cost"] == pytest.approx(sum(expected))


def test_there_and_back_again():
    env = ToSafetyGymnasium(FromSafetyGymnasium(SixValues()))
    env.reset()
    assert env.step(1) == (1, 1.0, 0.7, False, False, {"cost": 0.7})


class Twice(gym.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


def test_no_cost_is_lost_under_a_wrapper_that_repeats_actions():
    env = ToSafetyGymnasium(
        make_env(
            FromSafetyGymnasium(SixValues()), "cmdp", 4, cost_key="cost", budget=1, wrappers=[Twice]
        )
    )
    env.reset()
    assert [env.step(action)[2] for action in (1, 0)] == [1.4, 0.0]


def test_a_shaped_cost_passes_though_it_is_negative():
    env = make_env("colour_grid_world", "ltl_safety", formula="G !blue")
    env = ToSafetyGymnasium(RewardShapingWrapper(env, gamma=0.5, impl="distance"))
    env.reset(seed=0)
    assert env.step(0)[2] == -0.25
