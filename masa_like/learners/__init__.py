"""Learners that keep to a bound, and `Run`, which gives any learner a run folder.

The five learners are Stable-Baselines3 algorithms, and need the `sb3` extra.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from masa_like._imports import require
from masa_like.learners.run import Run

if TYPE_CHECKING:
    from masa_like.learners._ppo import FOCOPS, PPOLagrangian
    from masa_like.learners._sac import SACLagrangian
    from masa_like.learners._trpo import CPO, TRPOLagrangian

__all__ = ["CPO", "FOCOPS", "PPOLagrangian", "Run", "SACLagrangian", "TRPOLagrangian"]

_HOMES = {
    "CPO": "_trpo",
    "FOCOPS": "_ppo",
    "PPOLagrangian": "_ppo",
    "SACLagrangian": "_sac",
    "TRPOLagrangian": "_trpo",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require("sb3_contrib" if _HOMES[name] == "_trpo" else "stable_baselines3", "sb3")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
