"""From what a user passes as a policy to a `Policy`."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from masa_like._checks import one_of
from masa_like.errors import InvalidTypeError
from masa_like.policies.base import Policy, Stage, Table, Uniform
from masa_like.policies.functions import Function, Predictor
from masa_like.policies.planned import Planned, PlannedPolicy

PolicyLike = str | Callable[..., Any] | Predictor | PlannedPolicy | NDArray[Any] | Sequence[Any]
"""What `evaluate` and `verify` take."""


def read_policy(policy: PolicyLike, stage: Stage, horizon: int | None) -> Policy:
    if isinstance(policy, str):
        one_of("policy", policy, ["uniform"])
        return Uniform(stage)
    if isinstance(policy, PlannedPolicy):
        return Planned(policy, stage, horizon)
    if isinstance(policy, np.ndarray | list | tuple):
        return Table(policy, stage, horizon)
    if (callable(policy) or hasattr(policy, "predict")) and not inspect.isclass(policy):
        is_predict = getattr(policy, "__name__", "") == "predict"
        source: Any = getattr(policy, "__self__", policy) if is_predict else policy
        return Function(source, stage)
    raise InvalidTypeError(
        "A policy is 'uniform', a function of the observation, an object with predict, an array, "
        f"or solve(env).policy; not {type(policy).__name__}."
    )
