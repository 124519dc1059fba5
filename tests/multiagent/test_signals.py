import operator
from itertools import count

import numpy as np
import pytest
from gymnasium.spaces import Box
from hypothesis import given, settings
from hypothesis import strategies as st

from masa_like import compile_ltl, make_constraint, make_marl_env
from masa_like.errors import MasaLikeError, MasaLikeWarning
from tests.logic.semantics import formulas, holds_finitely, text
from tests.multiagent.support import Scripted, game_of, play


def made(kind, options, signals=None, **scripts):
    part = make_constraint(kind, **options)
    return make_marl_env(Scripted(**scripts), part, 9, signals=signals)


def satisfied(*args, **scripts):
    return bool(game_of(made(*args, **scripts))["satisfied"])


AB = {"agents": ["a", "b"]}


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("ltl_safety", {"formula": "G(obs <= 2)"}),
        ("ltl_safety", {"formula": "G !(info.heat > 1)"}),
        ("ltlf", {"formula": "G(obs < 3)"}),
        ("pctl", {"formula": "P>=1 [ G obs < 3 ]"}),
        ("pctl", {"formula": "P<=0 [ F obs > 2 ]"}),
        ("pctl", {"cost_when": "!(obs < 3)", "alpha": 0}),
        ("prob", {"cost_when": "obs > 2", "alpha": 0}),
        ("cmdp", {"cost_when": "obs > 2", "budget": 0}),
    ],
)
@pytest.mark.parametrize("group", [{}, AB])
def test_one_agent_over_a_limit_is_enough_however_the_limit_is_written(kind, options, group):
    assert satisfied(kind, options | group, a="012", b="20")
    assert not satisfied(kind, options | group, a="012", b="23")


@given(
    st.sampled_from(["G(obs > 2 -> F[1:2] obs < 1)", "G(obs > 1 -> previous obs < 3)"]),
    *[st.text("0123", min_size=5, max_size=5)] * 2,
)
@settings(max_examples=40, derandomize=True, deadline=None)
def test_a_group_satisfies_comparisons_only_if_each_member_does(formula, a, b):
    each = satisfied("ltl_safety", {"formula": formula}, a=a, b=b)
    assert satisfied("ltl_safety", {"formula": formula} | AB, a=a, b=b) <= each


RESTART = "G(obs < 1 -> F[1:2] obs >= 2) & G(obs <= 2)"


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("ltl_safety", {"formula": RESTART}),
        ("ltl_safety", {"formula": RESTART, "on_termination": "violate"}),
        ("ltl_safety", {"dfa": compile_ltl(RESTART)}),
        ("ltlf", {"formula": RESTART}),
    ],
)
def test_one_member_may_be_below_a_threshold_while_another_is_above_a_higher_one(kind, options):
    assert satisfied(kind, options | AB, a="102", b="122")
    assert not satisfied(kind, options | AB, a="102", b="132")


def test_a_group_fails_as_soon_as_no_values_could_save_it():
    options = {"formula": "G(obs == 1 -> X obs >= 3) & G(obs < 3)"}
    assert satisfied("ltl_safety", options | AB, a="02", b="20")
    assert not satisfied("ltl_safety", options | AB, a="02", b="21")


SIGNS = {"<": operator.lt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne}
COMPARISONS = st.tuples(st.sampled_from(list(SIGNS)), st.integers(0, 3))
# Here "a" and "b" only ever help the formula to hold, and "c" and "d" only harm it.
LITERALS = st.sampled_from(["a", "b", ("!", "c"), ("!", "d")])
SCRIPTS = st.lists(
    st.builds(operator.add, st.sampled_from(["", "-"]), st.text("0123", min_size=2, max_size=4)),
    min_size=1,
    max_size=2,
)


def group_trace(comparisons, scripts):
    trace = []
    for now in count():
        if not (values := [int(s[now]) for s in scripts if s[now : now + 1].isdigit()]):
            return trace
        trace.append(
            {
                atom
                for atom, (sign, limit) in comparisons.items()
                if (all if atom in "ab" else any)(SIGNS[sign](value, limit) for value in values)
            }
        )


def spelt_out(formula, comparisons):
    if isinstance(formula, str) and formula in comparisons:
        return "obs {} {}".format(*comparisons[formula])
    if isinstance(formula, tuple):
        return tuple(spelt_out(part, comparisons) for part in formula)
    return formula


@given(
    formulas(LITERALS, ["X", "WX", "F", "G", "once"], ["&", "|", "U", "since"], ["F", "G"], ["R"]),
    formulas(LITERALS, ["previous", "once", "historically"], ["&", "|", "since"], [], []),
    st.lists(COMPARISONS, min_size=4, max_size=4, unique=True),
    st.text("0123", min_size=2, max_size=5),
    SCRIPTS,
)
@settings(max_examples=60, derandomize=True, deadline=None)
def test_a_groups_verdict_is_that_of_the_definitions(any_rule, past, chosen, first, others):
    comparisons, scripts = dict(zip("abcd", chosen, strict=True)), [first, *others]
    trace, agents = group_trace(comparisons, scripts), dict(zip("xyz", scripts, strict=False))
    for kind, formula in [("ltlf", any_rule), ("ltlf", ("G", past)), ("ltl_safety", ("G", past))]:
        options = {
            "formula": f"G[0:0]({text(spelt_out(formula, comparisons))})",
            "agents": [*agents],
        }
        expected = holds_finitely(formula, trace)
        try:
            found = satisfied(kind, options, **agents)
        except MasaLikeError as error:
            if "No trace satisfies" not in str(error):
                raise
            assert kind == "ltl_safety" or not expected
            continue
        if kind == "ltl_safety" and expected and not found:
            # It also fails a trace that cannot go on. Members do best by agreeing on a value.
            best = [group_trace(comparisons, [str(value) * 3]) for value in range(5)]
            assert not any(holds_finitely(formula, trace + more) for more in best)
        else:
            assert found == expected


@pytest.mark.parametrize(
    ("formula", "signals"),
    [
        ('G !("a.inside" & "b.inside")', {"inside": "obs == 1"}),
        ('G !("a.inside" & "b.inside")', {"inside": lambda obs, agent: obs == 1 and agent in "ab"}),
        ('G !("a.obs==1" & "b.info.heat == 0.5")', None),
    ],
)
def test_a_group_can_name_each_members_signal(formula, signals):
    options = {"formula": formula} | AB
    assert satisfied("ltl_safety", options, signals, a="0100", b="0010")
    assert not satisfied("ltl_safety", options, signals, a="0110", b="0010")


def test_a_groups_cost_fn_can_name_a_members_signal():
    options = {"alpha": 0, "cost_fn": lambda labels: "b.fast" in labels} | AB
    assert satisfied("prob", options, {"fast": "obs > 2"}, a="03", b="00")
    assert not satisfied("prob", options, {"fast": "obs > 2"}, a="00", b="03")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ('G !"a.insde"', "Did you mean 'inside'"),
        ("G !a.inside", 'in quotes: "a.inside"'),
        ("G(obs > 1 -> X obs > 1)", "every member or for any"),
    ],
)
def test_what_a_group_could_misread_is_refused(formula, message):
    with pytest.raises(MasaLikeError, match=message):
        made("ltl_safety", {"formula": formula} | AB, {"inside": "obs == 1"}, a="0", b="0")


def test_each_agent_has_its_own_margin():
    infos = play(made("ltl_safety", {"formula": "G(obs <= 2.5)"}, a="010", b="030"))[-1]
    assert [infos[agent]["constraint"]["episode"]["margin"] for agent in "ab"] == [1.5, -0.5]


@pytest.mark.parametrize(
    ("group", "b", "expected"),
    [
        ({}, "02", False),
        ({}, "-2", False),
        ({}, "020", True),
        ({}, "0000000002000", True),  # The horizon forgives.
        ({"agents": ["b"]}, "02", False),
        (AB, "02", True),  # The group plays on, and meets its deadline.
    ],
)
def test_an_open_obligation_fails_on_termination(group, b, expected):
    options = {"formula": "G(obs > 1 -> F[1:3] obs < 1)", "on_termination": "violate"} | group
    assert satisfied("ltl_safety", options, a="0" * 12, b=b) == expected


class Diverging(Scripted):
    def observation_space(self, agent):
        return Box(-np.inf, np.inf, (1,))

    def step(self, actions):
        observations, *rest = super().step(actions)
        return {a: np.float32([np.nan if x == 3 else x]) for a, x in observations.items()}, *rest


def test_nan_is_an_error_in_a_signal_and_a_warning_under_a_label_fn():
    env = make_marl_env(Diverging(a="03"), "cmdp", 5, cost_when="obs[0] > 1", budget=0)
    with pytest.raises(MasaLikeError, match="NaN"):
        play(env)
    options = {"label_fn": lambda obs: {"hot"} if obs[0] > 1 else set(), "cost_fn": ["hot"]}
    with pytest.warns(MasaLikeWarning, match="'a' holds NaN"):
        play(make_marl_env(Diverging(a="03"), "cmdp", 5, budget=0, **options))


@pytest.mark.parametrize("legal", ["obs <= 2", lambda obs: obs <= 2])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("ltl_safety", {"formula": "G legal"}),
        ("pctl", {"cost_when": "!legal", "alpha": 0}),
        ("pctl", {"cost_fn": lambda labels: float("legal" not in labels), "alpha": 0}),
    ],
)
def test_a_named_signal_that_helps_must_hold_for_every_member(kind, options, legal):
    assert satisfied(kind, options | AB, {"legal": legal}, a="012", b="021")
    assert not satisfied(kind, options | AB, {"legal": legal}, a="012", b="031")


@pytest.mark.parametrize("group", [{}, AB])
def test_each_agent_has_its_own_history_and_no_invented_value(group):
    rising = {"formula": "G(obs - prev(obs) == 1 & action >= 0)", **group}
    assert not satisfied("ltl_safety", rising, a="123", b="567")  # A terminal state does not rise.
    rising["on_termination"] = "forgive"
    assert satisfied("ltl_safety", rising, a="123", b="567")
    assert not satisfied("ltl_safety", rising, a="123", b="568")
    unmoved = {"cost_when": "!(obs - prev(obs) == 1)", "budget": 0, **group}
    assert satisfied("cmdp", unmoved, a="123", b="567")


@pytest.mark.parametrize("group", [{}, AB])
def test_a_game_refuses_a_deadline_past_its_horizon(group):
    with pytest.raises(MasaLikeError, match="horizon=10"):
        made("ltl_safety", {"formula": "F[0:10] obs > 0", **group}, a="01", b="01")
