"""`model_check` and `export_model`: questions about the model itself."""

from typing import Any

import numpy as np

from masa_like._arrays import Floats
from masa_like._files import StrPath
from masa_like.constraints.named import automata_of
from masa_like.evaluation._exact_policy import ExactPolicy
from masa_like.evaluation._finite_view import FiniteView
from masa_like.evaluation._policies import Uniform, read_policy
from masa_like.models import TabularMDP
from masa_like.solvers.export import write_model
from masa_like.solvers.matrix import transition_matrix
from masa_like.solvers.model_check import check_query
from masa_like.solvers.with_automata import with_automata
from masa_like.wrappers.base import Env


def model_check(env: Env, query: str, policy: Any = None) -> float:
    """Return the value of a PRISM query from the start distribution. The horizon plays no part.

    Args:
        env: A result of `make_env` whose environment has a finite model.
        query: `Pmin=? [...]` or `Pmax=? [...]`; or, with a policy, `P=? [...]`.
        policy: As for `verify`, but it cannot depend on the step.

    Examples:
        >>> from masa_like import make_env
        >>> env = make_env("bridge_crossing")
        >>> round(model_check(env, 'Pmax=? [ F<=22 "goal" ]'), 4)
        0.6756
    """
    view = FiniteView(env)
    model = view.task.model
    if policy is None:
        return check_query(model, query)
    view.require_unshielded()
    policy = read_policy(policy, env, None)
    if isinstance(policy, Uniform):
        return check_query(model, query, _uniform(model))
    shown = [at for at, a in automata_of(view.task.constraint).items() if a.obs_type != "none"]
    product, memories = with_automata(view.task, shown)
    exact = ExactPolicy(policy, view)

    # The policy is asked only about states that it reaches.
    probabilities, matrix = _uniform(product), transition_matrix(product)
    asked, frontier = product.terminal.copy(), np.flatnonzero(product.initial)
    while frontier.size:
        asked[frontier] = True
        memory_indices, states = np.divmod(frontier, model.n_states)
        probabilities[frontier] = rows = exact.rows(0, states, memories, memory_indices)
        at, actions = np.nonzero(rows)
        reached = np.unique(matrix[frontier[at] * model.n_actions + actions].indices)
        frontier = reached[~asked[reached]].astype(np.intp)
    exact.confirm()
    return check_query(product, query, probabilities)


def export_model(env: Env, path: StrPath) -> None:
    """Write the model of a result of `make_env`, with its labels, in a format that Storm reads."""
    write_model(FiniteView(env).task.model, path)


def _uniform(model: TabularMDP) -> Floats:
    return np.full((model.n_states, model.n_actions), 1 / model.n_actions)
