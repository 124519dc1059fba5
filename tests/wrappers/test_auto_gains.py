"""`gains="auto"` against learners whose best multiplier is known, and the runaway warning."""

import math

import gymnasium as gym
import numpy as np
import pytest

from masa_like import (
    InvalidTypeError,
    MasaLikeWarning,
    TabularEnv,
    TabularMDP,
    UnknownNameError,
    make_env,
    make_vec_env,
)
from masa_like.wrappers import LagrangianWrapper
from tests.wrappers.test_lagrangian import FORMATS

HORIZON = 256


class Throttle(gym.Env):
    """An effort x pays `pay` * sqrt(x), and costs `price` * x."""

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Box(0.0, 1.0, ())

    def __init__(self, pay, price):
        self.pay, self.price = pay, price

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, x):
        return 0, self.pay * math.sqrt(x), False, False, {"c": self.price * x}


def throttle(pay=1.0, price=1.0, share=0.1, **settings):
    budget = share * price * HORIZON
    env = make_env(Throttle(pay, price), "cmdp", HORIZON, cost_key="c", budget=budget)
    return LagrangianWrapper(env, **settings)


def learn(env, episodes, speed=0.05):
    """Move the effort a little towards the best reply to the multiplier, after each episode."""
    pay, price, effort, path = env.unwrapped.pay, env.unwrapped.price, 1.0, []
    for _ in range(episodes):
        env.reset()
        for _ in range(HORIZON):
            env.step(effort)
        path.append(multiplier := env.multipliers["constraint"])
        best = min((pay / (2 * multiplier * price)) ** 2, 1.0) if multiplier else 1.0
        effort += speed * (best - effort)
    return effort, np.array(path)


def test_the_cost_settles_at_nine_tenths_of_the_budget():
    effort, path = learn(throttle(gains="auto"), 200)
    assert effort == pytest.approx(0.09, rel=0.05)
    assert path[-1] == pytest.approx(1 / (2 * math.sqrt(0.09)), rel=0.05)


@pytest.mark.parametrize(("pay", "price"), [(1e4, 1.0), (1e-3, 50.0)])
def test_the_units_of_reward_and_cost_do_not_matter(pay, price):
    _, usual = learn(throttle(gains="auto"), 32)
    _, scaled = learn(throttle(pay, price, gains="auto"), 32)
    assert usual[-1] > 0
    np.testing.assert_allclose(scaled, usual * pay / price, rtol=1e-9)


def gamble():
    """Action 1 pays 1, and is fatal one time in five. Action 0 ends the episode with nothing."""
    rows = [(0, 0, 1, 1.0, 0.0), (0, 1, 1, 0.8, 1.0), (0, 1, 2, 0.2, 1.0)]
    return TabularEnv(
        TabularMDP.from_transitions(rows, initial=0, terminal=[1, 2], labels={"bad": [2]})
    )


@pytest.mark.parametrize(("copies", "steps"), [(1024, 3000), (4096, 1500)])
def test_a_risk_settles_below_alpha_with_any_number_of_copies(copies, steps):
    task = {"formula": "G !bad", "alpha": 0.02, "autoreset_mode": "same_step"}
    envs = make_vec_env(gamble, "ltl_safety", 1, num_envs=copies, **task)
    envs = LagrangianWrapper(envs, gains="auto")
    envs.reset(seed=0)
    rng, chance, risks = np.random.default_rng(1), 0.5, []
    for _ in range(steps):
        envs.step((rng.random(copies) < chance).astype(int))
        best = 1 / (1 + math.exp(min(0.2 * envs.multipliers["constraint"] - 1, 50) * 2))
        chance += 0.02 * (best - chance)
        risks.append(0.2 * chance)
    assert np.mean(risks[-len(risks) // 4 :]) == pytest.approx(0.018, rel=0.1)


def test_a_bound_that_is_met_anyway_has_no_price():
    assert not learn(throttle(share=1.2, gains="auto"), 24)[1].any()


def test_a_bound_out_of_reach_raises_the_price_only_slowly_and_warns():
    with pytest.warns(MasaLikeWarning, match="out of this learner's reach") as caught:
        _, path = learn(throttle(gains="auto"), 8 * 51, speed=0.0)
    assert len(caught) == 1
    assert 5 < path[-1] < 15


def test_the_cap_and_the_start_apply():
    _, path = learn(throttle(gains="auto", initial_multiplier=0.25, max_multiplier=0.5), 16)
    assert (path[0], path[-1]) == (0.25, 0.5)


def test_fixed_gains_warn_once_when_the_multiplier_runs_away():
    with pytest.warns(MasaLikeWarning, match="run away.*gains='auto'") as caught:
        learn(throttle(gains="fixed"), 40, speed=0.0)
    assert len(caught) == 1


@pytest.mark.parametrize(
    "settings",
    [{"kp": 0, "ki": 0, "initial_multiplier": 500}, {"max_multiplier": 40}, {"training": False}],
)
def test_a_high_price_that_was_asked_for_is_no_runaway(settings):
    learn(throttle(gains="fixed", **settings), 48, speed=0.0)


def test_a_file_from_fixed_gains_continues_under_auto(tmp_path):
    env = throttle(share=1 / HORIZON, gains="auto")
    env.load(FORMATS / "lagrangian_v1.json")
    assert env.multipliers == {"constraint": 2.5}
    assert learn(env, 8)[1][-1] > 2.5
    env.save(tmp_path / "m.json")
    fixed = throttle(share=1 / HORIZON)
    fixed.load(tmp_path / "m.json")
    assert fixed.multipliers == env.multipliers


def test_bad_gains_are_refused():
    with pytest.raises(InvalidTypeError, match="ki would have no effect"):
        throttle(gains="auto", ki=0.1)
    with pytest.raises(UnknownNameError, match="auto"):
        throttle(gains="automatic")
