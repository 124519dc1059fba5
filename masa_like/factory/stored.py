"""The task of a stored report or run folder, with the meaning that it was made with."""

from collections.abc import Mapping
from typing import Any

from masa_like.factory.task import Task
from masa_like.plugins.choice import is_constraint_data, with_defaults

_WRITTEN = {
    "ltl_safety": {"alpha", "obs_type", "on_termination", "sticky_cost"},
    "ltlf": {"alpha", "obs_type"},
}


def stored_task(data: Mapping[str, Any]) -> Task:
    """The first release left out its defaults. Later ones write each constraint out in full."""
    choice: Any = data.get("constraint")
    is_named = isinstance(choice, Mapping) and not is_constraint_data(choice)
    parts = list(choice.values()) if is_named else [choice]
    if all(is_constraint_data(x) and x.keys() >= _WRITTEN.get(x["type"], set()) for x in parts):
        return Task.from_dict(data)
    old = {"rules_version": 1}
    if is_named:
        data = {**data, "constraint": {name: {**x, **old} for name, x in choice.items()}}
    elif is_constraint_data(choice):
        data = {**data, "constraint": {**choice, **old}}
    elif {"formula", "cost_when", "constraint_kwargs"} & data.keys():
        data = {**data, **old}
    return with_defaults_of(Task.from_dict(data), obs_type="auto", on_termination="forgive")


def with_defaults_of(task: Task, **defaults: object) -> Task:
    """Return a task whose constraints have these options, where they were not given others."""
    constraints = with_defaults(task.constraints, **defaults)
    is_same = all(a is b for a, b in zip(constraints.parts, task.constraints.parts, strict=True))
    return task if is_same else task.replace(constraint=constraints.given)
