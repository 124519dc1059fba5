"""Gymnasium wrappers: the layers of the stack, and tools to put around it."""

from typing import TYPE_CHECKING, Any

from masa_like._imports import load_reference as _load_reference
from masa_like.wrappers import _pipes  # noqa: F401
from masa_like.wrappers._constraint_env import BaseConstraintEnv, JointConstraintEnv
from masa_like.wrappers._constraint_kinds import (
    CumulativeCostEnv,
    LTLSafetyEnv,
    PCTLEnv,
    ProbabilisticSafetyEnv,
    ReachAvoidEnv,
)
from masa_like.wrappers._labelled import LabelledEnv
from masa_like.wrappers._monitors import ConstraintMonitor, RewardMonitor
from masa_like.wrappers._time_limit import TimeLimit
from masa_like.wrappers.base import (
    ConstraintPersistentObsWrapper,
    ConstraintPersistentWrapper,
    get_wrapped,
    is_wrapped,
)

# These load on first use, as every `make_env` imports this package.
_LAZY = {
    "DummyVecWrapper": "_list_vec",
    "FlattenDictObsWrapper": "_observations",
    "LagrangianWrapper": "_lagrangian",
    "NormWrapper": "_norm",
    "OneHotObsWrapper": "_observations",
    "RewardShapingWrapper": "_shaping",
    "SauteWrapper": "_saute",
    "VecEnvWrapperBase": "_list_vec",
    "VecNormWrapper": "_vec_norm",
    "VecWrapper": "_list_vec",
    "describe": "_describe",
    "trace_step": "_trace",
}

if TYPE_CHECKING:
    from masa_like.wrappers._describe import describe
    from masa_like.wrappers._lagrangian import LagrangianWrapper
    from masa_like.wrappers._list_vec import DummyVecWrapper, VecEnvWrapperBase, VecWrapper
    from masa_like.wrappers._norm import NormWrapper
    from masa_like.wrappers._observations import FlattenDictObsWrapper, OneHotObsWrapper
    from masa_like.wrappers._saute import SauteWrapper
    from masa_like.wrappers._shaping import RewardShapingWrapper
    from masa_like.wrappers._trace import trace_step
    from masa_like.wrappers._vec_norm import VecNormWrapper
else:

    def __getattr__(name: str) -> Any:
        if name in _LAZY:
            return _load_reference(f"{__name__}.{_LAZY[name]}:{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})


__all__ = [
    "BaseConstraintEnv",
    "ConstraintMonitor",
    "ConstraintPersistentObsWrapper",
    "ConstraintPersistentWrapper",
    "CumulativeCostEnv",
    "DummyVecWrapper",
    "FlattenDictObsWrapper",
    "JointConstraintEnv",
    "LTLSafetyEnv",
    "LabelledEnv",
    "LagrangianWrapper",
    "NormWrapper",
    "OneHotObsWrapper",
    "PCTLEnv",
    "ProbabilisticSafetyEnv",
    "ReachAvoidEnv",
    "RewardMonitor",
    "RewardShapingWrapper",
    "SauteWrapper",
    "TimeLimit",
    "VecEnvWrapperBase",
    "VecNormWrapper",
    "VecWrapper",
    "describe",
    "get_wrapped",
    "is_wrapped",
    "trace_step",
]
