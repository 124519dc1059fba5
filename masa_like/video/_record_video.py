"""The recorder."""

import gc
import math
import os
import sys
from pathlib import Path
from typing import Any

import gymnasium as gym

from masa_like._checks import flag, function, one_of, real_number, whole_number
from masa_like._files import StrPath
from masa_like._gym import Action, Env, ResetOptions, ResetResult, StepResult
from masa_like._gym_private import record_arguments
from masa_like.constraints.monitor import Info
from masa_like.errors import InvalidTypeError, InvalidValueError, VideoError
from masa_like.stack.base import Effect, RecordedWrapper
from masa_like.video._recording import Recording
from masa_like.video._sidecar import sidecar_path
from masa_like.video._triggers import Trigger, capped_cubic_schedule, every_episode, fires, is_due
from masa_like.video._watcher import Watcher
from masa_like.video.notes import held
from masa_like.video.opengl import NEEDS_OPENGL, lacks_opengl


class RecordVideo(RecordedWrapper, gym.wrappers.RecordVideo):
    """Gymnasium's `RecordVideo`, which streams its frames and notes their costs.

    An episode of n steps has n + 1 frames, and its file is complete when it ends. No file is
    overwritten. A copy made during a recording is idle, and the original finishes the video.

    Args:
        env: An environment whose `render` gives images. It need not have a constraint.
        video_folder: Where the videos go, each with a JSON file that `read_sidecar` reads.
        episode_trigger: From an episode's number to whether a video starts with it. Without
            either trigger, the cubes 0, 1, 8, 27, ... are recorded, then every 1,000th episode.
        step_trigger: From a step's number to whether a video starts with the state it enters.
        video_length: If not 0, a video is a first frame and this many more, across episodes.
        name_prefix: The start of each file's name.
        fps: Frames per second. The default is the environment's `render_fps`, or 30.
        disable_logger: If False, each finished video is announced on standard error.
        gc_trigger: From an episode's number to whether to collect garbage after a video.
        overlay: Whether to add a strip with the step, return, costs, labels and verdict.
        keep: "all", or "violations" to drop the videos of satisfied episodes. Without a
            trigger, "violations" records every episode.

    Attributes:
        video_paths: The finished videos, oldest first.
    """

    video_folder = ""  # Unlike the rest of the task, this may change.
    _effect = Effect.BYSTANDER

    def __init__(
        self,
        env: Env,
        video_folder: StrPath,
        episode_trigger: Trigger | None = None,
        step_trigger: Trigger | None = None,
        video_length: int = 0,
        name_prefix: str = "rl-video",
        fps: float | None = None,
        disable_logger: bool = True,
        gc_trigger: Trigger | None = None,
        *,
        overlay: bool = False,
        keep: str = "all",
    ) -> None:
        # Gymnasium's own __init__ would copy the triggers and import moviepy.
        record_arguments(
            self,
            video_folder=video_folder,
            episode_trigger=episode_trigger,
            step_trigger=step_trigger,
            video_length=video_length,
            name_prefix=name_prefix,
            fps=fps,
            disable_logger=disable_logger,
            gc_trigger=gc_trigger,
            overlay=overlay,
            keep=keep,
        )
        gym.Wrapper.__init__(self, env)
        _require_images(env)
        self._keeps_all = one_of("keep", keep, ("all", "violations")) == "all"
        if episode_trigger is None and step_trigger is None:
            # Whoever asks for the violations may take an empty folder to mean that there were none.
            episode_trigger = capped_cubic_schedule if self._keeps_all else every_episode
        self.episode_trigger = _optional_function("episode_trigger", episode_trigger)
        self.step_trigger = _optional_function("step_trigger", step_trigger)
        self.gc_trigger = _optional_function("gc_trigger", gc_trigger)
        self.video_length: Any = whole_number("video_length", video_length, 0) or math.inf
        self.name_prefix = _text("name_prefix", name_prefix)
        fps = (self.metadata.get("render_fps") or 30) if fps is None else fps
        self.frames_per_sec: Any = real_number("fps", fps, 0.01)
        self.disable_logger = flag("disable_logger", disable_logger)
        self._overlay = flag("overlay", overlay)
        self._watcher = self._watch(env)
        if not (self._keeps_all or self._watcher.sees_verdicts):
            raise InvalidValueError(
                "keep='violations' needs verdicts. Put the recorder outside a constraint wrapper, "
                "ConstraintMonitor and RewardMonitor, as make_env does."
            )
        self.video_folder = _made_folder(video_folder)
        self.video_paths: list[Path] = []
        self.step_id = self.episode_id = -1
        self.recorded_frames = []  # Stays empty: frames go straight to the encoder.
        self.render_history = []
        self._recording: Recording | None = None
        # Clips that ended before the current episode, and go if it proves harmless.
        self._on_probation: list[Path] = []
        # The count of steps at the start of this episode, and of the last one that took any.
        self._steps_at_start = self._steps_at_last_start = 0

    @property
    def recording(self) -> bool:  # type: ignore[override]
        """Whether a video is being recorded."""
        return self._recording is not None and self._recording.is_open

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> ResetResult:
        """Reset the environment, and start a video if the episode trigger says so."""
        self._cut_episode_short()
        try:
            obs, info = self.env.reset(seed=seed, options=options)
            self._begin_episode(info)
        except BaseException:
            self._after_error()
            raise
        return obs, info

    def step(self, action: Action) -> StepResult:
        """Step the environment, and finish the video if the episode ends."""
        try:
            result = self.env.step(action)
            _, reward, terminated, truncated, info = result
            watcher, ended = self._watcher, terminated or truncated
            if watcher.was_reset_by_step(ended):
                self._after_autoreset(info)
                return result
            self.step_id += 1
            if not watcher.running:  # Some environments can be stepped past their end.
                return result
            watcher.advance(reward, ended, info)
            if fires(self.step_trigger, self.step_id):
                self._start(f"{self.name_prefix}-step-{self.step_id}", episode_goes_on=True)
            self._capture(info)
        except BaseException:
            self._after_error()
            raise
        return result

    def render(self) -> Any:
        """Render the environment. In a list mode, this includes the frames that were recorded."""
        frames: Any = self.env.render()
        history, self.render_history = self.render_history, []
        return history + frames if history else frames

    def close(self) -> None:
        """Finish the video, if there is one, and close the environment."""
        try:
            self._cut_episode_short()
            self._stop(episode_goes_on=False)
        finally:
            self.env.close()

    def start_recording(self, video_name: str) -> None:
        """Finish any current video, and start one with the next state."""
        self._start(_text("video_name", video_name), self._watcher.running)

    def stop_recording(self) -> None:
        """Finish the current video. Without one, as after an episode's end, it does nothing."""
        self._stop(self._watcher.running)

    def __getstate__(self) -> dict[str, object]:
        own = {"_recording": None, "_on_probation": [], "video_paths": list(self.video_paths)}
        return self.__dict__ | own

    def _watch(self, env: Env) -> Any:
        """Return what follows the episodes of `env`: a `Watcher`, or an object like one."""
        return Watcher(env)

    def _capture_frame(self) -> None:
        """Add a frame between two states. highway-env calls this method of Gymnasium's by name."""
        recording = self._recording
        if (
            recording is not None
            and recording.is_open
            and recording.notes
            and self._watcher.running
        ):
            recording.add(self._frame(), held(recording.notes[-1]))

    def _begin_episode(self, info: Info) -> None:
        self.episode_id += 1
        self.render_history = []
        self._watcher.begin(info)
        steps = self.step_id + 1
        if steps > self._steps_at_start:
            self._steps_at_last_start, self._steps_at_start = self._steps_at_start, steps
        if fires(self.episode_trigger, self.episode_id) or any(
            is_due(trigger, self._steps_at_last_start, steps)
            for trigger in (self.episode_trigger, self.step_trigger)
        ):
            self._start(f"{self.name_prefix}-episode-{self.episode_id}", episode_goes_on=False)
        self._capture(info)

    def _after_autoreset(self, info: Info) -> None:
        if self._watcher.running:
            if self.recording:
                raise VideoError(
                    "A wrapper reset the environment within the step that ended an episode, so "
                    "its last state cannot be recorded. Use gymnasium.wrappers.Autoreset, which "
                    "resets on the next step, or put RecordVideo inside that wrapper."
                )
            self._on_probation = []
        self._begin_episode(info)

    def _capture(self, info: Info) -> None:
        watcher, recording = self._watcher, self._recording
        if recording is not None and recording.is_open:
            recording.add(self._frame(), watcher.note(self.episode_id, info))
        if not watcher.running:
            self._end_episode()
        if recording is not None and recording.states > self.video_length:
            self._stop(watcher.running)

    def _frame(self) -> object:
        frame: object = self.env.render()
        if not (isinstance(frame, list) and str(self.render_mode).endswith("_list") and frame):
            return frame
        self.render_history += frame
        return frame[-1]

    def _cut_episode_short(self) -> None:
        if self._watcher.running:
            self._watcher.running = False
            self._end_episode()

    def _end_episode(self) -> None:
        harmless = not self._keeps_all and self._watcher.is_harmless()
        clips, self._on_probation = self._on_probation, []
        for path in clips if harmless else ():
            path.unlink(missing_ok=True)
            sidecar_path(path).unlink(missing_ok=True)
            self.video_paths = [kept for kept in self.video_paths if kept != path]
        if self._recording is not None and self._recording.notes:
            self._recording.wanted |= not harmless
            if self.video_length == math.inf:
                self._stop(episode_goes_on=False)

    def _after_error(self) -> None:
        """Save what there is. The state that raised went unseen, so nothing counts as harmless."""
        self._watcher.failed = True
        if self._recording is not None:
            self._recording.wanted = True
        self._stop(episode_goes_on=False)

    def _start(self, name: str, episode_goes_on: bool) -> None:
        self._stop(episode_goes_on)
        stem = Path(self.video_folder, name)
        self._recording = Recording(
            self, stem, self.frames_per_sec, self._watcher, self._overlay, self._keeps_all
        )

    def _stop(self, episode_goes_on: bool) -> None:
        recording = self._recording
        if recording is None or not recording.is_open:
            self._recording = None
            return
        path = recording.finish(keep=recording.wanted or episode_goes_on)
        self._recording = None
        if path is not None:
            self.video_paths.append(path)
            if not recording.wanted:
                self._on_probation.append(path)
            if not self.disable_logger:
                print(f"Wrote {path}", file=sys.stderr)
        if fires(self.gc_trigger, self.episode_id):
            gc.collect()


def _require_images(env: Env) -> None:
    if lacks_opengl(env):
        raise VideoError(f"To render a video, {NEEDS_OPENGL}.")
    if str(env.render_mode).removesuffix("_list") in ("None", "human", "ansi"):
        raise InvalidValueError(
            f"A video needs images, and the environment's render_mode is {env.render_mode!r}. "
            "Make it with render_mode='rgb_array'. The modes that it declares are "
            f"{list(env.metadata.get('render_modes', ()))}."
        )


def _optional_function(what: str, value: object) -> Trigger | None:
    return None if value is None else function(what, value)


def _text(what: str, value: object) -> str:
    if not isinstance(value, str):
        raise InvalidTypeError(f"{what} must be a str, not {value!r}.")
    return value


def _made_folder(folder: object) -> str:
    if not isinstance(folder, str | os.PathLike):
        raise InvalidTypeError(f"video_folder must be a path, not {folder!r}.")
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise VideoError(f"Cannot use {os.fspath(folder)!r} as video_folder: {error}") from error
    return os.path.abspath(folder)
