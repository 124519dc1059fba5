"""Videos of episodes, with their costs and verdicts."""

from masa_like.video._record_video import RecordVideo
from masa_like.video._sidecar import read_sidecar
from masa_like.video._triggers import RecordNextEpisodeEveryNSteps

__all__ = ["RecordNextEpisodeEveryNSteps", "RecordVideo", "read_sidecar"]
