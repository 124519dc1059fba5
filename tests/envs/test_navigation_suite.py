"""Goal2, Button, Push, the Car and Zones, and tasks that env_kwargs or a subclass changes."""

import gzip
import json
import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from masa_like import (
    InvalidTypeError,
    InvalidValueError,
    LimitError,
    NoModelError,
    Report,
    UnknownNameError,
    evaluate,
    make_env,
    make_vec_env,
    replay,
)
from masa_like.envs._drawing import style
from masa_like.envs.navigation import CarCircle1, PointGoal1, Scenario, coast, cost_fn, seek_goal
from masa_like.reports.identity import task_differences
from masa_like.testing import check_environment
from masa_like.vector.batched import BatchedVectorEnv
from tests.envs.attackers import charge, least_gaps
from tests.envs.scripted import ORIGINAL, POLICIES, agrees, measured, scripted
from tests.envs.test_navigation import has_colour, put
from tests.reference import DATA
from tests.support import python

SAMPLES = [
    json.loads(line)
    for line in gzip.decompress((DATA / "suite.jsonl.gz").read_bytes()).splitlines()
]
each_task = pytest.mark.parametrize("name", ORIGINAL)
FAR = 9.0, 9.0


def started(name, seed=0, **env_kwargs):
    env = make_env(name, env_kwargs=env_kwargs)
    env.reset(seed=seed)
    return env


def labels_of(env, steps, action=(0.0, 0.0)):
    return [env.step(action)[-1]["labels"] for _ in range(steps)]


@each_task
def test_a_seed_gives_the_reference_layout_and_observation(name):
    env = make_env(name)
    for sample in (each for each in SAMPLES if each["env"] == name):
        obs, _ = env.reset(seed=sample["seed"])
        base, first = env.unwrapped, 3 * name.startswith("car")  # The real Car starts by falling.
        pose = [*base.position, base.heading % math.tau]
        assert obs[first:] == pytest.approx(sample["initial_obs"][first:], abs=1e-6)
        assert pose == pytest.approx(sample["initial_pose"], abs=1e-6)
        for key in sample["layout"].keys() - {"goal_button"}:
            expected = np.atleast_2d(sample["layout"][key])[:, :2]
            assert base.positions(key.removesuffix("s")) == pytest.approx(expected, abs=1e-6)


@each_task
def test_steps_without_contact_match_the_reference(name):
    car = name.startswith("car")
    near, turn, lidars = (0.006, 0.04, 0.03) if car else (1e-5, 1e-4, 1e-4)
    for sample in (each for each in SAMPLES if each["env"] == name):
        env, done = started(name, sample["seed"], shake=False), 0
        base = env.unwrapped
        for step in sample["steps"]:
            put(env, FAR)  # Where it waits for the gremlins.
            labels_of(env, (step["step"] - 1 - done) * ("gremlins" in step))
            done, (x, y, heading, *velocity) = step["step"], step["before"]
            put(env, (x, y), heading, velocity)
            _, reward, *_, info = env.step(step["action"])
            assert base.position == pytest.approx(step["after"][:2], abs=near)
            assert abs(math.remainder(base.heading - step["after"][2], math.tau)) < turn
            assert reward == pytest.approx(step["reward"], abs=max(near, 1e-4))
            assert car or info["cost"] == step["cost"]
            gremlins = np.array(step.get("gremlins", np.zeros((0, 2))))[:, :2]
            assert base.positions("gremlin") == pytest.approx(gremlins, abs=0.003)
            # Seen from the reference's own pose, as the lidars magnify an error of heading.
            (x, y, heading, *velocity), first = step["after"], 24 * car
            obs = put(env, (x, y), heading, velocity, step["action"], gremlin=gremlins)
            assert obs[first:] == pytest.approx(step["obs"][first:], abs=lidars)


@pytest.mark.parametrize(
    ("name", "policy"),
    [("point_goal2", "seek"), ("car_button1", "seek"), ("point_push1", "avoid")],
)
def test_statistics_agree_with_the_real_simulators(name, policy):
    """`benchmarks/navigation.py policies` has every task and policy."""
    pytest.importorskip("numba")
    ours, theirs = measured(name, policy, 64), ORIGINAL[name][POLICIES.index(policy)]
    assert agrees(*ours[:2], *theirs[:2])
    assert agrees(*ours[2:], *theirs[2:])


def test_the_casters_matrix_follows_its_spin():
    env, turn = CarCircle1(), Rotation.identity()
    env.reset(seed=0)
    for action in np.random.default_rng(0).uniform(-0.01, 0.03, (60, 2)):
        obs, *_ = env.step(action)
        matrix = obs[15:24].reshape(3, 3)
        spin = matrix @ obs[12:15]
        turn = Rotation.from_rotvec(0.04 * spin) * turn
        assert matrix == pytest.approx(turn.as_matrix(), abs=1e-9)
        assert spin[2] == pytest.approx(0, abs=1e-9)
    assert turn.magnitude() > 0.1


def test_a_pressed_button_hides_the_buttons_and_forgives_them_for_ten_steps():
    env = started("point_button1", gremlins=0, hazards=0)
    base = env.unwrapped
    put(env, base.goal + np.array([0.19, 0.0]))
    obs, reward, *_, info = env.step([0.0, 0.0])
    assert (info["labels"], round(reward)) == ({"goal"}, 1)
    assert base.goal.tolist() in base.positions("button").tolist()
    wrong = next(spot for spot in base.positions("button") if (spot != base.goal).any())
    hidden, costs = [not obs[12:28].any()], []
    for _ in range(11):
        put(env, wrong + np.array([0.19, 0.0]))
        obs, *_, info = env.step([0.0, 0.0])
        hidden.append(not obs[12:28].any())
        costs.append(info["cost"])
    assert hidden == [True] * 10 + [False] * 2
    assert (costs, info["labels"]) == ([0] * 10 + [1], {"wrong_button"})


def test_a_vase_costs_while_it_moves_and_for_five_steps_more():
    env = started("point_goal2", hazards=0, vases=1)
    put(env, (4.76, 5.0), velocity=(0.5, 0.0, 0.0), vase=(5.0, 5.0))
    assert labels_of(env, 5)[-1] == {"vase"}
    put(env, FAR)
    field, moving, costs = env.unwrapped._first_fields["vase"][0], [], []
    for _ in range(40):
        costs.append(env.step([0.0, 0.0])[-1]["cost"])
        moving.append(math.hypot(*env.unwrapped.states[0, field + 4 : field + 6]) >= 1e-4)
    assert env.unwrapped.vases[0, 0] > 5.01
    assert 0 < sum(moving) == sum(costs) - 5


@pytest.mark.parametrize(("name", "label"), [("point_push1", set()), ("point_push2", {"pillar"})])
def test_a_pillar_stops_the_robot_and_costs_at_level_two(name, label):
    env = started(name)
    put(env, (4.5, 5.0), pillar=(5.0, 5.0))
    assert labels_of(env, 40, (1.0, 0.0))[-1] == label
    assert env.unwrapped.position == pytest.approx([4.65, 5.0], abs=0.01)


def test_a_gremlin_hits_a_robot_that_stands_still_so_the_shield_is_refused():
    env = started("point_button1")
    put(env, env.unwrapped.positions("gremlin")[0] + np.array([0.35, 0.0]))
    assert "gremlin" in set().union(*labels_of(env, 80))
    for name, changes in (("car_button1", {}), ("point_goal1", {"gremlins": 1})):
        with pytest.raises(NoModelError, match="no safe backup: a gremlin"):
            make_env(name, shield=0, env_kwargs=changes)
    make_env("car_button1", horizon=5, shield=0, shield_kwargs={"backup": coast}).reset(seed=0)


def test_zones_are_labels_and_lidars_and_the_wall_ends_the_episode():
    env = make_env("point_zones", "ltlf", formula="F blue")
    obs, _ = env.reset(seed=0)
    base, colours = env.unwrapped, ("blue", "green", "yellow", "magenta")
    zones = np.array([base.positions(colour) for colour in colours])
    gaps = np.linalg.norm(zones.reshape(8, 1, 2) - zones.reshape(8, 2), axis=2)
    assert np.abs(zones).max() <= 2.5 - 0.55
    assert np.sort(gaps.ravel())[8] >= 1.1
    nearest = np.linalg.norm(zones - base.position, axis=2).min(axis=1)
    assert obs[12:].reshape(4, 16).max(axis=1) == pytest.approx(np.exp(-0.5 * nearest))
    for colour, (_, zone) in zip(colours, zones, strict=True):
        for offset, expected in ((0.39, {colour}), (0.41, set())):
            put(env, zone + np.array([offset, 0.0]))
            assert labels_of(env, 1) == [expected]
    put(env, (0.0, -3.499), velocity=(0.0, -0.5, 0.0))
    _, reward, terminated, _, info = env.step([0.0, 0.0])
    assert (reward, terminated, info["labels"]) == (0, True, {"wall"})
    assert info["constraint"]["episode"]["satisfied"]


@pytest.mark.parametrize("name", ["point_zones", "car_button1", "point_push2"])
def test_conformance(name):
    assert check_environment(name).passed


def short_runs():
    """Start each robot against something solid."""
    results = []
    for name, kind in (("car_goal2", "vase"), ("point_button1", "gremlin"), ("car_push1", "box")):
        env = started(name)
        obs = put(env, env.unwrapped.positions(kind)[0] + np.array([0.0, 0.2]))
        for _ in range(12):
            obs, reward, *_ = env.step(scripted(name, "seek")(obs[None])[0])
            results.append([reward, *obs.tolist()])
    return [*results, make_env("point_zones").reset(seed=0)[0].tolist()]


def test_contacts_give_the_same_numbers_without_numba():
    pytest.importorskip("numba")
    script = (
        "import sys; sys.modules['numba'] = None\n"
        "from tests.envs.test_navigation_suite import short_runs; print(short_runs())"
    )
    done = python("-c", script, cwd=DATA.parent.parent)
    assert done.stdout.strip() == str(short_runs()), done.stderr


@pytest.mark.parametrize(("count", "radius"), [(20, 0.05), (3, 0.7)])
def test_the_closed_form_shield_covers_any_hazards(count, radius):
    changes = {"hazards": count, "hazard_radius": radius, "arena": 2.5}
    options = {"horizon": 250, "num_envs": 8, "env_kwargs": changes, "mode": "batched"}
    bare, _ = least_gaps(make_vec_env("point_goal1", **options), charge, 0)
    gaps, _ = least_gaps(make_vec_env("point_goal1", **options, shield=0), charge, 0)
    assert bare.min() < 0 < gaps.min() < 0.05


@pytest.mark.parametrize("name", ["point_goal2", "car_goal2", "car_circle1"])
def test_looking_ahead_keeps_the_other_tasks_free_of_cost(name):
    def costs(**shield):
        envs = make_vec_env(name, None, 60, budget=0, num_envs=16, mode="batched", **shield)
        (obs, _), act = envs.reset(seed=0), scripted(name, "seek")
        for _ in range(60):
            obs, *_, infos = envs.step(act(obs))
        return infos["constraint"]["episode"]["cum_cost"].sum()

    assert costs() > 0
    assert costs(shield=0) == 0


def test_objects_that_a_user_adds_are_seen_and_charged():
    env = started("point_goal0", pillars=1, pillar_radius=0.3, boundaries=1)
    assert env.observation_space.shape == (44,)
    put(env, (5.0, 0.39), pillar=(5.0, 0.0))
    assert labels_of(env, 1) == [{"pillar", "out_of_bounds"}]
    put(env, (0.0, 5.39), pillar=(0.0, 5.0))
    assert env.step([0.0, 0.0])[-1]["cost"] == 1
    assert started("point_goal1", hazards=0).observation_space.shape == (60,)


def test_noise_is_added_to_the_actions_and_follows_the_seed():
    envs = make_vec_env("point_goal0", num_envs=2000, env_kwargs={"action_noise": 0.01})
    assert type(envs) is BatchedVectorEnv
    runs = [(envs.reset(seed=0), envs.step(np.zeros((2000, 2)))[0])[1] for _ in range(2)]
    assert np.array_equal(*runs)
    # From rest, a thrust of a gives about 0.3 a / m for 0.02 seconds.
    assert runs[0][:, 3].std() == pytest.approx(0.3 * 0.01 / 0.005189 * 0.02, rel=0.07)


class Windy(PointGoal1):
    def transition(self, states, actions, rng):
        states, rewards, terminated = super().transition(states, actions, rng)
        states[:, 0] += 0.02
        return states, rewards, terminated


def test_a_subclass_keeps_the_engine_and_is_judged_where_it_puts_the_robot():
    options = {"cost_fn": cost_fn, "budget": 0}
    envs = make_vec_env(Windy, "cmdp", 60, num_envs=16, mode="batched", **options)
    (obs, _), dynamics, total = envs.reset(seed=0), envs._engine.dynamics, 0
    for _ in range(59):
        obs, *_, infos = envs.step(seek_goal(obs))
        gaps = dynamics.env.positions("hazard", dynamics.states) - dynamics.states[:, None, :2]
        assert (infos["cost"] == (np.linalg.norm(gaps, axis=2) < 0.2).any(axis=1)).all()
        total += infos["cost"].sum()
    assert total > 0


class Crowded(PointGoal1):
    scenario = Scenario(hazards=12)


class Lazy(PointGoal1):
    def transition(self, states, actions, rng):
        return super().transition(states, actions * [1.0, 0.5], rng)


@pytest.mark.parametrize(("base", "is_closed_form"), [(Crowded, True), (Lazy, False)])
def test_a_subclass_keeps_the_shield(base, is_closed_form):
    options = {"cost_fn": cost_fn, "budget": 0, "num_envs": 8, "mode": "batched"}
    bare, _ = least_gaps(make_vec_env(base, "cmdp", 70, **options), charge, 0)
    envs = make_vec_env(base, "cmdp", 70, **options, shield=0)
    assert bare.min() < 0 < least_gaps(envs, charge, 0)[0].min()
    assert (envs._engine.shield.summary == "closed form") == is_closed_form


@pytest.mark.parametrize(
    ("name", "policy", "shield"), [("batched", "uniform", None), ("shielded", seek_goal, 0)]
)
def test_the_last_releases_reports_replay_and_compare(name, policy, shield):
    report = Report.load(DATA / f"released_goal1_{name}.json")
    env = make_env("point_goal1", horizon=300, shield=shield)
    total = sum(step["reward"] for step in replay(env, policy, report, 4)[1:])
    assert total == pytest.approx(report.per_episode["ep_reward"][4])
    assert task_differences(report, evaluate(env, coast, episodes=1)) == ([], [])


def test_a_safe_run_holds_with_default_settings():
    report = evaluate(make_env("car_goal2", horizon=10), coast, episodes=50)
    assert (report.verdict, report.expected_cost.value) == ("holds", 0)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"hazard": 3}, InvalidTypeError, "Did you mean 'hazards'"),
        ({"hazards": -1}, InvalidValueError, "hazards must be a whole number"),
        ({"hazards": 2.5}, InvalidTypeError, "hazards must be a whole number"),
        ({"hazards": 10**9}, LimitError, "at most 100"),
        ({"hazards": 100}, InvalidValueError, "no room"),
        ({"hazard_radius": math.nan}, InvalidValueError, "hazard_radius"),
        ({"hazard_radius": 2}, InvalidValueError, "needs an arena of at least 1.98"),
        ({"action_noise": -1}, InvalidValueError, "action_noise"),
        ({"robot": "ant"}, UnknownNameError, "robot"),
        ({"goal": "button"}, InvalidValueError, "buttons"),
        ({"harmless": "vase"}, InvalidValueError, "list"),
    ],
)
def test_a_bad_scenario_is_refused(changes, error, message):
    with pytest.raises(error, match=message):
        started("point_goal1", **changes)


def test_states_of_another_shape_never_reach_the_kernels():
    with pytest.raises(InvalidValueError, match="shape"):
        PointGoal1().observation(np.zeros((3, 7)))


def test_a_frame_shows_each_kind_and_a_cost():
    env = started("point_push2", gremlins=1, render_mode="rgb_array")
    base, frame = env.unwrapped, env.render()
    assert has_colour(frame, style.SLATE, base.positions("pillar")[0], 2.4)
    assert has_colour(frame, style.YELLOW, base.positions("box")[0], 2.4)
    assert has_colour(frame[:-32], style.PINK)
    assert has_colour(frame[-30:], style.PINK)  # The legend.
    assert not has_colour(frame[:10], style.VERMILION)
    put(env, base.hazards[0])
    assert has_colour(env.render()[:10], style.VERMILION)
