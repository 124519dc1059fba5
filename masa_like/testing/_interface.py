"""Checks of Gymnasium's conventions."""

import math
import warnings
from collections.abc import Sequence
from numbers import Real

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import check_env

from masa_like.testing._results import Flaw, Skip
from masa_like.testing._subject import Subject, require_same, summary
from masa_like.video.opengl import NEEDS_OPENGL, lacks_opengl

_FRAMES = 8


def spaces(subject: Subject) -> str:
    env = subject.make()
    for event in subject.run(env):
        call = "reset" if event.action is None else "step"
        if event.obs not in (space := subject.observation_space(env, event)):
            raise Flaw(f"{call} returned {event.obs!r}, outside {space}.")
        if not isinstance(event.reward, Real) or not math.isfinite(event.reward):
            raise Flaw(f"step returned the reward {event.reward!r}, not a finite number.")
        for ended in (event.terminated, event.truncated):
            if not isinstance(ended, bool | np.bool_):
                raise Flaw(f"terminated and truncated must be True or False, not {ended!r}.")
        if not isinstance(event.info, dict):
            raise Flaw(f"{call} returned the info {event.info!r}, not a dict.")
    return f"{subject.steps} steps stay within the spaces"


def seeding(subject: Subject) -> str:
    env = subject.make()
    first = subject.trace(env)
    fix = "Draw only from self.np_random, after super().reset(seed=seed). One seed"
    require_same(first, subject.trace(env), f"Two runs differ. {fix}, run twice")
    require_same(first, subject.trace(subject.make()), f"Two instances differ. {fix}, on each")
    return "one seed gives one run"


def gymnasium(subject: Subject) -> str:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They are advice, such as on unbounded spaces.
        check_env(subject.make().unwrapped, skip_render_check=True, skip_close_check=True)
    return "Gymnasium's check_env finds no fault"


def rendering(subject: Subject) -> str:
    env = subject.make()
    declared = getattr(env, "metadata", {}).get("render_modes", ())
    modes = [mode for mode in ("rgb_array", "ansi") if mode in declared]
    if subject.is_instance:
        modes = [mode for mode in modes if mode == env.render_mode]
    if not modes:
        raise Skip("it renders neither rgb_array nor ansi")
    if lacks_opengl(env):
        raise Skip(NEEDS_OPENGL)
    unwatched = subject.trace(env, _FRAMES)
    for mode in modes:
        try:
            watched = env if subject.is_instance else subject.rendering(mode)
            events, pictures = [], []
            for event in subject.run(watched, _FRAMES):
                events.append(summary(event))
                pictures.append(watched.render())
        except gym.error.DependencyNotInstalled as missing:
            raise Skip(str(missing)) from missing
        if mode == "rgb_array":
            _check_frames(pictures, watched.metadata.get("render_fps"))
        elif not all(isinstance(text, str) and text for text in pictures):
            raise Flaw("In ansi mode, render must return some text as a str.")
        require_same(unwatched, events, f"Rendering as {mode} changes the run")
    return " and ".join(modes)


def _check_frames(frames: Sequence[object], fps: object) -> None:
    earlier = None
    for frame in frames:
        if not isinstance(frame, np.ndarray):
            raise Flaw(f"In rgb_array mode, render returned {type(frame).__name__}, not an array.")
        if frame.dtype != np.uint8 or frame.shape[2:] != (3,) or not frame.size:
            raise Flaw(f"A frame is {frame.dtype} {frame.shape}, not uint8 (height, width, 3).")
        if earlier is not None and earlier.shape != frame.shape:
            raise Flaw(f"Frames change shape, from {earlier.shape} to {frame.shape}.")
        if earlier is not None and np.shares_memory(earlier, frame):
            raise Flaw("render reuses one buffer, so a video would repeat its last frame.")
        earlier = frame
    if not isinstance(fps, Real) or not float(fps) > 0:
        raise Flaw(f"metadata['render_fps'] must be a number above 0, not {fps!r}.")
