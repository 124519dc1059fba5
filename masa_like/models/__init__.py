"""Finite models of environments."""

from masa_like.models._mdp import TabularMDP

__all__ = ["TabularMDP"]
