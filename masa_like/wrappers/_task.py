"""Reading the constraint, the horizon and the finite task off a stack."""

from itertools import takewhile
from typing import Any

import gymnasium as gym

from masa_like.constraints.named import parts_of
from masa_like.errors import USE_EVALUATE, InvalidTypeError, NoModelError
from masa_like.labels import LabelCost, as_cost
from masa_like.solvers.task import Task
from masa_like.wrappers._constraint_env import BaseConstraintEnv
from masa_like.wrappers._labelled import LabelledEnv
from masa_like.wrappers._model import labelled_model, require_neutral, tabulated
from masa_like.wrappers.base import Env, get_wrapped, layers


def constraint_layer(env: Any) -> BaseConstraintEnv:
    layer = get_wrapped(env, BaseConstraintEnv) if isinstance(env, gym.Env) else None
    if layer is None:
        raise InvalidTypeError(
            f"Expected a single environment with a constraint, as make_env returns, not {env!r}."
        )
    return layer


def outer_layers(env: Env) -> list[Env]:
    """Return the wrappers outside the constraint, outermost first."""
    inner = constraint_layer(env)
    return list(takewhile(lambda layer: layer is not inner, layers(env)))


def horizon_of(env: Env) -> int | None:
    """Return the shortest time limit among the layers, if there is one."""
    limits = [layer for layer in layers(env) if isinstance(layer, gym.wrappers.TimeLimit)]
    return min((limit._max_episode_steps for limit in limits), default=None)


def task_of(env: Env) -> Task:
    """Return the finite task of the layers up to and including the constraint.

    What `outer_layers(env)` do to observations, actions and rewards is the caller's to check.

    Raises:
        NoModelError: If no finite model is known to describe those layers.
    """
    from masa_like.logic import DFACostFn

    layer = constraint_layer(env)
    inner = layer.env
    while not isinstance(inner, LabelledEnv):
        require_neutral(inner)
        inner = inner.env  # type: ignore[attr-defined]
    model = labelled_model(inner)
    if layer._constraint.monitor.reads_info:
        raise NoModelError(
            f"The constraint reads `info`, which a finite model does not have. {USE_EVALUATE}"
        )
    for part in parts_of(layer._constraint):
        cost_fn = part.monitor.cost_fn
        if callable(cost_fn) and not isinstance(cost_fn, LabelCost | DFACostFn):
            tabulated("cost_fn", cost_fn, model._labelling.letters, as_cost)
    horizon = horizon_of(env)
    if horizon is None:
        raise NoModelError("The environment has no horizon. Put a TimeLimit innermost.")
    return Task(model, layer._constraint, horizon)
