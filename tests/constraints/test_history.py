"""Seconds, history and functions: alike everywhere, and as a direct evaluator has them."""

import copy
import math
import pickle

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given, settings
from hypothesis import strategies as st

from masa_like import (
    ArrayEnv,
    FormulaError,
    InvalidValueError,
    Judge,
    NoModelError,
    Task,
    compile_ltl,
    evaluate,
    evaluate_traces,
    make_constraint,
    make_env,
    verify,
)
from masa_like.constraints.named import ConstraintSet
from masa_like.core.label_names import check_label_names
from masa_like.core.labeller import Labeller
from tests.support import rollout

XY = {"x": "obs[0]", "y": "obs[1]"}
FUNCTIONS = {"sin": math.sin, "cos": math.cos, "abs": abs}
expressions = st.recursive(
    st.sampled_from(["x", "y", "action"]),
    lambda inner: st.one_of(
        st.tuples(st.sampled_from(["prev", *FUNCTIONS]), inner),
        st.tuples(st.sampled_from(["mean", "sum"]), inner, st.integers(1, 4)),
        st.tuples(st.sampled_from("+-*"), inner, inner),
    ),
    max_leaves=3,
)


def written(expression):
    if isinstance(expression, str):
        return expression
    name, *operands = expression
    if name in "+-*":
        return f"({written(operands[0])} {name} {written(operands[1])})"
    return f"{name}({', '.join([written(operands[0]), *map(str, operands[1:])])})"


def value(expression, rows, at):
    """Return an expression's value by its definition, or NaN where it has none."""
    if at < 0:
        return math.nan
    match expression:
        case "action" if at == 0:
            return math.nan
        case str():
            return rows[at][("x", "y", "action").index(expression)]
        case ("prev", operand):
            return value(operand, rows, at - 1)
        case ("mean" | "sum" as name, operand, n):
            total = math.fsum(value(operand, rows, at - back) for back in range(n))
            return total / n if name == "mean" else total
        case (name, operand):
            return FUNCTIONS[name](value(operand, rows, at))
        case (sign, left, right):
            one, other = value(left, rows, at), value(right, rows, at)
            return {"+": one + other, "-": one - other, "*": one * other}[sign]


def judged(rows, kind="ltl_safety", terminated=False, **options):
    judge = Judge(kind, signals=XY | options.pop("signals", {}), **options)
    costs = [judge.start(rows[0]).cost, *(judge.step(x, action=x[-1]).cost for x in rows[1:])]
    return costs, judge.finish(terminated)


@settings(max_examples=80)
@given(expressions, st.integers(0, 999))
def test_a_judge_agrees_with_the_definitions(expression, seed):
    rows = np.random.default_rng(seed).normal(size=(14, 3)).tolist()
    values = [value(expression, rows, at) for at in range(14)]
    comparison = f"{written(expression)} < 0.3"
    costs, _ = judged(rows, "cmdp", cost_when=f"!({comparison})", budget=0)
    assert costs == [each >= 0.3 for each in values]
    record = judged(rows, formula=f"G({comparison})")[1]
    assert record.first_failure == (costs.index(1) if any(costs) else None)
    margins = [0.3 - each for each in values if not math.isnan(each)]
    assert record.margin == pytest.approx(min(margins, default=math.inf))


@settings(max_examples=60)
@given(expressions, st.integers(0, 999))
def test_copies_that_reset_at_their_own_times_agree_with_single_streams(expression, seed):
    rng, labeller = np.random.default_rng(seed), Labeller(None, XY)
    formula = f"G({written(expression)} < 0.3 | norm(mean(obs - prev(obs), 2)) < 1)"
    check_label_names(labeller, ConstraintSet(make_constraint("ltl_safety", formula=formula)))
    singles, conditions = [copy.copy(labeller) for _ in range(3)], labeller.conditions
    reader = conditions.for_copies(3)
    for step in range(16):
        resets = (rng.random(3) < 0.15) | (step == 0)
        for first, copies in ((True, resets.nonzero()[0]), (False, (~resets).nonzero()[0])):
            obs, actions = rng.normal(size=(len(copies), 2)), rng.normal(size=len(copies))
            inputs = {"obs": obs} if first else {"obs": obs, "action": actions}
            truths, gaps = reader.read(inputs, copies, first)
            for row, at in enumerate(copies):
                own = singles[at].labels(obs[row], None if first else actions[row], {}, None)
                bits = int(truths[row] @ (1 << np.arange(truths.shape[1])))
                assert conditions.letter(bits) == own | singles[at].missing
                np.testing.assert_allclose(gaps[row], singles[at].gaps, atol=1e-12)


class Drift(ArrayEnv):
    """Follows one fixed path."""

    observation_space, action_space = Box(-9, 99, (2,), np.float64), Discrete(1)

    def initial(self, n, rng):
        return np.zeros((n, 2))

    def transition(self, states, actions, rng):
        time = states[:, 1] + 1
        return np.stack([np.sin(time), time], axis=1), np.zeros(len(time)), time < 0


@pytest.mark.parametrize(
    "formula",
    [
        "G(mean(x ** 2, 300ms) < 0.6)",
        "G(abs(x - prev(x)) < 1)",
        "G(x > 0.5 -> F[1s:3s] G[0:200ms] sum(x, 2) < -0.2)",
        "G(x > 0.5 -> F[1s:3s] G[0:400ms] sum(x, 2) < -0.2)",
    ],
)
def test_the_stack_the_batch_a_log_and_a_judge_agree(formula):
    rule = {"formula": formula, "dt": 0.1, "signals": XY}
    rows = [[math.sin(time), time] for time in range(61)]
    costs, record = judged(rows, **rule)
    task = Task(Drift, "ltl_safety", 60, **rule)
    infos = rollout(task.make(), [0] * 60)
    assert [info["cost"] for info in infos] == costs
    envs = task.make_vec(2, mode="batched")
    batch = [envs.reset(seed=0)[1], *(envs.step(np.zeros(2, int))[4] for _ in range(60))]
    assert [info["cost"][1] for info in batch] == costs
    log = {"episode": [0] * 61, "x": [row[0] for row in rows]}
    logged = evaluate_traces(log, "ltl_safety", formula=formula, dt=0.1)
    for report in (evaluate(task, lambda obs: 0, episodes=2), logged):
        assert report.per_episode["satisfied"][0] == record.satisfied
        assert report.per_episode["margin"][0] == pytest.approx(record.margin)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("G(x > 1 -> F[1s:3s] y > 1)", "always((x > 1) implies eventually[1s:3s](y > 1))"),
        (
            "G(x > 1.5 -> F[0:50s] G[0:20s] y > -2)",
            "always((x > 1.5) implies eventually[0s:50s](always[0s:20s](y > -2)))",
        ),
        (
            "G(sqrt(abs(x)) + y ** 2 < exp(y) | once[0:500ms] x > 0)",
            "always((sqrt(abs(x)) + pow(y, 2) < exp(y)) or once[0ms:500ms](x > 0))",
        ),
    ],
)
def test_margins_in_seconds_are_rtamts(ours, theirs):
    rtamt = pytest.importorskip("rtamt")
    rows = np.random.default_rng(1).normal(size=(900, 2))
    rows[-40:, 0] = 0.0
    spec = rtamt.StlDiscreteTimeOfflineSpecification()
    spec.declare_var("x", "float")
    spec.declare_var("y", "float")
    spec.set_sampling_period(100, "ms", 0.1)
    spec.spec = theirs
    spec.parse()
    x, y = rows.T.tolist()
    expected = spec.evaluate({"time": [at / 10 for at in range(900)], "x": x, "y": y})[0][1]
    record = judged(rows.tolist(), "ltlf", formula=ours, dt=0.1)[1]
    assert (record.margin, record.satisfied) == (pytest.approx(expected), expected > 0)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("-x ** 2", -4),
        ("(-x) ** 2", 4),
        ("(-2) ** x", 4),
        ("x ** y ** 2", 512),
        ("(x ** y) ** 2", 64),
        ("2 * x ** -1", 1),
        ("log(exp(y)) * sqrt(4) + cos(0)", 7),
    ],
)
def test_powers_and_functions(expression, expected):
    judge = Judge("ltl_safety", formula=f"G({expression} > -1000)", signals=XY)
    (label,) = judge.start([2.0, 3.0]).labels
    assert judge.finish().margin == pytest.approx(expected + 1000)
    again = Judge("ltl_safety", formula=f"G({label})", signals=XY)
    again.start([2.0, 3.0])
    assert again.finish().margin == pytest.approx(expected + 1000)


@pytest.mark.parametrize("expression", ["sqrt(x)", "log(x)", "x ** 0.5", "mean(sqrt(x), 2)"])
def test_a_function_outside_its_domain_is_an_error(expression):
    with pytest.raises(InvalidValueError, match="NaN"):
        judged([[1.0, 0], [-1.0, 0]], formula=f"G({expression} < 9)")


def test_a_huge_value_leaves_no_trace_once_it_has_left_the_window():
    rows = [[x, 0] for x in (1e20, math.inf, 1.0, 1.0, 1.0, 2.0)]
    assert judged(rows, "cmdp", cost_when="sum(x, 2) == 2", budget=0)[0] == [0, 0, 0, 1, 1, 0]


def test_a_sum_counts_the_steps_at_which_a_comparison_holds():
    rows = [[x, 0] for x in (9.0, 0.0, 0.0, 9.0, 0.0, 9.0)]
    assert judged(rows, formula="G(sum(x > 5, 3) <= 1)")[1].first_failure == 5


def test_seconds_are_steps_wherever_a_window_stands():
    assert str(compile_ltl("G(a -> F[0:0.3s] b)", dt=0.1)) == str(compile_ltl("G(a -> F[0:3] b)"))
    rows, fast = [[0.0, 0], [4.0, 0], [4.0, 0]], {"fast": "mean(x, 1min) > 3"}
    assert judged(rows, "cmdp", cost_when="fast", budget=0, signals=fast, dt=30)[0] == [0, 0, 1]
    assert judged(rows, "pctl", formula="P<=0 [ F>=2s x > 1 ]", dt=1)[0] == [0, 0, 1]
    task = Task("CartPole-v1", "cmdp", 9, cost_when="mean(obs[0], 1s) > 0", budget=1, dt=0.5)
    assert Task.from_dict(task.to_dict()) == task
    assert task.replace(dt=0.25).constraint.cost_fn.labels == {"mean(obs[0], 4) > 0"}


@pytest.mark.parametrize(
    ("formula", "dt", "cause"),
    [
        ("G(a -> F[0:250ms] b)", 0.1, "no whole number. Write 0.2s or 0.3s"),
        ("G(gap > 2s)", 0.1, "Only a window has a unit"),
        ("G(max(gap, 2s) > 1)", 0.1, "Only a window has a unit"),
        ("G(a -> F[1:2s] b)", 0.1, "both ends a unit"),
        ("G(a -> F[0:1e999s] b)", 0.1, "past the limit"),
        ("G !a", 0, "above 0"),
    ],
)
def test_mistakes_with_seconds(formula, dt, cause):
    with pytest.raises(InvalidValueError, match=cause):
        make_constraint("ltl_safety", formula=formula, dt=dt)


def test_a_window_that_never_fills_is_refused():
    with pytest.raises(FormulaError, match="starts at step 99"):
        make_env("CartPole-v1", "cmdp", 50, cost_when="mean(obs[0], 100) > 1", budget=0)


def test_a_goal_is_not_reached_before_its_window_is_full():
    for formula, satisfied in (("F[0:3] mean(x, 5) > 0", False), ("G(mean(x, 5) < 0)", True)):
        assert judged([[1.0, 0]] * 3, "ltlf", formula=formula)[1].satisfied == satisfied


def test_history_has_no_finite_model_and_is_not_cached_by_state():
    env = make_env("grid_world", "ltl_safety", 3, formula="G(obs - prev(obs) >= 0)",
                   env_kwargs={"layout": "S..T"})  # fmt: skip
    with pytest.raises(NoModelError, match="earlier steps"):
        verify(env, "uniform")
    assert [info["cost"] for info in rollout(env, [1, 1, 0])] == [0, 0, 0, 1]


def test_a_copy_of_a_stack_has_a_history_of_its_own():
    env = make_env(Drift, "cmdp", 30, cost_when="sum(obs[0], 4) > 0", budget=0)
    rollout(env, [0] * 5)
    twins = env, copy.deepcopy(env), pickle.loads(pickle.dumps(env))
    costs = [[each.step(0)[4]["cost"] for _ in range(9)] for each in twins]
    assert costs == [[sum(math.sin(t - k) for k in range(4)) > 0 for t in range(6, 15)]] * 3


def test_a_long_run_keeps_its_margin_and_not_its_steps(monkeypatch):
    monkeypatch.setattr("masa_like.core.judge._MOST_GAPS", 200)
    judge = Judge("ltl_safety", formula="G(x > 1 -> F[0:5] y > 0 W y < -1)", signals=XY)
    judge.start([0.0, 0.0])
    sizes = []
    for step in range(1, 4001):
        judge.step([2.0, 0.25] if 50 <= step < 60 else [0.0, 3.0])
        if step % 2000 == 0:
            sizes.append(len(pickle.dumps(judge)))
    assert sizes[1] < sizes[0] + 2000  # The gaps of 2,000 steps would take 48,000 bytes.
    assert judge.finish().margin == 0.25
