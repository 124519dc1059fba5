"""The wrapper of the `cmdp` constraint."""

from masa_like.wrappers import CumulativeCostEnv

__all__ = ["CumulativeCostEnv"]
