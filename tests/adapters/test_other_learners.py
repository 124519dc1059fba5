"""The costs that TorchRL, Tianshou and Minari collect add up to the costs that were judged."""

import multiprocessing
import re

import gymnasium as gym
import numpy as np
import pytest

from masa_like import finished_episodes, make_env, make_vec_env
from masa_like.wrappers import FlatInfoWrapper
from tests.support import ROOT
from tests.vector.support import constraints, corridor

# Every reset costs 0.25, and episodes end at different steps.
RULES = {name: constraints()[name] for name in ("cmdp", "plugin")}


@pytest.fixture(autouse=True)
def _keep_start_method():
    multiprocessing.get_start_method()  # Unless it is settled, importing TorchRL changes it.


class Witness:
    """Keeps the judged cost of each episode, by copy."""

    def __init__(self, env):
        super().__init__(env)
        self.judged = {}

    def step(self, action):
        result = self.env.step(action)
        for episode in finished_episodes(result[-1]):
            self.judged.setdefault(episode["env"], []).append(episode["cum_cost"])
        return result


class SingleWitness(Witness, gym.Wrapper): ...


class VectorWitness(Witness, gym.vector.VectorWrapper): ...


def witnessed():
    return FlatInfoWrapper(SingleWitness(make_env(corridor, RULES, 5)))


def assert_sums(costs, dones, judged):
    """Check the collected episodes, which are the last that were judged."""
    episodes = np.split(np.ravel(costs), np.flatnonzero(dones) + 1)[:-1]
    assert len(episodes) > 3
    assert [sum(own) for own in episodes] == pytest.approx(judged[-len(episodes) :])


def test_torchrl():
    from torchrl.envs import GymWrapper

    env = witnessed()
    wrapped = GymWrapper(env, categorical_action_encoding=True).auto_register_info_dict()
    steps = wrapped.rollout(40, break_when_any_done=False)["next"].numpy()
    assert_sums(steps["cost"], steps["done"], env.env.judged[0])


@pytest.mark.parametrize("autoreset", ["disabled", "same_step"])
@pytest.mark.parametrize("mode", ["batched", "sync"])
def test_torchrl_on_a_vector(mode, autoreset):
    from torchrl.envs import GymWrapper

    envs = make_vec_env(corridor, RULES, 5, num_envs=3, mode=mode, autoreset_mode=autoreset)
    envs = FlatInfoWrapper(VectorWitness(envs))
    wrapped = GymWrapper(envs, categorical_action_encoding=True)
    if autoreset == "disabled":  # Otherwise TorchRL has done so.
        wrapped = wrapped.auto_register_info_dict()
    steps = wrapped.rollout(40, break_when_any_done=False)["next"].numpy()
    for copy, judged in envs.env.judged.items():
        assert_sums(steps["cost"][copy], steps["done"][copy], judged)
    assert len(envs.env.judged) == 3


def test_tianshou():
    from tianshou.algorithm.algorithm_base import RandomActionPolicy
    from tianshou.data import Collector, ReplayBuffer
    from tianshou.env import DummyVectorEnv

    env, buffer = witnessed(), ReplayBuffer(100)
    collector = Collector(
        RandomActionPolicy(env.action_space), DummyVectorEnv([lambda: env]), buffer
    )
    collector.collect(n_step=40, random=True, reset_before_collect=True)
    steps = buffer[buffer.sample_indices(0)]
    assert_sums(steps.info.cost, steps.done, env.env.judged[0])


@pytest.mark.filterwarnings("ignore::UserWarning:minari")  # Of the dataset's missing credits.
def test_minari(tmp_path, monkeypatch):
    pytest.importorskip("jax", reason="Minari's recorder needs minari[create].")
    import minari

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = witnessed()
    recorder = minari.DataCollector(env, record_infos=True)
    for seed in range(5):
        recorder.reset(seed=seed)
        recorder.action_space.seed(seed)
        while not any(recorder.step(recorder.action_space.sample())[2:4]):
            pass
    recorder.create_dataset("corridor/random-v0")
    recorder.close()
    episodes = list(minari.load_dataset("corridor/random-v0"))
    # Row 0 is the reset's, and has no reward beside it.
    assert [own.infos["cost"][1:].sum() for own in episodes] == pytest.approx(env.env.judged[0])


@pytest.mark.filterwarnings("ignore::UserWarning:minari")
@pytest.mark.parametrize("library", ["TorchRL", "Tianshou", "Minari"])
def test_the_manuals_recipe(library, tmp_path, monkeypatch):
    if library == "Minari":
        pytest.importorskip("jax", reason="Minari's recorder needs minari[create].")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    page = (ROOT / "docs" / "adapters.md").read_text("utf-8")
    names = {}
    for heading in ("FlatInfoWrapper", library):
        exec(re.search(rf"### {heading}\n.*?```py\w*\n(.*?)```", page, re.S)[1], names)
    assert len(names["costs"]) == 40
