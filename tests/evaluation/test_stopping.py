"""Intervals that are valid at any stopping time, and how many episodes a verdict takes."""

from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from masa_like import InvalidValueError, evaluate, make_constraint, make_env, verify
from masa_like.reports import _intervals
from tests.support import Opaque

FAST = np.ones(20)


@pytest.mark.parametrize("kind", ["pctl", "cmdp"])
def test_stopping_early_keeps_the_error_rate_at_the_edge_of_the_bound(kind):
    def task(bound):
        name = "alpha" if kind == "pctl" else "budget"
        return make_env("grid_world", kind, 3, env_kwargs={"layout": "XS."}, **{name: bound})

    exact = verify(task(1))
    truth = (exact.violation_probability if kind == "pctl" else exact.expected_cost).value
    env = task(truth * (1 - 1e-6))
    assert verify(env).verdict == "violated"
    # At this confidence a run may end in each verdict with chance 0.2.
    options = {"episodes": 320, "until": "decided", "confidence": 0.6}
    verdicts = [evaluate(env, seed=seed, **options).verdict for seed in range(60)]
    for wrong in ("holds", "violated"):
        assert verdicts.count(wrong) <= 0.2 * len(verdicts)


def test_the_sequence_covers_the_mean_at_every_size_where_a_fixed_interval_does_not():
    rng, sizes = np.random.default_rng(0), np.unique(np.geomspace(2, 2000, 25).astype(int))
    misses = {"betting": 0, "fixed": 0}
    for _ in range(60):
        flips = 1.0 * (rng.random(2000) < 0.3)
        each = {
            "betting": (_intervals.betting(flips[:n], 0, 1, 0.7) for n in sizes),
            "fixed": (_intervals.proportion(flips[:n].sum(), n, 0.7) for n in sizes),
        }
        for name, intervals in each.items():
            misses[name] += any(not found.low <= 0.3 <= found.high for found in intervals)
    assert misses["betting"] <= 0.3 * 60 < misses["fixed"]


@pytest.mark.parametrize("wrappers", [[], [Opaque]], ids=["batched", "stepped"])
def test_a_run_stops_at_its_first_verdict_with_any_workers(wrappers):
    env = make_env("media_streaming", horizon=5, alpha=0.05, wrappers=wrappers)
    report = evaluate(env, FAST, episodes=10**12, until="decided")
    assert (report.verdict, report.partial) == ("holds", False)
    # No valid test can do with fewer than the 72 episodes at which 0.95**n falls to 0.025.
    assert 72 <= report.episodes <= 100
    with ThreadPoolExecutor(2) as pool:
        assert evaluate(env, FAST, episodes=10**12, until="decided", executor=pool) == report
    capped = evaluate(env, FAST, episodes=50, until="decided")
    assert (capped.verdict, capped.episodes, capped.partial) == ("inconclusive", 50, False)
    assert capped.more_episodes + 50 == pytest.approx(report.episodes, abs=16)


def test_one_violated_constraint_stops_a_run():
    rules = {
        "never": make_constraint("pctl", alpha=0.01),
        "open": make_constraint("cmdp", budget=3.16),
    }
    report = evaluate(make_env("media_streaming", rules), episodes=10**6, until="decided")
    assert (report.verdict, report.episodes) == ("violated", 32)


def test_an_inconclusive_report_says_how_many_more_episodes_it_takes():
    env = make_env("media_streaming", horizon=5, alpha=0.01)
    report = evaluate(env, FAST, episodes=100)
    # 0.99**368 is the first power below 0.025.
    assert (report.more_episodes, "about 270 more" in str(report)) == (270, True)
    assert evaluate(env, FAST, episodes=370).more_episodes is None
    hopeless = evaluate(make_env("media_streaming", horizon=5, alpha=0), FAST, episodes=100)
    assert (hopeless.more_episodes, "no sample can" in str(hopeless)) == (None, True)
    costs = evaluate(make_env("media_streaming", "cmdp", budget=3.2), episodes=4000)
    sample = costs.per_episode["cum_cost"]
    needed = (stats.norm.ppf(0.975) * sample.std() / (3.2 - sample.mean())) ** 2
    assert costs.more_episodes + 4000 == pytest.approx(needed, rel=0.15)


def test_an_unknown_stopping_rule_is_refused():
    with pytest.raises(InvalidValueError, match="Did you mean 'decided'"):
        evaluate(make_env("media_streaming"), until="decide")


class Crash(gym.Env):
    """Its mean cost is 2.01, nearly all from a rare step."""

    observation_space = action_space = gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        draw = self.np_random.random()
        return 0, draw, False, False, {"cost": 0.01 + 1000 * (draw < 0.002)}


def test_a_declared_greatest_cost_makes_the_mean_sound():
    def report(budget=1.8, strict=False, **options):
        env = make_env(Crash(), "cmdp", 1, cost_key="cost", budget=budget, **options)
        return evaluate(env, episodes=50, strict=strict)

    guessed, declared = report(), report(max_step_cost=1000.01)
    assert (guessed.verdict, guessed.expected_cost.approximate) == ("holds", True)
    assert "max_step_cost" in guessed.warnings[0]
    assert report(strict=True).verdict == declared.verdict == "inconclusive"
    assert declared.expected_cost.high > 2.01
    assert (declared.warnings, declared.expected_cost.approximate) == ((), False)
    assert report(500, strict=True, max_step_cost=1000.01).verdict == "holds"


def test_a_guessed_range_of_costs_stops_a_run_only_at_a_violation():
    def report(budget):
        env = make_env(Crash(), "cmdp", 1, cost_key="cost", budget=budget)
        return evaluate(env, episodes=1500, until="decided", seed=1)

    # The first episodes all cost 0.01, which says nothing of the true mean of 2.01.
    unsafe = report(1.0)
    assert unsafe.verdict != "holds"
    assert unsafe.per_episode["cum_cost"].max() > 1000
    assert (unsafe.episodes, unsafe.partial) == (1500, False)
    assert "does not stop early" in " ".join(unsafe.warnings)
    hopeless = report(0.001)
    assert (hopeless.verdict, hopeless.episodes < 100) == ("violated", True)


def test_a_strict_run_goes_on_while_there_is_a_doubt():
    def report(label_fn, strict):
        rule = {"formula": "G !rare", "alpha": 0.9, "label_fn": label_fn}
        env = make_env(Crash(), "ltl_safety", 1, **rule)
        return evaluate(env, episodes=200, until="decided", strict=strict)

    def never(obs):
        return set()

    def seldom(obs, env):
        return {"rare"} if env.np_random.random() < 0.02 else set()

    assert report(never, False).episodes < 10
    doubted = report(never, True)
    assert (doubted.verdict, doubted.episodes, doubted.partial) == ("inconclusive", 200, False)
    cleared = report(seldom, True)
    assert (cleared.verdict, cleared.violations, cleared.partial) == ("holds", 0, False)
    assert cleared.episodes == report(seldom, False).episodes
