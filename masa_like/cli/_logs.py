"""The command `evaluate-log`."""

from masa_like._checks import keywords
from masa_like.cli._flags import TaskFlags, takes_task
from masa_like.cli._judge import Accept, Confidence, SaveTo, Strict, conclude
from masa_like.cli._output import AsJson
from masa_like.errors import InvalidTypeError


@takes_task
def evaluate_log(
    flags: TaskFlags,
    confidence: Confidence = 0.95,
    strict: Strict = True,
    accept: Accept = None,
    save: SaveTo = None,
    as_json: AsJson = False,
) -> None:
    """Judge recorded episodes. NAME is a CSV or Parquet file, with a column "episode"."""
    from masa_like.evaluation.traces import evaluate_traces

    if flags.name is None:
        raise InvalidTypeError("Name the CSV or Parquet file of the log.")
    if flags.env_kwarg or flags.shield_kwarg:
        raise InvalidTypeError("--env-kwarg and --shield-kwarg would have no effect on a log.")
    # A config file may also say how to make the environment, which a log has no use for.
    taken = keywords(evaluate_traces)
    rules = {key: value for key, value in flags.rules().items() if key in taken}
    if rules["constraint"] is None:
        raise InvalidTypeError("Give the rule: --formula, or --budget with --cost-when.")
    report = evaluate_traces(
        flags.name, **rules, confidence=confidence, strict=strict, accept=accept or ()
    )
    conclude(report, save, as_json)
