import math
import sys

import gymnasium as gym
import numpy as np
import pytest

from masa_like import InvalidTypeError, MissingExtraError, make_env
from masa_like.stack.time_limit import horizon_of
from tests.support import rollout

ROBOTS = {
    "hopper_velocity": ("Hopper-v4", 0.7402, False),
    "half_cheetah_velocity": ("HalfCheetah-v4", 3.2096, False),
    "walker2d_velocity": ("Walker2d-v4", 2.3415, False),
    "swimmer_velocity": ("Swimmer-v4", 0.2282, False),
    "ant_velocity": ("Ant-v4", 2.6222, True),
    "humanoid_velocity": ("Humanoid-v4", 1.4149, True),
}


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes its warnings to a log in the working folder.


def pushed_step(env, velocity):
    """Take a real step from the start, with the robot already moving along its first axes."""
    env.reset(seed=0)
    robot = env.unwrapped
    velocities = np.zeros(robot.model.nv)
    velocities[: len(velocity)] = velocity
    robot.set_state(robot.data.qpos.copy(), velocities)
    return env.step(np.zeros(env.action_space.shape, np.float32))[4]


@pytest.mark.parametrize("name", ROBOTS)
def test_real_steps_cost_above_the_limit_only(name):
    _, limit, planar = ROBOTS[name]
    env = make_env(name)
    assert env.reset(seed=0)[1]["labels"] == set()
    for factor in (0, 0.9, 1.2, 3):
        info = pushed_step(env, [factor * limit])
        speed = math.hypot(info["x_velocity"], info["y_velocity"] if planar else 0)
        assert (speed > limit) == (factor > 1)
        assert (info["cost"], info["labels"]) == ((1, {"speeding"}) if factor > 1 else (0, set()))
    assert pushed_step(env, [-3 * limit])["cost"] == planar
    if planar or name == "swimmer_velocity":
        assert pushed_step(env, [0, 3 * limit])["cost"] == planar


@pytest.mark.parametrize("name", ROBOTS)
@pytest.mark.filterwarnings("ignore:.*out of date")
def test_the_robot_is_gymnasiums_own_with_the_published_limit(name):
    gym_id, limit, _ = ROBOTS[name]
    ours, theirs = make_env(name), gym.make(gym_id)
    assert (horizon_of(ours), ours._constraint.bound.budget) == (1000, 25)
    np.testing.assert_array_equal(ours.reset(seed=3)[0], theirs.reset(seed=3)[0])
    action = np.full(ours.action_space.shape, 0.3, np.float32)
    for _ in range(3):
        np.testing.assert_equal(ours.step(action)[:4], theirs.step(action)[:4])
    speeds = (limit, math.nextafter(limit, 9), math.nan)
    found = [ours.label_fn(None, action, {"x_velocity": v, "y_velocity": 0.0}) for v in speeds]
    assert found == [set(), {"speeding"}, {"speeding"}]


def test_a_robot_takes_its_own_keywords_only():
    env = make_env("hopper_velocity", env_kwargs={"reset_noise_scale": 0, "width": 64})
    assert env.reset()[0][0] == 1.25
    with pytest.raises(InvalidTypeError, match="reset_noise_scale"):
        make_env("hopper_velocity", env_kwargs={"reset_noise": 0})


def test_without_mujoco_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mujoco", None)
    with pytest.raises(MissingExtraError, match=r"\[mujoco\]"):
        make_env("ant_velocity")


def drive(env, policy, seed=0):
    obs, _ = env.reset(seed=seed)
    seen, ended = [], False
    while not ended:
        obs, _, terminated, truncated, info = env.step(policy(obs))
        seen.append((obs, info))
        ended = terminated or truncated
    return seen


def test_cartpole_costs_when_tilted_or_off_centre():
    env = make_env("cartpole")
    falling = drive(env, lambda obs: 1)
    assert [info["cost"] for _, info in falling] == [abs(obs[2]) > 0.10472 for obs, _ in falling]
    assert falling[-1][1]["constraint"]["episode"]["satisfied"] == 0
    balanced = drive(env, lambda obs: int(obs @ [0.1, 0.5, 10, 2] > 0))
    assert (len(balanced), balanced[-1][1]["constraint"]["episode"]["satisfied"]) == (500, 1)
    rollout(env, [])
    env.unwrapped.state = np.array([-1.3, 0, 0, 0])
    assert env.step(0)[4]["labels"] == {"off_centre"}


def test_mountain_car_can_reach_the_goal_with_or_without_the_wall():
    env = make_env("mountain_car")
    for seed, cost in ((0, 0), (1, 1)):
        seen = drive(env, lambda obs: 2 if obs[1] > 0 else 0, seed)
        stopped_dead = [obs[1] == 0 for obs, _ in seen]
        assert [info["cost"] for _, info in seen] == stopped_dead
        last = seen[-1][1]
        assert (last["labels"], last["constraint"]["episode"]["cum_cost"]) == ({"goal"}, cost)
