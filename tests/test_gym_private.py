"""The private names of Gymnasium's that we rely on are in one module, and still mean the same."""

import inspect
import re

import gymnasium as gym
import numpy as np
import pytest

from masa_like import _gym_private, make_env, make_vec_env
from masa_like.wrappers import TimeLimit, get_wrapped
from tests.support import ROOT

USED_IN = {
    "_find_spec": gym.envs.registration,
    "_disable_deepcopy": gym.utils.RecordConstructorArgs,
    "_max_episode_steps": gym.wrappers.TimeLimit,
    "_elapsed_steps": gym.wrappers.TimeLimit,
    "_np_random": gym.Env,
    "_add_info": gym.vector.SyncVectorEnv,
    "_autoreset_envs": gym.vector.SyncVectorEnv,
    "_async_worker": gym.vector.AsyncVectorEnv,
    "_check_spaces": gym.vector.AsyncVectorEnv,
    "_assert_is_running": gym.vector.AsyncVectorEnv,
    "_raise_if_errors": gym.vector.AsyncVectorEnv,
}


@pytest.mark.parametrize("name", USED_IN)
def test_a_name_is_still_gymnasiums_and_is_in_one_module_of_ours(name):
    word = re.compile(rf"\b{name}\b")
    assert word.search(inspect.getsource(USED_IN[name]))
    users = [p.name for p in ROOT.glob("masa_like/**/*.py") if word.search(p.read_text("utf-8"))]
    assert users == ["_gym_private.py"]


def test_gymnasiums_attributes_follow_ours():
    env = make_env("colour_grid_world", horizon=7)
    env.reset(seed=3)
    env.step(0)
    limit = get_wrapped(env, TimeLimit)
    assert (limit._elapsed_steps, _gym_private.step_limit(limit)) == (1, 7)
    env.np_random = generator = np.random.default_rng(5)
    env.step(0)
    assert generator.random() == np.random.default_rng(5).random(2)[1]


def test_a_worker_can_send_a_constraint_with_a_lambda():
    envs = make_vec_env("colour_grid_world", cost_fn=lambda _: 2.0, num_envs=1, mode="async")
    assert envs.get_attr("_constraint")[0].cost_fn(set()) == 2.0
    envs.close()
