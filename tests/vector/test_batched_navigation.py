"""The Point tasks in the batched engine, held against single environments."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from masa_like import (
    InvalidTypeError,
    InvalidValueError,
    NoModelError,
    make_constraint,
    make_env,
    make_vec_env,
)
from masa_like.envs.navigation import PointGoal1, cost_fn, seek_goal
from masa_like.stack.scan import Match, Stack
from masa_like.vector.batched import BatchedVectorEnv
from tests.vector.support import AUTORESETS, assert_same, corridors

SEVERAL = {
    "cmdp": make_constraint("cmdp", budget=2),
    "prob": make_constraint("prob", alpha=0.05),
    "pctl": make_constraint("pctl", alpha=0.1),
    "ltl": make_constraint("ltl_safety", formula="G(hazard -> F[1:5] !hazard)"),
    "fast": make_constraint("ltl_safety", formula="G(obs[3] > 0.5 & action[0] > 0 -> !hazard)"),
}
REACH = make_constraint("reach_avoid", reach_label="goal", avoid_label="hazard")
SHIELD = {"shield": 0, "shield_kwargs": {"penalty": 0.25}}
TASKS = {
    "several": ("point_goal1", SEVERAL | {"reach": REACH}, {}),
    "several_shielded": ("point_goal1", SEVERAL, SHIELD),
    "circle": ("point_circle2", None, {}),
    "circle_shielded": ("point_circle1", None, SHIELD),
}


def drive(envs, name, steps=130):
    """Return every result. Two copies start again early, so that episodes end apart."""
    results = [envs.reset()]
    for step in range(steps):
        obs = results[-1][0]
        results.append(
            envs.step(seek_goal(obs) if "goal" in name else np.ones_like(obs[:, :2]) * [1, 0])
        )
        restart = np.arange(envs.num_envs) < 2 * (step == 10)
        if envs.metadata["autoreset_mode"] is gym.vector.AutoresetMode.DISABLED:
            restart |= results[-1][3]
        if restart.any():
            results.append(envs.reset(options={"reset_mask": restart}))
    return results


@pytest.mark.parametrize("autoreset", AUTORESETS)
@pytest.mark.parametrize("task", TASKS)
def test_equals_sync_from_one_generator(task, autoreset):
    name, constraint, keywords = TASKS[task]
    batched = make_vec_env(name, constraint, 110, num_envs=5, autoreset_mode=autoreset, **keywords)
    sync = gym.vector.SyncVectorEnv(
        [partial(make_env, name, constraint, 110, **keywords)] * 5,
        autoreset_mode=batched.metadata["autoreset_mode"],
    )
    assert type(batched) is BatchedVectorEnv
    batched.np_random, shared = np.random.default_rng(1), np.random.default_rng(1)
    for env in sync.envs:
        env.unwrapped.np_random = shared
    results = drive(batched, name)
    assert_same(results, drive(sync, name))
    infos = [result[-1] for result in results]
    assert any((each["shield"]["intervened"] if keywords else each["cost"]).any() for each in infos)


class Altered(PointGoal1):
    def step(self, action):
        return super().step(-np.asarray(action))


@pytest.mark.parametrize(
    ("base", "keywords", "why"),
    [
        (PointGoal1, {"label_fn": lambda obs: {"hazard"}}, "one observation at a time"),
        (Altered, {}, "Altered has a step"),
        (lambda: gym.wrappers.ClipAction(PointGoal1()), {}, "ClipAction may change"),
        (PointGoal1, {"cost_fn": lambda labels: np.random.random()}, "random"),
    ],
)
def test_a_changed_task_is_not_batched(base, keywords, why):
    options = {"cost_fn": cost_fn, "budget": 0} | keywords
    assert type(make_vec_env(base, "cmdp", 5, num_envs=2, **options)) is not BatchedVectorEnv
    with pytest.raises(NoModelError, match=why):
        make_vec_env(base, "cmdp", 5, num_envs=2, mode="batched", **options)


@pytest.mark.parametrize(
    "actions", [np.zeros(3), np.zeros((2, 3)), [[0, 0], [0, np.nan], [0, 0]], [[0], [0, 0], 0]]
)
def test_bad_actions_are_refused_and_move_nothing(actions):
    envs = make_vec_env("point_goal0", num_envs=3, shield=0)
    before, _ = envs.reset(seed=0)
    with pytest.raises(InvalidValueError, match="action"):
        envs.step(actions)
    assert envs.step(np.zeros((3, 2)))[0] == pytest.approx(before)
    with pytest.raises(InvalidTypeError, match="Discrete"):
        envs.action_masks()


def test_actions_and_seeds_as_numpy_and_pytorch_give_them():
    torch = pytest.importorskip("torch")

    def run(envs, seed, actions):
        return envs.reset(seed=seed)[0].tolist(), envs.step(actions)[0].tolist()

    envs, actions = make_vec_env("point_goal1", num_envs=2), [[1.0, 0.5], [-0.25, 0.0]]
    tensor = torch.tensor(actions, requires_grad=True)
    for seed in (np.uint8(3), np.array(3), torch.tensor([3])):
        assert run(envs, seed, tensor) == run(envs, 3, actions)
    assert run(envs, np.array([3, 4]), list(tensor)) == run(envs, [3, 4], actions)
    assert run(envs, torch.tensor([3, 4]), np.float32(actions)) == run(envs, [3, 4], actions)
    column = torch.tensor([[1], [0], [1]])
    for given in (column, column.numpy(), list(column), [np.int8(1), 0, np.array([1])]):
        assert run(corridors(), 0, given)[1] == [1, 0, 1]


@pytest.mark.parametrize("name", ["point_circle2", "colour_grid_world"])
def test_a_copy_is_drawn_as_the_single_environment_draws_it(name):
    keywords = {
        "shield": 0 if "point" in name else None,
        "env_kwargs": {"render_mode": "rgb_array"},
    }
    stack, single = Stack(make_env(name, **keywords)), make_env(name, **keywords)
    engine = stack.batched(Match.EPISODES)(1, np.random.default_rng(0))
    single.unwrapped.np_random, action = (
        np.random.default_rng(0),
        [1.0, 0.0] if "point" in name else 1,
    )
    engine.reset()
    single.reset()
    stack.show(engine, 0)
    first = stack.env.unwrapped.render()
    for _ in range(80):
        engine.step([action])
        single.step(action)
        stack.show(engine, 0)
    assert np.array_equal(stack.env.unwrapped.render(), single.render())
    assert not np.array_equal(first, single.render())
