"""Constraints on PettingZoo environments. They need the `multiagent` extra."""

from masa_like.multiagent.factory import make_marl_env

__all__ = ["make_marl_env"]
