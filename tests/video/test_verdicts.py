"""No way of ending or wrapping an episode makes an unsafe one read as satisfied."""

from functools import partial

import gymnasium as gym
import pytest

from masa_like import VideoError, make_constraint
from masa_like.video import read_sidecar
from tests.support import rollout
from tests.video.filming import cost_fn, filmed, names, shown, states


def verdicts(env):
    return {path.stem[9:]: read_sidecar(path)["satisfied"] for path in env.video_paths}


def column(env, key):
    return [frame[key] for frame in read_sidecar(env.video_paths[0])["frames"]]


def test_keep_violations_keeps_only_unsatisfied_episodes(tmp_path):
    env = filmed(tmp_path, 3, budget=1.0, keep="violations", episode_trigger=None)
    for actions in ([0, 0, 0], [0, 1, 0], [1, 0, 1]):
        rollout(env, actions)
    assert names(tmp_path) == ["rl-video-episode-2.json", "rl-video-episode-2.mp4"]
    assert shown(env.video_paths[0]) == states(2, 3)
    assert column(env, "satisfied") == [None, None, None, False]


@pytest.mark.parametrize(
    ("keep", "expected"),
    [("all", [0, 1, 2, 3]), ("violations", [1, 3])],
)
def test_reset_and_close_leave_no_verdict_and_lose_no_cost(tmp_path, keep, expected):
    env = filmed(tmp_path, budget=1.0, keep=keep)
    for actions in ([0, 0], [1, 0], [0], [1, 1]):
        rollout(env, actions)
    env.close()
    assert verdicts(env) == {f"episode-{episode}": None for episode in expected}
    assert len(names(tmp_path)) == 2 * len(expected)


def test_an_episode_cut_before_it_reached_its_goal_is_kept(tmp_path):
    unmet = make_constraint("reach_avoid", reach_label="bad", avoid_label="lava")
    env = filmed(tmp_path, constraint=unmet, keep="violations")
    rollout(env, [0])
    rollout(env, [1])
    env.close()
    assert verdicts(env) == {"episode-0": None}


def test_a_step_that_raises_completes_and_keeps_the_video(tmp_path):
    env = filmed(tmp_path, keep="violations")
    with pytest.raises(ZeroDivisionError):
        rollout(env, [0, "crash"])
    assert verdicts(env) == {"episode-0": None}
    assert shown(env.video_paths[0]) == states(0, 1)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    rollout(env, [0] * 4)
    assert len(env.video_paths) == 1


def test_a_clip_has_no_verdict_and_stays_unless_its_episode_proves_satisfied(tmp_path):
    env = filmed(tmp_path, video_length=2, keep="violations")
    rollout(env, [0, 0, 0, 1])
    rollout(env, [0, 0, 0])
    assert verdicts(env) == {"episode-0": None, "episode-1": None}
    env.step(0)
    assert verdicts(env) == {"episode-0": None}
    assert len(names(tmp_path)) == 2


def test_a_clip_that_starts_after_the_cost_has_the_whole_episodes_figures(tmp_path):
    env = filmed(tmp_path, step_trigger=lambda step: step == 2, keep="violations")
    rollout(env, [1, 0, 0, 0])
    assert verdicts(env) == {"step-2": False}
    assert (column(env, "cost"), column(env, "cum_cost")) == ([0.0, 0.0], [1.0, 1.0])


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [([0, 0], [0, 0], True), ([1, 0], [0, 0], False), ([0, 0], [0], None), ([1], [0, 0], None)],
)
def test_a_clip_of_two_episodes_is_satisfied_only_if_both_are(tmp_path, first, second, verdict):
    for keep in ("all", "violations"):
        env = filmed(tmp_path, 2, episode_trigger=lambda e: e == 0, video_length=5, keep=keep)
        rollout(env, first)
        rollout(env, second)
        env.close()
        kept = keep == "all" or 1 in first
        assert verdicts(env) == ({env.video_paths[0].stem[9:]: verdict} if kept else {})


class Repeat(gym.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(0)


class CatchErrors(gym.Wrapper):
    def step(self, action):
        try:
            return self.env.step(action)
        except ZeroDivisionError:
            return 0, 0.0, False, True, {}


class DropInfo(gym.Wrapper):
    def step(self, action):
        return *self.env.step(action)[:4], {}


class ResetAtOnce(gym.Wrapper):
    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            obs, info = self.env.reset()
        return obs, reward, terminated, truncated, info


def test_the_return_is_the_environments_own_under_a_reward_wrapper(tmp_path):
    env = filmed(tmp_path, 2, wrappers=[partial(gym.wrappers.TransformReward, func=lambda r: -r)])
    rollout(env, [0, 0])
    assert column(env, "return") == [0.0, 1.0, 2.0]


def test_a_cost_in_a_skipped_state_goes_to_the_next_frame(tmp_path):
    env = filmed(tmp_path, wrappers=[Repeat])
    rollout(env, [1, 0])
    assert (column(env, "step"), column(env, "cost")) == ([0, 2, 4], [0.0, 1.0, 0.0])


@pytest.mark.parametrize(
    ("wrapper", "actions"),
    [
        (CatchErrors, [0, "crash"]),
        (DropInfo, [0, 1, 0, 0]),
        (partial(gym.wrappers.TimeLimit, max_episode_steps=2), [1, 0]),
    ],
)
def test_an_end_that_the_stack_did_not_report_has_no_verdict(tmp_path, wrapper, actions):
    env = filmed(tmp_path, budget=1.0, wrappers=[wrapper], keep="violations")
    rollout(env, actions)
    assert verdicts(env) == {"episode-0": None}


def test_a_reset_within_the_last_step_is_refused(tmp_path):
    env = filmed(tmp_path, 2, wrappers=[ResetAtOnce], keep="violations")
    with pytest.raises(VideoError, match=r"gymnasium\.wrappers\.Autoreset"):
        rollout(env, [0, 1])
    assert verdicts(env) == {"episode-0": None}
    assert shown(env.video_paths[0]) == states(0, 1)


def test_named_constraints_have_their_own_figures(tmp_path):
    several = {
        "wear": make_constraint("cmdp", cost_fn=cost_fn, budget=5),
        "often": make_constraint("prob", cost_fn=cost_fn, alpha=0.25),
        "visit": make_constraint("reach_avoid", reach_label="bad", avoid_label="lava"),
    }
    env = filmed(tmp_path, 3, constraint=several)
    infos = rollout(env, [1, 0, 1])
    assert column(env, "cost") == [info["cost"] for info in infos] == [0.0, 2.0, 0.0, 2.0]
    assert column(env, "satisfied")[-1] is False
    assert column(env, "constraints")[-1] == {
        "wear": {"cost": 1.0, "cum_cost": 2.0, "satisfied": True},
        "often": {"cost": 1.0, "cum_cost": 2.0, "satisfied": False, "p_unsafe": 0.5},
        "visit": {"cost": 0.0, "cum_cost": 0.0, "satisfied": True, "automaton_state": 1},
    }
