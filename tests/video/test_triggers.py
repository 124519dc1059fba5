import gymnasium as gym
import pytest
from gymnasium.utils.save_video import capped_cubic_video_schedule

from masa_like import InvalidTypeError, MasaLikeError, RecordNextEpisodeEveryNSteps
from masa_like.video import RecordVideo
from tests.support import rollout
from tests.video.filming import Painted, filmed, shown, states


def test_the_default_schedule_is_gymnasiums(tmp_path):
    trigger = RecordVideo(Painted("rgb_array"), tmp_path).episode_trigger
    assert all(trigger(n) == capped_cubic_video_schedule(n) for n in range(9000))


def test_a_stateful_trigger_is_the_callers_own(tmp_path):
    class Asked(list):
        def __call__(self, number):
            self.append(number)

    episodes, steps = Asked(), Asked()
    env = filmed(tmp_path, episode_trigger=episodes, step_trigger=steps)
    rollout(env, [0, 0])
    rollout(env, [0])
    assert env.episode_trigger is episodes
    assert (episodes, steps) == ([0, 1], [0, 1, 2])


@pytest.mark.parametrize(
    ("keyword", "n", "episodes"),
    [("episode_trigger", 6, [2, 3, 5]), ("step_trigger", 8, [2, 4]), ("episode_trigger", 30, [])],
)
def test_the_next_whole_episode_after_every_n_steps(tmp_path, keyword, n, episodes):
    env = filmed(tmp_path, 4, **{keyword: RecordNextEpisodeEveryNSteps(n)})
    for _ in range(6):
        rollout(env, [0] * 4)
    assert [shown(path) for path in env.video_paths] == [states(e, 4) for e in episodes]


def test_environments_that_share_a_trigger_count_their_own_steps(tmp_path):
    trigger = RecordNextEpisodeEveryNSteps(4)
    short, long = (filmed(tmp_path, horizon, episode_trigger=trigger) for horizon in (2, 9))
    for _ in range(3):
        rollout(short, [0] * 9)
        rollout(long, [0] * 9)
    assert [shown(path) for path in short.video_paths] == [states(2, 2)]
    assert [shown(path) for path in long.video_paths] == [states(1, 9), states(2, 9)]


def test_a_second_reset_does_not_use_up_the_turn(tmp_path):
    env = filmed(tmp_path, 2, episode_trigger=RecordNextEpisodeEveryNSteps(3))
    for actions in ([0, 0], [0, 0], [], [0, 0]):
        rollout(env, actions)
    assert shown(env.video_paths[-1]) == states(3, 2)


def test_an_autoreset_is_not_a_step(tmp_path):
    trigger = RecordNextEpisodeEveryNSteps(5)
    env = filmed(tmp_path, 2, episode_trigger=trigger, wrappers=[gym.wrappers.Autoreset])
    env.reset()
    for _ in range(14):
        env.step(0)
    assert [shown(path) for path in env.video_paths] == [states(3, 2)]


@pytest.mark.parametrize("n", [0, 2.5, True])
def test_n_is_a_whole_number(n):
    with pytest.raises(MasaLikeError, match="n must be a whole number"):
        RecordNextEpisodeEveryNSteps(n)


def test_it_says_so_where_nothing_counts_steps_for_it(tmp_path):
    trigger = RecordNextEpisodeEveryNSteps(5)
    env = filmed(tmp_path, episode_trigger=lambda episode: trigger(episode))
    with pytest.raises(InvalidTypeError, match="Pass it as it is"):
        env.reset()
