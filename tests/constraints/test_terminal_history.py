"""At a terminal state, `prev`, `mean` and `sum` run on with the last values."""

from itertools import product

import numpy as np
import pytest
from gymnasium import spaces

from masa_like import (
    ArrayEnv,
    Judge,
    Task,
    evaluate,
    evaluate_traces,
    make_constraint,
    make_env,
    make_marl_env,
    vectorized,
)
from masa_like.errors import InvalidValueError
from masa_like.stack.scan import Stack
from tests.multiagent.support import Scripted

TRACES = np.array([(0, 0, *rest) for rest in product([0.0, 2.0, 5.0], repeat=3)])
MEAN = "G(mean(obs, 3) < 2)"


def mean(x, t, n):
    return sum(x[t - n + 1 : t + 1]) / n


# Each rule has its first step, and its margin at step t of the padded trace x.
RULES = {
    MEAN: (2, lambda x, t: 2 - mean(x, t, 3)),
    "G(sum(prev(obs), 4) < 12.5)": (4, lambda x, t: 12.5 - 4 * mean(x, t - 1, 4)),
    # Only a step on the way to the full window breaks this one.
    "G(abs(prev(obs) - mean(obs, 4)) < 2.4)": (3, lambda x, t: 2.4 - abs(x[t - 1] - mean(x, t, 4))),
    # Repeating the labels alone would miss these deadlines.
    "G(mean(obs, 3) > 1.5 -> F[0:2] mean(obs, 3) < 0.5)": (
        2,
        lambda x, t: max(1.5 - mean(x, t, 3), *(0.5 - mean(x, t + k, 3) for k in range(3))),
    ),
    "G(obs > 4 -> F[10:30] mean(obs, 2) > 4.5)": (
        1,
        lambda x, t: max(4 - x[t], *(mean(x, t + k, 2) - 4.5 for k in range(10, 31))),
    ),
}


def padded_margin(formula, trace):
    first, margin = RULES[formula]
    padded = [*trace, *[trace[-1]] * 60]
    return min(margin(padded, t) for t in range(first, 20))


class Script(ArrayEnv):
    """Plays one of TRACES, and terminates at its step 3 or 4."""

    observation_space = spaces.Box(0.0, 5.0, (1,))
    action_space = spaces.Discrete(1)

    def initial(self, n, rng):
        return np.stack([rng.integers(27, size=n), np.zeros(n, int), rng.integers(3, 5, n)], 1)

    def transition(self, states, actions, rng):
        states = states + np.array([0, 1, 0])
        return states, np.zeros(len(states)), states[:, 1] == states[:, 2]

    def observation(self, states):
        return TRACES[states[:, 0], states[:, 1], None]


def judged(judge, trace, ending):
    judge.start(trace[0])
    for at, obs in enumerate(trace[1:], 2):
        judge.step(obs, terminated=ending == "step" and at == len(trace))
    return judge.finish(terminated=ending == "finish")


@pytest.mark.parametrize("formula", RULES)
def test_judges_and_logs_agree_with_the_padded_trace(formula):
    judge = Judge("ltl_safety", formula=formula)
    traces = [trace[:length].tolist() for trace in TRACES for length in (1, 3, 4, 5)]
    margins = [padded_margin(formula, trace) for trace in traces]
    for (trace, margin), ending in product(zip(traces, margins, strict=True), ["step", "finish"]):
        record = judged(judge, trace, ending if len(trace) > 1 else "finish")
        assert (record.satisfied, record.cum_cost) == (margin > 0, margin <= 0), trace
        assert record.margin == pytest.approx(margin), trace
        assert record.length == len(trace) - 1
    logs = [{"obs": x, "terminated": [False] * (len(x) - 1) + [True]} for x in traces]
    rows = evaluate_traces(logs, "ltl_safety", formula=formula).per_episode
    assert rows["satisfied"].tolist() == [margin > 0 for margin in margins]
    assert rows["margin"] == pytest.approx(margins)


@pytest.mark.parametrize("formula", RULES)
def test_the_stack_and_the_batched_engine_agree_with_the_padded_trace(formula):
    env = make_env(Script, "ltl_safety", 40, formula=formula)
    for seed in range(30):
        trace, ended = [env.reset(seed=seed)[0].item()], False
        while not ended:
            obs, _, ended, _, _ = env.step(0)
            trace.append(obs.item())
        assert env.get_wrapper_attr("_judge").record.satisfied == (
            padded_margin(formula, trace) > 0
        )
    rules = {
        "own": make_constraint("ltl_safety", formula=formula, sticky_cost=True),
        "forgiving": make_constraint("ltl_safety", formula=MEAN, on_termination="forgive"),
    }
    engine = Stack(make_env(Script, rules, 40)).engine(200, np.random.default_rng(0), True)
    engine.reset()
    while engine.running.any():
        engine.step(np.zeros(200, int))
    whole, (forgiving, own) = engine.outcomes()
    traces = [TRACES[row, : last + 1].tolist() for row, _, last in engine.dynamics.states]
    margins = [padded_margin(formula, trace) for trace in traces]
    assert own.satisfied.tolist() == [margin > 0 for margin in margins]
    assert own.metrics["margin"] == pytest.approx(margins)
    unpadded = [min(2 - mean(x, t, 3) for t in range(2, len(x))) for x in traces]
    assert forgiving.metrics["margin"] == pytest.approx(unpadded)
    judge = Judge(rules)
    assert whole[0].tolist() == [judged(judge, x, "step").cum_cost for x in traces]


def test_forgiving_and_truncation_do_not_run_on():
    trace, signals = [0, 0, 0, 5], {"level": "mean(obs, 3)"}
    judge = Judge("ltl_safety", formula="G(level < 2)", signals=signals)
    assert judged(judge, trace, "step").first_failure == 3
    assert judged(judge, trace, "truncated").satisfied
    forgiving = Judge("ltl_safety", formula=MEAN, on_termination="forgive")
    assert judged(forgiving, trace, "step").satisfied


def test_finish_repeats_the_value_that_was_given_though_its_buffer_has_changed():
    judge, buffer = Judge("ltl_safety", formula=MEAN), np.zeros(1)
    judge.start(buffer)
    buffer[0] = 5
    judge.step(buffer)
    buffer[0] = 0
    assert not judge.finish(terminated=True).satisfied


def test_a_signal_with_no_value_at_rest_is_refused():
    with pytest.raises(InvalidValueError, match="divides by zero"):
        judged(Judge("ltl_safety", formula="G(1 / (obs - prev(obs)) < 9)"), [0, 1], "step")


@pytest.mark.parametrize("mode", ["batched", "sync"])
def test_a_report_explains_the_failure(mode):
    task = Task(Script, "ltl_safety", 4, formula="G(mean(obs, 3) < 4.5)")
    report = evaluate(
        task, vectorized(lambda obs: np.zeros(len(obs), int)), episodes=20, seed=0, mode=mode
    )
    assert "its last state lasts for ever" in " ".join(report.explanations[0].reasons)


@pytest.mark.parametrize(
    ("formula", "last", "in_doubt"),
    [(MEAN, 2.5, True), (MEAN, 1.5, False), ("G(1 / (obs - prev(obs)) < 9)", 2, True)],
)
def test_a_log_that_does_not_say_how_it_ended_is_in_doubt_if_that_matters(formula, last, in_doubt):
    log = {"obs": [0, 1, 0, last], "done": [False, False, False, True]}
    report = evaluate_traces([log], "ltl_safety", formula=formula)
    assert report.per_episode["satisfied"].all()
    assert ("log_endings" in report.doubts) == in_doubt


@pytest.mark.parametrize(
    ("formula", "steps"), [("F mean(obs, 3) >= 2", 20), ("F<=4 mean(obs, 3) >= 2", 5)]
)
def test_pctl_runs_on_too(formula, steps):
    def is_safe(trace):
        padded = [*trace, *[trace[-1]] * 20]
        return all(mean(padded, t, 3) < 2 for t in range(2, steps + 2) if t < len(padded))

    task = Task(Script, "pctl", 40, formula=f"P<=0.1 [ {formula} ]")
    engine = Stack(task.make()).engine(200, np.random.default_rng(0), True)
    engine.reset()
    while engine.running.any():
        engine.step(np.zeros(200, int))
    traces = [TRACES[row, : last + 1].tolist() for row, _, last in engine.dynamics.states]
    expected = list(map(is_safe, traces))
    assert engine.outcomes()[0].satisfied.tolist() == expected
    assert [judged(task.judge(), trace, "step").satisfied for trace in traces] == expected
    assert [judged(task.judge(), trace, "cut").satisfied for trace in traces] != expected


@pytest.mark.parametrize("signal", ["obs", "a.level"])
def test_a_group_runs_on_too(signal):
    def is_safe(script):
        padded = [*map(int, script), *[int(script[-1])] * 3]
        return all(mean(padded, t, 3) < 2 for t in range(2, len(padded)))

    formula = 'G("a.level < 2")' if signal == "a.level" else MEAN
    for a, b in product(["0001", "0003", "0031", "03", "00"], repeat=2):
        if len(a) == len(b):
            rules = {"formula": formula, "signals": {"level": "mean(obs, 3)"}}
            game = make_marl_env(Scripted(a=a, b=b), "ltl_safety", 9, agents=["a", "b"], **rules)
            game.reset()
            while game.agents:
                infos = game.step(dict.fromkeys(game.agents, 0))[-1]
            expected = is_safe(a) and (signal == "a.level" or is_safe(b))
            assert infos["a"]["game"]["satisfied"] == expected, (a, b)
