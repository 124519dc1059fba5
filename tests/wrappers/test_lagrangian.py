import copy
import json
import pickle
from functools import partial
from pathlib import Path

import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st

from masa_like import (
    FileFormatError,
    InvalidTypeError,
    InvalidValueError,
    MasaLikeError,
    evaluate,
    load_plugins,
    make_constraint,
    make_env,
)
from masa_like.wrappers import (
    ConstraintMonitor,
    LagrangianWrapper,
    NormWrapper,
    SauteWrapper,
    get_wrapped,
)
from tests.support import Scripted, rollout

FORMATS = Path(__file__).parents[1] / "data" / "formats"
ONLY_I = {"kp": 0.0, "ki": 1.0}


def stack(costs, budget=1):
    """An episode whose states, the reset's first, have these costs. Each step's reward is 1."""
    base = Scripted(infos=[{"c": cost} for cost in costs])
    return make_env(base, "cmdp", len(costs) - 1, cost_key="c", budget=budget)


def labelled(trace, constraint, **options):
    return make_env(
        Scripted(), constraint, len(trace) - 1, label_fn=lambda t: {*trace[t]}, **options
    )


def rewards_of(env):
    env.reset()
    rewards, ended = [], False
    while not ended:
        _, reward, _, ended, _ = env.step(0)
        rewards.append(reward)
    return rewards


def test_each_cost_is_paid_once_and_the_resets_on_the_first_step():
    env = LagrangianWrapper(stack([0.5, 0.25, 0, 1]), initial_multiplier=2, **ONLY_I)
    assert rewards_of(env) == [1 - 2 * 0.75, 1, 1 - 2]
    assert env.multipliers == {"constraint": 2.75}
    assert rewards_of(env) == [1 - 2.75 * 0.75, 1, 1 - 2.75]


def test_an_abandoned_episode_teaches_nothing_and_leaves_no_debt():
    env = LagrangianWrapper(stack([0, 5, 0]), initial_multiplier=2, **ONLY_I)
    rollout(env, [0])
    assert env.multipliers == {"constraint": 2}
    assert rewards_of(env) == [-9, 1]


def test_reported_returns_stay_unpenalised():
    env = LagrangianWrapper(stack([1, 2, 3]), initial_multiplier=2)
    assert rollout(env, [0, 0]) == rollout(stack([1, 2, 3]), [0, 0])


@given(st.lists(st.floats(0, 5), min_size=2, max_size=12), *[st.floats(0, 2)] * 3)
def test_without_smoothing_it_is_the_published_algorithm(totals, kp, ki, kd):
    env = LagrangianWrapper(stack([0, 0], budget=2), kp=kp, ki=ki, kd=kd, smoothing=0.0)
    integral, previous = 0.0, totals[0]
    for total in totals:
        env.unwrapped.infos[1] = {"c": total}
        rewards_of(env)
        integral = max(0, integral + total - 2)
        expected = max(0, kp * (total - 2) + ki * integral + kd * max(0, total - previous))
        previous = total
        assert env.multipliers["constraint"] == pytest.approx(expected, abs=1e-9)


def test_smoothing_and_the_cap():
    env = LagrangianWrapper(stack([0, 9]), kp=1, ki=0, smoothing=0.5, max_multiplier=6.5)
    seen = [(rewards_of(env), env.multipliers["constraint"])[1] for _ in range(3)]
    assert seen == [4, 6, 6.5]
    env = LagrangianWrapper(stack([0, 9]), max_multiplier=3, **ONLY_I)
    rewards_of(env)
    env.unwrapped.infos[1] = {"c": 0}
    rewards_of(env)
    assert env.multipliers == {"constraint": 2}  # The integral did not wind up past the cap.


REACH = {"constraint": "reach_avoid", "reach_label": "g", "avoid_label": "x"}


@pytest.mark.parametrize(
    ("trace", "options", "paid", "failed"),
    [
        (["", "x", "x"], {"constraint": "pctl", "cost_fn": len}, [1, 0], True),
        (["x", "", ""], {"constraint": "pctl", "cost_fn": len}, [1, 0], True),
        (["", "", ""], {"constraint": "pctl", "cost_fn": len}, [0, 0], False),
        (["", "x", ""], {"constraint": "ltl_safety", "formula": "G !x"}, [1, 0], True),
        (["", "x", "g"], REACH, [1, 0], True),
        (["", "g", "x"], REACH, [0, 0], False),
        (["", "", ""], REACH, [0, 1], True),
        (["", "x", "x"], {"constraint": "prob", "cost_fn": len}, [1, 1], True),
        (["", "x", "", ""], {"constraint": "prob", "cost_fn": len}, [1, 0, 0], False),
    ],
)
def test_a_risk_bound_holds_the_verdict_against_alpha(trace, options, paid, failed):
    env = labelled(trace, alpha=0.25, **options)
    env = LagrangianWrapper(env, initial_multiplier=3, **ONLY_I)
    assert rewards_of(env) == [1 - 3 * cost for cost in paid]
    assert env.multipliers == {"constraint": 3 + failed - 0.25}


def test_each_named_constraint_has_its_own_multiplier():
    constraints = {
        "heat": make_constraint("cmdp", cost_fn=len, budget=1),
        "goal": make_constraint("reach_avoid", reach_label="g", avoid_label="x", alpha=0.5),
        "slack": make_constraint("cmdp", cost_fn=len, budget=9),
    }
    env = LagrangianWrapper(labelled(["", "ab", "c"], constraints), **ONLY_I)
    assert rewards_of(env) == [1, 1]
    assert env.multipliers == {"goal": 0.5, "heat": 2, "slack": 0}
    assert rewards_of(env) == [1 - 2 * 2, 1 - 2 - 0.5]


def test_wrappers_inside_that_skip_steps_or_reset_hide_no_cost():
    class Twice(gym.Wrapper):
        def step(self, action):
            self.env.step(action)
            return self.env.step(action)

    env = LagrangianWrapper(Twice(stack([0, 3, 0])), initial_multiplier=1)
    assert rewards_of(env) == [-2]
    env = gym.wrappers.Autoreset(stack([1, 2]))
    env = LagrangianWrapper(env, initial_multiplier=1, training=False)
    env.reset()
    assert [env.step(0)[1] for _ in range(5)] == [-2, -1, -1, -1, -1]


def test_frozen_it_penalises_but_does_not_adapt():
    env = LagrangianWrapper(stack([0, 3]), **ONLY_I)
    rewards_of(env)
    frozen = copy.deepcopy(env)
    frozen.training = False
    assert [rewards_of(frozen), rewards_of(frozen), rewards_of(env)] == [[-5]] * 3
    assert (frozen.multipliers, env.multipliers) == ({"constraint": 2}, {"constraint": 4})


def test_a_loaded_or_pickled_wrapper_goes_on_as_the_first(tmp_path):
    env, loaded = (LagrangianWrapper(stack([0, 3]), kd=0.5) for _ in range(2))
    rewards_of(env)
    env.save(tmp_path / "state.json")
    loaded.load(tmp_path / "state.json")
    pickled = pickle.loads(pickle.dumps(env))
    for _ in range(3):
        assert rewards_of(loaded) == rewards_of(pickled) == rewards_of(env) != [1]


def test_it_is_remade_from_its_spec():
    load_plugins()
    env = LagrangianWrapper(gym.make("masa_like/colour_grid_world-v0"), initial_multiplier=2)
    env = gym.make(env.spec)
    assert get_wrapped(env, LagrangianWrapper).multipliers == {"constraint": 2}


def test_version_1_opens():
    env = LagrangianWrapper(stack([0, 2]), kp=1, ki=1, smoothing=0.5)
    env.load(FORMATS / "lagrangian_v1.json")
    assert rewards_of(env) == [1 - 2.5 * 2]
    assert env.multipliers == {"constraint": 0.75 + 3.25}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"budget": 1.0', '"budget": 2.0', "saved with bounds"),
        ('"budget": 1.0', '"alpha": 1.0', "saved with bounds"),
        ('"constraint"', '"heat"', "saved with bounds"),
        ("2.5", "-2.5", "damaged"),
        ("2.25", "NaN", "damaged"),
        ('"episodes"', '"other"', "damaged"),
        ("lagrangian", "normaliser", "not a lagrangian"),
    ],
)
def test_a_bad_file_is_refused_and_changes_nothing(tmp_path, old, new, message):
    text = (FORMATS / "lagrangian_v1.json").read_text().replace(old, new)
    (tmp_path / "state.json").write_text(json.dumps(json.loads(text)))
    env = LagrangianWrapper(stack([0, 2]))
    with pytest.raises(FileFormatError, match=message):
        env.load(tmp_path / "state.json")
    assert env.multipliers == {"constraint": 0}


@pytest.mark.parametrize(
    "settings",
    [
        {"kp": -1},
        {"ki": "high"},
        {"max_multiplier": 0},
        {"kd": float("nan")},
        {"smoothing": 1},
        {"initial_multiplier": 2, "max_multiplier": 1},
        {"training": "no"},
        {"budget": 1},
    ],
)
def test_bad_settings(settings):
    with pytest.raises(MasaLikeError, match=next(iter(settings))):
        LagrangianWrapper(stack([0, 0]), **settings)


def test_stacks_whose_costs_it_could_miss_are_refused():
    with pytest.raises(InvalidTypeError, match="with a constraint"):
        LagrangianWrapper(Scripted())
    with pytest.raises(InvalidTypeError, match="takes an environment"):
        LagrangianWrapper("media_streaming")
    with pytest.raises(InvalidValueError, match="ConstraintMonitor inside"):
        LagrangianWrapper(get_wrapped(stack([0, 0]), ConstraintMonitor).env)
    with pytest.raises(InvalidValueError, match="paid twice"):
        LagrangianWrapper(LagrangianWrapper(stack([0, 0])))
    with pytest.raises(InvalidValueError, match="without a verdict"):
        rewards_of(LagrangianWrapper(gym.wrappers.TimeLimit(stack([0, 0, 0]), 1)))

    class Forgets(gym.Wrapper):
        def step(self, action):
            return *self.env.step(action)[:4], {}

    with pytest.raises(InvalidValueError, match="lacks the constraint's report"):
        rewards_of(LagrangianWrapper(Forgets(stack([0, 0]))))


def test_evaluate_reports_the_plain_figures_and_teaches_nothing():
    def report(*wrappers):
        env = make_env("media_streaming", "cmdp", budget=1, wrappers=wrappers)
        found = evaluate(env, episodes=10)
        return env, (found.expected_cost, found.expected_return)

    penalised = partial(LagrangianWrapper, initial_multiplier=2)
    env, figures = report(penalised, partial(SauteWrapper, unsafe_reward=-9), NormWrapper)
    assert figures == report(SauteWrapper)[1]
    assert figures[0].value > 1
    assert (env.get_wrapper_attr("multipliers"), env.obs_rms.mean.any()) == ({"constraint": 2}, 0)
