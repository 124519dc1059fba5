"""Schedules for recording."""

from collections.abc import Callable
from dataclasses import dataclass

from masa_like._checks import whole_number
from masa_like.errors import InvalidTypeError

Trigger = Callable[[int], bool]


def every_episode(episode_id: int) -> bool:
    return True


def capped_cubic_schedule(episode_id: int) -> bool:
    """Gymnasium's default schedule, which cannot be imported without moviepy."""
    if episode_id >= 1000:
        return episode_id % 1000 == 0
    return bool(round(episode_id ** (1 / 3)) ** 3 == episode_id)


@dataclass(frozen=True)
class RecordNextEpisodeEveryNSteps:
    """A trigger that records the next whole episode after every `n` steps.

    `RecordVideo` does the counting, so environments can share one trigger, and each counts its
    own steps. An episode that passes several multiples of `n` leads to one video.

    Examples:
        >>> import tempfile
        >>> from masa_like import make_env
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     env = make_env(
        ...         "colour_grid_world", horizon=4, record_video=True, video_folder=folder,
        ...         record_video_episode_trigger=RecordNextEpisodeEveryNSteps(10),
        ...     )
        ...     for episode in range(5):
        ...         _ = env.reset(seed=episode)
        ...         for _ in range(4):
        ...             _ = env.step(0)
        >>> [path.name for path in env.video_paths]
        ['rl-video-episode-3.mp4']
    """

    n: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "n", whole_number("n", self.n))

    def __call__(self, episode_id: int) -> bool:
        raise InvalidTypeError(
            "RecordNextEpisodeEveryNSteps needs a count of steps, which only masa_like's recorder "
            "gives it. Pass it as it is, as record_video_episode_trigger of make_env or as "
            "episode_trigger of masa_like.video.RecordVideo."
        )


def fires(trigger: Trigger | None, number: int) -> bool:
    """Ask a trigger that goes by the number of an episode or a step."""
    if trigger is None or isinstance(trigger, RecordNextEpisodeEveryNSteps):
        return False
    return bool(trigger(number))


def is_due(trigger: Trigger | None, steps_before: int, steps_now: int) -> bool:
    """Ask a trigger that goes by the steps taken between the starts of two episodes."""
    if not isinstance(trigger, RecordNextEpisodeEveryNSteps):
        return False
    return steps_now // trigger.n > steps_before // trigger.n
