"""The factory."""

from masa_like.factory import make_env

__all__ = ["make_env"]
