"""A model from a file is judged as it was trained, or is refused or doubted."""

import sys
import types
from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib import ARS, RecurrentPPO
from stable_baselines3 import DQN, PPO, SAC, TD3
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from masa_like import MasaLikeError, Task, evaluate, verify
from masa_like.adapters.sb3 import load
from tests.adapters.test_train import WALK

TASK = Task("Pendulum-v1", "cmdp", 5, cost_when="obs[0] < 0", budget=100)
SMALL = {"policy_kwargs": {"net_arch": [4]}, "seed": 0}
ON, OFF = SMALL | {"n_steps": 16, "batch_size": 16, "n_epochs": 1}, SMALL | {"buffer_size": 99}


def scaled():
    return VecNormalize(DummyVecEnv([TASK.make]))


def judged(*given):
    report = evaluate(*given, episodes=2)
    return report.per_episode, report.doubts


@pytest.mark.parametrize(("algorithm", "options"), [(PPO, ON), (SAC, OFF)])
def test_a_normaliser_is_found_by_what_it_does_and_not_by_its_name(algorithm, options, tmp_path):
    model = algorithm("MlpPolicy", venv := scaled(), **deepcopy(options)).learn(32)
    model.save(tmp_path / "model")
    venv.save(tmp_path / "statistics.pkl")
    PPO("MlpPolicy", other := scaled(), **ON | {"seed": 5}).learn(16)
    other.save(tmp_path / "vecnormalize.pkl")
    assert judged(*load(tmp_path / "model", TASK)) == (judged(TASK, model)[0], ())


def test_an_off_policy_model_without_a_normaliser_is_doubted_until_that_is_said(tmp_path):
    model = TD3("MlpPolicy", TASK.make(), **OFF).learn(8)
    model.save(file := tmp_path / "td3.zip")
    PPO("MlpPolicy", other := scaled(), **ON).learn(16)
    other.save(tmp_path / "vecnormalize.pkl")
    episodes, doubts = judged(TASK, model)
    assert doubts == ()
    assert judged(*load(file, TASK)) == judged(TASK, TD3.load(file)) == (episodes, ("normaliser",))
    assert judged(*load(file, TASK, normaliser=False)) == (episodes, ())
    assert judged(*load(file, TASK, normaliser=tmp_path / "vecnormalize.pkl"))[0] != episodes
    assert evaluate(*load(file, TASK), episodes=1).policy.startswith("TD3Policy, ")


def test_a_checkpoint_gets_the_normaliser_of_its_age(tmp_path):
    PPO("MlpPolicy", scaled(), **ON).learn(
        16, CheckpointCallback(7, tmp_path, save_vecnormalize=True)
    )
    file, own = tmp_path / "rl_model_7_steps.zip", tmp_path / "rl_model_vecnormalize_7_steps.pkl"
    episodes, doubts = judged(*load(file, TASK, normaliser=own))
    assert (doubts, judged(*load(file, TASK))) == ((), (episodes, ("normaliser",)))


def test_a_schedule_whose_module_is_gone_is_not_needed(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "theirs", module := types.ModuleType("theirs"))
    exec("def falling(left): return 1e-3 * left", vars(module))
    model = PPO("MlpPolicy", TASK.make(), learning_rate=module.falling, **ON)
    model.save(tmp_path / "model")
    monkeypatch.delitem(sys.modules, "theirs")
    assert judged(*load(tmp_path / "model", TASK)) == judged(TASK, model)


@pytest.mark.parametrize(
    "make",
    [
        lambda env: ARS("LinearPolicy", env, zero_policy=False),
        lambda env: RecurrentPPO("MlpLstmPolicy", env, policy_kwargs={"lstm_hidden_size": 4}),
        lambda env: PPO("MlpPolicy", env, use_sde=True, **ON),
    ],
)
def test_other_networks_act_as_they_did(make, tmp_path):
    (model := make(TASK.make())).save(tmp_path / "model")
    assert judged(*load(tmp_path / "model", TASK)) == judged(TASK, model)


def test_a_q_network_explores_as_it_did(tmp_path):
    model = DQN("MlpPolicy", Task(**WALK).make(), exploration_final_eps=0.4, **OFF).learn(8)
    model.save(tmp_path / "model")
    both = (Task(**WALK), model), load(tmp_path / "model", Task(**WALK))
    costs = [verify(*each, deterministic=False).expected_cost for each in both]
    assert costs[0] == costs[1] != verify(*both[1]).expected_cost


def test_the_bounds_of_the_spaces_must_be_those_of_training(tmp_path):
    halved = gym.wrappers.RescaleAction(TASK.make(), np.float32([-1]), np.float32([1]))
    (model := PPO("MlpPolicy", halved, **ON)).save(tmp_path / "actions")
    for judge in (lambda: load(tmp_path / "actions", TASK), lambda: evaluate(TASK, model)):
        with pytest.raises(MasaLikeError, match="acts in"):
            judge()
    shrunk = gym.wrappers.RescaleObservation(TASK.make(), np.float32(0), np.float32(1))
    (model := PPO("MlpPolicy", shrunk, **ON)).save(tmp_path / "observations")
    assert judged(TASK, model)[1] == ("normaliser",)
    with pytest.raises(MasaLikeError, match="takes observations"):
        load(tmp_path / "observations", TASK)
