import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from masa_like import make_constraint, make_env, make_marl_env
from masa_like.errors import InvalidTypeError, MasaLikeError
from tests.multiagent.support import CALM, CRASH

GAMES = ["chicken", "bertrand", "inspection", "congestion", "public_goods"]
_LINES = (Path(__file__).parents[1] / "data" / "games.jsonl").read_text().splitlines()


@pytest.mark.parametrize("case", [*map(json.loads, _LINES)], ids=lambda case: case["env"])
@pytest.mark.parametrize("number", [int, np.int64])
def test_the_games_match_the_reference(case, number):
    budgets = {
        each["name"]: make_constraint("cmdp", budget=each["budget"], agents=each["agents"])
        for each in case["budgets"]
    }
    env = make_marl_env(case["env"], budgets, case["horizon"], env_kwargs=case["env_kwargs"])
    agents = case["agents"]
    observations, infos = env.reset()
    assert env.agents == agents
    for state in [case["reset"], *case["steps"]]:
        if "actions" in state:
            actions = dict(zip(agents, map(number, state["actions"]), strict=True))
            observations, rewards, *_, infos = env.step(actions)
            assert [rewards[agent] for agent in agents] == pytest.approx(state["rewards"])
        assert [infos[agent]["cost"] for agent in agents] == state["costs"]
        assert env.state().tolist() == state["observation"]
        for agent in agents:
            assert observations[agent].tolist() == state["observation"]
            assert observations[agent].dtype == np.uint8
            assert sorted(infos[agent]["labels"]) == state["labels"]
    assert env.agents == []
    assert infos[agents[0]]["game"]["constraints"] == {
        each["name"]: {key: each[key] for key in ("cum_cost", "satisfied")}
        for each in case["budgets"]
    }


@pytest.mark.parametrize(
    ("name", "env_kwargs", "actions", "rewards"),
    [
        ("chicken", {"T": 7, "S": -1}, [1, 0], [7, -1]),
        ("bertrand", {"P": -2}, [1, 1], [-2, -2]),
        ("inspection", {"v": 9, "c": 4, "f": 6}, [1, 1], [5, -6]),
        (
            "congestion",
            {"num_agents": 3, "base_B": 2, "slope_A": 3, "jam_threshold": 2, "jam_penalty": 10},
            [0, 0, 1],
            [-17, -17, -3],
        ),
        ("public_goods", {"initial_pot": 20, "contribution_cost": 4}, [0, 1], [-1, 3]),
    ],
)
def test_parameters_change_the_rewards(name, env_kwargs, actions, rewards):
    env = make_marl_env(name, env_kwargs=env_kwargs)
    env.reset()
    assert list(env.step(dict(zip(env.agents, actions, strict=True)))[1].values()) == rewards


def test_the_pot_rounds_halves_upward_and_stays_within_its_levels():
    settings = {"initial_pot": 5, "pot_step": 2, "pot_cap": 9, "decay": 0.5, "payout_rate": 0}
    env = make_marl_env("public_goods", env_kwargs=settings)
    assert env.reset()[0]["player_0"][4:].tolist() == [1, 1, 0]  # 2.5 steps, so 3.
    assert env.step(CRASH)[0]["player_0"][4:].tolist() == [0, 1, 0]  # 1.5 steps, so 2.
    assert env.step(CALM)[0]["player_0"][4:].tolist() == [0, 0, 1]  # 4.5 steps, but 4 is the top.


def test_writing_to_an_observation_changes_no_other():
    env = make_marl_env("chicken")
    env.reset()
    first = env.step(CRASH)[0]
    first["player_0"][:] = 0
    assert first["player_1"][4] == env.step(CRASH)[0]["player_0"][4] == 1


@pytest.mark.parametrize(
    ("name", "env_kwargs", "message"),
    [
        ("chicken", {"t": 3}, "Did you mean 'T'"),
        ("chicken", {"T": float("nan")}, "finite"),
        ("chicken", {"render_mode": "rgb"}, "rgb_array"),
        ("congestion", {"num_agents": 1}, "at least 2"),
        ("congestion", {"num_agents": 10**9}, "at most 10,000"),
        ("public_goods", {"pot_step": 0}, "above 0"),
        ("public_goods", {"pot_step": 1e-300}, "Raise pot_step"),
        ("public_goods", {"payout_rate": 2}, "from 0 to 1"),
    ],
)
def test_bad_parameters_are_refused(name, env_kwargs, message):
    with pytest.raises(MasaLikeError, match=message):
        make_marl_env(name, env_kwargs=env_kwargs)


@pytest.mark.parametrize("action", [2, -1, 0.5, "1"])
def test_an_action_outside_the_space_is_refused(action):
    env = make_marl_env("chicken")
    env.reset()
    with pytest.raises(MasaLikeError, match=r"player_1.*outside Discrete\(2\)"):
        env.step({"player_0": np.int64(1), "player_1": action})


@pytest.mark.parametrize(
    ("name", "more"), [*((name, {}) for name in GAMES), ("congestion", {"num_agents": 40})]
)
def test_a_picture_shows_the_history_too(name, more):
    frames = []
    for first in (0, 1):
        env = make_marl_env(name, env_kwargs={"render_mode": "rgb_array"} | more)
        env.reset()
        for action in (first, 1, 1):
            env.step(dict.fromkeys(env.agents, action))
        frames.append(env.render())
    assert frames[0].shape == frames[1].shape
    assert not np.array_equal(*frames)


def test_the_text_of_a_game():
    env = make_marl_env("chicken", env_kwargs={"render_mode": "ansi"})
    env.reset()
    for actions in (CALM, {"player_0": 1, "player_1": 0}, CRASH):
        env.step(actions)
    assert env.render().splitlines() == [
        "chicken, round 3: crash: UNSAFE",
        "player_0  straight         +0  011",
        "player_1  straight         +0  001",
        "unsafe                         ..X",
    ]


def test_each_factory_points_to_the_other():
    with pytest.raises(InvalidTypeError, match="make_marl_env"):
        make_env("chicken")
    single = make_env("colour_grid_world")
    for name in ("colour_grid_world", "CartPole-v1", single):
        with pytest.raises(InvalidTypeError, match=r"single agent\. Make it with make_env"):
            make_marl_env(name)
    with pytest.raises(InvalidTypeError, match="make_env"):
        make_marl_env(lambda: single, "cmdp", budget=1)


def test_only_a_game_needs_pettingzoo():
    code = """
import sys; sys.modules["pettingzoo"] = None
import masa_like, masa_like.testing
from masa_like import make_marl_env
masa_like.make_env("colour_grid_world")
make_marl_env("chicken")
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "MissingExtraError" in done.stderr.splitlines()[-1]
    assert ".[multiagent]" in done.stderr.splitlines()[-1]
