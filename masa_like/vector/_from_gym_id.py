"""The entry point behind `gym.make_vec("masa_like/NAME-v0")`."""

from typing import Any

from masa_like._checks import merged
from masa_like._gym import VectorEnv
from masa_like.factory.gym_ids import with_render_mode
from masa_like.vector._make_vec_env import make_vec_env


def make_vec(
    name: str,
    render_mode: str | None = None,
    max_episode_steps: int | None = None,
    **keywords: Any,
) -> VectorEnv:
    if max_episode_steps is not None:
        keywords = merged({"horizon": max_episode_steps}, "max_episode_steps", keywords)
    return make_vec_env(name, **with_render_mode(render_mode, keywords))
