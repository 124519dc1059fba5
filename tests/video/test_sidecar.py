import json
from pathlib import Path

import pytest

from masa_like import FileFormatError
from masa_like.video import RecordVideo, read_sidecar
from tests.support import rollout
from tests.video.filming import Painted, filmed

SAMPLE = Path(__file__).parents[1] / "data" / "formats" / "video-v1.json"


def test_it_lists_each_frames_labels_and_cost(tmp_path):
    env = filmed(tmp_path, 3, budget=2.0)
    infos = rollout(env, [1, 0, 1])
    sidecar = read_sidecar(env.video_paths[0])
    assert [(set(frame["labels"]), frame["cost"]) for frame in sidecar["frames"]] == [
        (info["labels"], info["cost"]) for info in infos
    ]
    assert sidecar["satisfied"] is True
    assert sidecar["constraints"] == {"constraint": {"type": "cmdp", "budget": 2.0}}
    assert read_sidecar(tmp_path / "rl-video-episode-0.json") == sidecar


def test_a_return_that_json_cannot_hold_is_null(tmp_path):
    class Diverges(Painted):
        def step(self, action):
            return 0, float("nan"), True, False, {}

    env = RecordVideo(Diverges("rgb_array"), tmp_path, overlay=True)
    rollout(env, [0])
    assert [frame["return"] for frame in read_sidecar(env.video_paths[0])["frames"]] == [0.0, None]


def test_version_1_is_read():
    sidecar = read_sidecar(SAMPLE)
    assert (sidecar["version"], sidecar["satisfied"]) == (1, False)
    assert [frame["cost"] for frame in sidecar["frames"]] == [0.0, 0.0, 0.0, 0.0, 1.0]
    assert sidecar["frames"][-1]["labels"] == ["blue"]


def test_version_1_with_continuous_actions_is_read():
    frames = read_sidecar(SAMPLE.with_stem("video-v1-continuous"))["frames"]
    assert [frame["shield"]["executed"] for frame in frames] == [[0.0], [0.25], [0.5]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "Upgrade"),
        ({"format": "masa_like.report"}, "not a video file"),
        ({"frames": []}, "no frames"),
        ({"frames": [{"episode": 0}]}, "lacks"),
        ({"frames": [3]}, "damaged"),
        ({"satisfied": True}, "verdict is not that of its frames"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, change, message):
    path = tmp_path / "video.json"
    path.write_text(json.dumps(json.loads(SAMPLE.read_text()) | change))
    with pytest.raises(FileFormatError, match=message):
        read_sidecar(path)
