"""The built-in environments, and the class for environments of your own finite model."""

from masa_like.envs._tabular_env import TabularEnv

__all__ = ["TabularEnv"]
