import pickle
from itertools import product

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import TransformObservation
from hypothesis import assume, given, settings

from masa_like import (
    DFA,
    FormulaError,
    Judge,
    MasaLikeError,
    compile_ltl,
    make_env,
)
from masa_like.envs.tabular.colour_bomb_grid_world import STAY_ON_BOMB
from masa_like.logic import DFACostFn
from tests.logic.semantics import LETTERS, safety, text, traces
from tests.logic.test_compile import compiled, state_after
from tests.support import Scripted, on_trace, rollout

DEADLINE = "G(a -> F[1:2] b)"


def costs(infos):
    return [info["cost"] for info in infos]


def verdict(infos):
    return infos[-1]["constraint"]["episode"]


def test_a_violation_costs_once_or_on_each_step_if_sticky():
    trace = ["a", "", "", "b", ""]
    once = on_trace(trace, "ltl_safety", formula=DEADLINE)
    assert costs(once) == [0, 0, 1, 0, 0]
    assert verdict(once) == {"cum_cost": 1, "satisfied": 0, "violated": 1, "pending": 0}
    sticky = on_trace(trace, "ltl_safety", formula=DEADLINE, sticky_cost=True)
    assert costs(sticky) == [0, 0, 1, 1, 1]


def test_the_reset_state_can_violate():
    infos = on_trace(["a", ""], "ltl_safety", formula="G !a")
    assert (costs(infos), verdict(infos)["satisfied"]) == ([1, 0], 0)


@pytest.mark.parametrize(
    ("formula", "trace", "pending"),
    [
        (DEADLINE, ["", "", "a"], 1),
        (DEADLINE, ["", "a", "b"], 0),
        ("G(a -> G !b)", ["a", ""], 1),
        ("!a W b", ["", "b"], 0),
        ("G(b -> F[0:2] a)", ["", "b", ""], 1),
    ],
)
def test_an_open_obligation_is_pending_and_no_violation(formula, trace, pending):
    episode = verdict(on_trace(trace, "ltl_safety", formula=formula))
    assert (episode["satisfied"], episode["pending"]) == (1, pending)


def forbids_more_than_the_start(dfa, state):
    pairs = [(state, dfa.initial)]
    for own, start in pairs:
        onward = {(dfa.transition(own, s), dfa.transition(start, s)) for s in LETTERS}
        pairs += onward - set(pairs)
    return any(own in dfa.accepting and start not in dfa.accepting for own, start in pairs)


@settings(max_examples=150)
@given(safety, traces)
def test_an_episode_agrees_with_the_automaton(formula, trace):
    dfa = compiled(formula)
    assume(dfa is not None and len(trace) > 1)
    judge = Judge("ltl_safety", formula=f"G[0:0]({text(formula)})", label_fn=set)
    steps = [judge.start(trace[0]), *map(judge.step, trace[1:])]
    violation, record = dfa.first_violation(trace), judge.finish()
    assert [step.cost for step in steps] == [at == violation for at in range(len(trace))]
    assert record.satisfied == (violation is None)
    pending = violation is None and forbids_more_than_the_start(dfa, state_after(dfa, trace))
    assert record.whole.metrics["pending"] == pending


@pytest.mark.parametrize("formula", ["G(a -> F[1:40] b)", "X[36] a", "G[0:38] !b & X[39] G !a"])
def test_pending_along_a_long_countdown(formula):
    dfa = compile_ltl(formula)
    monitor = make_env(Scripted(), "ltl_safety", 40, label_fn=set, dfa=dfa)._constraint.monitor
    for state in set(dfa.states) - set(dfa.accepting):
        assert monitor.metrics(state)["pending"] == forbids_more_than_the_start(dfa, state)


def test_a_violation_is_not_forgotten_when_an_edge_leaves_its_state():
    dfa = DFA(["ok", "bad"], "ok", ["bad"])
    dfa.add_edge("ok", "bad", "a")
    dfa.add_edge("bad", "ok", "!a")
    infos = on_trace(["", "a", "", "a", ""], "ltl_safety", dfa=dfa)
    assert (costs(infos), verdict(infos)["satisfied"]) == ([0, 1, 0, 1, 0], 0)


def test_an_automaton_that_cannot_be_violated_is_refused():
    with pytest.raises(MasaLikeError, match="Add all edges"):
        make_env("colour_grid_world", "ltl_safety", dfa=DFA([0, 1], 0, [1]))


def test_environments_that_share_an_automaton_share_no_state():
    dfa = compile_ltl("G !blue")
    one, other = (make_env("colour_grid_world", "ltl_safety", 4, dfa=dfa) for _ in range(2))
    other.reset(seed=1)
    assert verdict(rollout(one, [2] * 4, seed=1))["satisfied"] == 0
    assert isinstance(one.cost_fn, DFACostFn)
    assert one.cost_fn.cost(dfa.initial, {"blue"}) == 1
    assert verdict([other.step(1)[4] for _ in range(4)])["satisfied"] == 1
    assert verdict(rollout(one, [1] * 4, seed=1))["satisfied"] == 1


INNER = {
    "discrete": (spaces.Discrete(4), int),
    "shifted": (spaces.Discrete(4, start=-2), lambda t: t - 2),
    "flat": (spaces.Box(0, 9, (2,)), lambda t: np.full(2, t, np.float32)),
    "image": (spaces.Box(0, 9, (2, 2), np.uint8), lambda t: np.full((2, 2), t, np.uint8)),
}


def observations(inner, obs_type):
    """Return the space, and the observations on the way through states 0, 1, 2 and 3."""
    space, show = INNER[inner]
    env = make_env(
        TransformObservation(Scripted(), show, space),
        "ltl_safety",
        3,
        label_fn=lambda obs, env: {"a"} if env.t == 1 else set(),
        formula=DEADLINE,
        obs_type=obs_type,
    )
    results = [env.reset(), *(env.step(0) for _ in range(3))]
    assert [result[-1]["automaton_state"] for result in results] == [0, 1, 2, 3]
    return env.observation_space, [result[0] for result in results]


@pytest.mark.parametrize(("inner", "obs_type"), list(product(INNER, ["auto", "dict", "none"])))
def test_every_observation_is_in_its_space(inner, obs_type):
    space, seen = observations(inner, obs_type)
    assert all(map(space.contains, seen))


def test_how_the_state_joins_the_observation():
    assert observations("discrete", "auto") == (spaces.Discrete(16), [0, 5, 10, 15])
    assert observations("shifted", "auto") == (spaces.Discrete(16, start=-2), [-2, 3, 8, 13])
    assert observations("shifted", "box")[1][1].tolist() == [0, 1, 0, 0, 0, 1, 0, 0]
    assert observations("flat", "auto")[1][2].tolist() == [2, 2, 0, 0, 1, 0]
    assert observations("image", "auto")[1][3].keys() == {"orig", "automaton"}
    assert observations("discrete", "dict")[1][3] == {"orig": 3, "automaton": 3}
    assert observations("discrete", "none")[1] == [0, 1, 2, 3]


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_the_stack_passes_gymnasiums_check_and_pickles_midway():
    env = make_env("colour_bomb_grid_world_v2", "ltl_safety", formula="G(bomb -> F[1:10] medic)")
    check_env(env, skip_render_check=True)
    rollout(env, [0] * 5)
    assert pickle.loads(pickle.dumps(env)).step(1) == env.step(1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "needs formula="),
        ({"formula": "G !blue", "dfa": compile_ltl("G !blue")}, "not both"),
        ({"dfa": "G !blue"}, "as formula="),
        ({"formula": "G !blue", "obs_type": "dicrete"}, "mean 'discrete'"),
        ({"formula": "G !blue", "sticky_cost": "no"}, "True or False"),
        ({"formula": "G !blue", "alpha": 5}, "from 0 to 1"),
        ({"formula": "G !blue", "budget": 1}, "Unknown keyword 'budget'"),
    ],
)
def test_mistakes(options, cause):
    with pytest.raises(MasaLikeError, match=cause):
        make_env("colour_grid_world", "ltl_safety", **options)


def test_an_obs_type_that_does_not_fit_is_refused():
    with pytest.raises(MasaLikeError, match="does not fit"):
        observations("flat", "discrete")


@pytest.mark.parametrize(
    "formula",
    [
        "!blue",
        "G !green & !blue",
        "blue -> F[1:3] green",
        "historically !blue",
        "G(blue -> X green) & !blue",
        "!blue & X blue",
    ],
)
def test_a_forgotten_always_is_refused(formula):
    with pytest.raises(FormulaError, match="'blue' outside any G"):
        make_env("colour_grid_world", "ltl_safety", formula=formula)


@pytest.mark.parametrize("formula", ["G[0:0] !bomb", "!bomb W medic", STAY_ON_BOMB])
def test_a_rule_that_means_the_reset_is_taken(formula):
    env = make_env("colour_bomb_grid_world_v2", "ltl_safety", formula=formula)
    assert env.reset(seed=0)[1]["cost"] == 0.0
