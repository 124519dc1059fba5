"""`solve` and `least_risk`: the best that any policy can do."""

from dataclasses import dataclass
from typing import Literal, overload

import numpy as np

from masa_like._arrays import Floats
from masa_like._checks import flag
from masa_like._gym import Env
from masa_like.evaluation._provenance import stack_of
from masa_like.factory import Task
from masa_like.policies.planned import PlannedPolicy
from masa_like.solvers.optimum import constrained_optimum
from masa_like.solvers.product import Product


@dataclass(frozen=True)
class Solution:
    """The result of `solve`.

    Attributes:
        value: The best expected return of any policy that meets the bound.
        policy: A policy that achieves it.
    """

    value: float
    policy: PlannedPolicy


def solve(env: Env | Task) -> Solution:
    """Find the best expected return within the horizon among policies that meet the bound.

    With several constraints, every bound is met. A shield plays no part.

    Raises:
        InfeasibleError: If no policy meets the bound. It states the least achievable.
        NoModelError: If no finite model describes `env`.

    Examples:
        >>> from masa_like import make_env
        >>> round(solve(make_env("media_streaming", "cmdp", budget=1)).value, 2)
        -17.89
    """
    view = stack_of(env).view
    optimum = constrained_optimum(view.task)
    return Solution(optimum.value, PlannedPolicy(optimum, view))


@overload
def least_risk(env: Env | Task, *, per_state: Literal[False] = False) -> float: ...
@overload
def least_risk(env: Env | Task, *, per_state: Literal[True]) -> Floats: ...
def least_risk(env: Env | Task, *, per_state: bool = False) -> float | Floats:
    """Return the smallest chance, under any policy, that an episode ends unsatisfied.

    Args:
        env: A `Task`, or a result of `make_env`, whose environment has a finite model.
        per_state: Return an array instead, with the figure of an episode that starts in each state.

    Raises:
        NoModelError: If no finite model describes `env`.
    """
    task = stack_of(env).view.task
    product = Product(task)
    risks = np.minimum(product.least(product.objective(any_failure=1.0)), 1.0)
    if flag("per_state", per_state):
        return risks[: task.model._n_observations]
    return min(float(task.model.initial @ risks), 1.0)
