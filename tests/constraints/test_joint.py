import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from masa_like import LabelCost, MasaLikeError, make_constraint, make_env
from masa_like.wrappers import CumulativeCostEnv
from tests.constraints.test_kinds import traces
from tests.support import on_trace, rollout

PARTS = {
    "budget": make_constraint("cmdp", cost_fn=lambda s: 0.1 * len(s), budget=0.3),
    "share": make_constraint("prob", cost_fn=LabelCost("b"), alpha=0.5),
    "arrive": make_constraint("reach_avoid", reach_label="a", avoid_label="b"),
    "answer": make_constraint("ltl_safety", formula="G(a -> X b)"),
    "calm": make_constraint("ltl_safety", formula="G(b -> X !b)"),
    "early": make_constraint("pctl", formula='P>=0.5 [ F<=2 "a" ]'),
}


@given(traces, st.lists(st.sampled_from(list(PARTS)), min_size=1, unique=True))
def test_each_part_reports_as_it_would_alone_in_any_order(trace, names):
    infos = on_trace(trace, {name: PARTS[name] for name in names})
    assert infos == on_trace(trace, {name: PARTS[name] for name in reversed(names)})
    alone = {name: on_trace(trace, PARTS[name]) for name in names}
    for at, info in enumerate(infos):
        assert info["constraints"] == {name: alone[name][at]["constraint"] for name in names}
        assert info["cost"] == pytest.approx(sum(each[at]["cost"] for each in alone.values()))
    verdicts = [each[-1]["constraint"]["episode"]["satisfied"] for each in alone.values()]
    assert infos[-1]["constraint"]["episode"]["satisfied"] == min(verdicts)


def test_every_safety_automaton_joins_the_observation():
    rules = {
        "blue": make_constraint("ltl_safety", formula="G !blue", obs_type="auto"),
        "leave": make_constraint("ltl_safety", formula="G(start -> X !start)", obs_type="auto"),
    }
    env = make_env("colour_grid_world", rules, 4)
    assert env.observation_space == spaces.Discrete(81 * 2 * 3)
    assert env.reset(seed=1)[0] == 81 * (0 + 2 * 1)
    assert [env.step(2)[0] for _ in range(4)] == [9, 18, 27, 81 * 1 + 36]


def test_a_part_takes_the_environments_cost_and_totals_restart():
    env = make_env("colour_grid_world", {"all": make_constraint("cmdp", budget=1)}, 4)
    for _ in range(2):
        report = rollout(env, [2] * 4, seed=1)[-1]["constraints"]["all"]
        assert report["episode"] == {"cum_cost": 1, "satisfied": 1}


@pytest.mark.parametrize(
    ("parts", "options", "cause"),
    [
        ({}, {}, "empty"),
        ({"a": "cmdp"}, {}, "make_constraint"),
        ({"_a": make_constraint("cmdp", budget=1)}, {}, "cannot be named"),
        ({"a": make_constraint("cmdp", budget=1)}, {"budget": 0}, "no effect"),
        ({"a": make_constraint("ltl_safety", formula="G !bleu")}, {}, "mean 'blue'"),
    ],
)
def test_mistakes(parts, options, cause):
    with pytest.raises(MasaLikeError, match=cause):
        make_env("colour_grid_world", parts, **options)


def test_a_second_constraint_wrapper_cannot_hide_the_first():
    with pytest.raises(MasaLikeError, match="already has a constraint"):
        CumulativeCostEnv(make_env("colour_grid_world"), LabelCost("green"), 1)
