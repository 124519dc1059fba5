import json
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from masa_like import FileFormatError, InvalidTypeError, InvalidValueError, make_env
from masa_like.wrappers import NormWrapper, OneHotObsWrapper
from tests.support import Scripted, rollout

FORMATS = Path(__file__).parents[1] / "data" / "formats"


def tilted(obs):
    return {"tilted"} if abs(obs[2]) > 0.05 else set()


def cartpole(**settings):
    env = make_env("CartPole-v1", "cmdp", 30, label_fn=tilted, cost_fn=len, budget=3)
    return NormWrapper(env, **settings)


def run(env, steps=100, seed=0):
    """Return every observation and reward of several episodes."""
    observations, rewards = [env.reset(seed=seed)[0]], []
    for action in np.random.default_rng(seed).integers(2, size=steps):
        obs, reward, terminated, truncated, _ = env.step(action)
        observations.append(obs)
        rewards.append(reward)
        if terminated or truncated:
            observations.append(env.reset()[0])
    return np.array(observations), np.array(rewards)


def test_statistics_are_those_of_each_feature():
    env = cartpole()
    shown, _ = run(env)
    raw, _ = run(env.env)
    np.testing.assert_allclose(env.obs_rms.mean, raw.mean(axis=0), atol=1e-5)
    np.testing.assert_allclose(env.obs_rms.var, raw.var(axis=0), atol=1e-5)
    expected = (raw[-1] - raw.mean(axis=0)) / raw.std(axis=0)
    np.testing.assert_allclose(shown[-1], expected, atol=0.01)
    assert all(obs in env.observation_space for obs in shown)


def test_observations_equal_gymnasiums():
    theirs = gym.wrappers.NormalizeObservation(cartpole().env)
    np.testing.assert_allclose(run(cartpole(clip_obs=1e6))[0], run(theirs)[0], atol=1e-3)


@pytest.mark.parametrize("inner", [[], [gym.wrappers.Autoreset]])
def test_the_discounted_return_restarts_with_each_episode(inner):
    stack = make_env(Scripted(), "cmdp", 3, label_fn=tilted_never, cost_fn=len, budget=0)
    env = NormWrapper(inner[0](stack) if inner else stack, norm_obs=False, gamma=0.5)
    env.reset()
    for _ in range(2):
        rewards = [env.step(0)[1] for _ in range(3)]
        env.step(0) if inner else env.reset()
    returns = ([1.0, 1.5, 1.75] + [0.0] * len(inner)) * 2
    assert env.rew_rms.mean == pytest.approx(np.mean(returns), rel=1e-3)
    assert rewards[-1] == pytest.approx(1 / np.std(returns[: 6 + len(inner)]), rel=1e-3)


def tilted_never(obs):
    return set()


def test_clipping():
    observations, rewards = run(cartpole(clip_obs=0.5, clip_rew=0.25))
    assert (np.abs(observations).max(), rewards.max()) == (0.5, 0.25)


def test_labels_costs_and_returns_equal_an_unnormalised_run():
    env = cartpole()
    infos = rollout(env, [1] * 30)
    assert infos == rollout(cartpole().env, [1] * 30)
    assert infos[-1]["constraint"]["episode"]["satisfied"] == 0.0


def test_switched_off_it_changes_nothing():
    env = cartpole(norm_obs=False, norm_rew=False)
    np.testing.assert_equal(run(env), run(cartpole().env))
    assert env.observation_space == env.env.observation_space


def test_frozen_it_carries_nothing_between_episodes():
    env = cartpole()
    run(env)
    env.training = False
    first = run(env, seed=1)
    run(env, seed=2)
    np.testing.assert_equal(run(env, seed=1), first)
    np.testing.assert_equal(run(pickle.loads(pickle.dumps(env)), seed=1), first)


def test_a_loaded_wrapper_goes_on_as_the_saved_one(tmp_path):
    env, other = cartpole(), cartpole()
    run(env)
    env.save(tmp_path / "norm.json")
    other.load(tmp_path / "norm.json")
    np.testing.assert_equal(run(other, seed=1), run(env, seed=1))
    assert [path.name for path in tmp_path.iterdir()] == ["norm.json"]


def test_an_evaluation_stack_may_leave_rewards_alone(tmp_path):
    env, other = cartpole(gamma=0.5), cartpole(norm_rew=False, training=False)
    run(env)
    env.save(tmp_path / "norm.json")
    other.load(tmp_path / "norm.json")
    np.testing.assert_equal(other.obs_rms.var, env.obs_rms.var)


def test_version_1_opens():
    env = cartpole()
    env.load(FORMATS / "normaliser_v1.json")
    assert env.obs_rms.mean.tolist() == [0.0, 0.5, -0.25, 1.0]
    assert (float(env.rew_rms.var), env.rew_rms.count) == (16.0, 99.0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "Upgrade"),
        ({"format": "masa_like.lagrangian"}, "not a normaliser"),
        ({"norm_obs": False}, "norm_obs=False"),
        ({"gamma": 0.5}, "gamma=0.5"),
        ({"clip_obs": 5}, "clip_obs=5"),
        ({"obs_rms": {"mean": [0], "var": [1], "count": 1}}, r"shape \(1,\)"),
        ({"obs_rms": {"mean": [0] * 4, "var": [1], "count": 1}}, "damaged"),
        ({"rew_rms": {"mean": 0, "var": -1, "count": 1}}, "damaged"),
        ({"rew_rms": {"mean": None, "var": 1, "count": 1}}, "damaged"),
        ({"rew_rms": {"mean": 0, "var": 1, "count": 0}}, "damaged"),
        ({"rew_rms": {}}, "damaged"),
    ],
)
def test_a_bad_file_is_refused_and_changes_nothing(tmp_path, change, message):
    path = tmp_path / "norm.json"
    path.write_text(json.dumps(json.loads((FORMATS / "normaliser_v1.json").read_text()) | change))
    env = cartpole()
    with pytest.raises(FileFormatError, match=message):
        env.load(path)
    assert not env.obs_rms.mean.any()


def test_a_cut_or_pickled_file_is_refused(tmp_path):
    for content in ((FORMATS / "normaliser_v1.json").read_bytes()[:80], pickle.dumps({})):
        (tmp_path / "norm").write_bytes(content)
        with pytest.raises(FileFormatError, match="damaged"):
            cartpole().load(tmp_path / "norm")


def test_discrete_observations_need_one_hot_first():
    with pytest.raises(InvalidTypeError, match="OneHotObsWrapper"):
        make_env("colour_grid_world", wrappers=[NormWrapper])
    env = make_env("colour_grid_world", wrappers=[OneHotObsWrapper, NormWrapper])
    assert env.reset(seed=0)[0] in env.observation_space


@pytest.mark.parametrize("setting", [{"clip_obs": 0}, {"clip_rew": -1}, {"gamma": 2}, {"eps": 0}])
def test_bad_settings(setting):
    with pytest.raises(InvalidValueError, match=next(iter(setting))):
        cartpole(**setting)


def test_a_reward_that_is_not_finite_does_not_spoil_the_statistics():
    env = NormWrapper(Scripted(reward=np.nan), norm_obs=False)
    env.reset()
    with pytest.raises(InvalidValueError, match="not finite"):
        env.step(0)
    assert env.rew_rms.var == 1.0
