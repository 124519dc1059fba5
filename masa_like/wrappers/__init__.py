"""Gymnasium wrappers: the layers of the stack, and tools to put around it."""

from masa_like._gym import get_wrapped, is_wrapped
from masa_like.stack.base import ConstraintPersistentObsWrapper, ConstraintPersistentWrapper
from masa_like.stack.constraint import (
    BaseConstraintEnv,
    CumulativeCostEnv,
    JointConstraintEnv,
    LTLfEnv,
    LTLSafetyEnv,
    PCTLEnv,
    ProbabilisticSafetyEnv,
    ReachAvoidEnv,
)
from masa_like.stack.labelled import LabelledEnv
from masa_like.stack.monitors import ConstraintMonitor, RewardMonitor
from masa_like.stack.time_limit import TimeLimit
from masa_like.wrappers._inspect import describe, trace_step
from masa_like.wrappers.flat_info import FlatInfoWrapper
from masa_like.wrappers.lagrangian import LagrangianWrapper
from masa_like.wrappers.lists import DummyVecWrapper, VecEnvWrapperBase, VecNormWrapper, VecWrapper
from masa_like.wrappers.normalising import NormWrapper
from masa_like.wrappers.observations import FlattenDictObsWrapper, OneHotObsWrapper
from masa_like.wrappers.saute import SauteWrapper
from masa_like.wrappers.shaping import RewardShapingWrapper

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
