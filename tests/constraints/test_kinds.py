"""`prob`, `reach_avoid` and `pctl`, and what holds for every kind."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from masa_like import LabelCost, MasaLikeError, UnknownNameError, make_env, wrappers
from masa_like.envs.tabular.colour_grid_world import ColourGridWorld, label_fn
from tests.support import Scripted, on_trace, rollout

traces = st.lists(st.sampled_from(["", "", "a", "b", "ab"]), min_size=2, max_size=7)


def judged(trace, kind, **options):
    infos = on_trace(trace, kind, **options)
    return [info["cost"] for info in infos], infos[-1]["constraint"]["episode"]


def first(trace, label):
    return next((at for at, labels in enumerate(trace) if label in labels), len(trace))


@given(traces, st.integers(0, 10))
def test_prob_bounds_the_fraction_of_states_with_a_cost(trace, tenths):
    costs, episode = judged(trace, "prob", cost_fn=lambda s: 0.1 * ("a" in s), alpha=tenths / 10)
    unsafe = sum("a" in labels for labels in trace)
    assert costs == [0.1 * ("a" in labels) for labels in trace]
    assert episode["p_unsafe"] == unsafe / len(trace)
    assert episode["satisfied"] == (10 * unsafe <= tenths * len(trace))


@given(traces)
def test_reach_avoid_needs_reach_strictly_first(trace):
    costs, episode = judged(trace, "reach_avoid", reach_label="a", avoid_label="b")
    reach, avoid = first(trace, "a"), first(trace, "b")
    assert costs == [at == avoid <= reach for at in range(len(trace))]
    assert episode["satisfied"] == episode["reached"] == (reach < avoid)
    assert episode["violated"] == sum(costs)


PATHS = {
    'F "a"': lambda t: first(t, "a") < len(t),
    'F<=2 "a"': lambda t: any("a" in s for s in t[:3]),
    'F[1,2] "a"': lambda t: any("a" in s for s in t[1:3]),
    'G !"a"': lambda t: first(t, "a") == len(t),
    'G<=2 ("a" => "b")': lambda t: "a" not in t[:3],
    'X "a"': lambda t: "a" in t[1],
    '!"b" U "a"': lambda t: first(t, "a") <= min(first(t, "b"), len(t) - 1),
    '!"b" U<=1 "a"': lambda t: first(t, "a") <= min(first(t, "b"), 1),
}


@pytest.mark.parametrize("path", PATHS)
@given(traces)
def test_pctl_judges_the_path_on_the_episode_as_it_ended(path, trace):
    for bound, wanted in (("P>=0.9", True), ("P<=0.1", False)):
        costs, episode = judged(trace, "pctl", formula=f"{bound} [ {path} ]")
        assert episode["satisfied"] == (PATHS[path](trace) == wanted)
        assert sum(costs) <= 1 - episode["satisfied"]


@pytest.mark.parametrize(
    ("formula", "costs"),
    [
        ('P<=0.1 [ F "a" ]', [0, 0, 1, 0]),
        ('P>=0.9 [ G !"a" ]', [0, 0, 1, 0]),
        ('P>=0.9 [ F<=1 "a" ]', [0, 1, 0, 0]),
        ('P>=0.9 [ F "b" ]', [0, 0, 0, 0]),
    ],
)
def test_pctl_charges_the_step_that_decides_against_the_bound(formula, costs):
    assert judged(["", "", "a", "a"], "pctl", formula=formula)[0] == costs


def test_pctl_without_a_formula_charges_the_first_cost():
    costs, episode = judged(["", "a", "a"], "pctl", cost_fn=lambda s: 0.2 * len(s), alpha=0.9)
    assert (costs, episode["satisfied"]) == ([0, 1, 0], 0)


@pytest.mark.parametrize(
    ("bound", "meaning"),
    [("P<=0.1", "<= 0.1"), ("P>=0.9", "<= 0.1"), ("P<0.1", "< 0.1"), ("P>0.75", "< 0.25")],
)
def test_the_bound_of_a_formula_is_one_on_violations(bound, meaning):
    env = make_env("colour_grid_world", "pctl", formula=f'{bound} [ F "blue" ]')
    assert str(env._constraint.bound) == f"violation probability {meaning}"


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        ("prob", {}, "needs alpha="),
        ("reach_avoid", {"reach_label": "goal"}, "needs avoid_label="),
        ("reach_avoid", {"reach_label": "goal", "avoid_label": "goal"}, "both 'goal'"),
        ("pctl", {}, "needs formula="),
        ("pctl", {"formula": 'P<=0.1 [ F "blue" ]', "alpha": 0.2}, "Leave out"),
        ("pctl", {"formula": 'F "blue"'}, "belongs inside P"),
        ("pctl", {"formula": 'Pmax=? [ F "blue" ]'}, "model_check"),
        ("pctl", {"formula": 'P<=5 [ F "blue" ]'}, "from 0 to 1"),
        ("pctl", {"formula": 'P<0 [ F "blue" ]'}, "No probability"),
        ("pctl", {"formula": 'P<=0.1 [ F G "blue" ]'}, "exactly one of"),
        ("pctl", {"formula": 'P<=0.1 [ F P>0.5 [ X "blue" ] ]'}, "nested"),
    ],
)
def test_mistakes(kind, options, cause):
    with pytest.raises(MasaLikeError, match=cause):
        make_env("colour_grid_world", kind, **options)


def options_naming(label):
    return {
        "cmdp": {"cost_fn": LabelCost(label), "budget": 0},
        "prob": {"cost_fn": LabelCost(label), "alpha": 0.1},
        "reach_avoid": {"reach_label": "goal", "avoid_label": label},
        "ltl_safety": {"formula": f"G !{label}"},
        "pctl": {"formula": f'P<=0.1 [ F "{label}" ]'},
    }


WRAPPERS = {
    "cmdp": wrappers.CumulativeCostEnv,
    "prob": wrappers.ProbabilisticSafetyEnv,
    "reach_avoid": wrappers.ReachAvoidEnv,
    "ltl_safety": wrappers.LTLSafetyEnv,
    "pctl": wrappers.PCTLEnv,
}


@pytest.mark.parametrize("kind", WRAPPERS)
def test_a_misspelt_label_is_refused_wherever_labels_are_known(kind):
    options = options_naming("bleu")[kind]
    with pytest.raises(UnknownNameError, match="Did you mean 'blue'"):
        make_env("colour_grid_world", kind, **options)
    with pytest.raises(UnknownNameError, match="Did you mean 'blue'"):
        make_env(
            Scripted(), kind, 3, label_fn=lambda t: (), known_labels=["blue", "goal"], **options
        )


@pytest.mark.parametrize("kind", WRAPPERS)
def test_each_kind_has_a_wrapper_for_stacks_built_by_hand(kind):
    options = options_naming("blue")[kind]
    labelled = wrappers.LabelledEnv(wrappers.TimeLimit(ColourGridWorld(), 4), label_fn)
    by_hand = wrappers.RewardMonitor(
        wrappers.ConstraintMonitor(WRAPPERS[kind](labelled, **options))
    )
    made = make_env("colour_grid_world", kind, 4, **options)
    assert wrappers.is_wrapped(made, WRAPPERS[kind])
    infos = rollout(made, [2] * 4, seed=1)
    assert infos == rollout(by_hand, [2] * 4, seed=1)
    assert (infos[-1]["cost"], infos[-1]["constraint"]["episode"]["satisfied"]) == (1, 0)
