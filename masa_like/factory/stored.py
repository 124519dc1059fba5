"""The task of a stored report or run folder, with the meaning that it was made with."""

from collections.abc import Mapping

from masa_like.factory.task import Task
from masa_like.plugins.choice import with_defaults


def stored_task(data: Mapping[str, object]) -> Task:
    """Release 6d4a3d3 left out these defaults of its own. Later ones write every default out."""
    return with_defaults_of(Task.from_dict(data), obs_type="auto", on_termination="forgive")


def with_defaults_of(task: Task, **defaults: object) -> Task:
    """Return a task whose constraints have these options, where they were not given others."""
    constraints = with_defaults(task.constraints, **defaults)
    is_same = all(a is b for a, b in zip(constraints.parts, task.constraints.parts, strict=True))
    return task if is_same else task.replace(constraint=constraints.given)
