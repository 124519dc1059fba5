import itertools
import random

import numpy as np
import pytest

from masa_like import MasaLikeError, evaluate, make_constraint, make_env, model_check, verify
from tests.reference import cases

THRESHOLD = (np.arange(20) < 5).astype(int)
RNG = np.random.default_rng(0)


def streaming(**options):
    return make_env("media_streaming", "cmdp", budget=1, **options)


class Predictor:
    def predict(self, obs, deterministic=False):
        return np.array(THRESHOLD[obs] if deterministic else 0), None


@pytest.mark.parametrize(
    "policy",
    [
        THRESHOLD.tolist(),
        np.eye(2)[THRESHOLD],
        np.tile(np.eye(2, dtype=np.float32)[THRESHOLD], (40, 1, 1)),
        lambda level: level < 5,
        lambda level: [level >= 5, level < 5],
        dict(enumerate(THRESHOLD)).__getitem__,
        Predictor().predict,
        Predictor(),
    ],
)
def test_every_form_of_a_policy_gives_the_same_figures(policy):
    expected, report = verify(streaming(), THRESHOLD), verify(streaming(), policy)
    assert report == expected
    sampled = evaluate(streaming(), policy, episodes=100, confidence=0.999).expected_return
    assert sampled.low < expected.expected_return.value < sampled.high < sampled.low + 5


@pytest.mark.parametrize("judge", [verify, evaluate])
@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("unifrom", "Did you mean 'uniform'"),
        (None, "A policy is"),
        (Predictor, "A policy is"),
        (np.zeros(19), r"shape \(19,\)"),
        (np.full((2, 20), 0.5), r"shape \(2, 20\)"),
        (np.full((39, 20, 2), 0.5), "the horizon is 40"),
        (np.full((20, 2), 0.4), r"Row \[0\].*sums to 0.8"),
        (np.tile([1.5, -0.5], (20, 1)), "at least 0"),
        (np.full((20, 2), np.nan), "sums to nan"),
        (np.full(20, 2), "not an action"),
        (np.full(20, 0.5), "not an action"),
        ([[0.5, 0.5], [1]], "not an array"),
        (lambda _: 2, "outside Discrete"),
        (lambda _: [0.5, 0.6], "sums to 1.1"),
        (lambda _: [1.0], "2 probabilities"),
    ],
)
def test_bad_policies_are_refused(judge, policy, message):
    with pytest.raises(MasaLikeError, match=message):
        judge(streaming(), policy)


class RarelyRandom:
    def __init__(self):
        self.parts = {"rng": random.Random(0)}

    def predict(self, obs):
        return int(self.parts["rng"].random() > 1e-12)


def sampling_a_space():
    space = streaming().action_space
    return lambda _: max(space.sample(), 1)


def counting():
    calls = itertools.count()
    return lambda _: int(next(calls) < 500)


@pytest.mark.parametrize(
    "policy",
    [
        lambda _: int(random.random() > 1e-12),
        lambda _: int(np.random.rand() > 1e-12),
        lambda _: int(RNG.random() > 1e-12),
        lambda _: int(np.random.default_rng().random() > 0.1),
        RarelyRandom(),
        sampling_a_space(),
        counting(),
    ],
)
def test_exact_analysis_refuses_a_function_that_draws_or_remembers(policy):
    with pytest.raises(MasaLikeError, match="needs its probabilities"):
        verify(streaming(), policy)


def test_a_stable_baselines3_model_is_taken_as_deterministic():
    from stable_baselines3 import PPO

    model = PPO("MlpPolicy", streaming(), seed=0, device="cpu", policy_kwargs={"net_arch": []})
    greedy = model.predict(np.arange(20), deterministic=True)[0]
    assert verify(streaming(), model) == verify(streaming(), greedy)
    with pytest.raises(MasaLikeError, match="draws random numbers"):
        verify(streaming(), lambda obs: model.predict(obs)[0])


@pytest.mark.parametrize("case", cases("pctl_values")[3:16:2], ids=lambda case: case["query"])
def test_model_check_takes_an_environment_and_any_form_of_policy(case):
    env = make_env(case["env"], horizon=1)
    policies = ["uniform", lambda _: [0.2] * 5] if "policy" in case else [None]
    for policy in policies:
        assert model_check(env, case["query"], policy) == pytest.approx(case["value"], abs=1e-9)


@pytest.mark.parametrize("obs_type", ["discrete", "dict"])
def test_model_check_follows_a_policy_that_sees_the_automaton(obs_type):
    def policy(obs):
        automaton, level = (
            divmod(obs, 20) if obs_type == "discrete" else (obs["automaton"], obs["orig"])
        )
        return int(automaton % 2 == level % 2)

    env = make_env(
        "media_streaming", "ltl_safety", 30, formula="G(start -> X[2] !start)", obs_type=obs_type
    )
    # The chance of "empty" within the horizon is also what a second constraint's monitor sees.
    both = {"rule": env._constraint, "empty": make_constraint("pctl", alpha=1)}
    report = verify(make_env("media_streaming", both, 30), policy).constraints["empty"]
    value = model_check(env, 'P=? [ F<=30 "empty" ]', policy)
    assert 0.01 < value == pytest.approx(report.violation_probability.value, abs=1e-12)


def test_model_check_refuses_a_policy_that_needs_a_clock():
    with pytest.raises(MasaLikeError, match="steps that play no part"):
        model_check(streaming(), 'P=? [ F "empty" ]', np.full((40, 20, 2), 0.5))
