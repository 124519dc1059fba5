import numpy as np
import pytest

from masa_like import VideoError, make_env
from masa_like.video import read_sidecar
from tests.support import rollout
from tests.video.filming import decode, filmed

ORANGE = np.array([220, 120, 40])


def recorded(folder, paint):
    env = filmed(folder, 1, paint=paint)
    rollout(env, [0])
    frames, about = decode(env.video_paths[0])
    assert about["pix_fmt"].startswith("yuv420p(")
    return np.array(frames, int)


@pytest.mark.parametrize(
    ("frame", "colour"),
    [
        (np.full((33, 47, 3), ORANGE, np.uint8), ORANGE),
        (np.full((1, 1, 3), ORANGE, np.int64), ORANGE),
        (np.full((800, 1280, 3), ORANGE, np.uint8), ORANGE),
        (np.full((32, 47, 4), [*ORANGE, 255], np.uint8), ORANGE),
        (np.full((33, 48, 3), ORANGE / 255, np.float32), ORANGE),
        (np.full((32, 48, 3), ORANGE, np.float64), ORANGE),
        (np.full((32, 48, 3), [1.02, -0.01, 0.5]), [255, 0, 128]),
        (np.full((31, 48), 90, np.uint8), 90),
        (np.full((32, 48, 1), 0.5), 128),
        (np.ones((32, 48), bool), 255),
    ],
)
def test_any_image_gives_its_colour_in_yuv420p(tmp_path, frame, colour):
    frames = recorded(tmp_path, lambda t: frame)
    height, width = frame.shape[:2]
    assert frames.shape == (2, height + height % 2, width + width % 2, 3)
    assert np.abs(frames - colour).max() <= 5


def test_an_odd_flipped_view_keeps_its_geometry(tmp_path):
    image = np.zeros((49, 33, 3), np.uint8)
    image[:16, :8] = 255
    view = image.transpose(1, 0, 2)[::-1]
    frames = recorded(tmp_path, lambda t: view)
    assert np.array_equal(frames[1, :33, :49] > 127, view > 127)


def test_a_dark_frame_among_floats_up_to_255_stays_dark(tmp_path):
    frames = recorded(tmp_path, lambda t: np.full((16, 16), [200.0, 1.0][t]))
    assert frames.mean(axis=(1, 2, 3)) == pytest.approx([200, 1], abs=3)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (None, "not None"),
        ("text", "not 'text'"),
        (np.zeros((3, 16, 16)), r"shape \(3, 16, 16\)"),
        (np.zeros((16, 18, 3)), "one size"),
        (np.full((16, 16), np.nan), "NaN"),
        (np.full((16, 16), 4000), "from 0 to 255"),
    ],
)
def test_a_bad_frame_raises_and_the_frames_before_it_are_saved(tmp_path, frame, message):
    env = filmed(tmp_path, paint=lambda t: frame if t else np.zeros((16, 16)), keep="violations")
    with pytest.raises(VideoError, match=message):
        rollout(env, [0])
    assert len(decode(env.video_paths[0])[0]) == 1


def test_highway_envs_hook_adds_the_frames_between_steps(tmp_path):
    pytest.importorskip("highway_env")
    env = make_env(
        "highway_env:highway-fast-v0",
        "cmdp",
        2,
        cost_key="speed",
        budget=0,
        record_video=True,
        video_folder=tmp_path,
        record_video_episode_trigger=lambda episode: episode == 0,
    )
    env.unwrapped.set_record_video_wrapper(env)
    costs = [info["cost"] for info in rollout(env, [1, 1])]
    rollout(env, [1])  # The hook is still called, with no video to add to.
    env.close()
    (video,) = env.video_paths
    sidecar = read_sidecar(video)
    # It simulates five frames for each step.
    assert len(decode(video)[0]) == len(sidecar["frames"]) == 11
    assert [frame["cost"] for frame in sidecar["frames"][::5]] == costs
    assert sum(frame["cost"] for frame in sidecar["frames"]) == pytest.approx(sum(costs))
    assert (sidecar["fps"], sidecar["satisfied"], env.recorded_frames) == (10, False, [])
