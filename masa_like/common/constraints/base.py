"""The base of the constraint wrappers."""

from masa_like.wrappers import BaseConstraintEnv

__all__ = ["BaseConstraintEnv"]
