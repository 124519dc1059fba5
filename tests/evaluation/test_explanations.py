"""A report says why an episode failed, and can be handed over as a page."""

import json
import re
from dataclasses import replace
from html.parser import HTMLParser

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from masa_like import (
    FileFormatError,
    FormulaError,
    InvalidValueError,
    Judge,
    Report,
    evaluate,
    make_constraint,
    make_env,
    make_marl_env,
    replay,
    verify,
)
from masa_like.logic.parser import parse_ltl
from masa_like.logic.syntax import And, Atom, Iff, Implies, Neg, Or, Since, Truth, Until
from masa_like.reports._blame import Blame
from masa_like.reports.rules import text_of
from masa_like.reports.why import Witness, as_text
from tests.evaluation.test_false_alarms import UP, Lifts, high
from tests.reference import DATA

AWKWARD = "<script>a</script> | *b* [c](http://d) @e `f` \x1b[2J"
BRAKES = "G(speed < 99) & G(info.brake -> F[0:2s] speed < 26)"


class Car(gym.Env):
    """It goes at 20 + t / 2, and the driver brakes at step 14."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = -1
        return self.step(0)[::4]

    def step(self, action):
        self.t += 1
        return 0, 0.0, False, False, {"brake": self.t == 14, "limit": 30, "cost": self.t % 2}


def drive(rules):
    env = make_env(Car, rules, 40, signals={"speed": lambda obs, env: 20 + env.t / 2})
    return env, evaluate(env, lambda obs: 0, episodes=4)


@pytest.fixture(scope="module")
def report():
    return drive({AWKWARD: make_constraint("ltl_safety", formula=BRAKES, dt=0.1)})[1]


def test_an_explanation_has_the_part_the_steps_and_the_values(report):
    why = report.explanations[0]
    assert [each.episode for each in report.explanations] == report.worst(3)
    assert (why.rule, why.part) == (BRAKES, "G(info.brake -> F[0:20](speed < 26))")
    assert (why.started, why.window, why.step) == (14, (14, 34), 34)
    assert (why.values[14]["speed"], why.values[34]["speed"]) == (27, 37)
    assert why.charts[1].lines == {"speed": tuple(20 + t / 2 for t in why.steps)}
    assert why.charts[1].limits == (26,)
    assert "At step 14, info.brake was true, which started the obligation." in str(report)
    drawn = as_text([why])
    assert re.search(r"\+-{14}S={19}X-{6}\n", drawn)
    assert drawn.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("kind", "options", "step", "values"),
    [
        (
            "ltl_safety",
            {"formula": "G(speed <= info.limit)"},
            21,
            {"speed": 30.5, "info.limit": 30},
        ),
        ("ltl_safety", {"formula": "G(mean(speed, 5) < 25)"}, 12, {"mean(speed, 5)": 25}),
        ("ltlf", {"formula": "F(speed > 50)"}, 40, {"speed": 40}),
        ("pctl", {"cost_when": "speed > 22", "alpha": 0}, 5, {"speed": 22.5}),
        ("cmdp", {"cost_key": "cost", "budget": 3}, 7, {}),
        ("prob", {"cost_when": "speed > 22", "alpha": 0.1}, 40, {"speed": 40}),
    ],
)
def test_replay_explains_every_kind_of_rule(kind, options, step, values):
    env, found = drive(make_constraint(kind, **options))
    (why,) = replay(env, lambda obs: 0, found, 3).explanations
    assert (why.episode, why.step, why.values[step]) == (3, step, values)
    assert why.reasons


def test_an_episode_of_the_batched_engine_is_explained_and_a_satisfied_one_is_not():
    env = make_env("media_streaming", "pctl", cost_when="obs < 3", alpha=0.1)
    found = evaluate(env, episodes=40)
    why = found.explanations[0]
    levels = [step["obs"] for step in replay(env, "uniform", found, why.episode)]
    assert (why.step, why.values[why.step]) == (levels.index(2), {"obs": 2})
    assert replay(env, "uniform", found, found.worst(40)[-1]).explanations == ()


def test_a_game_says_whose_rule_failed():
    env = make_marl_env(Lifts(), "ltl_safety", 6, formula="G(!high & obs[1] < 1)", label_fn=high)
    (why,) = evaluate(env, {"a": lambda obs: 0, "b": lambda obs: UP}, episodes=1).explanations
    assert (why.constraint, why.part, why.step) == ("b", "G !high", 3)


WINDOWS = st.sampled_from(["", "[0:2]", "[1:3]", "[2:]", "[2:2]"])
FORMULAS = st.recursive(
    st.sampled_from("abc"),
    lambda inner: st.one_of(
        st.builds("{}({})".format, st.sampled_from(["!", "X", "previous"]), inner),
        st.builds("{}{}({})".format, st.sampled_from(["F", "G", "once"]), WINDOWS, inner),
        st.builds(
            "({}) {} ({})".format, inner, st.sampled_from(["&", "|", "->", "<->", "W"]), inner
        ),
        st.builds("({}) {}{} ({})".format, inner, st.sampled_from(["U", "since"]), WINDOWS, inner),
    ),
    max_leaves=4,
)
TRACES = st.lists(st.frozensets(st.sampled_from("abc")), min_size=1, max_size=7)


def is_true(node, trace, t):
    """The textbook meaning on a finite trace."""
    values = lambda at: [is_true(each, trace, at) for each in node.children]  # noqa: E731
    if isinstance(node, Until | Since):
        steps = range(t, len(trace)) if isinstance(node, Until) else range(t, -1, -1)
        return any(
            values(at)[1] and all(values(before)[0] for before in steps[:n])
            for n, at in enumerate(steps)
            if node.first <= n <= (n if node.last is None else node.last)
        )
    if isinstance(node, Atom | Truth):
        return node == Truth() or node.label in trace[t]
    meaning = {And: all, Or: any, Neg: lambda x: not x[0], Iff: lambda x: x[0] == x[1]}
    return (meaning | {Implies: lambda x: x[1] or not x[0]})[type(node)](values(t))


@settings(max_examples=200, deadline=None, derandomize=True)
@given(FORMULAS, TRACES)
def test_every_stated_fact_is_true_of_the_trace(formula, trace):
    tree = parse_ltl(formula)
    blame, truth = Blame(tree, trace, "none"), is_true(tree, trace, 0)
    assert blame.is_sure(tree, 0, truth)
    assert is_true(parse_ltl(text_of(tree)), trace, 0) == truth
    for fact in blame.facts(tree, 0, truth):
        for step in range(fact.first, min(fact.last + 1, len(trace))):
            assert is_true(fact.formula, trace, step) == fact.truth


@settings(max_examples=100, deadline=None, derandomize=True)
@given(FORMULAS, TRACES, st.sampled_from(["ltl_safety", "ltlf"]), st.booleans())
def test_every_failure_gets_a_reason_at_the_judges_step(formula, trace, kind, terminated):
    try:
        judge = Judge(kind, formula=f"G({formula})", label_fn=lambda obs: obs)
    except FormulaError:
        assume(False)
    judge.observer = (witness := Witness()).see
    judge.start(trace[0])
    for at, labels in enumerate(trace[1:], 2):
        judge.step(labels, terminated=terminated and at == len(trace))
    record, found = judge.finish(), list(witness.explain(0))
    assert [why.step for why in found] == ([] if record.satisfied else [record.first_failure])
    assert all(why.reasons and as_text([why]) for why in found)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_a_loaded_report_gives_the_same_page_which_loads_nothing(report, tmp_path):
    report = replace(report, environment=AWKWARD, policy=AWKWARD)
    report.save(tmp_path / "report.json")
    loaded = Report.load(tmp_path / "report.json")
    assert (loaded.explanations, loaded.rules) == (report.explanations, {AWKWARD: BRAKES})
    for name in ("report.html", "report.md"):
        report.save(tmp_path / name)
        loaded.save(tmp_path / "again" / name)
        assert (tmp_path / name).read_text() == (tmp_path / "again" / name).read_text()
    page = Page((tmp_path / "report.html").read_text())
    assert "svg" in page.tags
    assert not {"script", "link", "img", "a"} & page.tags
    assert not {"src", "href"} & page.attributes
    for shown in (AWKWARD[:-4], BRAKES, "violated", "95% interval", "fails at step 34", "seed0"):
        assert shown in page.text


def test_markdown_shows_users_text_as_text(report, tmp_path):
    markdown = pytest.importorskip("markdown_it").MarkdownIt().enable("table")
    report.save(tmp_path / "report.md")
    page = Page(markdown.render((tmp_path / "report.md").read_text()))
    assert not {"script", "a", "em"} & page.tags
    assert page.text.replace("\u2060", "").count(AWKWARD[:-4]) >= 5
    assert "@e" not in page.text


@pytest.mark.parametrize("field", ["step", "steps", "window", "charts", "values"])
def test_markup_in_place_of_a_number_is_damage(report, tmp_path, field):
    stored = report.to_dict()
    stored["explanations"][0][field] = ["<script>"]
    (tmp_path / "report.json").write_text(json.dumps(stored))
    with pytest.raises(FileFormatError, match="damaged"):
        Report.load(tmp_path / "report.json")


def test_an_exact_report_has_a_page_and_other_suffixes_are_refused(tmp_path):
    exact = verify(make_env("bridge_crossing", horizon=5), np.full(400, 4))
    exact.save(tmp_path / "report.HTML")
    assert "G !lava" in Page((tmp_path / "report.HTML").read_text()).text
    with pytest.raises(InvalidValueError, match=r"cannot be saved as '\.xlsx'"):
        exact.save(tmp_path / "report.xlsx")
    assert [path.name for path in tmp_path.iterdir()] == ["report.HTML"]


def test_a_report_of_format_version_3_opens_with_its_explanation(tmp_path):
    loaded = Report.load(DATA / "formats" / "report_v3.json")
    (why,) = loaded.explanations
    assert (why.started, why.step, why.values[5]["speed"]) == (2, 5, 29)
    assert (loaded.verdict, loaded.method, loaded.rules[""]) == ("violated", "run", why.rule)
    loaded.save(tmp_path / "report.html")
    assert "fails at step 5" in (tmp_path / "report.html").read_text()
