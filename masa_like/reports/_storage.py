"""The stored forms of a report."""

import csv
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any, get_args

import numpy as np

from masa_like._checks import one_of
from masa_like._files import StrPath, atomic_path, read_versioned, versioned, write_versioned
from masa_like.errors import InvalidValueError
from masa_like.reports.results import (
    ConstraintReport,
    EpisodeTable,
    Estimate,
    ReportFields,
    Verdict,
)

_KIND, _VERSION = "report", 1


def summary(report: ReportFields) -> dict[str, Any]:
    content = asdict(replace(report, per_episode={}))
    del content["per_episode"]
    for figures in (content, *content["constraints"].values()):
        for name in ("cost_quantiles", "cost_cvar"):
            figures[name] = {str(level): cost for level, cost in figures[name].items()}
    return versioned(_KIND, _VERSION, content | {"warnings": list(report.warnings)})


def write_json(report: ReportFields, path: StrPath) -> None:
    columns = {name: column.tolist() for name, column in report.per_episode.items()}
    write_versioned(path, _KIND, _VERSION, summary(report) | {"per_episode": columns})


def read_json(path: StrPath) -> dict[str, Any]:
    with read_versioned(path, _KIND, _VERSION) as stored:
        # What `to_dict` gives is a report too, without its sample.
        columns = {name: np.array(each) for name, each in stored.get("per_episode", {}).items()}
        if any(column.shape != (stored["episodes"],) for column in columns.values()):
            raise ValueError("a column does not have one entry per episode")
        named = {
            name: ConstraintReport(**_figures(each)) for name, each in stored["constraints"].items()
        }
        plain = {each.name: stored[each.name] for each in fields(ReportFields)[:-1]}
        read: dict[str, Any] = {
            "expected_return": _estimate(stored["expected_return"]),
            "constraints": named,
            "warnings": tuple(stored["warnings"]),
            "per_episode": EpisodeTable(columns),
        }
        return plain | _figures(stored) | read


def _figures(stored: Mapping[str, Any]) -> dict[str, Any]:
    risk = stored["violation_probability"]
    return {each.name: stored[each.name] for each in fields(ConstraintReport)} | {
        "verdict": one_of("verdict", stored["verdict"], get_args(Verdict)),
        "expected_cost": _estimate(stored["expected_cost"]),
        "violation_probability": None if risk is None else _estimate(risk),
        "cost_quantiles": {float(k): float(v) for k, v in stored["cost_quantiles"].items()},
        "cost_cvar": {float(k): float(v) for k, v in stored["cost_cvar"].items()},
    }


def _estimate(stored: Mapping[str, Any]) -> Estimate:
    value, low, high = (float(stored[name]) for name in ("value", "low", "high"))
    return Estimate(value, low, high, bool(stored["approximate"]))


def write_csv(report: ReportFields, path: StrPath) -> None:
    if not report.per_episode or report.episodes is None:
        raise InvalidValueError("This report has no episodes to put in a CSV. Save it as JSON.")
    columns = {
        "episode": np.arange(report.episodes),
        **report.per_episode,
        "format_version": np.full(report.episodes, _VERSION),
    }
    with atomic_path(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        # Users' text is only in headings, quoted and after a fixed word, so it is never a formula.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(columns)
        writer.writerows(zip(*(column.tolist() for column in columns.values()), strict=True))
