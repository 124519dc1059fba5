"""`model_check` and `export_model`: questions about the model itself."""

from dataclasses import replace

import numpy as np

from masa_like._arrays import Floats
from masa_like._files import StrPath
from masa_like._gym import Env
from masa_like.core.labeller import Labeller, Signals
from masa_like.envs import TabularEnv
from masa_like.evaluation._provenance import stack_of
from masa_like.evaluation._rehearsal import confirm
from masa_like.factory import Task
from masa_like.logic.parser import parse_pctl
from masa_like.logic.syntax import labels_of
from masa_like.models import TabularMDP
from masa_like.policies.base import Uniform
from masa_like.policies.forms import PolicyLike, read_policy
from masa_like.policies.view import Choices
from masa_like.solvers.export import write_model
from masa_like.solvers.matrix import transition_matrix
from masa_like.solvers.model_check import check_query
from masa_like.solvers.with_automata import with_automata
from masa_like.stack.constraint import CumulativeCostEnv
from masa_like.stack.labelled import LabelledEnv
from masa_like.stack.time_limit import TimeLimit

# A query has no horizon, so the real episodes that check a function go on for at least this long.
_STEPS_CHECKED = 1_000


def model_check(
    env: Env | Task | TabularMDP, query: str, policy: PolicyLike | None = None
) -> float:
    """Return the value of a PRISM query from the start distribution. The horizon plays no part.

    Args:
        env: A `Task`, or a result of `make_env`, whose environment has a finite model, or a
            `TabularMDP`.
        query: `Pmin=? [...]` or `Pmax=? [...]`; or, with a policy, `P=? [...]`.
        policy: As for `verify`, but it cannot depend on the step.

    Examples:
        >>> from masa_like import make_env
        >>> env = make_env("bridge_crossing")
        >>> round(model_check(env, 'Pmax=? [ F<=22 "goal" ]'), 4)
        0.6756
    """
    if isinstance(env, TabularMDP):
        if policy is None:
            return check_query(_with_comparisons(env, query, {}), query)
        env = _stack_on(env)
    stack = stack_of(env)
    view = stack.view
    model = _with_comparisons(view.task.model, query, stack.spec.labeller.signals)
    if policy is None:
        return check_query(model, query)
    stack.require_unshielded()
    actor = read_policy(policy, stack, None)
    if isinstance(actor, Uniform):
        return check_query(model, query, _uniform(model))
    product, memories = with_automata(replace(view.task, model=model), view.automata.positions)

    # The policy is asked only about states that it reaches.
    probabilities, matrix = _uniform(product), transition_matrix(product)
    asked, frontier = product.terminal.copy(), np.flatnonzero(product.initial)
    while frontier.size:
        asked[frontier] = True
        memory_indices, states = np.divmod(frontier, model.n_states)
        probabilities[frontier] = rows = actor.probabilities(
            Choices(view, 0, states, memories, memory_indices)
        )
        at, actions = np.nonzero(rows)
        reached = np.unique(matrix[frontier[at] * model.n_actions + actions].indices)
        frontier = reached[~asked[reached]].astype(np.intp)
    confirm(actor, stack, max(view.task.horizon, _STEPS_CHECKED))
    return check_query(product, query, probabilities)


def _with_comparisons(model: TabularMDP, query: str, signals: Signals) -> TabularMDP:
    """Add the query's comparisons and bool signals to the model's labels."""
    labeller = Labeller(model._labelling, signals)
    labeller.watch(x for x in labels_of(parse_pctl(query)) if x not in model.label_names)
    return labeller.label(model)


def export_model(env: Env | Task | TabularMDP, path: StrPath) -> None:
    """Write a model, or that of a result of `make_env`, in a format that Storm reads."""
    write_model(env if isinstance(env, TabularMDP) else stack_of(env).view.task.model, path)


def _stack_on(model: TabularMDP) -> Env:
    """Return a stack in which a policy can act on the model. Its constraint plays no part."""
    labelled = LabelledEnv(TimeLimit(TabularEnv(model), 1), model._labelling)
    return CumulativeCostEnv(labelled, lambda labels: 0.0, budget=0)


def _uniform(model: TabularMDP) -> Floats:
    return np.full((model.n_states, model.n_actions), 1 / model.n_actions)
