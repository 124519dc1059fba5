"""`evaluate_traces`: judging recorded episodes."""

import os
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from pathlib import Path

from masa_like._checks import (
    keywords,
    merged,
    probability,
    whole_number,
)
from masa_like.core.doubts import Scrutiny
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.evaluation._log_forms import episodes_in
from masa_like.evaluation._log_judge import LogReader
from masa_like.evaluation._provenance import recorded, versions
from masa_like.factory import Task
from masa_like.factory.as_data import Description
from masa_like.labels import LabelFn, no_labels
from masa_like.plugins.choice import (
    constraints_alone,
)
from masa_like.plugins.entries import ConstraintChoice
from masa_like.reports.report import Report
from masa_like.reports.summary import summarise

_INDEPENDENT = "The intervals assume that the log's episodes are independent, and a fair sample."


def evaluate_traces(
    traces: object,
    constraint: ConstraintChoice | Task,
    horizon: int | None = None,
    *,
    label_fn: LabelFn | str | None = None,
    signals: Mapping[str, Callable[..., object] | str] | None = None,
    constraint_kwargs: Mapping[str, object] | None = None,
    confidence: float = 0.95,
    strict: bool = True,
    accept: Iterable[str] = (),
    **constraint_options: object,
) -> Report:
    """Judge recorded episodes as `evaluate` judges live ones.

    Args:
        traces: A CSV or Parquet file, a data frame, a dict of columns, a Minari dataset, or an
            iterable of rows, tables or episodes. In a table a row is a state, the column `episode`
            groups the rows, and the other columns are signals.
        constraint: As for `make_env`; or a `Task`, which gives all the rules.
        horizon: The step limit under which the episodes ran.
        label_fn: As for `make_env`. Without a column `obs`, it gets the row as a dict.
        signals: As for `make_env`. They may read the columns.
        constraint_kwargs: Options of the constraint, as a dict.
        confidence: The confidence of each two-sided interval.
        strict: Whether a doubt turns "holds" into "inconclusive".
        accept: The names of doubts on which your word is taken.
        **constraint_options: Options of the constraint, such as `formula` or `cost_when`.

    Examples:
        >>> log = {"episode": [0, 0, 1, 1], "speed": [20, 27, 25, 31]}
        >>> report = evaluate_traces(log, "ltl_safety", formula="G(speed <= 28)")
        >>> report.verdict, report.per_episode["margin"], report.per_episode["first_failure"]
        ('violated', array([ 1., -3.]), array([-1,  1]))
    """
    if probability("confidence", confidence) in (0.0, 1.0):
        raise InvalidValueError(f"confidence must be between 0 and 1, not {confidence}.")
    scrutiny = Scrutiny.of(strict, accept)
    options = merged(constraint_options, "constraint_kwargs", constraint_kwargs)
    if isinstance(constraint, Task):
        if options or horizon or label_fn or signals:
            raise InvalidTypeError("The task has the rules. Change them with task.replace(...).")
        spec = constraint.judge().spec
        constraints, horizon, signals = spec.constraints, spec.horizon, spec.labeller.signals
        label_fn = None if spec.labeller.label_fn is no_labels else spec.labeller.label_fn
    else:
        constraints = constraints_alone(constraint, options, keywords(evaluate_traces))
    episodes = episodes_in(traces)
    if (first := next(episodes, None)) is None:
        raise InvalidValueError("The log has no episodes.")
    signals = merged({}, "signals", signals)
    horizon = None if horizon is None else whole_number("horizon", horizon)
    log = LogReader(first.table, constraints, horizon, label_fn, signals)
    for episode in chain([first], episodes):
        log.judge(episode)
    name = (
        Path(traces).name if isinstance(traces, str | os.PathLike) else getattr(traces, "id", "log")
    )
    rules = {"constraint": constraints.given, "label_fn": label_fn, "signals": signals}
    setup = recorded(Description({key: value for key, value in rules.items() if value}))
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
        scrutiny=scrutiny,
        doubts=log.doubts(),
        notes=[*log.notes, _INDEPENDENT],
    )
