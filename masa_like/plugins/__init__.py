"""The registry of environments and constraints, and the hooks that fill it."""

from masa_like.plugins._hooks import hookimpl
from masa_like.plugins.helpers import load_plugins, register_constraint, register_env

__all__ = ["hookimpl", "load_plugins", "register_constraint", "register_env"]
