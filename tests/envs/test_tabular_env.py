import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from masa_like import MasaLikeError, NoModelError, TabularEnv, TabularMDP, make_env
from masa_like.envs.model_of import model_of
from tests.support import random_model, rollout

CORRIDOR = TabularMDP.from_transitions(
    [(0, 0, 1, 1, 0), (1, 0, 2, 1, 5)], initial=0, terminal=[2], labels={"mud": [1]}
)


@given(st.integers(0, 2**32))
def test_each_step_spends_one_draw_on_the_cumulative_probabilities(seed):
    model, twin = random_model(seed), np.random.default_rng(seed)
    env = TabularEnv(model)
    state, _ = env.reset(seed=seed)
    several = np.count_nonzero(model.initial) > 1
    assert state == (np.argmax(model.initial.cumsum() > twin.random()) if several else 0)
    for step in range(20):
        rows = [row for row in model.transitions() if row[:2] == (state, step % 2)]
        chosen = np.argmax(np.cumsum([row[3] for row in rows]) > twin.random())
        *_, state, _, reward = rows[chosen]
        assert env.step(np.int64(step % 2)) == (state, reward, model.terminal[state], False, {})
        if model.terminal[state]:
            break


def test_a_step_outside_an_episode_is_refused():
    env = TabularEnv(CORRIDOR)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    assert env.reset(options={"start_state": 1})[0] == 1
    assert env.step(0)[:3] == (2, 5.0, True)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"start": 1}, "start_state"), ({"start_state": 2}, "terminal"), ({"start_state": -1}, "-1")],
)
def test_bad_reset_options_are_refused(options, message):
    with pytest.raises(MasaLikeError, match=message):
        TabularEnv(CORRIDOR).reset(options=options)


def test_make_env_takes_the_labels_of_the_model():
    env = make_env(TabularEnv(CORRIDOR), "cmdp", 5, cost_fn=len, budget=0)
    infos = rollout(env, [0, 0])
    assert [info["labels"] for info in infos] == [set(), {"mud"}, set()]
    assert infos[-1]["constraint"]["episode"] == {"cum_cost": 1.0, "satisfied": 0.0}


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_made_in_an_episode_carries_on_alike(clone):
    env = make_env("colour_bomb_grid_world_v3", env_kwargs={"render_mode": "rgb_array"})
    rollout(env, [1, 2, 1])
    other = clone(env)
    assert [env.step(2) for _ in range(30)] == [other.step(2) for _ in range(30)]
    np.testing.assert_array_equal(env.render(), other.render())


def test_a_replaced_step_loses_the_model():
    class Windy(TabularEnv):
        def step(self, action):
            return super().step(0)

    patched = TabularEnv(CORRIDOR)
    assert model_of(patched) is CORRIDOR
    patched.step = Windy(CORRIDOR).step
    for env in (Windy(CORRIDOR), patched):
        with pytest.raises(NoModelError, match="overrides step"):
            model_of(env)


def test_the_model_of_another_instance_is_not_trusted():
    env = TabularEnv(CORRIDOR)
    env.step = TabularEnv(random_model(0)).step
    with pytest.raises(NoModelError, match="overrides step"):
        model_of(env)
