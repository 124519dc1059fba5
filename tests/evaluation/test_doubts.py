"""Every doubt is in the report, and `strict` lets none pass."""

import itertools
import json
from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from masa_like import (
    DFA,
    LabelCost,
    MasaLikeWarning,
    Report,
    evaluate,
    make_constraint,
    make_env,
    verify,
)
from masa_like.evaluation import replay
from masa_like.reports.identity import task_differences
from masa_like.solvers.extremes import greatest_total
from masa_like.wrappers import NormWrapper
from tests.reference import DATA
from tests.support import Opaque, random_model

BOX = spaces.Box(-np.inf, np.inf, (1,))
OPTIONS = {"label_fn": lambda obs: (), "cost_fn": LabelCost("hot"), "known_labels": ["hot"]}


class Sim(gym.Env):
    """Shows `odd` at step 2, and truncates itself at step `cut`."""

    action_space = spaces.Discrete(1)

    def __init__(self, space=BOX, wrap=lambda x: x, odd=0.0, cut=None):
        self.observation_space, self._wrap, self._odd, self._cut = space, wrap, odd, cut

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._steps = 0
        return self._wrap(np.float32([0])), {}

    def step(self, action):
        self._steps += 1
        obs = self._wrap(np.float32([self._odd if self._steps == 2 else 0]))
        return obs, self.np_random.random(), False, self._steps == self._cut, {}


def judge(base, **options):
    return evaluate(make_env(base, "pctl", 4, alpha=0.5, **OPTIONS), episodes=10, **options)


@pytest.mark.parametrize(
    ("space", "wrap"),
    [
        (BOX, lambda x: x),
        (spaces.Dict(a=spaces.Tuple([spaces.Text(3), BOX])), lambda x: {"a": ("abc", x)}),
        (spaces.Sequence(BOX), lambda x: (x, x)),
        (spaces.Graph(BOX, None), lambda x: spaces.GraphInstance(x[None], None, None)),
        (spaces.Box(-np.inf, np.inf, ()), lambda x: float(x[0])),
    ],
)
def test_nan_at_any_step_of_any_space_rules_out_holds(space, wrap):
    assert judge(Sim(space, wrap), strict=True).verdict == "holds"
    report = judge(Sim(space, wrap, odd=np.nan))
    assert (report.verdict, report.more_episodes) == ("inconclusive", None)
    assert "NaN in 10 of 10 episodes" in report.warnings[0]


def test_episodes_that_were_cut_short_are_reported_with_their_length():
    with pytest.warns(MasaLikeWarning):
        lenient, strict = judge(Sim(cut=3), strict=False), judge(Sim(cut=3))
    assert (lenient.verdict, strict.verdict) == ("holds", "inconclusive")
    assert "truncated 10 of 10 episodes itself, at step 3, before" in lenient.warnings[0]
    assert "holds (doubts: cut_short; 1 warning)" in str(lenient)
    assert "truncated" not in str(judge(Sim(cut=4)))


def test_a_normaliser_inside_the_labels_is_a_doubt():
    with pytest.warns(MasaLikeWarning):
        report = judge(NormWrapper(Sim()), strict=True)
    assert (report.verdict, "NormWrapper is inside" in report.warnings[0]) == ("inconclusive", True)


@pytest.mark.parametrize("wrappers", [[], [Opaque]])
def test_strict_doubts_a_label_that_no_reachable_state_has_but_not_one_that_was_avoided(wrappers):
    def cliff(state):
        return {"cliff"} if 37 <= state <= 46 else set()

    options = {"alpha": 0.5, "obs_type": "none", "wrappers": wrappers}
    falls = make_env(
        "CliffWalking-v1", "ltl_safety", 5, label_fn=cliff, formula="G !cliff", **options
    )
    avoids = make_env("bridge_crossing", "ltl_safety", 2, formula="G !lava", **options)
    for check in [partial(evaluate, episodes=20), *([] if wrappers else [verify])]:
        assert check(falls, np.ones(48), strict=False).verdict == "holds"
        report = check(falls, np.ones(48), strict=True)
        assert report.verdict == "inconclusive"
        assert "No reachable state has the label 'cliff'" in report.warnings[0]
    assert evaluate(avoids, episodes=20, strict=True).verdict == "holds"


CLIFF = "obs >= 37 & obs <= 46"


def automaton(guard):
    dfa = DFA(["up", "down"], "up", ["down"])
    dfa.add_edge("up", "down", guard)
    return dfa


@pytest.mark.parametrize(
    ("kind", "option", "rule"),
    [
        ("ltl_safety", "formula", "G !({})".format),
        ("ltl_safety", "formula", "G(obs != 3 & !({}))".format),
        ("ltl_safety", "formula", "G({} -> X obs == 0)".format),
        ("ltl_safety", "formula", "G !({} & X obs > 30)".format),
        ("ltl_safety", "dfa", automaton),
        ("ltlf", "formula", "G !({})".format),
        ("pctl", "formula", "P<=0.5 [ F ({}) ]".format),
        ("pctl", "formula", "P>=0.5 [ G !({}) ]".format),
        ("pctl", "cost_when", str),
        ("cmdp", "cost_when", "obs == 3 | ({})".format),
    ],
)
def test_strict_doubts_a_condition_that_no_reachable_state_meets(kind, option, rule):
    def report(condition):
        options = {option: rule(condition)}
        if kind.startswith("ltl"):
            options["obs_type"] = "none"
        if (kind, option) != ("pctl", "formula"):
            options |= {"budget": 3} if kind == "cmdp" else {"alpha": 0.5}
        env = make_env("CliffWalking-v1", kind, 5, **options)
        return evaluate(env, np.ones(48), episodes=50, strict=True)

    # A fall lands on the start, 36. The goal, 47, meets each comparison but not both.
    falls = report(CLIFF)
    assert falls.verdict == "inconclusive"
    assert "'obs >= 37' and 'obs <= 46'" in falls.warnings[0] or option == "dfa"
    assert report("obs >= 25 & obs <= 34").verdict == "holds"


def test_a_condition_that_always_holds_is_a_doubt_only_where_that_is_harmless():
    def verdict(formula):
        options = {"formula": formula, "alpha": 0.5, "obs_type": "none"}
        env = make_env("CliffWalking-v1", "ltl_safety", 5, **options)
        return evaluate(env, np.ones(48), episodes=50, strict=True).verdict

    assert verdict("G(obs < 37 | obs > 46)") == verdict("G(obs <= 47)") == "inconclusive"
    assert verdict("G !(0 <= obs <= 11)") == "holds"


def test_margins_are_each_episodes_least_distance_from_the_threshold(tmp_path):
    rules = {
        "tilt": make_constraint("ltl_safety", formula="G(abs(obs[2]) < 0.1)", obs_type="none"),
        "late": make_constraint("ltl_safety", formula="G(obs[0] > -9 | X obs[0] < 1)"),
    }
    env = make_env("CartPole-v1", rules, 8)
    report = evaluate(env, episodes=10)
    tilts = [[abs(s["obs"][2]) for s in replay(env, "uniform", report, k)] for k in range(10)]
    margins = 0.1 - np.max(tilts, axis=1)
    assert report.per_episode["margin"] == pytest.approx(margins, abs=1e-6)
    assert report.least_margin == pytest.approx(margins.min(), abs=1e-6)
    assert report.margin_quantiles[0.5] == pytest.approx(np.sort(margins)[4], abs=1e-6)
    assert report.constraints["late"].least_margin > 8
    assert "least margin" in str(report)
    report.save(tmp_path / "report.json")
    assert Report.load(tmp_path / "report.json") == report


def test_a_report_of_format_version_2_opens(tmp_path):
    path = DATA / "formats" / "report_v2.json"
    loaded = Report.load(path)
    assert (loaded.until, loaded.strict, loaded.episodes_asked) == ("decided", True, 4)
    assert loaded.per_episode["margin[late]"].tolist() == [np.inf] * 4
    loaded.save(tmp_path / "again.json")
    added = {"version": 3, "doubts": [], "accepted": [], "rules": {}, "explanations": []}
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(path.read_text()) | added


def test_control_characters_in_names_are_shown_as_text():
    name = "a\x1b[2J\nverdict  holds\u202e"
    report = verify(make_env("media_streaming", {name: make_constraint("cmdp", budget=1)}, 3))
    text = str(replace(report, environment=name, warnings=(name,), until=name, doubts=(name,)))
    assert text.count(r"a\x1b[2J\nverdict  holds\u202e") == 5
    assert text.replace("\n", "").isprintable()


def test_reports_tell_tasks_apart_but_not_methods():
    def report(horizon=3, budget=1, **options):
        return evaluate(
            make_env("media_streaming", "cmdp", horizon, budget=budget, **options), episodes=2
        )

    def low(level):
        return {"empty"} if level < 3 else set()

    plain = report()
    assert task_differences(plain, report(budget=1.0, shield=0.5, wrappers=[Opaque])) == ([], [])
    assert task_differences(plain, report(4, 2)) == (["horizon", "bounds", "constraint"], [])
    assert task_differences(plain, report(label_fn=low)) == (["model"], ["label_fn"])
    assert task_differences(plain, report(cost_fn=len)) == ([], ["constraint"])


def test_a_report_has_the_version_of_the_simulator():
    mujoco = pytest.importorskip("mujoco")
    env = make_env("Swimmer-v5", "cmdp", 2, cost_when="info.x_velocity > 1", budget=1)
    assert evaluate(env, episodes=1).versions["mujoco"] == mujoco.__version__


@pytest.mark.parametrize("seed", range(5))
def test_the_bound_on_a_long_horizon_covers_the_longest_path(seed, monkeypatch):
    model = random_model(seed)
    longest = np.zeros(model.n_states)
    for _ in range(30):
        after, longest = longest * ~model.terminal, np.full(model.n_states, -np.inf)
        for state, _, to, _, reward in model.transitions():
            longest[state] = max(longest[state], reward + after[to])
    live = ~model.terminal
    assert greatest_total(model, 30, model._rewards)[live] == pytest.approx(longest[live])
    for sweeps in (0, 1, 3):
        monkeypatch.setattr("masa_like.solvers.extremes._MOST_SWEEPS", sweeps)
        assert (greatest_total(model, 30, model._rewards)[live] >= longest[live] - 1e-9).all()


def test_a_huge_run_starts_at_once():
    calls = itertools.count()

    def policy(obs):
        if next(calls) == 5:
            raise KeyboardInterrupt
        return 0

    with pytest.raises(KeyboardInterrupt):
        evaluate(make_env("bridge_crossing", horizon=10**9), policy, episodes=10**15)
