"""Comparisons and signals, against Python's own arithmetic."""

import copy
import math
import pickle

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from masa_like import (
    FormulaError,
    LabelCost,
    LimitError,
    MasaLikeError,
    MasaLikeWarning,
    NoModelError,
    UnknownNameError,
    make_constraint,
    make_env,
    make_vec_env,
    verify,
)
from masa_like.batch.finite import FiniteDynamics
from masa_like.constraints.named import ConstraintSet
from masa_like.core.label_names import check_label_names
from masa_like.core.labeller import Labeller
from masa_like.core.signals import RowError
from masa_like.labels import TERMINATED, missing_in
from masa_like.wrappers import CumulativeCostEnv, LabelledEnv


def labeller_of(condition, signals=None):
    labeller = Labeller(None, signals)
    check_label_names(
        labeller, ConstraintSet(make_constraint("cmdp", cost_when=condition, budget=0))
    )
    return labeller


def episode(env, actions, seed=0):
    """Return the observation and the info of each state."""
    states = [env.reset(seed=seed)]
    for action in actions:
        obs, _, terminated, truncated, info = env.step(action)
        states.append((obs, info))
        if terminated or truncated:
            break
    return states


def _grown(inner):
    return st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*/"), inner),
        st.builds("{} {} {}".format, inner, st.sampled_from("+-*"), inner),
        st.builds("{}({})".format, st.sampled_from(["abs", "-"]), inner),
        st.builds("{}({}, {})".format, st.sampled_from(["min", "max", "norm"]), inner, inner),
    )


_terms = ["obs[0]", "obs[-1]", "action[1]", "info['v']", "2", "0.5", "max(obs[0:2] - action)"]
expressions = st.recursive(st.sampled_from(_terms), _grown, max_leaves=5)
rows = st.lists(st.lists(st.integers(-4, 4), min_size=6, max_size=6), min_size=1, max_size=4)


@settings(max_examples=150)
@given(expressions, rows)
def test_an_expression_means_what_it_does_in_python(expression, rows):
    table = np.array(rows, np.float32) / 2
    states = [(row[:3], row[3:5], {"v": row[5]}) for row in table]
    columns = {"obs": table[:, :3], "action": table[:, 3:5], "info": {"v": table[:, 5]}}
    expected = []
    for obs, action, info in states:
        names = {"obs": obs.astype(float), "action": action.astype(float), "norm": math.hypot}
        try:
            with np.errstate(all="raise"):
                expected.append(eval(expression, names | {"info": {"v": float(info["v"])}}))
        except ArithmeticError:
            break
    try:
        labeller = labeller_of(f"{expression} < obs[1]")
    except FormulaError:
        assume(len(expected) == len(rows))
        raise
    # A constant on the left changes places with the signal.
    way = -1 if labeller.measured[0].startswith("obs[1] >") else 1
    gaps = [way * (value - row[1]) for value, row in zip(expected, table.tolist(), strict=False)]
    for value, gap, state in zip(expected, gaps, states, strict=False):
        assert bool(labeller.labels(*state, None)) == (value < float(state[0][1]))
        assert labeller.gaps == pytest.approx([gap])
    if len(expected) == len(rows):
        assert labeller.conditions.read_arrays(columns, len(rows))[1][:, 0] == pytest.approx(gaps)
    else:
        with pytest.raises(RowError, match="divides by zero") as raised:
            labeller.conditions.read_arrays(columns, len(rows))
        assert raised.value.row == len(expected)


OBS = {"pos": np.array([3.0, 4.0]), "grid": np.arange(6).reshape(2, 3), "pair": (1, [2.0, 5.0])}
INFO = {"speed": np.float32(2), "crashed": np.True_, "ego": {"lane id": 1}, "mode": "3", "no": None}


@pytest.mark.parametrize(
    "condition",
    [
        "norm(obs.pos) == 5",
        "obs['pos'][1] == 4",
        "obs.grid[1, 2] == obs.grid[1][-1]",
        "min(obs.grid[1:, 1:]) == 4",
        "obs.pair[1][1] + obs.pair[0] == 6",
        "obs.pos[0:1] == 3",
        "action == 7",
        "info.crashed",
        "info.crashed == true",
        "info.ego['lane id']",
        "pos[0] + twice[1] == 11",
        "fast",
        "square == 4",
        "loaded == 3",
    ],
)
def test_paths_and_names(condition):
    signals = {
        "pos": "obs.pos",
        "twice": "2 * pos",
        "fast": "info.speed > 1",
        "square": lambda obs, info: info["speed"] ** 2,
        "loaded": "builtins:len",
    }
    assert len(labeller_of(condition, signals).labels(OBS, np.array([7]), INFO, None)) == 1


@pytest.mark.parametrize(
    ("condition", "problem"),
    [
        ("sped > 1", "no signal 'sped'.*'speed'"),
        ("sped", "no label 'sped'.*'speed'"),
        ("info.sped > 1", r"info\.sped.*no key 'sped'.*'speed'"),
        ("info.crash", "no key 'crash'.*'crashed'"),
        ("far > 1", r"far \(obs.pos\[2\]\).*shape \(2,\)"),
        ("norm(obs.pos[0:3]) > 1", r"obs.pos\[0:3\].*shape \(2,\)"),
        ("norm(obs.pos[1:1]) > 1", "not a number"),
        ("obs.pair[2] > 1", "2 items"),
        ("info.speed[0] > 1", "no parts"),
        ("obs.pos > 1", "obs.pos is an array"),
        ("1 < 2 * obs.pos", "is an array"),
        ("norm(obs.pos - obs.grid) > 1", "do not fit"),
        ("obs > 1", "not a number"),
        ("info.mode > 1", "'3', not a number"),
        ("info.no", "None, not a number"),
        ("speed", "speed is 2.*Compare it"),
        ("1 / (speed - 2) > 1", "divides by zero, as speed - 2 is 0"),
        ("max(1 / obs.grid) > 1", "divides by zero"),
        ("nan > 1", "nan is NaN"),
        ("nan != 1", "nan is NaN"),
        ("nan", "nan is NaN"),
        ("min(1, nan) > 0", "nan is NaN"),
        ("max(1, inf - inf) > 0", "is NaN"),
        ("void", "is NaN"),
        ("loop > 1", "in terms of itself"),
    ],
)
def test_no_mistake_reads_as_false(condition, problem):
    signals = {
        "speed": "info.speed",
        "far": "obs.pos[2]",
        "loop": "loop + 1",
        "void": "0 * inf < 1",
    }
    signals |= {"nan": lambda obs: math.nan, "inf": lambda obs: math.inf}
    with pytest.raises(MasaLikeError, match=problem):
        labeller_of(condition, signals).labels(OBS, 0, INFO, None)


def test_a_signals_text_is_never_run():
    with pytest.raises(FormulaError, match="In the signal 'v'"):
        Labeller(None, {"v": "__import__('os').getpid()"})


def test_signals_that_double_without_end_are_refused():
    signals = {f"s{n}": f"s{n + 1} + s{n + 1}" for n in range(40)} | {"s40": "obs"}
    with pytest.raises(LimitError, match="terms"):
        labeller_of("s0 > 1", signals)


def test_at_reset_the_action_and_an_absent_key_are_missing():
    labeller = labeller_of("norm(action[0:2]) + action[3] + info.a.b[1] == 0 & !info.crashed")
    assert not labeller.labels(0, None, {}, None)
    assert missing_in(labeller.missing) == set(labeller.conditions.labels)
    with pytest.raises(UnknownNameError, match="no key 'a'"):
        labeller.labels(0, np.zeros(4), {}, None)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [("obs[0] >= 0.7", True), ("abs(obs[1]) == 1.2", True), ("obs[2] <= 0.99999999", False)],
)
def test_a_float32_equals_the_constant_that_it_prints_as(condition, expected):
    labeller, obs = labeller_of(condition), np.array([0.7, -1.2, 1.0], np.float32)
    assert bool(labeller.labels(obs, 0, {}, None)) == expected
    assert labeller.conditions.read_arrays({"obs": obs[None]}, 1)[0].item() == expected


def test_nan_in_a_later_row_is_found():
    conditions = labeller_of("min(obs) > 1").conditions
    with pytest.raises(RowError, match=r"obs\)? is NaN") as raised:
        conditions.read_arrays({"obs": np.array([[0, 1], [2, 3], [4, math.nan]])}, 3)
    assert raised.value.row == 2


def test_comparisons_mix_with_labels_and_survive_copying():
    env = make_env(
        "CartPole-v1",
        "cmdp",
        budget=0,
        label_fn=lambda obs: {"right"} if obs[0] > 0.02 else set(),
        cost_when="right & tilt > 0.05 | action == 0",
        signals={"tilt": "abs(obs[2])"},
    )
    for each in (env, copy.deepcopy(env), pickle.loads(cloudpickle.dumps(env))):
        first, *states = episode(each, [1] * 20)
        costs = [info["cost"] for _, info in states]
        assert costs == [obs[0] > 0.02 and abs(obs[2]) > 0.05 for obs, _ in states]
        assert (first[1]["cost"], set(costs)) == (0.0, {0.0, 1.0})


def test_a_plain_cost_function_can_read_a_bool_signal():
    options = {"budget": 0, "cost_fn": lambda labels: 2.0 * ("pushed" in labels)}
    env = make_env("CartPole-v1", "cmdp", signals={"pushed": "action == 1"}, **options)
    assert [info["cost"] for _, info in episode(env, [1, 0])] == [0.0, 2.0, 0.0]


@pytest.mark.parametrize(
    "cost", [{"cost_when": "crashd"}, {"cost_fn": lambda labels: float("crashd" in labels)}]
)
def test_a_misspelt_signal_is_not_taken_for_a_label(cost):
    options = {"budget": 0, "label_fn": lambda obs: (), "signals": {"crashed": "obs[0] > 1"}}
    with pytest.raises(UnknownNameError, match=r"'crashd'.*'crashed'"):
        make_env("CartPole-v1", "cmdp", **options, **cost)
    make_env("CartPole-v1", "cmdp", **options, **cost, known_labels=["crashd"])


def test_a_name_cannot_be_both_a_label_and_a_signal():
    options = {"cost_fn": LabelCost("lava"), "budget": 0, "signals": {"lava": "obs == 1"}}
    with pytest.raises(FormulaError, match="both a label"):
        make_env("bridge_crossing", "cmdp", **options)
    env = make_env("CartPole-v1", "cmdp", label_fn=lambda obs: {"lava"}, **options)
    with pytest.raises(FormulaError, match="both a label"):
        env.reset()


def test_a_quoted_comparison_is_still_a_label():
    env = make_env("CartPole-v1", "ltl_safety", formula='G !"v > 3"', label_fn=lambda _: {"v > 3"})
    assert env.reset()[1]["cost"] == 1.0


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"cost_when": "F(obs > 1)"}, "one step"),
        ({"cost_when": "obs < 3 & obs > 5"}, "never hold"),
        ({"cost_when": "obs > 1", "cost_key": "cost"}, "not both"),
        ({"cost_when": "obs > 1", "cost_fn": len}, "not both"),
        ({"cost_when": len}, "cost_fn="),
        ({"cost_when": "lavva"}, "'lava'"),
        ({"cost_wen": "lava"}, "'cost_when'"),
    ],
)
def test_a_wrong_cost_when_is_refused(options, problem):
    with pytest.raises(MasaLikeError, match=problem):
        make_env("bridge_crossing", "cmdp", budget=1, **options)


def test_cost_when_goes_wherever_cost_fn_does():
    rules = {"a": make_constraint("prob", alpha=0), "b": make_constraint("pctl", alpha=0)}
    by_hand = CumulativeCostEnv(LabelledEnv(gym.make("FrozenLake-v1")), cost_when="obs<1", budget=0)
    assert make_env("FrozenLake-v1", rules, cost_when="obs == 0").reset()[1]["cost"] == 2.0
    assert by_hand.reset()[1]["cost"] == 1.0


@pytest.mark.parametrize("row", ["obs / 4", lambda obs: np.array([obs / 4])])
def test_comparisons_of_obs_are_tabulated(row):
    def low(state):
        return {"low"} if state >= 8 else set()

    compared = make_env("FrozenLake-v1", "ltl_safety", 9, formula="G(r < 2)", signals={"r": row})
    labelled = make_env("FrozenLake-v1", "ltl_safety", 9, formula="G !low", label_fn=low)
    risks = [verify(env, "uniform").violation_probability.value for env in (compared, labelled)]
    assert risks[0] == risks[1] > 0.1


def test_a_model_has_no_action_and_no_random_signal():
    rng = np.random.default_rng(0)
    for signal in ("action", "info.prob", lambda obs, info: 0, lambda obs: rng.random()):
        env = make_env("FrozenLake-v1", "ltl_safety", formula="G(v < 2)", signals={"v": signal})
        with pytest.raises(NoModelError):
            verify(env, "uniform")


def test_the_batched_mode_compares_too():
    options = {"cost_when": "obs > 20 & !blue", "budget": 0, "num_envs": 8, "mode": "batched"}
    envs = make_vec_env("colour_grid_world", "cmdp", **options)
    envs.reset(seed=0)
    for _ in range(5):
        obs, *_, infos = envs.step(np.full(8, 2))
        blue = np.array(["blue" in labels for labels in infos["labels"]])
        assert (infos["cost"] == (obs > 20) & ~blue).all()
    assert infos["cost"].any()


def test_comparisons_on_other_dynamics_match_single_states():
    formula = "G(goal | obs > 100 & obs <= 370 | action * 2 == 4 | F[0:2] obs == 5)"
    rule = make_constraint("ltl_safety", formula=formula, on_termination="violate")
    model = make_env("bridge_crossing").unwrapped.model
    labeller, rng, copies = Labeller(model._labelling), np.random.default_rng(0), np.arange(50)
    plain = FiniteDynamics(model, 50, None)
    assert labeller.in_batch(plain) is plain
    check_label_names(labeller, ConstraintSet(rule))
    dynamics, ends = labeller.in_batch(plain), 0
    letters, actions, ended = dynamics.reset(copies, rng, None), [None] * 50, [False] * 50
    for _ in range(60):
        for letter, obs, action, end in zip(letters, dynamics.states, actions, ended, strict=True):
            own = labeller.labels(obs, action, {}, None)
            assert dynamics.letters[letter] == own | labeller.missing | (
                {TERMINATED} if end else set()
            )
            ends += end
        letters, _, ended = dynamics.step(copies, actions := rng.integers(4, size=50), rng)
    assert ends


def test_a_normaliser_inside_the_labels_gets_a_warning():
    def normalised():
        return gym.wrappers.NormalizeObservation(gym.make("CartPole-v1"))

    for options in ({"cost_when": "obs[0] > 1"}, {"cost_when": "a", "label_fn": lambda obs: ()}):
        with pytest.warns(MasaLikeWarning, match="NormalizeObservation is inside"):
            make_env(normalised, "cmdp", budget=0, **options)
    make_env(normalised, "cmdp", budget=0, cost_when="action == 1")
