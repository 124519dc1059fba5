"""The labelling wrapper."""

from masa_like.wrappers import LabelledEnv

__all__ = ["LabelledEnv"]
