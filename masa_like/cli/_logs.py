"""The commands `evaluate-log` and `monitor`."""

import json
from typing import Annotated, Any

import typer

from masa_like._checks import keywords
from masa_like.cli._flags import TaskFlags, pairs, takes_task
from masa_like.cli._judge import Accept, Confidence, SaveTo, Strict, conclude
from masa_like.cli._output import AsJson, exit_code, plain, show
from masa_like.core.doubts import Scrutiny
from masa_like.errors import InvalidTypeError
from masa_like.reports.text import printable

Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="ROLE=NAME",
        help="The log's own name for episode, step, time, terminated, truncated, done, obs, "
        "next_obs, action or reward. An empty name says that it has none. Repeatable.",
    ),
]


@takes_task
def evaluate_log(
    flags: TaskFlags,
    columns: Columns = None,
    confidence: Confidence = 0.95,
    strict: Strict = True,
    accept: Accept = None,
    save: SaveTo = None,
    as_json: AsJson = False,
) -> None:
    """Judge recorded episodes, or one run. NAME is a CSV, TSV, JSON Lines, Parquet or NPZ file."""
    from masa_like.evaluation.traces import evaluate_traces
    from masa_like.reports.why import drawing

    rules = _rules(flags, columns)
    report = evaluate_traces(
        flags.name, **rules, confidence=confidence, strict=strict, accept=accept or ()
    )
    try:
        conclude(report, save, as_json)
    finally:  # It prints the report, and exits.
        if report.explanations and not as_json:
            show(f"\n{drawing(report.explanations[0])}")


@takes_task
def monitor(
    flags: TaskFlags,
    columns: Columns = None,
    strict: Strict = True,
    accept: Accept = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON for each incident.")] = False,
) -> None:
    """Judge a run as it arrives, and print each incident. NAME is CSV or JSON Lines, or -."""
    from masa_like.evaluation.incidents import LiveLog, LogRules

    rules, scrutiny = LogRules(**_rules(flags, columns)), Scrutiny.of(strict, accept or ())
    log, count = LiveLog(str(flags.name), rules), 0
    for incident in log.incidents():
        count += 1
        fields = {key: plain(x) for key, x in incident._asdict().items() if x is not None}
        if as_json:
            show(json.dumps(fields))
            continue
        del fields["constraint"], fields["values"]
        where = ", ".join(f"{key} {value}" for key, value in fields.items())
        what = ", ".join(f"{key} = {plain(value)}" for key, value in incident.values.items())
        show(printable(f"{where}: {incident.constraint} violated{': ' * bool(what)}{what}"))
    report = log.report(scrutiny)
    for warning in report.warnings:
        show(f"Warning: {warning}", err=True)
    verdict = "violated" if count else report.verdict
    show(f"{verdict} ({log.rows:,} rows, {count:,} incident{'s' * (count != 1)})", err=as_json)
    raise typer.Exit(exit_code(verdict))


def _rules(flags: TaskFlags, columns: list[str] | None) -> dict[str, Any]:
    from masa_like.evaluation.traces import evaluate_traces

    if flags.name is None:
        raise InvalidTypeError("Name the file of the log.")
    if flags.env_kwarg or flags.shield_kwarg:
        raise InvalidTypeError("--env-kwarg and --shield-kwarg would have no effect on a log.")
    # A config file may also say how to make the environment, which a log has no use for.
    taken = keywords(evaluate_traces)
    rules = {key: value for key, value in flags.rules().items() if key in taken}
    if rules["constraint"] is None:
        raise InvalidTypeError("Give the rule: --formula, or --budget with --cost-when.")
    named = pairs("--column", columns, lambda name: name or None)
    if ids := named.get("episode"):
        named["episode"] = str(ids).split(",")
    return rules | {"columns": named}
