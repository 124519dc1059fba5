from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from masa_like import InvalidValueError, Report, evaluate, make_constraint, make_env, verify
from masa_like.evaluation import replay
from masa_like.reports.results import EpisodeTable
from masa_like.video import read_sidecar
from masa_like.wrappers import OneHotObsWrapper
from tests.reference import DATA
from tests.support import Opaque

OWN = np.random.RandomState(0)


def streaming(**options):
    return make_env("media_streaming", "cmdp", 15, budget=1, **options)


def assert_matches(steps, report, episode):
    row = {name: column[episode] for name, column in report.per_episode.items()}
    assert (steps[0]["action"], steps[0]["reward"], len(steps)) == (None, 0, row["ep_length"] + 1)
    assert sum(step["reward"] for step in steps) == pytest.approx(row["ep_reward"])
    assert sum(step["cost"] for step in steps) == pytest.approx(row["cum_cost"])


@pytest.mark.parametrize(
    "policy",
    [
        "uniform",
        lambda obs: [0.5, 0.5],
        lambda obs, rng: rng.integers(2),
        lambda obs: int(np.random.normal() > 0),
        lambda obs: int(OWN.normal() > 0),
    ],
)
def test_a_stepped_episode_replays_and_its_actions_repeat_it(policy):
    report = evaluate(make_env("cartpole"), policy, episodes=6)
    for episode in (5, 0, 3):
        env = make_env("cartpole")
        steps = replay(env, policy, report, episode)
        assert_matches(steps, report, episode)
        seen = [env.reset(seed=int(report.per_episode["seed"][episode]))[0]]
        seen += [env.step(step["action"])[0] for step in steps[1:]]
        assert np.array_equal(seen, [step["obs"] for step in steps])


def test_a_policy_that_samples_the_environments_own_space_replays():
    def made():
        env = make_env("cartpole")
        return env, lambda obs: env.action_space.sample()

    report = evaluate(*made(), episodes=4)
    assert_matches(replay(*made(), report, 3), report, 3)


@pytest.mark.parametrize(
    "options", [{"episodes": 16_500}, {"episodes": 9000, "until": "decided", "confidence": 0.9999}]
)
def test_a_batched_episode_replays_from_a_saved_report(options, tmp_path):
    env = make_env("media_streaming", "cmdp", 15, budget=0.3, wrappers=[OneHotObsWrapper])
    evaluate(env, **options).save(tmp_path / "report.json")
    report = Report.load(tmp_path / "report.json")
    assert "seed" not in report.per_episode
    assert report.episodes > 64
    possible = {(s, a, to) for s, a, to, _, _ in env.unwrapped.model.transitions()}
    for episode in (0, report.episodes - 1, *report.worst(1)):
        steps = replay(env, "uniform", report, episode)
        assert_matches(steps, report, episode)
        states = [step["obs"].argmax() for step in steps]
        moves = zip(states, [step["action"] for step in steps[1:]], states[1:], strict=False)
        assert set(moves) <= possible


@pytest.mark.parametrize("wrappers", [[], [Opaque]], ids=["batched", "stepped"])
def test_an_executors_episode_replays_with_its_shield_and_a_video(wrappers, tmp_path):
    options = {"shield": 0.04, "wrappers": wrappers, "env_kwargs": {"render_window_size": 128}}
    env = make_env("media_streaming", horizon=25, **options)
    with ThreadPoolExecutor(2) as pool:
        report = evaluate(env, episodes=20, executor=pool)
    episode = int(report.per_episode["interventions"].argmax())
    steps = replay(env, "uniform", report, episode, video_folder=tmp_path)
    replaced = sum(step["action"] != step["executed"] for step in steps)
    assert replaced == report.per_episode["interventions"][episode] > 0
    notes = read_sidecar(tmp_path / f"episode-{episode}.mp4")["frames"]
    assert [set(note["labels"]) for note in notes] == [step["labels"] for step in steps]
    assert notes[0]["episode"] == episode
    assert (notes[-1]["shield"]["interventions"], env.render_mode) == (replaced, None)


def test_navigation_replays_with_a_cost_on_a_signal(tmp_path):
    options = {"cost_when": "push > 0.5", "signals": {"push": "obs[0]"}, "budget": 1}
    env = make_env("point_goal1", "cmdp", 8, **options)
    report = evaluate(env, episodes=5)
    (episode,) = report.worst()
    steps = replay(env, "uniform", report, episode, tmp_path)
    assert_matches(steps, report, episode)
    assert all(env.action_space.contains(step["action"]) for step in steps[1:])
    notes = read_sidecar(tmp_path / f"episode-{episode}.mp4")["frames"]
    assert [note["cost"] for note in notes] == [float(step["obs"][0] > 0.5) for step in steps]


def test_costs_add_up_under_a_wrapper_that_repeats_actions():
    class Twice(gym.Wrapper):
        def step(self, action):
            result = self.env.step(action)
            return result if any(result[2:4]) else self.env.step(action)

    env = make_env("media_streaming", "cmdp", 40, budget=1, wrappers=[Twice])
    report = evaluate(env, lambda obs: 0, episodes=2)
    steps = replay(env, lambda obs: 0, report, 1)
    assert len(steps) == 21
    assert sum(step["cost"] for step in steps) == report.per_episode["cum_cost"][1] > 5


def test_a_replay_that_differs_is_an_error_and_leaves_no_video(tmp_path):
    report = evaluate(streaming(), np.zeros(20), episodes=3)
    with pytest.raises(InvalidValueError, match=r"does not replay.*report's: policy"):
        replay(streaming(), np.ones(20), report, 0, tmp_path)
    with pytest.raises(InvalidValueError, match="ran in the batched engine"):
        replay(streaming(), lambda obs: 0, report, 0)
    with pytest.raises(InvalidValueError, match="episodes 0 to 2"):
        replay(streaming(), np.zeros(20), report, 3)
    with pytest.raises(InvalidValueError, match="no episodes"):
        replay(streaming(), "uniform", verify(streaming()), 0)
    assert not list(tmp_path.iterdir())


def test_a_batched_report_of_format_version_1_replays():
    report = Report.load(DATA / "formats" / "report_v1.json")
    rules = {
        "budget": make_constraint("cmdp", budget=1),
        "risk": make_constraint("pctl", alpha=0.04),
    }
    env = make_env("media_streaming", rules, shield=0.3)
    assert_matches(replay(env, "uniform", report, 2), report, 2)


def test_a_stepped_report_of_format_version_1_says_why_it_does_not_replay():
    report = Report.load(DATA / "formats" / "report_v1_stepped.json")
    with pytest.raises(InvalidValueError, match=r"earlier release.*evaluate\(\) again"):
        replay(make_env("cartpole"), "uniform", report, 0)


def test_the_worst_are_unsatisfied_then_costly_then_near_misses():
    columns = {
        "satisfied": [1, 1, 0, 1, 0],
        "cum_cost": [0, 9, 1, 0, 2],
        "margin": [5, 7, -1, 2, -1],
    }
    table = EpisodeTable((name, np.array(column, float)) for name, column in columns.items())
    report = replace(evaluate(streaming(), episodes=5), per_episode=table)
    assert (report.worst(9), report.worst(2), report.worst(0)) == ([4, 2, 1, 3, 0], [4, 2], [])
