"""The stored forms of a report."""

import csv
import math
import re
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any, get_args

import numpy as np

from masa_like._arrays import Array
from masa_like._checks import one_of
from masa_like._files import StrPath, atomic_path, read_versioned, versioned, write_versioned
from masa_like.errors import InvalidValueError
from masa_like.reports._display import printable
from masa_like.reports.results import (
    ConstraintReport,
    EpisodeTable,
    Estimate,
    ReportFields,
    Verdict,
)

_KIND, _VERSION, _CSV_VERSION = "report", 3, 1
_TEXTS = ("warnings", "doubts", "accepted")
_ID = "episode"
_BY_LEVEL = ("cost_quantiles", "cost_cvar", "margin_quantiles")


def summary(report: ReportFields) -> dict[str, object]:
    content = asdict(replace(report, per_episode={}))
    del content["per_episode"]
    for figures in (content, *content["constraints"].values()):
        for name in _BY_LEVEL:
            figures[name] = {str(level): _for_json(x) for level, x in figures[name].items()}
    return versioned(_KIND, _VERSION, content | {key: list(content[key]) for key in _TEXTS})


def write_json(report: ReportFields, path: StrPath) -> None:
    columns = {
        name: column.tolist()
        if name == _ID or np.isfinite(column).all()
        else [*map(_for_json, column.tolist())]
        for name, column in report.per_episode.items()
    }
    write_versioned(path, _KIND, _VERSION, summary(report) | {"per_episode": columns})


def _for_json(number: float) -> float | str:
    """JSON has no infinity, which a margin can be."""
    return number if math.isfinite(number) else str(number)


def _column(name: str, stored: list[Any]) -> Array:
    column = np.array(stored)
    return np.array([*map(float, stored)]) if column.dtype.kind == "U" and name != _ID else column


def _from_version_1(stored: dict[str, Any]) -> None:
    for figures in (stored, *stored["constraints"].values()):
        figures |= {"margin_quantiles": {}, "more_episodes": None}
    stored |= {"deterministic": None, "strict": False, "until": None, "agent_returns": {}}
    stored["episodes_asked"] = None if stored["partial"] else stored["episodes"]


def read_json(path: StrPath) -> dict[str, Any]:
    with read_versioned(path, _KIND, _VERSION) as stored:
        if stored["version"] == 1:
            _from_version_1(stored)
        if stored["version"] < 3:  # Its doubts had no names, and are among its warnings.
            stored |= {"doubts": [], "accepted": []}
        # What `to_dict` gives is a report too, without its sample.
        columns = {
            name: _column(name, each) for name, each in stored.get("per_episode", {}).items()
        }
        if any(column.shape != (stored["episodes"],) for column in columns.values()):
            raise ValueError("a column does not have one entry per episode")
        named = {
            name: ConstraintReport(**_figures(each)) for name, each in stored["constraints"].items()
        }
        plain = {each.name: stored[each.name] for each in fields(ReportFields)[:-1]}
        read: dict[str, Any] = {
            "expected_return": _estimate(stored["expected_return"]),
            "constraints": named,
            "agent_returns": {k: _estimate(v) for k, v in stored["agent_returns"].items()},
            **{key: tuple(stored[key]) for key in _TEXTS},
            "per_episode": EpisodeTable(columns),
        }
        return plain | _figures(stored) | read


def _figures(stored: Mapping[str, Any]) -> dict[str, Any]:
    risk = stored["violation_probability"]
    return {each.name: stored[each.name] for each in fields(ConstraintReport)} | {
        "verdict": one_of("verdict", stored["verdict"], get_args(Verdict)),
        "expected_cost": _estimate(stored["expected_cost"]),
        "violation_probability": None if risk is None else _estimate(risk),
        **{name: {float(k): float(v) for k, v in stored[name].items()} for name in _BY_LEVEL},
    }


def _estimate(stored: Mapping[str, Any]) -> Estimate:
    value, low, high = (float(stored[name]) for name in ("value", "low", "high"))
    return Estimate(value, low, high, bool(stored["approximate"]))


def write_csv(report: ReportFields, path: StrPath) -> None:
    if not report.per_episode or report.episodes is None:
        raise InvalidValueError("This report has no episodes to put in a CSV. Save it as JSON.")
    columns = {
        _ID: np.arange(report.episodes),
        **report.per_episode,
        "format_version": np.full(report.episodes, _CSV_VERSION),
    }
    if columns[_ID].dtype.kind == "U":
        # A spreadsheet would run an id that starts like a formula.
        ids = map(printable, columns[_ID].tolist())
        columns[_ID] = np.array([re.sub(r"^(?=\s*[=+\-@])", "'", each) for each in ids])
    with atomic_path(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        # Users' text in headings is quoted and after a fixed word, so it is never a formula.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(columns)
        writer.writerows(zip(*(column.tolist() for column in columns.values()), strict=True))
