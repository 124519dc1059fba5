"""Gymnasium wrappers: the layers of the stack, and tools to put around it."""

from typing import TYPE_CHECKING

from masa_like._gym import get_wrapped, is_wrapped
from masa_like._imports import lazy_names as _lazy_names
from masa_like.wrappers.base import ConstraintPersistentObsWrapper, ConstraintPersistentWrapper
from masa_like.wrappers.constraint import (
    BaseConstraintEnv,
    CumulativeCostEnv,
    JointConstraintEnv,
    LTLfEnv,
    LTLSafetyEnv,
    PCTLEnv,
    ProbabilisticSafetyEnv,
    ReachAvoidEnv,
)
from masa_like.wrappers.labelled import LabelledEnv
from masa_like.wrappers.monitors import ConstraintMonitor, RewardMonitor
from masa_like.wrappers.time_limit import TimeLimit

if TYPE_CHECKING:
    from masa_like.training.lagrangian import LagrangianWrapper
    from masa_like.training.normalising import NormWrapper
    from masa_like.training.saute import SauteWrapper
    from masa_like.training.shaping import RewardShapingWrapper
    from masa_like.vector.lists import (
        DummyVecWrapper,
        VecEnvWrapperBase,
        VecNormWrapper,
        VecWrapper,
    )
    from masa_like.wrappers._inspect import describe, trace_step
    from masa_like.wrappers.flat_info import FlatInfoWrapper
    from masa_like.wrappers.observations import FlattenDictObsWrapper, OneHotObsWrapper
else:
    # These load on first use, as every `make_env` imports this package.
    _LAZY = {
        "DummyVecWrapper": "vector.lists",
        "FlatInfoWrapper": "wrappers.flat_info",
        "FlattenDictObsWrapper": "wrappers.observations",
        "LagrangianWrapper": "training.lagrangian",
        "NormWrapper": "training.normalising",
        "OneHotObsWrapper": "wrappers.observations",
        "RewardShapingWrapper": "training.shaping",
        "SauteWrapper": "training.saute",
        "VecEnvWrapperBase": "vector.lists",
        "VecNormWrapper": "vector.lists",
        "VecWrapper": "vector.lists",
        "describe": "wrappers._inspect",
        "trace_step": "wrappers._inspect",
    }
    __getattr__ = _lazy_names(__name__, _LAZY)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})


__all__ = [
    "BaseConstraintEnv",
    "ConstraintMonitor",
    "ConstraintPersistentObsWrapper",
    "ConstraintPersistentWrapper",
    "CumulativeCostEnv",
    "DummyVecWrapper",
    "FlatInfoWrapper",
    "FlattenDictObsWrapper",
    "JointConstraintEnv",
    "LTLSafetyEnv",
    "LTLfEnv",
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
