"""Gymnasium wrappers: the layers of the stack, and tools to put around it."""

from masa_like.wrappers._base import (
    ConstraintPersistentObsWrapper,
    ConstraintPersistentWrapper,
    get_wrapped,
    is_wrapped,
)
from masa_like.wrappers._constraint_env import BaseConstraintEnv, JointConstraintEnv
from masa_like.wrappers._constraint_kinds import (
    CumulativeCostEnv,
    PCTLEnv,
    ProbabilisticSafetyEnv,
    ReachAvoidEnv,
)
from masa_like.wrappers._labelled import LabelledEnv
from masa_like.wrappers._monitors import ConstraintMonitor, RewardMonitor
from masa_like.wrappers._time_limit import TimeLimit

__all__ = [
    "BaseConstraintEnv",
    "ConstraintMonitor",
    "ConstraintPersistentObsWrapper",
    "ConstraintPersistentWrapper",
    "CumulativeCostEnv",
    "JointConstraintEnv",
    "LabelledEnv",
    "PCTLEnv",
    "ProbabilisticSafetyEnv",
    "ReachAvoidEnv",
    "RewardMonitor",
    "TimeLimit",
    "get_wrapped",
    "is_wrapped",
]
