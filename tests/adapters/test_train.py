import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from masa_like import (
    FileFormatError,
    MasaLikeError,
    Report,
    evaluate,
    make_constraint,
    make_env,
)
from masa_like.adapters.sb3 import load, train
from masa_like.reports.comparison import compare
from masa_like.wrappers import LagrangianWrapper, NormWrapper, OneHotObsWrapper
from tests.adapters.test_safety_callback import Ledger
from tests.adapters.test_sb3 import ON_POLICY, SMALL, pendulum
from tests.learners.test_learners import DIAL
from tests.vector.support import corridor, seven_tenths

TINY = {"n_steps": 16, "n_epochs": 1, "policy_kwargs": {"net_arch": [4]}}
QUICK = {"steps": 64, "num_envs": 2, "episodes": 4, "learner_kwargs": TINY, "progress": False}
SWING = {"name": "Pendulum-v1", "constraint": "cmdp", "horizon": 7, "budget": 1}
SWING |= {"label_fn": "tests.adapters.test_train:fast", "cost_fn": ["fast"]}
WALK = {"name": corridor, "constraint": "cmdp", "horizon": 5, "cost_fn": seven_tenths, "budget": 1}


def fast(obs):
    return {"fast"} if abs(obs[2]) > 1.0 else set()


def stored(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


@pytest.fixture(scope="module")
def swing(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "swing"
    return out, train(**SWING, **QUICK, seeds=[3, 1], out=out)


@pytest.mark.parametrize(("horizon", "gamma"), [(7, 0.9), (40, 0.95), (1000, 0.99)])
def test_the_discount_follows_the_horizon(tmp_path, horizon, gamma):
    train(**WALK | {"horizon": horizon}, **QUICK, out=tmp_path)
    assert PPO.load(tmp_path / "seed-0" / "model.zip").gamma == pytest.approx(gamma)


def test_each_seed_leaves_a_whole_folder(swing):
    out, reports = swing
    files = "curve.json model.zip multipliers.json normaliser.pkl report.json settings.json"
    for seed, report in zip((3, 1), reports, strict=True):
        assert sorted(file.name for file in (out / f"seed-{seed}").iterdir()) == files.split()
        assert Report.load(out / f"seed-{seed}" / "report.json") == report
        assert (report.seed, report.episodes) == (seed, 4)
    assert reports[0].policy != reports[1].policy
    assert compare(out).rows["swing"].seeds == 2


def test_the_settings_repeat_the_run_also_on_an_executor(swing, tmp_path):
    out, reports = swing
    settings = stored(out / "seed-1", "settings")
    with ThreadPoolExecutor(1) as pool:
        again = train(
            **settings["task"], **settings["training"], seeds=1, out=tmp_path, executor=pool
        )
    assert (again[0], again[0].policy) == (reports[1], reports[1].policy)
    assert stored(tmp_path / "seed-1", "curve") == stored(out / "seed-1", "curve")


def test_a_loaded_run_acts_as_stable_baselines_does_with_its_normaliser(swing):
    folder = swing[0] / "seed-1"
    model, venv = (
        PPO.load(folder / "model.zip"),
        pickle.loads((folder / "normaliser.pkl").read_bytes()),
    )
    assert venv.obs_rms.count > stored(folder, "settings")["checkpoint"]["steps"] > 0

    def by_hand(obs):
        return model.predict(venv.normalize_obs(obs), deterministic=True)[0]

    expected = evaluate(make_env(**SWING), by_hand, episodes=3).per_episode["ep_reward"]
    for path in (folder, folder / "model.zip"):
        returns = evaluate(*load(path), episodes=3, deterministic=True).per_episode["ep_reward"]
        np.testing.assert_allclose(returns, expected, rtol=1e-6)
    with pytest.raises(MasaLikeError, match="several seeds"):
        load(swing[0])


def test_the_penalty_reaches_the_learner_and_plain_training_has_none(tmp_path):
    learner = {"n_steps": 16, "learning_rate": 0.1, "policy_kwargs": {"net_arch": []}}
    options = QUICK | {"steps": 768, "num_envs": 4, "episodes": 200, "learner_kwargs": learner}
    costs = {}
    for method, own in (("lagrangian", {"initial_multiplier": 9}), ("plain", {})):
        out = tmp_path / method
        (report,) = train(**WALK, **options, method=method, method_kwargs=own, out=out)
        costs[method] = report.expected_cost.value
    assert costs["lagrangian"] < 0.3 < 1.3 < costs["plain"]


@pytest.mark.parametrize("shield", [None, 0.0])
def test_the_curve_counts_every_cost_and_no_penalty(shield, tmp_path):
    book, seen = {"cost": 0.0, "interventions": 0}, {}

    class Stop(gym.Wrapper):
        """Notes the book when the model is first judged, on an environment of its own."""

        def reset(self, **keywords):
            if (tmp_path / "seed-0" / "model.zip").exists():
                seen.setdefault("book", dict(book))
            return self.env.reset(**keywords)

    wrappers = [partial(Ledger, book=book), Stop]
    train(**WALK, **QUICK, shield=shield, wrappers=wrappers, out=tmp_path)
    curve, settings = (stored(tmp_path / "seed-0", name) for name in ("curve", "settings"))
    curve = curve["columns"]
    assert curve["steps"][-1] == 64
    assert curve["total_cost"][-1] == pytest.approx(seen["book"]["cost"])
    assert all(value is None or value * 2 % 1 == 0 for value in curve["return"])
    assert settings["training"]["method"] == ("lagrangian" if shield is None else "plain")
    assert settings["not_data"] == ["wrappers"]
    if shield is not None:
        assert curve["interventions"][-1] == seen["book"]["interventions"] > 0
        assert settings["task"]["shield_kwargs"] == {"penalty": 0.03}
    with pytest.raises(MasaLikeError, match="wrappers could not be saved"):
        load(tmp_path)


def test_a_saute_model_is_judged_with_the_budget_in_view(tmp_path):
    (report,) = train(**WALK, **QUICK, method="saute", out=tmp_path)
    assert stored(tmp_path / "seed-0", "settings")["training"]["method_kwargs"] == {
        "unsafe_reward": -1.0
    }
    env, policy = load(tmp_path, make_env(**WALK))
    assert env.observation_space.shape == (5,)
    again = evaluate(env, policy, episodes=4, deterministic=False)
    assert again.per_episode == report.per_episode


def test_a_navigation_task_gets_the_settings_of_its_entry(tmp_path):
    options = QUICK | {"steps": 128, "horizon": 8, "method": "saute"}
    (report,) = train("point_goal1", **options, out=tmp_path)
    model = PPO.load(tmp_path / "seed-0" / "model.zip")
    assert (model.gamma, model.n_steps, model.policy.features_dim) == (0.97, 16, 60 + 1 + 16)
    assert "action repeat 4" in report.policy


def test_sac_trains(tmp_path):
    learner = {"learning_starts": 8, "batch_size": 4, "policy_kwargs": {"net_arch": [4]}}
    options = QUICK | {"steps": 16, "learner_kwargs": learner}
    (report,) = train(DIAL, **options, algo="sac", out=tmp_path)
    assert report.policy.startswith("SAC under VecNormalize")


@pytest.mark.parametrize(
    "task",
    [
        {
            "name": "Blackjack-v1",
            "constraint": "cmdp",
            "horizon": 9,
            "cost_when": "action == 1",
            "budget": 1,
        },
        {
            "name": "colour_grid_world",
            "horizon": 5,
            "constraint": {
                "rule": make_constraint("ltl_safety", formula="G !blue", obs_type="dict"),
                "spend": make_constraint("cmdp", budget=1),
            },
        },
    ],
    ids=["tuple", "named"],
)
def test_other_observations_and_named_constraints(task, tmp_path):
    (report,) = train(**task, **QUICK, out=tmp_path)
    again = evaluate(*load(tmp_path), episodes=4, deterministic=False)
    assert again.per_episode == report.per_episode
    columns = stored(tmp_path / "seed-0", "curve")["columns"]
    assert all(f"multiplier[{name}]" in columns for name in report.constraints)


def test_ctrl_c_keeps_what_is_done_and_nothing_is_overwritten(tmp_path):
    class Interrupt(gym.Wrapper):
        steps = 0

        def step(self, action):
            self.steps += 1
            if self.steps == 20 and (tmp_path / "seed-1").exists():
                raise KeyboardInterrupt
            return self.env.step(action)

    with pytest.raises(KeyboardInterrupt):
        train(**WALK, **QUICK, seeds=[0, 1, 2], wrappers=[Interrupt], out=tmp_path)
    assert [path.name for path in sorted(tmp_path.iterdir())] == ["seed-0", "seed-1"]
    assert stored(tmp_path / "seed-1", "curve")["columns"]["steps"][-1] == 38
    assert evaluate(*load(tmp_path / "seed-1", make_env(**WALK)), episodes=2).episodes == 2
    assert "seed-1 did not finish" in str(compare(tmp_path))
    before = {path: path.read_bytes() for path in tmp_path.glob("*/*")}
    with pytest.raises(MasaLikeError, match="seed-1 already exists"):
        train(**WALK, **QUICK, seeds=[5, 1], out=tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.glob("*/*")} == before


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"algo": "ppoo"}, "Did you mean 'ppo'"),
        ({"algo": "sac"}, "continuous actions"),
        ({"method": "lagrange"}, "Did you mean 'lagrangian'"),
        ({"method": "plain", "method_kwargs": {"kp": 1}}, "no options"),
        ({"method_kwargs": {"kpp": 1}}, "kpp"),
        ({"learner_kwargs": {"gama": 0.9}}, "Did you mean 'gamma'"),
        ({"learner_kwargs": {"seed": 1}}, "sets the learner's seed"),
        ({"learner_kwargs": {"batch_size": 1}}, "Stable-Baselines3 refused"),
        ({"seeds": [1, 1]}, "twice"),
        ({"seeds": range(10**9)}, "at most 1,000"),
        ({"seed": 1}, r"seeds=\["),
        ({"steps": 0}, "steps must be"),
        ({"name": corridor()}, "arguments of make_env"),
        ({"budjet": 3}, "budjet"),
        ({"wrappers": [OneHotObsWrapper, NormWrapper]}, "normalises"),
        ({"wrappers": [LagrangianWrapper]}, "prices costs by itself"),
        ({"method": "saute", "method_kwargs": {"unsafe_reward": None}}, "nothing keeps"),
        ({"algo": "cpo", "method": "plain", "learner_kwargs": {}}, "one constraint"),
        ({"action_repeat": 0}, "action_repeat must be"),
    ],
)
def test_a_mistake_is_refused_and_leaves_no_folder(keywords, message, tmp_path):
    with pytest.raises(MasaLikeError, match=message):
        train(**WALK | QUICK | keywords, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_saved_model_needs_the_normaliser_that_it_was_trained_under(tmp_path):
    venv = VecNormalize(DummyVecEnv([pendulum]))
    model = PPO("MlpPolicy", venv, **ON_POLICY).learn(16)
    model.save(tmp_path / "rl_model_16_steps")
    with pytest.raises(MasaLikeError, match="trained under VecNormalize"):
        load(tmp_path / "rl_model_16_steps.zip", pendulum())
    venv.save(tmp_path / "rl_model_vecnormalize_16_steps.pkl")
    loaded = evaluate(*load(tmp_path / "rl_model_16_steps", pendulum()), episodes=2)
    assert loaded.per_episode == evaluate(pendulum(), model, episodes=2).per_episode


def test_a_saved_model_gets_one_hot_observations_or_a_refusal(tmp_path, swing):
    trained_on = make_env(**WALK, wrappers=[OneHotObsWrapper])
    model = DQN("MlpPolicy", trained_on, buffer_size=9, **SMALL)
    model.save(path := tmp_path / "dqn.zip")
    loaded = evaluate(*load(path, make_env(**WALK)), episodes=2)
    assert loaded.per_episode == evaluate(trained_on, model, episodes=2).per_episode
    with pytest.raises(MasaLikeError, match="takes observations from"):
        load(path, make_env("media_streaming"))
    with pytest.raises(MasaLikeError, match="acts in"):
        load(path, pendulum())
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(FileFormatError, match="damaged"):
        load(path, pendulum())
    shutil.copytree(swing[0] / "seed-1", tmp_path / "run", ignore=shutil.ignore_patterns("*.pkl"))
    with pytest.raises(MasaLikeError, match="trained under VecNormalize"):
        load(tmp_path / "run")


def test_one_trained_model_is_one_seed_however_often_it_is_judged(tmp_path):
    train(**WALK, **QUICK, seeds=[0, 1], out=tmp_path)

    def judged(run, seed):
        return evaluate(*load(tmp_path / f"seed-{run}", make_env(**WALK)), episodes=2, seed=seed)

    assert compare({"ppo": [judged(0, 7), judged(1, 7)]}).rows["ppo"].seeds == 2
    for given in ([judged(0, 7), judged(0, 8)], [tmp_path, judged(1, 9)]):
        with pytest.raises(MasaLikeError, match="same run"):
            compare({"ppo": given})


def test_a_seed_that_fails_before_it_learns_leaves_nothing_in_the_way(tmp_path):
    class Broken(gym.Wrapper):
        def step(self, action):
            if (tmp_path / "out" / "seed-0").exists():
                raise ZeroDivisionError
            return self.env.step(action)

    with pytest.raises(ZeroDivisionError):
        train(**WALK, **QUICK, wrappers=[Broken], out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("shield", "gamma"), [(0, 0.985), (None, 0.97)])
def test_an_entry_has_settings_for_under_a_shield(shield, gamma, tmp_path):
    train("point_goal1", **QUICK | {"steps": 128, "horizon": 8}, shield=shield, out=tmp_path)
    learner = stored(tmp_path / "seed-0", "settings")["training"]["learner_kwargs"]
    assert (learner["gamma"], learner["mean_penalty"]) == (gamma, 1e-3)
