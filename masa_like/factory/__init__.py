"""`Task`, and the functions that make its environments."""

from masa_like.factory.makers import make_env, make_marl_env, make_vec_env
from masa_like.factory.task import Task

__all__ = ["Task", "make_env", "make_marl_env", "make_vec_env"]
