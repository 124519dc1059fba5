import multiprocessing
import os
import random
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from masa_like import LabelCost, MasaLikeError, evaluate, make_constraint, make_env, verify
from masa_like.reports import _intervals
from masa_like.wrappers import NormWrapper, RewardShapingWrapper
from tests.support import Opaque, Scripted, rollout

FAST = np.ones(20)


@given(st.integers(1, 300), st.floats(0, 1), st.sampled_from([0.9, 0.95, 0.999]))
def test_both_intervals_are_clopper_pearsons_on_coin_flips(size, share, confidence):
    count = round(size * share)
    expected = pytest.approx(
        tuple(stats.binomtest(count, size).proportion_ci(confidence)), abs=1e-9
    )
    exact = _intervals.proportion(count, size, confidence)
    fitted = _intervals.mean(1.0 * (np.arange(size) < count), 0, 1, confidence)
    assert (exact.low, exact.high) == expected
    assert (fitted.low, fitted.high) == expected
    assert (exact.approximate, fitted.approximate) == (False, True)


def test_the_interval_of_a_large_sample_is_students():
    sample = np.random.default_rng(0).normal(5, 2, 20_000)
    found = _intervals.mean(sample, np.inf, -np.inf, 0.95)
    expected = stats.ttest_1samp(sample, 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(expected, abs=1e-3)


@given(st.lists(st.integers(0, 9), min_size=1, max_size=40))
def test_cvar_is_the_minimum_of_its_defining_programme(costs):
    sample = np.array(costs, float)
    for level, found in _intervals.conditional_values_at_risk(sample).items():
        expected = min(t + np.maximum(sample - t, 0).mean() / (1 - level) for t in range(10))
        assert found == pytest.approx(expected)
    for level, found in _intervals.quantiles(sample).items():
        assert (sample < found).mean() < level <= (sample <= found).mean() + 1e-12


@pytest.mark.parametrize(
    "policy", ["uniform", (np.arange(20) < 6).astype(int)], ids=["common costs", "rare costs"]
)
def test_intervals_cover_the_exact_figures(policy):
    env = make_env("media_streaming", "cmdp", 25, budget=0)
    exact = verify(env, policy)
    reports = [evaluate(env, policy, episodes=60, seed=s, confidence=0.9) for s in range(150)]
    for name in ("expected_return", "expected_cost", "violation_probability"):
        truth, intervals = getattr(exact, name).value, [getattr(each, name) for each in reports]
        covered = sum(each.low <= truth <= each.high for each in intervals)
        assert stats.binomtest(covered, len(reports), 0.9, "less").pvalue > 0.01, name


def test_a_verdict_needs_the_whole_interval():
    def verdict(episodes, policy=FAST, **options):
        env = make_env("media_streaming", **options)
        return evaluate(env, policy, episodes=episodes).verdict

    assert verdict(100, alpha=0.01) == "inconclusive"
    assert verdict(400, alpha=0.01) == "holds"
    assert verdict(100, "uniform", alpha=0.01) == "violated"
    assert verdict(5000, alpha=0) == "inconclusive"
    assert verdict(5000, constraint="cmdp", budget=0) == "inconclusive"
    assert verdict(5000, constraint="cmdp", budget=0.1) == "holds"
    assert verdict(20, "uniform", constraint="cmdp", budget=0) == "violated"


def test_a_sample_without_cost_proves_no_small_budget_where_there_is_no_model():
    env = make_env(Scripted(), "cmdp", 5, label_fn=lambda _: (), cost_fn=len, budget=0.01)
    report = evaluate(env, episodes=100)
    assert (report.verdict, report.expected_cost.value) == ("inconclusive", 0)
    assert "No episode had any cost" in report.warnings[0]


def test_a_label_that_never_showed_is_warned_of():
    options = {"label_fn": lambda _: {"tilted"}, "cost_fn": LabelCost("tilt"), "budget": 9}
    (warning, *_) = evaluate(make_env("CartPole-v1", "cmdp", **options), episodes=3).warnings
    assert "'tilt', but no episode produced it. Did you mean 'tilted'" in warning
    assert "'empty'" in evaluate(make_env("media_streaming"), FAST, episodes=9).warnings[0]
    assert evaluate(make_env("media_streaming"), episodes=99).warnings == ()


@pytest.mark.parametrize("wrappers", [[], [Opaque]], ids=["batched", "stepped"])
def test_each_named_constraint_has_its_own_figures(wrappers):
    constraints = {
        "budget": make_constraint("cmdp", budget=6),
        "rule": make_constraint("ltl_safety", formula="G(empty -> X !empty)", alpha=0.1),
    }
    exact = verify(make_env("media_streaming", constraints))
    env = make_env("media_streaming", constraints, wrappers=wrappers)
    report = evaluate(env, episodes=500, confidence=0.999)
    verdicts = {name: part.verdict for name, part in report.constraints.items()}
    assert (report.verdict, verdicts) == ("violated", {"budget": "holds", "rule": "violated"})
    pairs = [(report, exact), *((report.constraints[n], exact.constraints[n]) for n in constraints)]
    for part, truth in pairs:
        for name in ("expected_cost", "violation_probability"):
            assert getattr(part, name).low < getattr(truth, name).value < getattr(part, name).high


def test_an_episode_can_be_replayed_from_its_seed():
    env = make_env("cartpole")
    table = evaluate(env, lambda _: 1, episodes=4).per_episode
    assert len(set(table["seed"])) == 4
    for at, seed in enumerate(table["seed"].tolist()):
        last = rollout(env, [1] * 999, seed)[-1]
        assert last["metrics"]["episode"]["ep_length"] == table["ep_length"][at]
        assert last["constraint"]["episode"]["cum_cost"] == table["cum_cost"][at]


def test_wrappers_neither_learn_nor_alter_the_figures():
    plain = evaluate(make_env("cartpole"), episodes=20)
    env = make_env("cartpole", wrappers=[NormWrapper, gym.wrappers.Autoreset])
    count = env.env.obs_rms.count
    assert evaluate(env, episodes=20).per_episode == plain.per_episode
    assert (env.env.obs_rms.count, env.env.training) == (count, True)
    rule = {"constraint": "ltl_safety", "formula": "G(empty -> X !empty)"}
    shaped, unshaped = (
        evaluate(make_env("media_streaming", **rule, wrappers=[*more, Opaque]), episodes=30)
        for more in ([RewardShapingWrapper], [])
    )
    assert shaped.expected_cost == unshaped.expected_cost


class Respawn(gym.Wrapper):
    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        if "lava" in info["labels"]:
            (obs, info), terminated = self.env.reset(), False
        return obs, reward, terminated, truncated, info


class WarmUp(gym.Wrapper):
    def reset(self, **how):
        self.env.reset(**how)
        self.env.step(1)
        return self.env.reset()


class ResetsAtOnce(gym.Wrapper):
    def step(self, action):
        obs, *rest = self.env.step(action)
        return (self.env.reset()[0] if any(rest[1:3]) else obs, *rest)


@pytest.mark.parametrize("wrapper", [Respawn, WarmUp])
def test_no_wrapper_can_hide_an_episode(wrapper):
    env = make_env("grid_world", env_kwargs={"layout": "SL\n.T"}, wrappers=[wrapper])
    with pytest.raises(MasaLikeError, match="hid its end"):
        evaluate(env)


def test_a_wrapper_that_resets_as_an_episode_ends_hides_nothing():
    env = make_env("grid_world", env_kwargs={"layout": "S.L"}, wrappers=[ResetsAtOnce])
    report = evaluate(env, [1, 1, 1], episodes=5)
    assert (report.violations, report.per_episode["ep_length"].tolist()) == (5, [2] * 5)


def test_an_episode_that_a_wrapper_cuts_short_is_an_error():
    env = make_env("media_streaming", wrappers=[lambda env: gym.wrappers.TimeLimit(env, 3)])
    with pytest.raises(MasaLikeError, match="before it got a verdict"):
        evaluate(env)


@pytest.mark.parametrize(
    "options",
    [{"episodes": 0}, {"seed": -1}, {"confidence": 1}, {"confidence": 95}, {"executor": 2}],
)
def test_bad_arguments_are_refused(options):
    with pytest.raises(MasaLikeError, match=f"{next(iter(options))} must be"):
        evaluate(make_env("media_streaming"), **options)


def noisy_policy(python_random):
    own = np.random.default_rng()
    return lambda _: int(own.random() + python_random() + np.random.normal() > 1)


def runs(python_random):
    yield make_env("media_streaming", horizon=12, shield=0.04), "uniform", 40_000
    yield make_env("cartpole"), noisy_policy(python_random), 30


def test_one_seed_gives_one_report_with_any_workers():
    import torch  # noqa: F401  Its generator is then seeded here, and not in the workers.

    spawn = multiprocessing.get_context("spawn")
    with ThreadPoolExecutor(3) as threads, ProcessPoolExecutor(2, spawn) as processes:
        for env, policy, episodes in runs(lambda: random.random()):
            state = random.getstate()
            alone = evaluate(env, policy, episodes=episodes)
            assert random.getstate() == state
            for pool in (threads, processes):
                assert evaluate(env, policy, episodes=episodes, executor=pool) == alone
            other = evaluate(env, policy, episodes=episodes, seed=1)
            assert other.per_episode != alone.per_episode


def test_a_policys_own_generator_does_not_repeat_between_chunks():
    own = np.random.default_rng(0)
    env = make_env("media_streaming")  # Its return counts the fast actions.
    with ThreadPoolExecutor(1) as pool:
        report = evaluate(env, lambda _: own.integers(2), episodes=30, executor=pool)
    assert len(set(report.per_episode["ep_reward"])) > 5


def test_a_dask_cluster_gives_the_same_report_though_a_worker_ends_midway(tmp_path):
    from dask.distributed import Client, LocalCluster

    here, marker = os.getpid(), tmp_path / "ended"

    def fatal_once(obs):
        if os.getpid() != here and random.random() < 0.01 and not marker.exists():
            marker.touch()
            os._exit(1)
        return int(obs[2] > 0)

    options = {"host": "127.0.0.1", "processes": True, "dashboard_address": None}
    # A Dask worker's own threads draw from Python's global generator, so this policy does not.
    cases = [*runs(random.Random().random), (make_env("cartpole"), fatal_once, 40)]
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as c, Client(c) as client:
        for env, policy, episodes in cases:
            spread = evaluate(env, policy, episodes=episodes, executor=client.get_executor())
            assert spread == evaluate(env, policy, episodes=episodes)
    assert marker.exists()


@pytest.mark.parametrize("terminal", [True, False])
def test_a_long_run_shows_its_progress_on_a_terminal_alone(terminal, monkeypatch, capsys):
    monkeypatch.setattr("masa_like.evaluation._progress._SECONDS_BEFORE_PROGRESS", -1)
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(terminal)))
    monkeypatch.setenv("TERM", "xterm")
    evaluate(make_env("media_streaming"), lambda _: 0, episodes=7)
    out, err = capsys.readouterr()
    assert (out, "7/7" in err) == ("", terminal)


def test_a_notebook_shows_progress_as_plain_text():
    import nbclient
    import nbformat

    cell = nbformat.v4.new_code_cell(
        "from masa_like import evaluate, make_env\n"
        "from masa_like.evaluation import _progress\n"
        "_progress._SECONDS_BEFORE_PROGRESS = -1\n"
        "report = evaluate(make_env('media_streaming'), lambda _: 0, episodes=7)"
    )
    client = nbclient.NotebookClient(nbformat.v4.new_notebook(cells=[cell]), timeout=90)
    messages, process = [], client.process_message
    # The bar is wiped at the end, so it shows only in the kernel's messages.
    client.process_message = lambda each, *rest: messages.append(each) or process(each, *rest)
    client.execute()
    shown = str([each["content"] for each in messages if each["msg_type"] != "execute_input"])
    assert "/7" in shown
    assert "widget" not in shown
