from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.utils import is_masking_supported
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.logger import KVWriter, Logger
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

from masa_like import InvalidTypeError, InvalidValueError, make_env, make_vec_env
from masa_like.adapters.sb3 import SafetyCallback, SB3VecEnv
from masa_like.wrappers import LagrangianWrapper, RewardMonitor
from tests.vector.support import AUTORESETS, constraints, corridor, corridors, seven_tenths

SMALL = {"policy_kwargs": {"net_arch": [4]}, "seed": 0, "device": "cpu"}
ON_POLICY = {"n_steps": 8, "batch_size": 8, "n_epochs": 1, **SMALL}


class Dumps(KVWriter):
    def __init__(self):
        self.rows = []

    def write(self, key_values, key_excluded, step=0):
        self.rows.append(dict(key_values))


class Witness(SafetyCallback):
    """Also keeps each step's infos, with how many dumps came before."""

    def __init__(self, dumps):
        super().__init__()
        self.dumps, self.infos = dumps, []

    def _on_step(self):
        self.infos += [(len(self.dumps.rows), info) for info in self.locals["infos"]]
        return super()._on_step()


def train(model, steps):
    dumps = Dumps()
    model.set_logger(Logger(None, [dumps]))
    model.learn(steps, callback=(witness := Witness(dumps)))
    model.get_env().close()
    return dumps.rows, witness.infos


def pendulum(horizon=11):
    def label_fn(obs):
        return {"bad"} if obs[2] > 1.0 else set()

    return make_env("Pendulum-v1", "cmdp", horizon, label_fn=label_fn, cost_fn=len, budget=1)


def corridor_env(constraint="cmdp", **keywords):
    return make_env(corridor, constraints()[constraint], 5, **keywords)


@pytest.mark.parametrize("name", ["cmdp", "ltl", "ltl_box", "ltl_dict", "all"])
def test_the_stack_passes_check_env(name):
    check_env(corridor_env(name))


def test_shielded_and_continuous_stacks_pass_check_env():
    check_env(make_env("media_streaming", shield=True))
    check_env(pendulum(), warn=False)


@pytest.mark.parametrize("autoreset", AUTORESETS)
@pytest.mark.parametrize(
    ("mode", "name"),
    [("batched", "cmdp"), ("batched", "ltl_dict"), ("sync", "ltl_box"), ("async", "ltl_dict")],
)
def test_the_adapter_equals_dummy_vec_env(mode, name, autoreset):
    keywords = {"num_envs": 3, "mode": mode, "autoreset_mode": autoreset}
    ours = SB3VecEnv(make_vec_env(corridor, constraints()[name], 5, **keywords))
    theirs = DummyVecEnv([partial(corridor_env, name)] * 3)
    assert ours.observation_space == theirs.observation_space
    for venv in (ours, theirs):
        venv.set_options({"start_state": 1})
    np.testing.assert_equal(ours.reset(), theirs.reset())
    endings = set()
    for actions in np.random.default_rng(0).integers(2, size=(30, 3)):
        obs, rewards, dones, infos = ours.step(actions)
        for done, info in zip(dones, infos, strict=True):
            if done:
                totals = info["metrics"]["episode"]
                assert info.pop("episode") == {"r": totals["ep_reward"], "l": totals["ep_length"]}
                endings.add((info["TimeLimit.truncated"], totals["ep_length"] == 5))
        expected = theirs.step(actions)
        np.testing.assert_equal((obs, rewards, dones, infos), expected)
        np.testing.assert_equal(ours.reset_infos, theirs.reset_infos)
        assert rewards.dtype == expected[1].dtype
    ours.close()
    # An episode that terminates on the horizon's own step is not cut short.
    assert endings == {(True, True), (False, True), (False, False)}


def test_the_adapter_seeds_as_sb3_does():
    ours = SB3VecEnv(gym.vector.SyncVectorEnv([pendulum] * 2))
    theirs = DummyVecEnv([pendulum] * 2)
    ours.seed(5), theirs.seed(5)
    for _ in range(2):
        np.testing.assert_array_equal(ours.reset(), theirs.reset())


@pytest.mark.parametrize("mode", ["batched", "sync", "async"])
def test_attributes_and_methods_of_copies(mode):
    venv = SB3VecEnv(corridors(mode=mode))
    assert not is_masking_supported(venv)
    with pytest.raises(AttributeError, match="nothing"):
        venv.get_attr("nothing")
    assert venv.get_attr("action_space", [0, 2]) == [gym.spaces.Discrete(2)] * 2
    assert venv.env_is_wrapped(RewardMonitor) == [True] * 3
    assert venv.env_is_wrapped(gym.wrappers.Autoreset, 1) == [False]
    if mode != "batched":
        venv.set_attr("note", 1)
        assert venv.get_attr("note") == [1, 1, 1]
    if mode == "sync":
        venv.set_attr("note", 2, indices=1)
        assert venv.get_attr("note") == [1, 2, 1]
    else:
        with pytest.raises(InvalidValueError, match="mode='sync'"):
            venv.set_attr("note", 2, indices=1)
    assert venv.reset().tolist() == [0, 0, 0]
    venv.close()


def test_what_the_adapter_cannot_reset_copy_by_copy_is_refused():
    statistics = gym.wrappers.vector.RecordEpisodeStatistics
    for envs in (gym.make_vec("CartPole-v1", 2), statistics(corridors())):
        with pytest.raises(InvalidValueError, match="same_step"):
            SB3VecEnv(envs)
    with pytest.raises(InvalidTypeError, match="make_vec_env"):
        SB3VecEnv(corridor_env())


@pytest.mark.parametrize("autoreset", AUTORESETS)
def test_a_lagrangian_inside_the_adapter_equals_one_outside(autoreset):
    envs = partial(corridors, autoreset_mode=autoreset)
    inside = SB3VecEnv(LagrangianWrapper(envs(), ki=0.5))
    outside = LagrangianWrapper(SB3VecEnv(envs()), ki=0.5)
    inside.reset(), outside.reset()
    actions = np.random.default_rng(0).integers(2, size=(30, 3))
    rewards = [[venv.step(batch)[1] for batch in actions] for venv in (inside, outside)]
    np.testing.assert_allclose(*rewards, rtol=1e-6)
    assert np.min(rewards) < 0


def short_streams(mode):
    cost_fn = {"cost_fn": lambda labels: 0.7 * len(labels), "budget": 1.5}
    return SB3VecEnv(make_vec_env("media_streaming", "cmdp", 11, num_envs=2, mode=mode, **cost_fn))


LEARNERS = {
    "DummyVecEnv": lambda: DummyVecEnv([pendulum] * 2),
    "SubprocVecEnv": lambda: SubprocVecEnv([pendulum] * 2, start_method="fork"),
    "VecNormalize": lambda: VecNormalize(DummyVecEnv([pendulum] * 2)),
    "normalised adapter": lambda: VecNormalize(SB3VecEnv(gym.vector.SyncVectorEnv([pendulum] * 2))),
    "batched": partial(short_streams, "batched"),
    "async": partial(short_streams, "async"),
}


def assert_logs_match(rows, infos, prefix="safety", report=lambda info: info["constraint"]):
    for at, row in enumerate(rows):
        reports = [report(info) for before, info in infos if before == at]
        episodes = [own["episode"] for own in reports if "episode" in own]
        if not episodes:
            assert not any(key.startswith("safety/") for key in row)
            continue
        assert row["safety/episodes"] == len(episodes)
        cost, satisfied = (np.mean([e[key] for e in episodes]) for key in ("cum_cost", "satisfied"))
        assert row[f"{prefix}/ep_cost_mean"] == pytest.approx(cost)
        assert row[f"{prefix}/violation_rate"] == pytest.approx(1 - satisfied)


@pytest.mark.parametrize("name", LEARNERS)
def test_ppo_trains_and_each_interval_logs_its_own_episodes(name):
    rows, infos = train(PPO("MlpPolicy", LEARNERS[name](), **ON_POLICY), 80)
    assert [row.get("safety/episodes") for row in rows] == [None, 2, 2, None, 2]
    assert any(row.get("safety/violation_rate") for row in rows)
    assert_logs_match(rows, infos)


def test_an_off_policy_learner_logs_every_episode_and_each_named_constraint():
    parts = {name: constraints()[name] for name in ("cmdp", "reach_avoid")}
    venv = SB3VecEnv(make_vec_env(corridor, parts, 5, num_envs=2))
    model = DQN("MlpPolicy", venv, learning_starts=60, buffer_size=100, batch_size=4, **SMALL)
    rows, infos = train(model, 80)
    assert len(rows) > 2
    assert "rollout/ep_rew_mean" in rows[0]
    assert_logs_match(rows, infos)
    for name in parts:
        assert_logs_match(rows, infos, f"safety/{name}", lambda i, n=name: i["constraints"][n])


def test_an_episode_that_ends_without_a_verdict_stops_training():
    env = gym.wrappers.TimeLimit(pendulum(), 3)
    with pytest.raises(InvalidValueError, match="without a verdict"):
        train(PPO("MlpPolicy", env, **ON_POLICY), 8)


@pytest.mark.parametrize("mode", ["batched", "sync", "async"])
def test_maskable_ppo_never_needs_the_shield_to_intervene(mode):
    make = partial(corridors, 2, mode=mode, shield=0.0, budget=0.0, cost_fn=seven_tenths)
    for learner, intervenes in ((MaskablePPO, False), (PPO, True)):
        rows, infos = train(learner("MlpPolicy", SB3VecEnv(make()), **ON_POLICY), 32)
        assert any(info["shield"]["intervened"] for _, info in infos) == intervenes
        assert {row["safety/violation_rate"] for row in rows} == {0.0}
