"""A part of the task that is assigned later takes effect, or is an error."""

import gymnasium as gym
import numpy as np
import pytest

from masa_like import MasaLikeError, make_env, make_vec_env
from masa_like._checks import keywords
from masa_like.evaluation._provenance import unused_settings
from masa_like.stack.scan import Stack
from masa_like.wrappers import (
    ConstraintPersistentWrapper,
    CumulativeCostEnv,
    LTLfEnv,
    LTLSafetyEnv,
    OneHotObsWrapper,
    PCTLEnv,
    ProbabilisticSafetyEnv,
    ReachAvoidEnv,
)
from tests.support import Opaque, Scripted

KINDS = CumulativeCostEnv, LTLfEnv, LTLSafetyEnv, PCTLEnv, ProbabilisticSafetyEnv, ReachAvoidEnv
KEYWORDS = sorted(
    {name for each in (make_env, *KINDS) for name in keywords(each)} - {"env", "name"}
)
NAMES = [*KEYWORDS, "_constraint"]


class Mine(ConstraintPersistentWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.alpha = 0.5


@pytest.mark.parametrize("name", NAMES)
def test_assigning_is_refused(name):
    env = make_env("colour_grid_world")
    with pytest.raises(MasaLikeError, match=f"Setting {name}"):
        setattr(env, name, len)
    for outer in (env, Opaque(env), *([] if name == "alpha" else [Mine(env)])):
        with pytest.raises(MasaLikeError, match=f"Setting {name}"):
            outer.set_wrapper_attr(name, len)
    assert not hasattr(env, "budget")


def test_the_attributes_of_a_users_own_layers_stay_theirs():
    base = Scripted(infos=[{"cost": 0}] * 2)
    base.budget = base.horizon = base.bounds = 1
    env = Mine(make_env(base, "cmdp", 1, cost_key="cost", budget=0))
    for name in ("alpha", "budget", "horizon", "bounds"):
        env.set_wrapper_attr(name, 7)
    assert (env.alpha, base.budget, base.horizon, env.get_wrapper_attr("bounds")) == (7, 7, 7, 7)
    assert env.bounds["constraint"].budget == 0


def test_what_is_set_on_another_librarys_wrapper_is_noticed():
    env = Opaque(Mine(make_env("colour_grid_world")))
    assert list(map(str, unused_settings(Stack(env)))) == []
    env.budget = 5
    assert ["Opaque has a budget" in text for text in map(str, unused_settings(Stack(env)))] == [
        True
    ]
    env.cost_when, env.max_step_cost = "blue", 2
    assert len(list(map(str, unused_settings(Stack(env))))) == 3


class Old(gym.Env):
    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Box(0, 1, (2,))

    def reset(self, **ignored):
        return np.zeros(2, np.float32)


class WithoutSeed(Old):
    def reset(self):
        return np.zeros(2, np.float32), {}


@pytest.mark.parametrize(
    "base", [Old(), WithoutSeed(), gym.wrappers.FlattenObservation(Old()), Opaque(WithoutSeed())]
)
def test_a_reset_of_the_old_gym_is_named(base):
    with pytest.raises(MasaLikeError, match="reset must take seed="):
        make_env(base, "cmdp", 2, cost_key="cost", budget=1).reset(seed=0)


@pytest.mark.parametrize("how", [{}, {"mode": "sync"}, {"wrappers": [OneHotObsWrapper]}])
def test_assigning_on_a_vector_is_refused(how):
    envs = make_vec_env("colour_grid_world", num_envs=2, **how)
    for name in KEYWORDS:
        with pytest.raises(MasaLikeError, match=f"Setting {name}"):
            setattr(envs, name, len)
        if how:
            with pytest.raises(MasaLikeError, match=name):
                envs.set_attr(name, len)
