"""The factory."""

from masa_like.factory import make_env, make_marl_env

__all__ = ["make_env", "make_marl_env"]
