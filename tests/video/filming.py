"""An environment whose frames say which state they show, and a way to read them back."""

import gymnasium as gym
import imageio_ffmpeg
import numpy as np

from masa_like import make_env

BITS, CELL = 8, 8


class Painted(gym.Env):
    """Draws its episode and step as two rows of bits, in one buffer. Action 1 is "bad"."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(self, render_mode=None, paint=None):
        self.observation_space = gym.spaces.Discrete(2)
        self.action_space = gym.spaces.Discrete(2)
        self.render_mode, self.paint = render_mode, paint
        self.episode = -1
        self.buffer = np.zeros((2 * CELL, BITS * CELL, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.t = self.episode + 1, 0
        return 0, {}

    def step(self, action):
        if action == "crash":
            raise ZeroDivisionError
        self.t += 1
        return int(action), 1.0, False, False, {}

    def render(self):
        if self.paint is not None:
            return self.paint(self.t)
        bits = np.array([[self.episode], [self.t]]) >> np.arange(BITS) & 1
        self.buffer[:] = np.kron(255 * bits, np.ones((CELL, CELL), int))[:, :, None]
        return self.buffer


def label_fn(obs):
    return {"bad"} if obs else set()


def cost_fn(labels):
    return float("bad" in labels)


def always(number):
    return True


def never(number):
    return False


def filmed(folder, horizon=4, *, budget=0.0, paint=None, wrappers=(), constraint=None, **video):
    """Return a stack on `Painted` that records every episode, unless given a trigger."""
    if "step_trigger" not in video:
        video.setdefault("episode_trigger", always)
    return make_env(
        Painted,
        constraint or "cmdp",
        horizon,
        label_fn=label_fn,
        env_kwargs={"paint": paint},
        wrappers=wrappers,
        record_video=True,
        video_folder=folder,
        video_kwargs=video,
        **({} if constraint else {"cost_fn": cost_fn, "budget": budget}),
    )


def decode(path):
    """Return the frames of a video, and what ffmpeg says of it."""
    reader = imageio_ffmpeg.read_frames(str(path), output_params=["-fps_mode", "passthrough"])
    about = next(reader)
    width, height = about["size"]
    return [np.frombuffer(raw, np.uint8).reshape(height, width, 3) for raw in reader], about


def shown(path):
    """Return the episode and the step that each frame of a video of `Painted` shows."""
    middles = (frame[CELL // 2 :: CELL, CELL // 2 :: CELL, 0] for frame in decode(path)[0])
    return [tuple(((bits > 127) @ (1 << np.arange(BITS))).tolist()) for bits in middles]


def states(episode, steps):
    return [(episode, t) for t in range(steps + 1)]


def names(folder):
    return sorted(path.name for path in folder.iterdir())
