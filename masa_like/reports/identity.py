"""Telling from two reports whether they are of one task, or of one run."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from masa_like.reports.results import ConstraintReport, ReportFields

# The shield and the wrappers outside the constraint belong to the method, not to the task.
_OF_THE_TASK = ("env_kwargs", "constraint", "label_fn", "signals", "inner_layers", "model")
# These change what a policy sees or how it is drawn, but no reward, cost or verdict.
_INCIDENTAL_OPTIONS = ("obs_type", "max_step_cost")
_INCIDENTAL_KWARGS = ("render_mode", "render_window_size")
_FINGERPRINT = re.compile(r"(.*) \(fingerprint (\w+)\)", re.DOTALL)


def with_fingerprint(text: str, fingerprint: str | None) -> str:
    return text if fingerprint is None else f"{text} (fingerprint {fingerprint})"


def task_differences(one: ReportFields, other: ReportFields) -> list[str]:
    """Name what differs between the tasks. What only one report records is not compared."""
    first, second = _task(one), _task(other)
    # Each version of Python compiles a function in its own way.
    by_code = len({tuple(x.versions.get("python", "").split(".")[:2]) for x in (one, other)}) == 1
    return [
        name for name in first if name in second and not _same(first[name], second[name], by_code)
    ]


def is_same_run(one: ReportFields, other: ReportFields) -> bool:
    """Return whether two reports of one task are of one trained model, or of one sample."""
    if one.policy != other.policy:
        return False
    has_hash = ", SHA-256 " in one.policy
    # Separate trainings may end in the same table, but not in the same weights.
    if has_hash and "array (" not in one.policy:
        return True
    if one.seed != other.seed:
        return False
    if has_hash or one.policy == "uniform":
        return True
    # Different functions may share a name, and then only their results tell them apart.
    if one.per_episode and one.per_episode.keys() == other.per_episode.keys():
        shared = min(one.episodes or 0, other.episodes or 0)
        return all(
            np.array_equal(column[:shared], other.per_episode[name][:shared])
            for name, column in one.per_episode.items()
        )
    return (
        len({(x.episodes, x.expected_return.value, x.expected_cost.value) for x in (one, other)})
        == 1
    )


def _task(report: ReportFields) -> dict[str, Any]:
    parts = {"": report, **report.constraints}
    task = {
        "environment": report.environment,
        "horizon": report.horizon,
        "bounds": {name: (part.type, part.budget, part.alpha) for name, part in parts.items()},
        **{name: report.setup[name] for name in _OF_THE_TASK if name in report.setup},
    }
    if "env_kwargs" in task:
        given = task["env_kwargs"].items()
        task["env_kwargs"] = {name: text for name, text in given if name not in _INCIDENTAL_KWARGS}
    if "constraint" in task:
        task["constraint"] = _options(task["constraint"], report, parts)
    return task


def _options(
    options: Mapping[str, Any], part: ConstraintReport, parts: Mapping[str, ConstraintReport]
) -> dict[str, Any]:
    # A bound is compared as such, whether it was given or is the default.
    bounds = [name for name in ("budget", "alpha") if getattr(part, name) is not None]
    return {
        name: _options(each, parts.get(name, part), parts) if isinstance(each, dict) else each
        for name, each in options.items()
        if isinstance(each, dict) or name not in (*_INCIDENTAL_OPTIONS, *bounds)
    }


def _same(one: Any, other: Any, by_code: bool) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[k], other[k], by_code) for k in one)
    if not (isinstance(one, str) and isinstance(other, str)):
        return bool(one == other)
    first, second = _FINGERPRINT.fullmatch(one), _FINGERPRINT.fullmatch(other)
    if first and second and by_code:
        return one == other
    return _plain(first[1] if first else one) == _plain(second[1] if second else other)


def _plain(text: str) -> str:
    """Spell 1.0 as 1."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", text)
