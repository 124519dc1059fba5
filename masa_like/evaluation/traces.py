"""`evaluate_traces`: judging recorded episodes."""

import os
from collections.abc import Callable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from masa_like._checks import (
    flag,
    keywords,
    merged,
    probability,
    whole_number,
)
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.evaluation._log_forms import episodes_in
from masa_like.evaluation._log_judge import LogJudge
from masa_like.evaluation._provenance import constraint_options as constraint_options_of
from masa_like.evaluation._provenance import described, text_of, versions
from masa_like.factory.constraints import choose_constraint
from masa_like.factory.plain_data import read_constraint, read_options
from masa_like.labels import LabelFn
from masa_like.plugins.entries import ConstraintChoice, EnvEntry
from masa_like.plugins.helpers import load_plugins
from masa_like.reports.report import Report
from masa_like.reports.summary import summarise

_INDEPENDENT = "The intervals assume that the log's episodes are independent, and a fair sample."


def evaluate_traces(
    traces: Any,
    constraint: ConstraintChoice,
    horizon: int | None = None,
    *,
    label_fn: LabelFn | str | None = None,
    signals: Mapping[str, Callable[..., Any] | str] | None = None,
    constraint_kwargs: Mapping[str, Any] | None = None,
    confidence: float = 0.95,
    strict: bool = False,
    **constraint_options: Any,
) -> Report:
    """Judge recorded episodes as `evaluate` judges live ones.

    Args:
        traces: A CSV or Parquet file, a data frame, a dict of columns, a Minari dataset, or an
            iterable of rows, tables or episodes. In a table a row is a state, the column `episode`
            groups the rows, and the other columns are signals.
        constraint: As for `make_env`.
        horizon: The step limit under which the episodes ran.
        label_fn: As for `make_env`. Without a column `obs`, it gets the row as a dict.
        signals: As for `make_env`. They may read the columns.
        constraint_kwargs: Options of the constraint, as a dict.
        confidence: The confidence of each two-sided interval.
        strict: Whether a warning that puts the verdict in doubt rules out "holds".
        **constraint_options: Options of the constraint, such as `formula` or `cost_when`.

    Examples:
        >>> log = {"episode": [0, 0, 1, 1], "speed": [20, 27, 25, 31]}
        >>> report = evaluate_traces(log, "ltl_safety", formula="G(speed <= 28)")
        >>> report.verdict, report.per_episode["margin"], report.per_episode["first_failure"]
        ('violated', array([ 1., -3.]), array([-1,  1]))
    """
    if probability("confidence", confidence) in (0.0, 1.0):
        raise InvalidValueError(f"confidence must be between 0 and 1, not {confidence}.")
    load_plugins()
    options = read_options(merged(constraint_options, "constraint_kwargs", constraint_kwargs))
    entry = EnvEntry("caller", "A log", list)
    constraints = choose_constraint(
        read_constraint(constraint), options, entry, keywords(evaluate_traces)
    )
    if any(part._agents for part in constraints.parts):
        raise InvalidTypeError("agents= is for make_marl_env. Give each agent's log on its own.")
    episodes = episodes_in(traces)
    if (first := next(episodes, None)) is None:
        raise InvalidValueError("The log has no episodes.")
    signals = merged({}, "signals", signals)
    horizon = None if horizon is None else whole_number("horizon", horizon)
    log = LogJudge(first.table, constraints, horizon, label_fn, signals)
    for episode in chain([first], episodes):
        log.judge(episode)
    name = (
        Path(traces).name if isinstance(traces, str | os.PathLike) else getattr(traces, "id", "log")
    )
    setup = {
        "label_fn": None if label_fn is None else text_of(label_fn),
        "signals": described(signals),
        "constraint": constraint_options_of(constraints),
    }
    return summarise(
        log.sample(),
        log.spec,
        {
            "environment": name if isinstance(name, str) else "log",
            "policy": "as recorded",
            "setup": setup,
            "versions": versions(),
        },
        confidence=confidence,
        strict=flag("strict", strict),
        doubts=log.doubts(),
        notes=[*log.notes, _INDEPENDENT],
    )
