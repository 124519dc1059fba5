"""Many copies of an environment, behind Gymnasium's `VectorEnv`."""

from masa_like.vector._episodes import finished_episodes
from masa_like.vector._make_vec_env import make_vec_env

__all__ = ["finished_episodes", "make_vec_env"]
