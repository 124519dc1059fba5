import copy
import inspect
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from masa_like import InvalidTypeError, InvalidValueError, VideoError, make_env
from masa_like.video import RecordVideo, read_sidecar
from tests.support import Scripted, rollout
from tests.video.filming import (
    Painted,
    always,
    cost_fn,
    decode,
    filmed,
    label_fn,
    names,
    never,
    shown,
    states,
)


@pytest.mark.parametrize(("steps", "fps"), [(1, 30), (6, 30), (7, 50), (13, 4), (200, 29.97)])
def test_an_episode_has_one_frame_for_each_state_as_soon_as_it_ends(tmp_path, steps, fps):
    env = filmed(tmp_path, steps, fps=fps)
    for episode in range(2):
        rollout(env, [0] * steps)
        assert env.video_paths[-1] == tmp_path / f"rl-video-episode-{episode}.mp4"
        assert shown(env.video_paths[-1]) == states(episode, steps)
    assert decode(env.video_paths[0])[1]["fps"] == fps
    assert not env.recording
    assert len(names(tmp_path)) == 4


def test_it_is_gymnasiums_recorder_with_its_keywords_and_our_attributes(tmp_path):
    env = filmed(tmp_path)
    assert isinstance(env, gym.wrappers.RecordVideo)
    assert (env.label_fn, env.cost_fn, env._constraint.type) == (label_fn, cost_fn, "cmdp")
    stock = list(inspect.signature(gym.wrappers.RecordVideo).parameters)
    assert list(inspect.signature(RecordVideo).parameters)[: len(stock)] == stock


def test_it_changes_nothing_in_info(tmp_path):
    env = filmed(tmp_path, overlay=True)
    assert rollout(env, [0, 1, 0, 0]) == rollout(env.env, [0, 1, 0, 0])


@pytest.mark.filterwarnings("ignore:.*WARN")
def test_it_passes_check_env(tmp_path):
    env = make_env("colour_grid_world", record_video=True, video_folder=tmp_path)
    check_env(env)
    env.close()
    assert env.video_paths


@pytest.mark.parametrize(
    "schedule",
    [
        {"step_trigger": lambda step: step % 7 == 0, "video_length": 5},
        {"step_trigger": lambda step: step % 6 == 1},
        {"episode_trigger": lambda episode: episode % 2 == 0, "video_length": 7},
        {"episode_trigger": lambda episode: episode < 2, "step_trigger": lambda step: step == 5},
    ],
)
def test_schedules_pick_the_frames_that_gymnasium_picks(tmp_path, schedule):
    picked = {}

    class Stock(gym.wrappers.RecordVideo):
        def stop_recording(self):
            # Its files lose frames, so the frames that it holds are the reference.
            picked[f"{self._video_name}.mp4"] = [tuple(f) for f in self.recorded_frames]
            self.recorded_frames, self.recording = [], False

    bare = Painted("rgb_array", lambda t: np.array([bare.episode, t]))
    stock = Stock(gym.wrappers.TimeLimit(bare, 4), str(tmp_path / "stock"), **schedule)
    ours = filmed(tmp_path, **schedule)
    for env in (stock, ours):
        for _ in range(3):
            rollout(env, [0] * 4)
        env.close()
    assert len(picked) >= 2
    assert {path.name: shown(path) for path in ours.video_paths} == picked


def test_start_and_stop_by_hand(tmp_path, capsys):
    collected = []
    env = filmed(tmp_path, episode_trigger=never, disable_logger=False, gc_trigger=collected.append)
    env.start_recording("v1.5")
    rollout(env, [0, 0])
    assert env.recording
    env.stop_recording()
    env.stop_recording()
    env.start_recording("empty")
    env.close()
    assert names(tmp_path) == ["v1.5.json", "v1.5.mp4"]
    assert shown(env.video_paths[0]) == states(0, 2)
    assert str(env.video_paths[0]) in capsys.readouterr().err
    assert collected == [0, 0]


def test_with_autoreset_each_video_holds_its_own_episode(tmp_path):
    env = filmed(tmp_path, 3, wrappers=[gym.wrappers.Autoreset])
    env.reset()
    for action in [0, 1, 0, 0, 0, 0, 0]:
        env.step(action)
    assert [shown(path) for path in env.video_paths] == [states(0, 3), states(1, 3)]
    assert [read_sidecar(path)["satisfied"] for path in env.video_paths] == [False, True]


@pytest.mark.parametrize(("autoreset", "videos"), [(True, 2), (False, 1)])
def test_it_records_an_environment_without_a_constraint(tmp_path, autoreset, videos):
    inner = gym.wrappers.TimeLimit(Painted("rgb_array"), 2)
    env = RecordVideo(gym.wrappers.Autoreset(inner) if autoreset else inner, tmp_path, always)
    env.reset()
    for _ in range(5):
        env.step(0)
    assert [shown(path) for path in env.video_paths] == [states(e, 2) for e in range(videos)]
    sidecar = read_sidecar(env.video_paths[0])
    assert sidecar["satisfied"] is None
    assert [(f["step"], f["return"], f["cost"]) for f in sidecar["frames"]] == [
        (t, float(t), None) for t in range(3)
    ]


def test_a_list_render_mode_still_gives_the_caller_every_frame(tmp_path):
    env = RecordVideo(gym.wrappers.RenderCollection(Painted("rgb_array")), tmp_path)
    rollout(env, [0, 0])
    assert len(env.render()) == 3
    env.step(0)
    env.close()
    assert shown(env.video_paths[0]) == states(0, 3)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_is_idle_and_the_original_finishes_its_video(tmp_path, duplicate):
    env = duplicate(filmed(tmp_path, 3))
    rollout(env, [0])
    twin = duplicate(env)
    assert not twin.recording
    for _ in range(2):
        twin.step(1)
        env.step(0)
    rollout(twin, [0, 0, 1])
    assert [shown(path) for path in env.video_paths] == [states(0, 3)]
    assert [shown(path) for path in twin.video_paths] == [states(1, 3)]
    assert read_sidecar(env.video_paths[0])["satisfied"] is True
    assert read_sidecar(twin.video_paths[0])["satisfied"] is False


def test_no_file_is_overwritten(tmp_path):
    (tmp_path / "rl-video-episode-0.mp4").write_text("older")
    (tmp_path / "rl-video-episode-0_2.json").write_text("older")
    with warnings.catch_warnings(action="error"):
        first, second = filmed(tmp_path, 2), filmed(tmp_path, 3)
    first.reset()
    second.reset()
    (tmp_path / "rl-video-episode-0_3.mp4").write_text("older")  # By another program, meanwhile.
    for env in (first, first, second, second, second):
        env.step(0)
    assert shown(first.video_paths[0]) == states(0, 2)
    assert shown(second.video_paths[0]) == states(0, 3)
    assert [path.read_bytes() for path in tmp_path.iterdir()].count(b"older") == 3
    assert len(names(tmp_path)) == 7


@pytest.mark.parametrize("more_steps", [0, 50])
def test_an_encoder_that_dies_raises_and_leaves_no_video(tmp_path, more_steps):
    env = filmed(tmp_path, 100, paint=lambda t: np.zeros((128, 128, 3), np.uint8))
    env.reset()
    process = env._recording._encoder._process
    process.kill()
    process.wait()
    with pytest.raises(VideoError, match=r"ffmpeg ended with status -9 \(Killed.*\.part\.$"):
        [*map(env.step, [0] * more_steps), env.close()]
    assert (names(tmp_path), env.video_paths, env.recording) == ([], [], False)
    rollout(env, [0])
    env.close()
    assert len(decode(env.video_paths[0])[0]) == 2


def test_ffmpegs_complaint_is_in_the_error(tmp_path):
    env = filmed(tmp_path, 1, paint=lambda t: np.zeros((2, 20_000, 3), np.uint8))
    with pytest.raises(VideoError, match="invalid width"):
        rollout(env, [0])
    assert names(tmp_path) == []


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"overlai": True}, InvalidTypeError, "Did you mean 'overlay'"),
        ({"overlay": "yes"}, InvalidTypeError, "overlay must be True or False"),
        ({"keep": "violation"}, InvalidValueError, "Did you mean 'violations'"),
        ({"video_length": -1}, InvalidValueError, "video_length"),
        ({"fps": 0}, InvalidValueError, "fps"),
        ({"step_trigger": 100}, InvalidTypeError, "step_trigger must be a function"),
        ({"name_prefix": None}, InvalidTypeError, "name_prefix"),
    ],
)
def test_bad_options(tmp_path, options, error, message):
    with pytest.raises(error, match=message):
        filmed(tmp_path / "videos", **options)
    assert names(tmp_path) == []


def test_what_cannot_be_recorded_is_refused_at_once(tmp_path):
    with pytest.raises(InvalidValueError, match="render_mode='rgb_array'"):
        RecordVideo(Scripted(), tmp_path)
    with pytest.raises(InvalidValueError, match="needs verdicts"):
        RecordVideo(Painted("rgb_array"), tmp_path, keep="violations")
    (tmp_path / "file").touch()
    with pytest.raises(VideoError, match="video_folder"):
        filmed(tmp_path / "file")
