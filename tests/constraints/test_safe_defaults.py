"""Missing values, terminal states, rules that cannot fail, long windows, and cmdp's alpha."""

from functools import partial

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from masa_like import (
    DFA,
    FormulaError,
    Judge,
    LimitError,
    TabularEnv,
    TabularMDP,
    Task,
    evaluate,
    least_risk,
    make_constraint,
    make_env,
    model_check,
    solve,
    verify,
)
from masa_like.constraints.ltl_safety import _compiled
from masa_like.constraints.windows import WindowMonitor
from masa_like.factory.stored import stored_task
from masa_like.labels import TERMINATED
from tests.logic.semantics import LETTERS, holds, safety, text
from tests.support import Opaque, Scripted, rollout

INFOS = [{"wet": 1}, *[{"wet": 0, "gap": 10.0}] * 3]


@pytest.mark.parametrize(
    ("kind", "options", "costs", "satisfied"),
    [
        ("ltl_safety", {"formula": "G(info.gap > 5 & action > 0)"}, [0, 0, 0, 0], 1),
        ("ltl_safety", {"formula": "G(info.gap < 5)"}, [0, 1, 0, 0], 0),
        ("ltl_safety", {"formula": "G(info.gap > 5 & !info.wet)"}, [1, 0, 0, 0], 0),
        ("ltl_safety", {"formula": "G(info.wet -> info.gap > 20)"}, [0, 0, 0, 0], 1),
        ("ltl_safety", {"formula": "G(action < 3 & !info.wet | action > 5)"}, [0, 0, 0, 0], 1),
        ("ltl_safety", {"formula": "F[0:2] action == 0"}, [0, 0, 0, 1], 0),
        ("ltl_safety", {"formula": "G far"}, [0, 0, 0, 0], 1),
        ("ltlf", {"formula": "F(info.gap < 1)"}, [0, 0, 0, 0], 0),
        ("ltlf", {"formula": "F(info.wet | info.gap < 1)"}, [0, 0, 0, 0], 0),
        ("pctl", {"formula": "P<=0 [ F info.gap < 5 ]"}, [0, 0, 0, 0], 1),
        ("pctl", {"cost_when": "!far", "alpha": 0}, [0, 0, 0, 0], 1),
        ("cmdp", {"cost_when": "info.gap < 5 | action == 0", "budget": 0}, [0, 0, 0, 0], 1),
        ("cmdp", {"cost_when": "!(info.gap > 5)", "budget": 0}, [0, 0, 0, 0], 1),
        ("cmdp", {"cost_when": "info.gap < 5 | info.wet", "budget": 0}, [1, 0, 0, 0], 0),
        ("cmdp", {"cost_fn": lambda x: float("far" not in x), "budget": 0}, [0, 0, 0, 0], 1),
    ],
)
def test_no_value_is_invented_at_the_reset(kind, options, costs, satisfied):
    env = make_env(Scripted(infos=INFOS), kind, 3, signals={"far": "info.gap > 5"}, **options)
    for _ in range(2):
        infos = rollout(env, [1] * 3)
        assert [info["cost"] for info in infos] == costs
        assert infos[-1]["constraint"]["episode"]["satisfied"] == satisfied
        assert not any("<missing>" in label for label in infos[0]["labels"])


def test_a_reset_that_breaks_the_rule_gives_the_margin():
    judge = Judge("ltl_safety", formula="G(obs < 5 & action < 1)")
    for start, margin in ((9.0, -4.0), (4.9, 1.0)):
        judge.start(start)
        judge.step(0.0, action=0.0)
        assert judge.finish().margin == margin


def test_a_key_that_a_step_lacks_is_an_error_also_without_an_action():
    judge = Judge("ltl_safety", formula="G(info.gap < 5)")
    judge.start(None)
    with pytest.raises(ValueError, match="no key 'gap'"):
        judge.step(None)


@pytest.mark.parametrize(
    ("formula", "needed"),
    [("F[0:9] obs > 99", 9), ("G[9:20] obs < 99", 9), ("F[0:9] action > 0", 10),
     ("F[0:9] info.gap < 1", 10), ("G(obs > 0 -> F[0:4] X[5] obs < 0)", 9)],
)  # fmt: skip
def test_a_deadline_must_be_able_to_expire(formula, needed):
    make_env(Scripted(), "ltl_safety", needed, formula=formula).reset()
    with pytest.raises(FormulaError, match=f"horizon={needed}"):
        make_env(Scripted(), "ltl_safety", needed - 1, formula=formula).reset()
    with pytest.raises(FormulaError, match=f"horizon={needed}"):
        Judge("ltl_safety", needed - 1, formula=formula).start(0)


def test_only_a_formula_with_no_operator_is_refused_under_ltlf():
    make_constraint("ltlf", formula="start & F goal")
    with pytest.raises(FormulaError, match=r"write G\(!lava\)"):
        make_constraint("ltlf", formula="!lava")


@settings(max_examples=120)
@given(safety, st.lists(st.sampled_from(LETTERS), min_size=1, max_size=6))
def test_a_terminal_state_lasts_for_ever_with_an_automaton_and_without(formula, trace):
    options, rule = ("none", False, "repeat"), f"G[0:0]({text(formula)})"
    windows = WindowMonitor(rule, partial(_compiled, rule, *options), *options)
    assume(windows.can_fold)
    try:
        monitors = windows, windows.tabled
    except FormulaError:  # No trace satisfies it.
        monitors = (windows,)
    for monitor in monitors:
        memory = monitor.initial()
        for letter in [*trace[:-1], trace[-1] | {TERMINATED}]:
            memory, _ = monitor.step(memory, letter, {})
        assert monitor.satisfied(memory) == holds(formula, trace, trace[-1:])


def test_a_terminal_state_also_lasts_under_an_automaton_built_by_hand():
    dfa = DFA(["cool", "warm", "burnt"], "cool", ["burnt"])
    dfa.add_edge("cool", "warm", "hot")
    dfa.add_edge("warm", "burnt", "hot")
    judge = Judge("ltl_safety", dfa=dfa, label_fn=set)
    for terminated in (False, True):
        judge.start([])
        judge.step(["hot"])
        assert judge.finish(terminated).satisfied != terminated


MEDIC = {
    "formula": "G(bomb -> F[0:2] medic)",
    "env_kwargs": {"layout": "SXL"},
    "known_labels": ["medic"],
}


def test_no_solver_or_shield_dies_to_meet_a_deadline():
    task = Task("grid_world", "ltl_safety", 9, **MEDIC)
    forgiving = task.replace(on_termination="forgive")
    assert [least_risk(each, per_state=True)[1] for each in (task, forgiving)] == [1.0, 0.0]
    for each, violations in ((task, 20), (task.replace(shield=0), 0)):
        assert evaluate(each, lambda obs: 1, episodes=20).violations == violations
    envs = task.make_vec(2, mode="batched")
    envs.reset(seed=0)
    assert [envs.step(np.ones(2, int))[4]["cost"][0] for _ in range(2)] == [0.0, 1.0]


def test_a_ban_holds_of_an_episode_that_ends_well():
    task = Task("grid_world", "ltl_safety", 9, formula="G(bomb -> G !lava)",
                env_kwargs={"layout": "SXT\n..L"})  # fmt: skip
    assert verify(task, lambda obs: 1).verdict == "holds"


@pytest.mark.parametrize("window", ["[1:10]", "[8:16]"])
def test_a_solved_policy_and_a_shield_hold_the_automaton_that_the_observation_lacks(window):
    formula = f"G(bomb -> F{window} medic)"
    task = Task("grid_world", "ltl_safety", 18, formula=formula, alpha=0.05,
                env_kwargs={"layout": "SXT\n.M.", "slip_prob": 0.1})  # fmt: skip
    assert task.make().observation_space.n == 6
    best = solve(task)
    exact = verify(task, best.policy)
    assert (exact.verdict, exact.expected_return.value) == ("holds", pytest.approx(best.value))
    assert evaluate(task, best.policy, episodes=200).violations < 25
    assert evaluate(task.replace(shield=0.05), "uniform", episodes=100).violations < 15
    assert 0 < model_check(task, 'P=? [ F "bomb" ]', "uniform") <= 1


NESTED = "G(obs[0] > 0 -> F[0:500] G[0:200] obs[1] > 0)"


@pytest.mark.parametrize(("rise", "failure"), [(510, None), (511, 510)])
def test_nested_windows_fail_at_the_first_step_that_shows_it(rise, failure):
    judge = Judge("ltl_safety", formula=NESTED)
    judge.start([0, 0])
    for step in range(1, 900):
        judge.step([step == 10, 2 * (rise <= step <= rise + 200) - 1])
    record = judge.finish()
    assert (record.first_failure, record.cum_cost) == (failure, failure is not None)


def test_a_learner_sees_inputs_in_proportion_to_the_windows():
    rule = "G(obs[2] > 0 -> F[10:30] obs[2] < 0)"
    for obs_type in ("auto", "dict"):
        env = make_env("CartPole-v1", "ltl_safety", formula=rule, obs_type=obs_type)
        assert env.reset(seed=0)[0] in env.observation_space
        assert env.step(0)[0] in env.observation_space
    assert env.observation_space["windows"].shape == (66,)


def test_only_exact_analysis_keeps_the_limit():
    task = Task("bridge_crossing", "ltl_safety", 30_001, formula="G(lava -> F[0:30000] goal)")
    assert evaluate(task, "uniform", episodes=2).violations == 2
    with pytest.raises(LimitError, match="20,000 states"):
        verify(task, "uniform")


def test_cmdp_with_alpha_bounds_the_chance_of_going_over_the_budget():
    # Each step is on the bomb with chance 1/2, so the total of four steps is binomial.
    rows = [(state, 0, target, 0.5, 0.0) for state in (0, 1) for target in (0, 1)]
    model = TabularMDP.from_transitions(rows, initial=0, labels={"bomb": [1]})
    task = Task(lambda: TabularEnv(model), "cmdp", 4, cost_fn=["bomb"], budget=2, alpha=0.2)
    assert verify(task, "uniform").violation_probability.value == pytest.approx(5 / 16)
    for alpha, verdict in ((0.2, "violated"), (0.45, "holds")):
        each = task.replace(alpha=alpha)
        assert verify(each, "uniform").verdict == verdict
        assert evaluate(each, "uniform", episodes=600, seed=0).verdict == verdict
    streaming = Task("media_streaming", "cmdp", budget=1, alpha=0.05)
    risk = verify(streaming, solve(streaming).policy).violation_probability.value
    assert risk == pytest.approx(0.05)


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize(
    ("formula", "satisfied"),
    [("abs(obs[2]) < 0.1", 1), ("F[0:900] obs[0] > 9", 1), ("G(action > 0)", 0)],
)
def test_a_task_that_the_first_release_stored_keeps_its_meaning(formula, satisfied, is_named):
    rule = {"constraint": "ltl_safety", "formula": formula}
    if is_named:
        rule = {"constraint": {"pole": {"type": "ltl_safety", "formula": formula}}}
    task = stored_task({"name": "CartPole-v1", "horizon": 50, **rule})
    for each in (task, stored_task(task.to_dict())):
        env = each.make()
        assert env.observation_space.shape[0] > 4
        assert rollout(env, [1] * 50)[-1]["constraint"]["episode"]["satisfied"] == satisfied


def test_a_task_that_this_release_stores_keeps_its_meaning():
    task = Task("CartPole-v1", "ltl_safety", 50, formula="G(action > 0)")
    assert stored_task(task.to_dict()) == task


def test_a_solved_policy_that_needs_the_automaton_is_an_array_all_the_same():
    task = Task("grid_world", "ltl_safety", 8, formula="G(goal -> once bomb)",
                env_kwargs={"layout": "XS.T", "slip_prob": 0.1})  # fmt: skip
    best = solve(task.replace(alpha=0.002))
    array = best.policy.to_array()
    assert array.shape == (8, 4 * 3, 5)
    for obs_type in ("none", "discrete"):
        each = task.replace(alpha=0.002, obs_type=obs_type)
        assert verify(each, array).expected_return.value == pytest.approx(best.value)
        for wrappers in ([], [Opaque]):
            report = evaluate(each.replace(wrappers=wrappers), array, episodes=150, seed=0)
            assert report.violations < 4
            assert report.expected_return.value == pytest.approx(best.value, abs=0.15)


@pytest.mark.parametrize("formula", ['P<=0 [ F[5,8] "lava" ]', 'P>=1 [ G>=5 !"lava" ]'])
def test_dying_does_not_escape_a_pctl_window_that_is_yet_to_begin(formula):
    task = Task("grid_world", "pctl", 9, formula=formula, env_kwargs={"layout": "LST"})
    for action, risk in ((0, 1), (1, 0)):
        assert verify(task, [action] * 3).violation_probability.value == risk
        assert rollout(task.make(), [action])[-1]["cost"] == risk
