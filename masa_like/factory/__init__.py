"""`make_env` and `make_constraint`."""

from masa_like.factory._constraints import make_constraint
from masa_like.factory._make_env import make_env

__all__ = ["make_constraint", "make_env"]
