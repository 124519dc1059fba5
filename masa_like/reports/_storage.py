"""The stored forms of a report."""

import csv
import json
import math
from dataclasses import asdict, fields, replace
from typing import Any, get_args

import numpy as np

from masa_like._arrays import Array
from masa_like._checks import one_of
from masa_like._files import StrPath, atomic_path, read_versioned, versioned, write_versioned
from masa_like.errors import InvalidValueError
from masa_like.reports.results import (
    Chart,
    ConstraintReport,
    EpisodeTable,
    Estimate,
    Explanation,
    ReportFields,
    Verdict,
)
from masa_like.reports.text import in_spreadsheet

_KIND, _VERSION, _CSV_VERSION = "report", 3, 1
_TEXTS = ("warnings", "doubts", "accepted")
_Stored = dict[str, Any]
_ID = "episode"
_BY_LEVEL = ("cost_quantiles", "cost_cvar", "margin_quantiles")


def summary(report: ReportFields) -> dict[str, object]:
    content = asdict(replace(report, per_episode={}))
    del content["per_episode"]
    content["explanations"] = json.loads(json.dumps(content["explanations"]))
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


def _column(name: str, stored: list[float | str]) -> Array:
    column = np.array(stored)
    return np.array([*map(float, stored)]) if column.dtype.kind == "U" and name != _ID else column


def _from_version_1(stored: _Stored) -> None:
    for figures in (stored, *stored["constraints"].values()):
        figures |= {"margin_quantiles": {}, "more_episodes": None}
    stored |= {"deterministic": None, "strict": False, "until": None, "agent_returns": {}}
    stored["episodes_asked"] = None if stored["partial"] else stored["episodes"]


def read_json(path: StrPath) -> _Stored:
    with read_versioned(path, _KIND, _VERSION) as stored:
        if stored["version"] == 1:
            _from_version_1(stored)
        if stored["version"] < 3:  # Its doubts had no names, and are among its warnings.
            stored |= {"doubts": [], "accepted": [], "rules": {}, "explanations": []}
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
        read: _Stored = {
            "expected_return": _estimate(stored["expected_return"]),
            "constraints": named,
            "agent_returns": {k: _estimate(v) for k, v in stored["agent_returns"].items()},
            **{key: tuple(stored[key]) for key in _TEXTS},
            "rules": {str(name): str(text) for name, text in stored["rules"].items()},
            "explanations": tuple(map(_explanation, stored["explanations"])),
            "per_episode": EpisodeTable(columns),
        }
        return plain | _figures(stored) | read


def _figures(stored: _Stored) -> _Stored:
    risk = stored["violation_probability"]
    return {each.name: stored[each.name] for each in fields(ConstraintReport)} | {
        "verdict": one_of("verdict", stored["verdict"], get_args(Verdict)),
        "expected_cost": _estimate(stored["expected_cost"]),
        "violation_probability": None if risk is None else _estimate(risk),
        **{name: {float(k): float(v) for k, v in stored[name].items()} for name in _BY_LEVEL},
    }


def _explanation(stored: _Stored) -> Explanation:
    """Numbers go into a page unescaped, so each is checked to be one."""
    steps, (opens, closes) = tuple(map(int, stored["steps"])), map(int, stored["window"])
    step, started = int(stored["step"]), stored["started"] and int(stored["started"])
    if sorted(steps) != list(steps) or not {step, opens, closes, started or step} <= set(steps):
        raise ValueError("an explanation's steps do not fit together")

    def number(value: float | None) -> float | None:
        return float(value) if value is not None and math.isfinite(value) else None

    def chart(of: _Stored) -> Chart:
        lines = {
            name: tuple(number(x) for x, _ in zip(line, steps, strict=True))
            for name, line in of["lines"].items()
        }
        return Chart(lines, tuple(filter(math.isfinite, of["limits"])), bool(of["is_flag"]))

    return Explanation(
        episode=stored["episode"],
        constraint=stored["constraint"] and str(stored["constraint"]),
        rule=str(stored["rule"]),
        part=stored["part"] and str(stored["part"]),
        step=step,
        started=started,
        window=(opens, closes),
        reasons=tuple(map(str, stored["reasons"])),
        values={
            int(at): {name: number(x) for name, x in values.items()}
            for at, values in stored["values"].items()
        },
        steps=steps,
        charts=tuple(map(chart, stored["charts"])),
    )


def _estimate(stored: _Stored) -> Estimate:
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
        columns[_ID] = np.array([*map(in_spreadsheet, columns[_ID].tolist())])
    with atomic_path(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        # Users' text in headings is quoted and after a fixed word, so it is never a formula.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(columns)
        writer.writerows(zip(*(column.tolist() for column in columns.values()), strict=True))
