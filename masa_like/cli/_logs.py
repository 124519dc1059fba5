"""The commands `evaluate-log` and `monitor`."""

from typing import Annotated, Any

import typer

from masa_like._checks import keywords
from masa_like.cli._flags import TaskFlags, pairs, takes_task
from masa_like.cli._judge import Accept, Confidence, SaveTo, Strict, conclude
from masa_like.cli._output import AsJson
from masa_like.errors import InvalidTypeError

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

    rules = _rules(flags, columns)
    report = evaluate_traces(
        flags.name, **rules, confidence=confidence, strict=strict, accept=accept or ()
    )
    conclude(report, save, as_json)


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
