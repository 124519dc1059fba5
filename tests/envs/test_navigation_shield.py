"""The Point's closed-form shield, and the steps of its proof in docs/navigation-shield.md."""

import gymnasium as gym
import numpy as np
import pytest

from masa_like import InfeasibleError, InvalidValueError, make_constraint, make_env, make_vec_env
from masa_like.envs.navigation import PointCircle0, PointGoal1, seek_goal, shield_rule
from masa_like.envs.navigation._shield import Coasting, margin
from masa_like.labels import LabelCost
from masa_like.stack.scan import Stack
from tests.envs.attackers import charge, least_gaps, nearest_danger, tuned_attacks
from tests.envs.test_navigation import put

pytest.importorskip("numba")
GUARDED = ["point_goal1", "point_circle1", "point_circle2"]


@pytest.mark.parametrize("name", GUARDED)
def test_a_policy_that_aims_at_the_danger_never_gets_there(name):
    bare, _ = least_gaps(make_vec_env(name, horizon=300, num_envs=64), charge, 0)
    gaps, infos = least_gaps(make_vec_env(name, horizon=300, num_envs=64, shield=0), charge, 0)
    assert (bare < 0).all()
    assert 0 < gaps.min() < 0.05
    assert infos["constraint"]["episode"]["cum_cost"].max() == 0
    assert infos["shield"]["certified"].all()


@pytest.mark.parametrize("name", ["point_goal1", "point_circle2"])
def test_an_optimiser_breaks_a_thinner_margin_but_not_this_one(name):
    envs = make_vec_env(name, horizon=500, num_envs=96, shield=0)
    assert min(gaps.min() for gaps, _ in tuned_attacks(envs, 4)) > 0
    envs._engine.shield._margin *= 0.4
    assert min(gaps.min() for gaps, _ in tuned_attacks(envs, 2)) < 0


def test_a_single_environment_is_guarded_too():
    env = make_env("point_goal1", horizon=400, shield=0, shield_kwargs={"penalty": 0.5})
    env.reset(seed=5)
    gaps, interventions = [], 0
    for step in range(400):
        gap, bearing = nearest_danger(env.unwrapped, env.unwrapped.states)
        action = charge(gap, bearing, step)[0]
        _, reward, *_, info = env.step(action)
        replaced = info["shield"]["intervened"]
        assert info["shield"]["executed"].tolist() == [0 if replaced else action[0], action[1]]
        assert reward == info["metrics"]["step"]["reward"] - 0.5 * replaced
        gaps.append(gap[0])
        interventions += replaced
    assert 0 < min(gaps) < 0.05
    assert interventions > 100


def test_the_bounds_of_the_proof_hold_for_wild_turning():
    rng, count, steps = np.random.default_rng(0), 512, 1000
    env = PointCircle0()
    states = env.initial(count, rng)
    thrusts, (first, second) = (
        rng.choice([-1.0, 0.0, 1.0], count),
        rng.uniform(-1.2, 1.2, (2, count)),
    )
    periods = rng.integers(1, 150, count)

    def move(step, thrust):
        nonlocal states
        turns = np.where(step // periods % 2, first, second)
        states, _, _ = env.transition(states, np.stack([thrust, turns], axis=1), rng)
        x, y, cos, sin, vx, vy, spin = states.T[:7]
        position, ahead, velocity = x + 1j * y, cos + 1j * sin, vx + 1j * vy
        assert np.abs(spin).max() <= 3.1
        assert np.abs(velocity).max() <= 2.0
        mass = 4 * np.pi / 3000 + 0.001
        rest = position + (mass * velocity + 0.0001 * spin * 1j * ahead) / 0.01
        return position, position + 0.0001 / mass * ahead, rest

    for step in range(200):
        _, centre, rest = move(step, thrusts)
    for step in range(1, steps + 1):
        position, _, now = move(200 + step, np.zeros(count))
        assert np.abs(now - rest).max() <= 2.5e-4 + 1.6e-6 * step
        share = np.clip(((position - centre) / (rest - centre)).real, 0, 1)
        assert np.abs(position - centre - share * (rest - centre)).max() <= margin(step)


class Renamed(PointGoal1):
    pass


class Altered(PointGoal1):
    def transition(self, states, actions, rng):
        return super().transition(states, -actions, rng)


def own_task(base, constraint="cmdp", **keywords):
    options = {"cost_fn": LabelCost("hazard"), "budget": 0}
    return make_env(base, constraint, 50, **(options | keywords))


def rule_of(env):
    return shield_rule(Stack(env), None)


@pytest.mark.parametrize(
    ("constraint", "options", "covered"),
    [
        ("cmdp", {"budget": 0}, True),
        ("prob", {"alpha": 0.0}, True),
        ("pctl", {"alpha": 0.0}, True),
        ("ltl_safety", {"formula": "G(hazard -> X !hazard)"}, True),
        ("ltl_safety", {"formula": "G(obs[3] > 0.5 -> !hazard)"}, True),
        ("ltl_safety", {"formula": "G(obs[3] < 0.5 & !hazard)"}, False),
        ("cmdp", {"cost_when": "hazard | obs[3] > 0.5", "budget": 25}, False),
        ("ltl_safety", {"formula": "G !goal"}, False),
        ("ltl_safety", {"formula": "G(!hazard & F[0:20] goal)"}, False),
        ("reach_avoid", {"reach_label": "goal", "avoid_label": "hazard"}, False),
        ("cmdp", {"cost_fn": LabelCost("goal"), "budget": 3}, False),
        ("cmdp", {"cost_fn": lambda labels: 0.1, "budget": 25}, False),
        ("cmdp", {"cost_key": "cost", "budget": 25}, False),
        ("cmdp", {"label_fn": lambda obs: {"hazard"} if obs[3] > 0.5 else set()}, False),
    ],
)
def test_the_rule_serves_only_what_it_covers(constraint, options, covered):
    assert isinstance(rule_of(make_env("point_goal1", constraint, **options)), Coasting) == covered


def test_every_one_of_several_constraints_must_be_covered():
    safe, other = (make_constraint("ltl_safety", formula=f"G !{x}") for x in ("hazard", "goal"))
    assert rule_of(make_env("point_goal1", {"a": safe, "b": safe})) is not None
    assert rule_of(make_env("point_goal1", {"a": safe, "b": other})) is None


def test_a_changed_task_is_not_covered():
    def reversed_thrust():
        return gym.wrappers.TransformAction(PointGoal1(), np.negative, None)

    assert rule_of(own_task(Renamed)) is not None
    assert rule_of(own_task(reversed_thrust)) is None
    assert rule_of(own_task(Altered)) is None


def test_a_horizon_whose_margin_leaves_no_room_is_refused():
    env = make_env("point_circle2", horizon=10**6, shield=0)
    with pytest.raises(InfeasibleError, match="shorter horizon"):
        env.reset(seed=0)


def test_a_robot_that_was_moved_by_hand_is_not_certified():
    env = make_env("point_circle1", shield=0)
    env.reset(seed=0)
    put(env, (1.2, 0.0))
    with pytest.raises(InvalidValueError, match="guarantee does not hold"):
        env.step([0.0, 0.0])


def test_an_uncovered_rule_is_kept_by_looking_ahead():
    def goals(**shield):
        env = make_env("point_goal1", "ltl_safety", 70, formula="G !goal", **shield)
        (obs, _), first = env.reset(seed=4), env.unwrapped.goal
        for _ in range(70):
            obs, *_ = env.step(seek_goal(obs))
        return not np.array_equal(first, env.unwrapped.goal)

    assert goals()
    assert not goals(shield=0)
