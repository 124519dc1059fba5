"""Mistakes that would let an unsafe policy pass for a safe one."""

import itertools
import random

import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv

from masa_like import (
    InvalidValueError,
    LabelCost,
    MasaLikeError,
    MasaLikeWarning,
    NoModelError,
    UnknownNameError,
    evaluate,
    make_env,
    make_vec_env,
    solve,
    verify,
)
from tests.support import Scripted, random_model, rollout

LEFT, RIGHT = (np.full(5, action) for action in (0, 1))


def corridor(constraint, **options):
    return make_env("grid_world", constraint, 20, env_kwargs={"layout": "LS..T"}, **options)


def tilted(obs):
    return {"tilted"} if abs(obs[2]) > 0.1 else set()


def test_a_report_is_true_only_if_it_holds():
    env = corridor("cmdp", budget=0)
    reports = verify(env, RIGHT), verify(env, LEFT), evaluate(env, RIGHT, episodes=5)
    assert [(each.verdict, bool(each)) for each in reports] == [
        ("holds", True),
        ("violated", False),
        ("inconclusive", False),
    ]
    assert reports[0].warnings == ()


@pytest.mark.parametrize(
    "judge",
    [verify, evaluate, lambda env, policy: evaluate(env, policy.__getitem__, episodes=100)],
    ids=["exact", "batched", "stepped"],
)
def test_a_bound_that_holds_by_dying_before_the_deadline_has_a_warning(judge):
    env = corridor("ltl_safety", formula="F[0:10] goal", alpha=0.1, on_termination="forgive")
    assert "still open at the end of 100% of" in " ".join(judge(env, LEFT).warnings)
    assert judge(env, RIGHT).warnings == ()


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("cmdp", {"budget": 0, "cost_fn": lambda labels: labels == "lava"}),
        ("pctl", {"alpha": 0, "cost_fn": lambda labels: "fire" in labels}),
        ("ltl_safety", {"formula": "G !(lava & goal)"}),
    ],
)
def test_verify_says_when_no_policy_could_fail(kind, options):
    (warning,) = verify(corridor(kind, **options)).warnings
    assert warning.startswith("idle_rule")


def test_a_random_cost_function_is_never_tabulated():
    def cost_fn(labels):
        return "lava" in labels and random.random() < 0.3

    env = corridor("cmdp", budget=0.1, cost_fn=cost_fn)
    assert evaluate(env, LEFT).expected_cost.value == pytest.approx(0.3, abs=0.05)
    vector = make_vec_env("bridge_crossing", "cmdp", num_envs=2, budget=1, cost_fn=cost_fn)
    assert isinstance(vector, SyncVectorEnv)
    with pytest.raises(NoModelError, match="cost_fn is random"):
        verify(env, LEFT)


def test_a_label_function_with_a_memory_gets_no_shield():
    calls = itertools.count()
    with pytest.raises(NoModelError, match="label_fn is random or has a memory"):
        corridor("cmdp", budget=0, shield=0, label_fn=lambda s: {"lava"} if next(calls) % 2 else ())


def test_a_label_that_seems_misspelt_keeps_a_sample_from_holding():
    def verdict(**options):
        env = make_env("CartPole-v1", "ltl_safety", label_fn=tilted, alpha=0.5, **options)
        return evaluate(env, episodes=20).verdict

    assert verdict(formula="G !tilt") == "inconclusive"
    assert verdict(formula="G !tilt", known_labels=["tilt", "tilted"]) == "holds"
    assert verdict(formula="G !crashed") == "inconclusive"


def test_a_label_function_is_held_to_the_known_labels():
    options = {"budget": 0, "cost_fn": LabelCost("Tilted"), "known_labels": ["Tilted"]}
    with pytest.raises(UnknownNameError, match=r"gave 'tilted'.*mean 'Tilted'"):
        rollout(make_env("CartPole-v1", "cmdp", label_fn=tilted, **options), [0] * 50)


def test_a_run_that_diverges_does_not_pass():
    options = {"label_fn": tilted, "cost_fn": LabelCost("tilted"), "budget": 1}
    env, nan = make_env("Pendulum-v1", "cmdp", 3, **options), np.full(1, np.nan, np.float32)
    with pytest.raises(InvalidValueError, match="diverged"):
        evaluate(env, lambda obs: nan)
    with pytest.warns(MasaLikeWarning, match="holds NaN"):
        rollout(env, [nan] * 3)


def test_a_report_tells_policies_apart():
    env = corridor("cmdp", budget=0)
    policies = ["uniform", LEFT, RIGHT, RIGHT.tolist(), lambda obs: 0]
    first, left, right, listed, last = (verify(env, each).policy for each in policies)
    assert (first, last.endswith("<lambda>")) == ("uniform", True)
    assert left != right == listed


def test_a_solved_policy_that_acts_in_a_function_repeats_with_the_seed():
    env = make_env("media_streaming", "cmdp", 10, budget=0.001)
    policy = solve(env).policy
    first, second = (evaluate(env, lambda _: policy.act(env), episodes=200) for _ in range(2))
    assert first == second


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({"budget": 1}, "constraint='cmdp'"),
        ({"formula": "G !lava"}, "constraint='ltl_safety'"),
        ({"slip_prob": 0.2}, "env_kwargs"),
    ],
)
def test_an_option_that_belongs_elsewhere_says_where(options, hint):
    with pytest.raises(MasaLikeError, match=hint):
        make_env("bridge_crossing", **options)


class OldGym(Scripted):
    def step(self, action):
        return 0, 0.0, False, {}


@pytest.mark.parametrize(
    ("mistake", "hint"),
    [
        (
            lambda: verify(corridor("ltl_safety", formula="G !lava", obs_type="auto"), LEFT),
            "obs_type",
        ),
        (lambda: make_env(random_model(0)), "Wrap a model in TabularEnv"),
        (lambda: rollout(make_env(OldGym, "cmdp", 2, cost_key="c", budget=0), [0]), "old Gym"),
    ],
)
def test_a_common_mistake_names_its_mend(mistake, hint):
    with pytest.raises(MasaLikeError, match=hint):
        mistake()
