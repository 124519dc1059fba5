"""Checks of labels, costs and the whole stack."""

import pickle
from copy import deepcopy
from typing import Any

from masa_like._gym import Env
from masa_like.constraints.by_agent import ByAgent
from masa_like.constraints.spelling import check_cost_fn, check_labels
from masa_like.labels import CostFn, LabelCost, Labels, as_cost
from masa_like.plugins.choice import choose_constraint
from masa_like.testing._results import Flaw, Skip
from masa_like.testing._subject import SHORT_RUN, Subject, require_same


def labels(subject: Subject) -> str:
    env = _labelled(subject)
    seen, complete = subject.label_sets(env)
    found = frozenset[str]().union(*seen)
    declared = getattr(env.label_fn, "names", None)
    if isinstance(declared, frozenset) and (undeclared := found - declared):
        raise Flaw(f"label_fn gave {sorted(undeclared)}, which label_fn.names does not list.")
    runs = [[event.labels for event in subject.run(env, SHORT_RUN)] for _ in range(2)]
    if runs[0] != runs[1]:
        raise Flaw("Two runs with one seed gave different labels.")
    where = "in every state" if complete else f"over {subject.steps} steps"
    return f"{', '.join(sorted(found)) or 'none'}, {where}"


def costs(subject: Subject) -> str:
    cost_fn = subject.cost_fn()
    if cost_fn is None:
        raise Skip("it has no cost_fn")
    if subject.label_fn(subject.make()) is None:
        raise Flaw("It has a cost_fn, but no labels to charge. Give it a label_fn.")
    env = _labelled(subject)
    seen, complete = subject.label_sets(env)
    declared = getattr(env.label_fn, "names", None)
    if not isinstance(cost_fn, ByAgent):
        return _charges(cost_fn, seen, complete, declared)
    return "; ".join(f"{a}: {_charges(f, seen, complete, declared)}" for a, f in cost_fn.items())


def _charges(cost_fn: CostFn, seen: set[Labels], complete: bool, declared: Labels | None) -> str:
    if isinstance(declared, frozenset) or complete:
        known = frozenset[str]().union(*seen, declared or ())
        check_labels(cost_fn.labels if isinstance(cost_fn, LabelCost) else (), known)
        check_cost_fn(cost_fn, known)
        seen = seen if complete else seen | {frozenset({name}) for name in known}
    charged = 0
    for letter in sorted(seen, key=sorted):
        what = f"The cost of {sorted(letter)}"
        first, *again = (as_cost(cost_fn(letter), what) for _ in range(5))
        if any(cost != first for cost in again):
            raise Flaw(f"{what} changes from call to call. It must depend on the labels alone.")
        charged += first > 0
    if complete and not charged and not isinstance(cost_fn, LabelCost):
        raise Flaw("cost_fn is 0 in every state, so no episode could be found unsafe.")
    return f"{charged} of {len(seen)} sets of labels have a cost"


def constraint(subject: Subject) -> str:
    env = _stack(subject)
    if env is None:
        raise Skip("it has no usual constraint and no cost_fn")
    verdicts = subject.verdicts(env)
    return f"{sum(verdicts):.0f} of {len(verdicts)} random episodes are satisfied"


def pickling(subject: Subject) -> str:
    stack = _stack(subject)
    env = stack or subject.make()
    expected = subject.trace(env, SHORT_RUN)
    try:
        copies = {"A pickled copy": pickle.loads(pickle.dumps(env)), "A deep copy": deepcopy(env)}
    except (pickle.PickleError, AttributeError, TypeError) as error:
        raise Flaw(
            f"It cannot be copied: {error}. Define classes and functions at the top of a module, "
            "and keep no lambdas, locks or open files."
        ) from error
    for what, copy in copies.items():
        subject.cleanup.callback(copy.close)
        require_same(expected, subject.trace(copy, SHORT_RUN), f"{what} runs differently")
    return f"copies of the {'stack' if stack else 'environment'} run alike"


def _labelled(subject: Subject) -> Any:
    env = subject.make()
    label_fn = subject.label_fn(env)
    if label_fn is None:
        raise Skip("it has no labels")
    return subject.labelled(env, label_fn)


def _stack(subject: Subject) -> Env | None:
    """Return the stack with the usual constraint, or else with a budget on the cost."""
    entry = subject.entry
    if entry.constraint is not None:
        return subject.stack(choose_constraint(None, {}, entry, ()))
    if entry.cost_fn is not None:
        return subject.stack(choose_constraint("cmdp", {"budget": 0.0}, entry, ()))
    return None
