import io
from functools import partial

import gymnasium as gym
import pytest
from sb3_contrib import ARS
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.logger import HumanOutputFormat, Logger
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from masa_like import MasaLikeWarning, make_env, make_vec_env
from masa_like.adapters.sb3 import SafetyCallback, SB3VecEnv
from masa_like.wrappers import LagrangianWrapper, OneHotObsWrapper
from tests.adapters.test_sb3 import ON_POLICY, SMALL, Dumps, pendulum
from tests.vector.support import constraints, corridor, seven_tenths

TASK = {"name": corridor, "constraint": "cmdp", "horizon": 5, "cost_fn": seven_tenths}


class Ledger(gym.Wrapper):
    """Adds each step's cost, and each intervention, to a shared book."""

    def __init__(self, env, book):
        super().__init__(env)
        self.book = book

    def step(self, action):
        result = self.env.step(action)
        self.book["cost"] += result[4]["cost"]
        self.book["interventions"] += result[4].get("shield", {}).get("intervened", 0)
        return result


def last_dump(model, steps):
    model.set_logger(Logger(None, [dumps := Dumps()]))
    model.learn(steps, callback=SafetyCallback())
    return dumps.rows[-1]


@pytest.mark.parametrize("vector", ["dummy", "next_step", "same_step"])
@pytest.mark.parametrize("shield", [None, 0.0])
def test_totals_cover_every_step_also_of_unfinished_episodes(vector, shield):
    book = {"cost": 0.0, "interventions": 0}
    task = TASK | {"budget": 0.7, "shield": shield, "wrappers": [partial(Ledger, book=book)]}
    if vector == "dummy":
        venv = DummyVecEnv([partial(make_env, **task)] * 3)
    else:
        venv = SB3VecEnv(make_vec_env(**task, num_envs=3, autoreset_mode=vector))
    row = last_dump(PPO("MlpPolicy", VecNormalize(venv, norm_obs=False), **ON_POLICY), 72)
    assert book["interventions" if shield == 0 else "cost"] > 0
    assert row["safety/total_cost"] == pytest.approx(book["cost"])
    assert row["safety/cost_rate"] == pytest.approx(book["cost"] / 72)
    assert row.get("safety/interventions") == (None if shield is None else book["interventions"])
    assert "safety/multiplier" not in row


@pytest.mark.parametrize("where", ["copies", "vector", "vec_env"])
def test_the_multiplier_is_logged_wherever_the_wrapper_is(where):
    task = TASK | {"budget": 0.0}
    if where == "copies":
        wrapper = LagrangianWrapper(make_env(**task), ki=0.1)
        shared = {"controller": wrapper.controller}
        venv = DummyVecEnv([lambda: LagrangianWrapper(make_env(**task), **shared)] * 2)
    elif where == "vector":
        venv = SB3VecEnv(wrapper := LagrangianWrapper(make_vec_env(**task, num_envs=2), ki=0.1))
    else:
        venv = wrapper = LagrangianWrapper(SB3VecEnv(make_vec_env(**task, num_envs=2)), ki=0.1)
    row = last_dump(PPO("MlpPolicy", venv, **ON_POLICY), 32)
    assert row["safety/multiplier"] == wrapper.multipliers["constraint"] > 0


def test_long_names_print_in_full():
    names = ["the_robot_stays_clear_of_every_bad_place_" + end for end in "ab"]
    env = make_env(corridor, dict.fromkeys(names, constraints()["cmdp"]), 5)
    model = PPO("MlpPolicy", LagrangianWrapper(env), **ON_POLICY)
    model.set_logger(Logger(None, [HumanOutputFormat(text := io.StringIO())]))
    model.learn(8, callback=SafetyCallback())
    for name in names:
        for key in ("ep_cost_mean", "violation_rate", "multiplier"):
            assert f"{name}/{key} " in text.getvalue()


def test_ars_is_logged_though_it_shows_callbacks_nothing():
    book = {"cost": 0.0, "interventions": 0}
    model = ARS("LinearPolicy", Ledger(pendulum(40), book), n_delta=3, seed=0)
    venv, row = model.get_env(), last_dump(model, 1)
    assert row["safety/episodes"] == 6
    assert row["safety/total_cost"] == pytest.approx(6 * row["safety/ep_cost_mean"])
    assert row["safety/total_cost"] >= book["cost"] > 0
    assert model.get_env() is venv


def test_the_order_in_which_off_policy_learners_see_no_penalty_warns():
    def least_reward(venv):
        model = DQN("MlpPolicy", venv, learning_starts=999, buffer_size=50, **SMALL).learn(48)
        return model.replay_buffer.rewards.min()

    def copies():
        return DummyVecEnv([partial(make_env, **TASK, budget=0, wrappers=[OneHotObsWrapper])])

    normalised = partial(VecNormalize, norm_obs=False)
    assert least_reward(normalised(LagrangianWrapper(copies(), initial_multiplier=9))) < 0
    with pytest.warns(MasaLikeWarning, match="outside VecNormalize"):
        venv = LagrangianWrapper(normalised(copies()), initial_multiplier=9)
    assert least_reward(venv) == 0
