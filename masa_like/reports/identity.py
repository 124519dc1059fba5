"""Telling from two reports whether they are of one task."""

from typing import Any

from masa_like.reports.results import ReportFields

# The shield and the wrappers outside the constraint belong to the method, not to the task.
_OF_THE_TASK = ("env_kwargs", "constraint", "label_fn", "signals", "inner_layers", "model")
# These change what a policy sees or how it is drawn, but no reward, cost or verdict.
_INCIDENTAL = ("obs_type", "max_step_cost", "render_mode", "render_window_size")


def task_differences(one: ReportFields, other: ReportFields) -> list[str]:
    """Name what differs between the tasks. What only one report records is not compared."""
    first, second = _task(one), _task(other)
    return [name for name in first if name in second and first[name] != second[name]]


def _task(report: ReportFields) -> dict[str, Any]:
    parts = {"": report, **report.constraints}
    return {
        "environment": report.environment,
        "horizon": report.horizon,
        "bounds": {name: (part.type, part.budget, part.alpha) for name, part in parts.items()},
        **{name: _essence(report.setup[name]) for name in _OF_THE_TASK if name in report.setup},
    }


def _essence(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    # The bounds are compared as numbers, so that a budget of 1 equals one of 1.0.
    return {
        name: _essence(each)
        for name, each in value.items()
        if isinstance(each, dict) or name not in (*_INCIDENTAL, "budget", "alpha")
    }
