from functools import partial

import pytest
from gymnasium.wrappers import Autoreset
from hypothesis import given
from hypothesis import strategies as st

from masa_like import MasaLikeError, evaluate, make_env
from masa_like.wrappers import RewardShapingWrapper
from tests.constraints.test_kinds import traces
from tests.support import Scripted, rollout

GAMMA = 0.9
CHOICES = [{"impl": "vi"}, {"impl": "distance"}, {"impl": "none"}, {"potential": lambda q: q - 1.5}]


def deadline_env(trace, terminates=False):
    steps = len(trace) - 1
    base = Scripted(length=steps if terminates else None)
    rule = {"formula": "G(a -> F[1:2] b)", "on_termination": "forgive"}
    return make_env(base, "ltl_safety", steps, label_fn=lambda t: set(trace[t]), **rule)


@given(traces.filter(lambda trace: len(trace) > 2), st.sampled_from(CHOICES), st.booleans())
def test_the_discounted_sum_telescopes_and_totals_stay(trace, choice, terminates):
    env = RewardShapingWrapper(deadline_env(trace, terminates), GAMMA, **choice)
    actions = [0] * len(trace)
    shaped, plain = rollout(env, actions), rollout(deadline_env(trace, terminates), actions)
    first, last = (env.potentials[shaped[at]["automaton_state"]] for at in (0, -1))
    added = sum(GAMMA**t * (info["cost"] - info["raw_cost"]) for t, info in enumerate(shaped[1:]))
    assert added == pytest.approx((0 if terminates else GAMMA ** len(trace[1:]) * last) - first)
    for info, expected in zip(shaped, plain, strict=True):
        step = info["constraint"]["step"]
        assert (step["cost"], step["raw_cost"]) == (info["cost"], info["raw_cost"])
        for figures in (info, step):
            figures["cost"] = figures.pop("raw_cost")
        assert info == expected


def test_the_built_in_potentials():
    def potentials(formula, impl):
        env = make_env("colour_grid_world", "ltl_safety", formula=formula)
        return RewardShapingWrapper(env, GAMMA, impl).potentials

    assert potentials("G(blue -> F[1:2] goal)", "distance") == (1 / 4, 1 / 3, 1 / 2, 1)
    # The fixed point of v = GAMMA * (1 + v) / 2.
    assert potentials("G !blue", "vi") == pytest.approx((GAMMA / (2 - GAMMA), 1))


def test_no_potential_carries_over_an_autoreset():
    env = RewardShapingWrapper(Autoreset(deadline_env(["", "", "a"])), 1.0, potential=float)
    env.reset()
    assert [env.step(0)[4]["cost"] for _ in range(5)] == [0, 1, 0, 0, 1]


def test_reports_never_see_the_shaped_cost():
    make = partial(make_env, "colour_grid_world", "ltl_safety", 20, formula="G !blue")
    shaped, plain = (
        evaluate(make(wrappers=each), lambda obs: 2, episodes=20).expected_cost
        for each in ([RewardShapingWrapper], [])
    )
    assert shaped == plain


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        ("ltl_safety", {"impl": "distnace"}, "mean 'distance'"),
        ("ltl_safety", {"gamma": 1.5}, "from 0 to 1"),
        ("ltl_safety", {"impl": "none", "potential": float}, "not both"),
        ("ltl_safety", {"potential": lambda q: float("nan")}, "finite"),
        ("cmdp", {}, "one automaton"),
        ("pctl", {}, "pass potential="),
    ],
)
def test_mistakes(kind, options, cause):
    own = {"ltl_safety": {"formula": "G !blue"}, "pctl": {"alpha": 0.1}, "cmdp": {}}[kind]
    with pytest.raises(MasaLikeError, match=cause):
        RewardShapingWrapper(make_env("colour_grid_world", kind, **own), **options)
