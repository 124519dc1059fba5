import numpy as np
import pytest

from masa_like import VideoError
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
