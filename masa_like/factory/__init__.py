"""`make_env` and `make_constraint`."""

from masa_like.factory.arguments import make_env
from masa_like.factory.constraints import make_constraint

__all__ = ["make_constraint", "make_env"]
