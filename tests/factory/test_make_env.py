import subprocess
import sys

import gymnasium as gym
import pytest

from masa_like import LabelCost, MasaLikeError, MasaLikeWarning, make_constraint, make_env
from masa_like._gym import layers
from tests.support import Scripted, rollout

FREE = {"label_fn": lambda obs: set(), "cost_fn": len, "budget": 0}


def length(env, action):
    return rollout(env, [action] * 10_000)[-1]["metrics"]["episode"]["ep_length"]


def test_what_is_left_out_comes_from_the_entry():
    env = make_env("ColourGrid_WORLD", env_kwargs={"slip_prob": 0.0})
    last = rollout(env, [2] * 200)[-1]
    assert last["metrics"]["episode"]["ep_length"] == 100
    assert last["constraint"]["episode"] == {"cum_cost": 1.0, "satisfied": 0.0}
    assert make_env("colour_grid_world", "CMDP", budget=3)._constraint.bound.budget == 3
    assert make_env("colour_grid_world", budget=3)._constraint.bound.budget == 3


def test_the_usual_options_apply_only_to_the_usual_kind():
    assert make_env("bridge_crossing", "pctl")._constraint.bound.alpha == 0.05
    by_formula = make_env("bridge_crossing", formula='P<=0.2 [ F "lava" ]')
    assert by_formula._constraint.bound.alpha == 0.2
    with pytest.raises(MasaLikeError, match="needs alpha"):
        make_env("bridge_crossing", "prob")


def test_a_made_constraint_takes_the_cost_function_that_it_lacks():
    budget, green = make_constraint("cmdp", budget=0), LabelCost("green")
    assert make_env("colour_grid_world", budget).cost_fn == LabelCost("blue")
    assert make_env("colour_grid_world", budget, cost_fn=green).cost_fn is green


def test_cartpole_with_labels_from_the_observation():
    leans = lambda obs: {"leaning"} if abs(obs[2]) > 0.1 else set()  # noqa: E731
    env = make_env("CartPole-v1", "cmdp", label_fn=leans, cost_fn=LabelCost("leaning"), budget=1)
    plain = gym.make("CartPole-v1")
    expected, ended = len(leans(plain.reset(seed=0)[0])), False
    while not ended:
        obs, _, ended, _, _ = plain.step(1)
        expected += len(leans(obs))
    assert expected > 1
    episode = rollout(env, [1] * 500)[-1]["constraint"]["episode"]
    assert episode == {"cum_cost": expected, "satisfied": 0.0}


def on_lava(obs, env):
    cell = env.grid.get(*env.agent_pos)
    return {"lava"} if cell is not None and cell.type == "lava" else set()


def test_minigrid_with_labels_from_the_environment():
    options = {"label_fn": on_lava, "cost_fn": LabelCost("lava"), "budget": 0}
    env = make_env("minigrid:MiniGrid-LavaGapS5-v0", "cmdp", 300, **options)
    for seed in range(6):
        last = rollout(env, [2] * 300, seed)[-1]
        in_the_way = env.unwrapped.gap_pos[1] != 1
        assert last["constraint"]["episode"]["satisfied"] == (not in_the_way)
        assert last["metrics"]["episode"]["ep_length"] == (1 if in_the_way else 300)
    with pytest.raises(MasaLikeError, match="max_steps=300"):
        make_env(gym.make("MiniGrid-LavaGapS5-v0"), "cmdp", 300, **options)


def test_label_fn_gets_the_context_that_it_names():
    seen, base = [], Scripted(infos=[{"k": 0}, {"k": 1}])

    def label_fn(obs, env, action, *, info, unrelated=7):
        seen.append((obs, env, action, dict(info), unrelated))
        yield "x"

    infos = rollout(make_env(base, "cmdp", 1, label_fn=label_fn, cost_fn=len, budget=9), [1])
    assert seen == [(0, base, None, {"k": 0}, 7), (1, base, 1, {"k": 1}, 7)]
    assert infos[-1]["labels"] == {"x"}


def test_the_horizon_is_the_only_time_limit():
    firm = {"is_slippery": False}
    assert length(make_env("FrozenLake-v1", "cmdp", 500, env_kwargs=firm, **FREE), 0) == 500
    assert length(make_env("FrozenLake-v1", "cmdp", env_kwargs=firm, **FREE), 0) == 100
    assert length(make_env(lambda: gym.make("FrozenLake-v1", **firm), "cmdp", 7, **FREE), 0) == 7
    with pytest.raises(MasaLikeError, match="TimeLimit of 100 steps"):
        make_env(gym.make("FrozenLake-v1"), "cmdp", 500, **FREE)


def test_a_hidden_time_limit_is_warned_of():
    class Impatient(Scripted):
        def step(self, action):
            return *super().step(action)[:3], self.t == 3, {}

    with pytest.warns(MasaLikeWarning, match="at step 3, before the horizon of 9"):
        length(make_env(Impatient, "cmdp", 9, **FREE), 0)


def test_an_environment_that_resets_itself_is_refused():
    with pytest.raises(MasaLikeError, match="Autoreset"):
        make_env(gym.wrappers.Autoreset(Scripted()), "cmdp", 9, **FREE)
    same_step = Scripted(length=1, infos=[{}, {"final_obs": 5}])
    with pytest.raises(MasaLikeError, match="resets itself"):
        length(make_env(same_step, "cmdp", 9, **FREE), 0)


def test_the_shield_the_wrappers_and_the_recorder_come_in_order(tmp_path):
    wrappers = [gym.wrappers.RecordEpisodeStatistics, gym.wrappers.FlattenObservation]
    env = make_env(
        "media_streaming", shield=True, wrappers=wrappers, record_video=True, video_folder=tmp_path
    )
    assert [type(layer).__name__ for layer in layers(env)][:5] == [
        "RecordVideo",
        "FlattenObservation",
        "RecordEpisodeStatistics",
        "Shield",
        "RewardMonitor",
    ]


def test_making_an_environment_imports_nothing_heavy():
    script = (
        "import sys, masa_like; env = masa_like.make_env('colour_grid_world'); env.reset();"
        "env.step(0); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "masa_like.factory" in loaded
    assert not {"scipy", "moviepy", "lark", "PIL", "rich", "typer", "torch"} & set(loaded)
