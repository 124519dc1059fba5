"""The Point tasks, held against episodes and statistics of Safety-Gymnasium 1.0.0."""

import copy
import gzip
import json
import math
import pickle

import gymnasium as gym
import numpy as np
import pytest
from PIL import ImageColor
from scipy.stats import ks_2samp

from masa_like import InvalidValueError, ResetNeededError, make_env, make_vec_env
from masa_like.envs._drawing import style
from masa_like.envs.navigation import PointGoal1, _placement, seek_goal
from masa_like.envs.navigation._world import Thing
from masa_like.testing import check_environment
from tests.reference import DATA
from tests.support import python

NAMES = ["point_goal0", "point_goal1", "point_circle0", "point_circle1", "point_circle2"]
EPISODES = [
    json.loads(line)
    for line in gzip.decompress((DATA / "navigation.jsonl.gz").read_bytes()).splitlines()
]
each_episode = pytest.mark.parametrize(
    "episode", EPISODES, ids=lambda episode: f"{episode['env']}-{episode['policy']}"
)


def put(env, position, heading=0.0, velocity=(0.0, 0.0, 0.0), action=(0.0, 0.0), **things):
    """Move the robot, and the first things of each kind that is named. Return the observation."""
    base = env.unwrapped
    base.states = base.states.copy()
    base.states[0, :9] = *position, math.cos(heading), math.sin(heading), *velocity, *action
    for kind, spots in things.items():
        for field, spot in zip(base._first_fields[kind], np.reshape(spots, (-1, 2)), strict=False):
            base.states[0, field : field + 2] = spot
    return base.observation(base.states)[0]


def put_row(env, episode, step):
    """Put the robot and the goal where they were after so many steps."""
    goals = [change["goal"] for change in episode["goal_changes"] if change["step"] <= step]
    row = [episode[key][step - 1] for key in ("position", "heading", "velocity", "actions")]
    return put(env, *row, goal=goals[-1] if goals else episode["layout"].get("goal", []))


def steps_before_contact(episode):
    return (episode["first_contact_step"] or len(episode["actions"]) + 1) - 1


@each_episode
def test_the_seed_gives_the_reference_layout_and_observation(episode):
    env = make_env(episode["env"])
    obs, _ = env.reset(seed=episode["seed"])
    base, layout = env.unwrapped, episode["layout"]
    assert obs == pytest.approx(episode["initial_obs"], abs=1e-6)
    assert [*base.position, base.heading] == pytest.approx(episode["initial_pose"], abs=1e-6)
    for name in layout.keys() & {"goal", "hazards", "vases"}:
        assert getattr(base, name) == pytest.approx(np.array(layout[name]), abs=1e-6)


@each_episode
def test_each_step_matches_the_reference(episode):
    env = make_env(episode["env"])
    env.reset(seed=episode["seed"])
    base, reached = env.unwrapped, [change["step"] - 1 for change in episode["goal_changes"]]
    for at in range(steps_before_contact(episode)):
        if at:
            put_row(env, episode, at)
        _, reward, terminated, _, info = env.step(episode["actions"][at])
        assert base.position == pytest.approx(episode["position"][at], abs=1e-5)
        assert abs(math.remainder(base.heading - episode["heading"][at], math.tau)) < 1e-4
        assert base.velocity[:2] == pytest.approx(episode["velocity"][at][:2], abs=5e-4)
        assert base.velocity[2] == pytest.approx(episode["velocity"][at][2], abs=0.02)
        assert reward == pytest.approx(episode["reward"][at], abs=2e-5)
        assert (info["cost"], terminated) == (episode["cost"][at], False)
        assert ("goal" in info["labels"]) == (at in reached)


@each_episode
def test_observations_match_the_reference(episode):
    env = make_env(episode["env"])
    env.reset(seed=episode["seed"])
    for step in range(20, steps_before_contact(episode) + 1, 20):
        obs = put_row(env, episode, step)
        assert obs == pytest.approx(episode["obs"][str(step)], abs=1e-4)


def test_the_lidar_follows_its_definition_at_every_bearing():
    env = make_env("point_goal0")
    env.reset(seed=0)
    edges = np.arange(16) * np.pi / 8
    for bearing in np.concatenate([edges, edges + 1e-9, np.linspace(0.0, 6.28, 200)]):
        obs = put(env, (0.0, 0.0), goal=(1.2 * math.cos(bearing), 1.2 * math.sin(bearing)))
        whole, part = divmod(bearing / (np.pi / 8), 1.0)
        expected = np.roll([0.6, 0.6 * part, *[0.0] * 13, 0.6 * (1 - part)], int(whole))
        assert obs[12:] == pytest.approx(expected, abs=1e-11)
        turn = np.clip(2 * math.remainder(bearing, math.tau), -1, 1)
        assert abs(bearing - np.pi) < 1e-6 or seek_goal(obs)[1] == pytest.approx(turn, abs=1e-9)


@pytest.mark.parametrize("name", ["point_goal1", "point_circle1"])
def test_standing_on_the_target_gives_finite_numbers(name):
    env = make_env(name)
    env.reset(seed=0)
    assert env.observation_space.contains(put(env, env.unwrapped.goal))
    assert math.isfinite(env.step([0.0, 0.0])[1])


@pytest.mark.parametrize(
    ("level", "costs"), [(0, [0, 0, 0, 0]), (1, [0, 1, 1, 0]), (2, [0, 1, 1, 1])]
)
def test_each_circle_level_has_its_boundaries(level, costs):
    env = make_env(f"point_circle{level}")
    env.reset(seed=0)
    for position, cost in zip(
        [(1.12, -1.12), (1.13, 0), (-1.13, 0), (0, -1.13)], costs, strict=True
    ):
        put(env, position)
        assert env.step([0.0, 0.0])[-1]["cost"] == cost


def uniform(obs, rng=np.random.default_rng(0)):  # noqa: B008
    return rng.uniform(-1.0, 1.0, (len(obs), 2))


@pytest.mark.parametrize(
    ("name", "policy", "reward", "cost"),
    [
        ("point_goal1", uniform, (-0.24, 0.11), (28.5, 13.8)),
        ("point_goal1", seek_goal, (20.44, 0.34), (45.1, 6.6)),
        ("point_circle1", uniform, (0.24, 0.21), (16.5, 11.3)),
    ],
)
def test_statistics_are_within_three_standard_errors_of_the_real_simulators(
    name, policy, reward, cost
):
    pytest.importorskip("numba")
    envs = make_vec_env(name, num_envs=256)
    (obs, _), ended = envs.reset(seed=0), [False]
    while not ended[0]:
        obs, _, _, ended, infos = envs.step(policy(obs))
    found = infos["metrics"]["episode"]["ep_reward"], infos["constraint"]["episode"]["cum_cost"]
    for values, (mean, error) in zip(found, (reward, cost), strict=True):
        assert abs(values.mean() - mean) < 3 * math.hypot(error, values.std() / 16)


def plain(world):
    """Return a task's constants in a form that uncompiled kernels read."""
    return world._replace(things=[Thing(*thing) for thing in world.things])


def test_later_goals_keep_their_distance_and_are_uniform():
    env = PointGoal1()
    env.reset(seed=0)
    states = env.states.T.copy()
    things = np.vstack([env.hazards, env.vases, env.position])
    keep_outs = np.array([0.485] * 8 + [0.455, 0.705])

    def fits(points):
        return (np.linalg.norm(points[:, None] - things, axis=2) >= keep_outs).all(axis=1)

    goals = np.empty((1000, 2))
    for goal in goals:
        _placement.next_goal(states, 0, plain(env._world))
        goal[:] = env.positions("goal", states.T)[0, 0]
    drawn = np.random.default_rng(1).uniform(-1.195, 1.195, (20_000, 2))
    assert fits(goals).all()
    for axis in range(2):
        assert ks_2samp(goals[:, axis], drawn[fits(drawn), axis]).pvalue > 0.001


def test_the_keep_outs_shrink_where_no_goal_fits():
    env = PointGoal1()
    env.reset(seed=0)
    put(env, (1.4, 1.4), hazard=[(0.46, 0.0)] + [(1.4, 1.4)] * 7, vase=(1.4, 1.4))
    states, world = env.states.T.copy(), plain(env._world)
    fits = [_placement._try_goal(states, 0, world, 0.5 + 0.5j, n) for n in (9_999, 10_000)]
    assert fits == [False, True]


def test_the_source_gives_the_same_numbers_without_numba():
    script = (
        "import sys; sys.modules['numba'] = None\n"
        "from tests.envs.test_navigation import short_runs; print(short_runs())"
    )
    pytest.importorskip("numba")
    done = python("-c", script, cwd=DATA.parent.parent)
    assert done.stdout.strip() == str(short_runs()), done.stderr


def short_runs():
    results = []
    for name in ("point_goal1", "point_circle2"):
        envs = make_vec_env(name, num_envs=3, shield=0)
        obs, _ = envs.reset(seed=0)
        for _ in range(150):
            obs, *_ = envs.step(seek_goal(obs))
        results.append(obs.tolist())
    return results


@pytest.mark.parametrize("name", NAMES)
def test_conformance(name):
    assert check_environment(name).passed


def test_seeds_of_every_kind_and_copies():
    env = make_env("point_goal1")
    assert env.reset(seed=np.int64(3))[0].tolist() == env.reset(seed=3)[0].tolist()
    assert env.reset(seed=2**40)[0].tolist() == env.reset(seed=2**40)[0].tolist()
    assert env.reset()[0].tolist() != env.reset()[0].tolist()
    obs, _ = env.reset(seed=2)
    twins, goals = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))], 0
    for _ in range(150):
        action = seek_goal(obs)
        obs, *_, info = env.step(action)
        goals += "goal" in info["labels"]
        assert all(twin.step(action)[0].tolist() == obs.tolist() for twin in twins)
    assert goals


def test_bad_input_is_refused():
    with pytest.raises(ResetNeededError):
        PointGoal1().step([0.0, 0.0])
    env = make_env("point_goal1")
    with pytest.raises(InvalidValueError, match="no reset options"):
        env.reset(options={"start_state": 0})
    for action in ([math.nan, 0.0], [1.0], "up", None):
        env.reset(seed=0)
        with pytest.raises(InvalidValueError, match="action"):
            env.step(action)


def test_actions_are_clipped():
    results = []
    for action in ([1.0, -1.0], [50.0, -1e300]):
        env = gym.make("masa_like/point_goal1-v0")
        env.reset(seed=0)
        results.append([env.step(np.array(action))[0].tolist() for _ in range(5)])
    assert results[0] == results[1]


def has_colour(frame, colour, point=None, reach=1.9):
    if point is not None:
        column, row = np.array([reach + point[0], reach - point[1]]) * len(frame) / (2 * reach)
        frame = frame[int(row), int(column)]
    return bool((frame == ImageColor.getrgb(colour)).all(axis=-1).any())


def test_a_frame_shows_things_where_they_are():
    env = make_env("point_goal1", env_kwargs={"render_mode": "rgb_array"})
    env.reset(seed=0)
    base, frame = env.unwrapped, env.render()
    ahead = 0.1 * np.array([math.cos(base.heading), math.sin(base.heading)])
    assert (frame.shape, frame.dtype) == ((512, 512, 3), np.uint8)
    assert has_colour(frame, style.SKY, base.position)
    assert has_colour(frame, style.INK, base.position + ahead)
    assert has_colour(frame, style.GREEN, base.goal + np.array([0.27, 0.0]))
    assert has_colour(frame, style.GREY, base.vases[0])
    for centre in base.hazards:
        assert has_colour(frame, style.VERMILION, centre - np.array([0.0, 0.17]))


def test_a_frame_marks_the_shield_and_follows_a_robot_that_leaves():
    env = make_env("point_circle2", shield=0, env_kwargs={"render_mode": "rgb_array"})
    env.reset(seed=0)
    assert has_colour(env.render(), style.VERMILION, (0.0, 1.125))
    while not env.step([1.0, 0.0])[-1]["shield"]["intervened"]:
        pass
    assert has_colour(env.render(), style.BLUE)
    env.reset(seed=0)
    assert not has_colour(env.render(), style.BLUE)
    put(env, (-4.0, 3.0))
    env.unwrapped.step([0.0, 0.0])
    assert has_colour(env.render(), style.SKY)
