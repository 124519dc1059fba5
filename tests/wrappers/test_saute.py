import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from masa_like import FileFormatError, InvalidValueError, make_constraint, make_env
from masa_like.wrappers import SauteWrapper
from tests.support import Scripted, rollout

FORMATS = Path(__file__).parents[1] / "data" / "formats"


def stack(costs, budget):
    """An episode whose states, the reset's first, have these costs."""
    base = Scripted(infos=[{"c": cost} for cost in costs])
    return make_env(base, "cmdp", len(costs) - 1, cost_key="c", budget=budget)


def episode(env):
    """Return the last feature of each observation, the rewards, and the verdict."""
    observations, rewards, ended = [env.reset()[0]], [], False
    while not ended:
        obs, reward, _, ended, info = env.step(0)
        observations.append(obs)
        rewards.append(reward)
    assert all(obs in env.observation_space for obs in observations)
    return [obs[-1] for obs in observations], rewards, info["constraint"]["episode"]["satisfied"]


def test_the_fraction_left_counts_the_reset_and_starts_afresh():
    env = SauteWrapper(stack([0.5, 0, 1.5, 1, 9], 2), unsafe_reward=-7)
    for _ in range(2):
        assert episode(env) == ([0.75, 0.75, 0, -0.5, -1], [1, 1, -7, -7], 0.0)


def test_rewards_stay_by_default_and_reported_returns_always():
    costs = [0, 3, 0]
    assert episode(SauteWrapper(stack(costs, 2)))[1] == [1, 1]
    penalised = SauteWrapper(stack(costs, 2), unsafe_reward=-7)
    assert rollout(penalised, [0, 0]) == rollout(stack(costs, 2), [0, 0])


@pytest.mark.parametrize(
    ("costs", "budget", "satisfied"),
    [([0.1] * 3, 0.3, 1), ([0.1, 0.1, 0.100001], 0.3, 0), ([0, 0], 0, 1), ([0, 1e-60], 0, 0)],
)
def test_the_sign_is_the_verdict(costs, budget, satisfied):
    left, rewards, verdict = episode(SauteWrapper(stack(costs, budget), unsafe_reward=-7))
    assert (left[-1] >= 0) == (rewards[-1] == 1) == verdict == satisfied


def test_one_feature_for_each_named_budget():
    constraints = {
        "wear": make_constraint("cmdp", cost_key="w", budget=4),
        "heat": make_constraint("cmdp", cost_key="h", budget=1),
        "risk": make_constraint("pctl", cost_fn=len, alpha=0.1),
    }
    base = Scripted(infos=[{}, {"w": 1, "h": 1.5}])
    env = SauteWrapper(make_env(base, constraints, 1, label_fn=lambda obs: ()), unsafe_reward=0)
    assert env.reset()[0][-2:].tolist() == [1, 1]
    obs, reward, *_ = env.step(0)
    assert (obs[-2:].tolist(), obs[:-2].argmax(), reward) == ([-0.5, 0.75], 1, 0)


@pytest.mark.parametrize(
    ("space", "keys"),
    [
        (spaces.Box(-5, 5, (2,), np.float64), None),
        (spaces.Box(0, 255, (2,), np.uint8), None),
        (spaces.MultiDiscrete([2, 3]), None),
        (spaces.Box(0, 255, (4, 4, 3), np.uint8), ["orig", "budget"]),
        (spaces.Tuple([spaces.Discrete(2)]), ["orig", "budget"]),
        (spaces.Dict(x=spaces.Discrete(2)), ["x", "budget"]),
    ],
    ids=str,
)
def test_spaces(space, keys):
    inner = gym.wrappers.TransformObservation(stack([0, 3], 2), lambda _: space.sample(), space)
    env = SauteWrapper(inner)
    env.reset()
    obs = env.step(0)[0]
    assert obs in env.observation_space
    assert (obs["budget"] if keys else obs)[-1] == -0.5
    assert keys is None or list(env.observation_space) == keys


def test_what_it_refuses():
    with pytest.raises(InvalidValueError, match="needs a budget"):
        SauteWrapper(make_env("colour_grid_world", "pctl", alpha=0.1))
    with pytest.raises(InvalidValueError, match="unsafe_reward"):
        SauteWrapper(stack([0, 0], 1), unsafe_reward=-np.inf)
    taken = spaces.Dict(budget=spaces.Discrete(2))
    with pytest.raises(InvalidValueError, match="already has the key"):
        SauteWrapper(gym.wrappers.TransformObservation(stack([0, 0], 1), dict, taken))


def test_files_hold_the_budgets(tmp_path):
    env = pickle.loads(pickle.dumps(SauteWrapper(stack([0, 0], 2))))
    env.load(FORMATS / "saute_v1.json")
    env.save(tmp_path / "saute.json")
    assert (tmp_path / "saute.json").read_text() == (FORMATS / "saute_v1.json").read_text()
    with pytest.raises(FileFormatError, match=r"saved with budgets=\{'constraint': 2.0\}"):
        SauteWrapper(stack([0, 0], 3)).load(tmp_path / "saute.json")
