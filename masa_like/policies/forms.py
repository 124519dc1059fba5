"""From what a user passes as a policy to a `Policy`."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from masa_like._arrays import Array
from masa_like._checks import flag, one_of
from masa_like._gym import Action
from masa_like._imports import load_reference
from masa_like.core.vectorized import Vectorized
from masa_like.errors import InvalidTypeError
from masa_like.policies.base import ArrayPolicy, Policy, Spaces, Stage, Uniform
from masa_like.policies.functions import Function, Predictor
from masa_like.policies.in_batches import InBatches
from masa_like.policies.networks import Network, is_network
from masa_like.policies.planned import ArrayWithAutomata, Planned, PlannedPolicy

PolicyLike = str | Callable[..., Action] | Predictor | PlannedPolicy | Array | Sequence[Action]
"""What `evaluate` and `verify` take."""


def read_policy(
    policy: PolicyLike, stage: Stage, horizon: int | None, deterministic: bool | None = None
) -> Policy:
    """Return the policy that acts in a stack."""
    policy = _loaded(policy)
    if isinstance(policy, PlannedPolicy):
        return Planned(policy, stage, horizon)
    if (joined := ArrayWithAutomata.of(policy, stage, horizon)) is not None:
        return joined
    return policy_for(policy, Spaces.of(stage), horizon, deterministic)


def policy_for(
    policy: PolicyLike, where: Spaces, horizon: int | None, deterministic: bool | None = None
) -> Policy:
    """Return a policy that needs no stack, which is any but that of `solve`."""
    if isinstance(policy := _loaded(policy), str):
        one_of("policy", policy, ["uniform"])
        return Uniform(where)
    if isinstance(policy, np.ndarray | list | tuple):
        return ArrayPolicy(policy, where, horizon)
    if (callable(policy) or hasattr(policy, "predict")) and not inspect.isclass(policy):
        is_marked = isinstance(policy, Vectorized)
        source, bound = _behind(policy.__wrapped__ if is_marked else policy)
        if deterministic is None:  # A model from a run folder knows how it was judged.
            deterministic = getattr(source, "judged_deterministically", True)
        kind = Network if is_network(source) else InBatches if is_marked else Function
        return kind(source, where, flag("deterministic", deterministic), bound)
    raise InvalidTypeError(
        "A policy is 'uniform', a function of the observation, an object with predict, an array, "
        f"or solve(env).policy; not {type(policy).__name__}."
    )


def _behind(policy: Any) -> tuple[Any, dict[str, object]]:
    """Return the model behind `model.predict` or a partial of it, and the partial's keywords."""
    is_partial = isinstance(policy, partial) and not policy.args
    method, bound = (policy.func, policy.keywords) if is_partial else (policy, {})
    if getattr(method, "__name__", "") == "predict" and hasattr(method, "__self__"):
        return method.__self__, bound
    return policy, {}


def _loaded(policy: PolicyLike) -> Any:
    return load_reference(policy) if isinstance(policy, str) and ":" in policy else policy
