"""`Task`: one frozen description, which everything takes."""

import copy
import json
import pickle
from dataclasses import FrozenInstanceError

import gymnasium as gym
import pytest

from masa_like import (
    MasaLikeError,
    Task,
    describe,
    evaluate,
    evaluate_traces,
    export_model,
    least_risk,
    make_constraint,
    make_env,
    make_marl_env,
    make_vec_env,
    model_check,
    replay,
    solve,
    verify,
)
from masa_like.envs.continuous.cartpole import backup
from masa_like.plugins.registry import ENVIRONMENTS
from masa_like.testing import check_environment
from masa_like.wrappers import OneHotObsWrapper

SEVERAL = {
    "heat": {"type": "cmdp", "budget": 3, "cost_when": "tilt > 0.1"},
    "upright": make_constraint("ltl_safety", formula="G(tilt < 0.2)", alpha=0.1),
}
TASKS = [
    *(Task(entry.name) for entry in ENVIRONMENTS if entry.provider == "masa_like"),
    Task("CartPole-v1", SEVERAL, 50, signals={"tilt": "abs(obs[2])"}),
    Task("cartpole", shield=0, shield_kwargs={"backup": backup}),
    Task("colour_grid_world", "prob", alpha=0.5, known_labels=["x"], wrappers=[OneHotObsWrapper]),
    Task("chicken", "cmdp", budget=1, agents=["player_0", "player_1"]),
    Task("colour_grid_world", record_video=True, video_kwargs={"overlay": True}),
]


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.entry.name)
def test_a_task_survives_json_and_pickle(task):
    again = Task.from_dict(json.loads(json.dumps(task.to_dict())))
    assert again == task == pickle.loads(pickle.dumps(task)) == task.replace() == Task(task)
    assert hash(again) == hash(task)


def test_tasks_are_equal_however_they_are_spelt():
    task = Task("point_goal1")
    assert task == Task("PointGoal1", "CMDP", 1000, constraint_kwargs={"budget": 25})
    assert (
        task != task.replace(budget=10) == Task("point_goal1", budget=10) != task.replace(shield=0)
    )
    assert task.replace(shield=0, shield_kwargs={"penalty": 1}).replace(shield=None) == task
    assert task.replace(name="point_circle1") == Task("point_circle1")


def test_replace_gives_an_option_to_the_constraint_that_has_it():
    task = Task("CartPole-v1", SEVERAL, signals={"tilt": "abs(obs[2])"})
    for start in (task, Task.from_dict(task.to_dict())):
        bounds = start.replace(budget=7, alpha=0.3).make().bounds
        assert (bounds["heat"].budget, bounds["upright"].alpha) == (7, 0.3)
    with pytest.raises(MasaLikeError, match="budgte is an option of no constraint"):
        task.replace(budgte=1)
    other = Task("media_streaming", "cmdp", budget=1).replace(constraint="pctl", alpha=0.2)
    assert other == Task("media_streaming", alpha=0.2)


def test_a_task_is_frozen():
    given = {"slip_prob": 0.0}
    task = Task("colour_grid_world", env_kwargs=given)
    given["slip_prob"] = 0.5
    assert task.replace(horizon=3).env_kwargs == {"slip_prob": 0.0}
    with pytest.raises(FrozenInstanceError):
        task.horizon = 3
    with pytest.raises(TypeError):
        task.env_kwargs["slip_prob"] = 1


def test_what_has_no_name_is_no_data_but_its_stack_still_copies():
    task = Task(lambda: gym.make("CartPole-v1"), "cmdp", cost_when="obs[0] > 0", budget=1)
    with pytest.raises(MasaLikeError, match="name holds <function"):
        task.to_dict()
    assert task == task.replace() != task.replace(name=lambda: gym.make("CartPole-v1"))
    env = task.make()
    assert env.task is task
    for twin in (pickle.loads(pickle.dumps(env)), copy.deepcopy(env)):
        assert evaluate(twin, episodes=3).expected_cost == evaluate(env, episodes=3).expected_cost


def test_whatever_takes_an_environment_takes_a_task(tmp_path):
    task = Task("media_streaming", "cmdp", 6, budget=1)
    env = make_env("media_streaming", "cmdp", 6, budget=1)
    assert env.get_wrapper_attr("task") == task == make_env(task).task
    assert task.make_vec(2).task == task == make_vec_env(task, num_envs=2, mode="sync").task
    report = evaluate(task, episodes=20)
    assert report == evaluate(env, episodes=20)
    assert Task.from_dict(report.setup["task"]) == task
    steps = replay(task, "uniform", report, 3)
    assert evaluate_traces([steps], task).expected_cost.value == report.per_episode["cum_cost"][3]
    assert verify(task) == verify(env)
    assert (solve(task).value, least_risk(task)) == (solve(env).value, least_risk(env))
    assert model_check(task, 'Pmax=? [ F "empty" ]') == model_check(env, 'Pmax=? [ F "empty" ]')
    export_model(task, tmp_path / "model.drn")
    assert describe(task) == describe(env)
    assert check_environment(task, steps=20).passed


def test_a_game_is_a_task_too():
    task = Task("chicken", horizon=3)
    assert make_marl_env("chicken", horizon=3).task == task
    assert evaluate(task, episodes=5) == evaluate(make_marl_env(task), episodes=5)
    with pytest.raises(MasaLikeError, match="several agents"):
        task.make_vec(2)
