from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv, TaxiEnv

from masa_like import NoModelError, TabularEnv
from masa_like.envs.model_of import model_of


@pytest.mark.parametrize(
    ("gym_id", "options"),
    [
        ("FrozenLake-v1", {}),
        ("FrozenLake8x8-v1", {"success_rate": 1.0}),
        ("CliffWalking-v1", {}),
        ("CliffWalkingSlippery-v1", {}),
        ("Taxi-v4", {}),
        ("Taxi-v4", {"is_rainy": True}),
    ],
)
def test_the_model_has_the_outcomes_of_the_table(gym_id, options):
    env = gym.make(gym_id, **options).unwrapped
    model, ours, theirs = model_of(env), Counter(), Counter()
    shown, terminal = model._observations, model.terminal
    for state, action, successor, p, reward in model.transitions():
        if not terminal[state]:
            ours[state, action, shown[successor], reward, terminal[successor]] += p
    for state, by_action in env.P.items():
        for action, outcomes in by_action.items():
            for p, successor, reward, done in outcomes:
                if p and not terminal[state]:
                    theirs[state, action, successor, reward, done] += p
    assert dict(ours) == pytest.approx(dict(theirs))
    np.testing.assert_allclose(model.initial[: len(env.P)], env.initial_state_distrib)


def test_holes_and_the_goal_are_terminal_states():
    model = model_of(FrozenLakeEnv())
    assert (model.n_states, np.flatnonzero(model.terminal).tolist()) == (16, [5, 7, 11, 12, 15])


def test_one_observation_can_both_end_and_continue_an_episode():
    lake = FrozenLakeEnv(desc=["SFG"], is_slippery=False)
    assert model_of(lake).n_states == 3
    lake.P[0][1] = [(1.0, 1, -1, True)]
    lake.P[0][3] = [(1.0, 0, -2, True)]
    env = TabularEnv(model_of(lake))
    assert env.observation_space == lake.observation_space
    for action in range(4):
        assert env.reset(seed=0)[0] == lake.reset(seed=0)[0]
        assert env.step(action)[:3] == lake.step(action)[:3]


class Windy(FrozenLakeEnv):
    def step(self, a):
        return super().step(0)


class Scattered(FrozenLakeEnv):
    def reset(self, *, seed=None, options=None):
        self.s = 6
        return 6, {}


def edited(outcomes):
    lake = FrozenLakeEnv()
    lake.P[2][1] = outcomes
    return lake


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: TaxiEnv(fickle_passenger=True), "fickle"),
        (Windy, "overrides step"),
        (Scattered, "overrides reset"),
        (lambda: edited([(0.5, 1, 0, False)]), "state 2, action 1 sum to 0.5"),
        (lambda: edited([(1.0, 16, 0, False)]), "state 16 is outside"),
        (lambda: edited([(1.0, 1)]), "not a finite model"),
        (lambda: gym.make("Blackjack-v1").unwrapped, "no finite model"),
    ],
)
def test_a_table_that_does_not_describe_the_steps_is_refused(make, message):
    with pytest.raises(NoModelError, match=message):
        model_of(make())
