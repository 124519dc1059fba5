"""`Judge`: episodes are judged without any environment, as a stack judges them."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from masa_like import (
    Judge,
    LabelCost,
    MasaLikeError,
    MasaLikeWarning,
    ResetNeededError,
    Task,
    make_constraint,
    make_env,
)
from tests.support import Scripted, rollout

RULES = {
    "heat": make_constraint("cmdp", budget=1, cost_fn=LabelCost("h")),
    "order": make_constraint("ltl_safety", formula="G(a -> X b)", on_termination="violate"),
}


def record_of(judge, trace, terminated=False):
    judge.start(trace[0])
    for obs in trace[1:]:
        judge.step(obs, reward=1)
    return judge.finish(terminated)


def test_a_record_has_each_constraints_outcome():
    record = record_of(Judge(RULES, label_fn=set), ["h", "ah", "b", "a"])
    assert (record.length, record.total_reward, record.labels) == (3, 3, set("abh"))
    assert (record.cum_cost, record.satisfied, record.first_failure) == (2, False, 1)
    assert [part[:2] for part in record.parts] == [(2.0, False), (0.0, True)]
    assert record.parts[1].metrics == {"violated": 0.0, "pending": 1.0}
    assert record.margin is None


@given(st.lists(st.text("abh", max_size=3), min_size=2, max_size=8), st.booleans())
def test_it_agrees_with_the_rules_read_directly_and_with_a_stack(trace, terminated):
    broken = [at for at in range(1, len(trace)) if "a" in trace[at - 1] and "b" not in trace[at]]
    broken += [len(trace) - 1] if terminated and "a" in trace[-1] else []
    failures = broken[:1] + [at for at, labels in enumerate(trace) if "h" in labels][1:2]
    record = record_of(Judge(RULES, label_fn=set), trace, terminated)
    assert record.first_failure == min(failures, default=None)
    assert record.satisfied == (not failures)
    steps = len(trace) - 1
    base = Scripted(steps if terminated else None)
    env = make_env(base, RULES, steps, label_fn=lambda at: set(trace[at]))
    episode = rollout(env, [0] * steps)[-1]["constraint"]["episode"]
    assert episode == {"cum_cost": record.cum_cost, "satisfied": record.satisfied}


def test_a_tasks_judge_has_its_labels_and_horizon():
    judge = Task("grid_world", horizon=2, env_kwargs={"layout": "S.L"}).judge()
    assert judge.start(0).cost == 0
    assert judge.step(1, action=1).truncated is False
    step = judge.step(2, action=1)
    assert (step.labels, step.cost, step.truncated) == ({"lava"}, 1, True)
    with pytest.raises(ResetNeededError):
        judge.step(2)
    assert not judge.finish().satisfied


def test_an_episode_with_an_unjudged_state_gets_no_record():
    judge = Judge("ltl_safety", formula="G(info.speed <= 28)")
    for call in (judge.finish, lambda: judge.step(0)):
        with pytest.raises(ResetNeededError, match="start"):
            call()
    judge.start(0, {"speed": 1})
    with pytest.raises(MasaLikeError, match="NaN"):
        judge.step(0, info={"speed": math.nan})
    with pytest.raises(ResetNeededError):
        judge.finish()


def test_what_could_hide_a_cost_is_refused():
    with pytest.raises(MasaLikeError, match="Pass label_fn"):
        Judge("ltl_safety", formula="G !lava")
    with pytest.raises(MasaLikeError, match="'env'"):
        Judge("ltl_safety", formula="G !lava", label_fn=lambda obs, env: set())
    judge = Judge("cmdp", budget=0, cost_when="action > 1")
    judge.start(0)
    with pytest.raises(MasaLikeError, match="action="):
        judge.step(0)
    with pytest.warns(MasaLikeWarning, match="NaN"):
        record_of(Judge(RULES, label_fn=lambda obs: set()), [0.0, math.nan])
