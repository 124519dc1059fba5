"""Telling from two reports whether they are of one task, or of one run."""

import re
from ast import literal_eval
from collections.abc import Mapping

import numpy as np

from masa_like.reports.results import ReportFields
from masa_like.reports.text import redacted

# The shield and the wrappers outside the constraint belong to the method, not to the task.
_OF_THE_TASK = ("name", "env_kwargs", "constraint", "label_fn", "signals")
# These change what a policy sees or how it is drawn, but no reward, cost or verdict.
_INCIDENTAL: tuple[str, ...] = (
    "obs_type",
    "max_step_cost",
    "known_labels",
    "render_mode",
    "render_window_size",
)
# It marks a task that was loaded from an earlier release, whose own reports lack it.
_INCIDENTAL += ("rules_version",)
# What the reports of versions 1 and 2 left unsaid.
_EARLIER_DEFAULTS: dict[str, dict[str, object]] = {
    "ltl_safety": {"alpha": 0.0, "sticky_cost": False, "on_termination": "forgive"},
    "ltlf": {"alpha": 0.0},
    "reach_avoid": {"alpha": 0.0},
}
Code = Mapping[str, str | None]


def task_differences(
    one: ReportFields, other: ReportFields, but_bounds: bool = False
) -> tuple[list[str], list[str]]:
    """Name what differs between the tasks, and then what data cannot show to be the same."""
    (first, first_code), (second, second_code) = (_task(x, but_bounds) for x in (one, other))
    differing, unsure = [], []
    for key in [key for key in first if key in second]:
        if key in first_code or key in second_code:
            hashes = first_code.get(key), second_code.get(key)
            if first[key] != second[key] or hashes[0] is None or hashes[0] != hashes[1]:
                unsure.append(key)
        elif first[key] != second[key]:
            differing.append(key)
    if "environment" in differing and is_log(one) and is_log(other):
        differing.remove("environment")  # It is only the name of a file.
        unsure.append("log's environment")
    if "environment" in differing:
        return [key for key in differing if key != "name"], unsure
    return differing, unsure


def is_log(report: ReportFields) -> bool:
    return report.policy == "as recorded"


def is_same_run(one: ReportFields, other: ReportFields) -> bool:
    """Return whether two reports of one task are of one trained model, or of one sample."""
    digest = one.policy.partition(", SHA-256 ")[2]
    # Separate trainings may end in the same table, but not in the same weights.
    if digest and "array (" not in one.policy:
        return other.policy.endswith(digest)
    if (one.policy, one.seed) != (other.policy, other.seed):
        return False
    if digest or one.policy == "uniform":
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


def _task(report: ReportFields, but_bounds: bool) -> tuple[dict[str, object], Code]:
    """Return a report's task as data, and the hashes of the keywords that have code."""
    setup, parts = report.setup, {"": report, **report.constraints}
    data, code = (setup["task"], setup["code"]) if "code" in setup else _earlier_task(report)
    task = {
        "environment": report.environment,
        "horizon": report.horizon,
        "bounds": {
            name: part.type if but_bounds else (part.type, part.budget, part.alpha)
            for name, part in parts.items()
        },
        **{key: data.get(key) or None for key in _OF_THE_TASK},
    }
    options, bounds = task["constraint"], ("budget", "alpha") if but_bounds else ()
    if report.constraints and isinstance(options, dict) and "type" not in options:
        task["constraint"] = {name: _essential(each, *bounds) for name, each in options.items()}
    else:
        task["constraint"] = _essential(options, *bounds)
    # Earlier releases stored secrets.
    task["env_kwargs"] = _essential(redacted(task["env_kwargs"]))
    return task | ({"model": setup["model"]} if "model" in setup else {}), code


def _essential(options: object, *ignored: str) -> object:
    if not isinstance(options, dict):
        return options
    return {key: x for key, x in options.items() if key not in (*_INCIDENTAL, *ignored)} or None


def _earlier_task(report: ReportFields) -> tuple[dict[str, object], Code]:
    """Read the `setup` of versions 1 and 2, which has the repr of each value."""
    setup, code = report.setup, dict[str, str | None]()

    def values(key: str, texts: Mapping[str, str]) -> dict[str, object]:
        read: dict[str, object] = {}
        for name, text in texts.items():
            if text.startswith("cost_when="):
                name, _, text = text.partition("=")
            try:
                read[name] = literal_eval(re.sub(r"^LabelCost\((.*)\)$", r"[\1]", text))
            except (SyntaxError, ValueError):
                read[name] = text
                code[key] = "fingerprint" if "(fingerprint " in text else None
        return read

    def constraint(kind: str, texts: Mapping[str, str]) -> dict[str, object]:
        read = values("constraint", texts)
        # The navigation tasks' usual cost is now a function, which a task leaves unsaid.
        is_usual = read.get("cost_fn") in (["hazard"], ["out_of_bounds"])
        if is_usual and report.environment.startswith("point_"):
            del read["cost_fn"]
        return {"type": kind, **_EARLIER_DEFAULTS.get(kind, {}), **read}

    data: dict[str, object] = {
        key: values(key, setup.get(key, {})) for key in ("env_kwargs", "signals")
    }
    texts = setup.get("constraint", {})
    named = {
        name: constraint(x.type, texts.get(name, {})) for name, x in report.constraints.items()
    }
    data |= {"name": report.environment, "constraint": named or constraint(report.type, texts)}
    # Only a user's own function had a fingerprint, and version 1 names none.
    if "(fingerprint " in (setup.get("label_fn") or ""):
        data |= values("label_fn", {"label_fn": setup["label_fn"]})
    if setup.get("inner_layers"):
        code["name"] = None
    return data, code
