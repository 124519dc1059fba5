"""`evaluate_traces`: judging recorded episodes."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from masa_like._checks import confidence_level, keywords, merged
from masa_like.core.doubts import Doubt, Scrutiny
from masa_like.errors import InvalidValueError
from masa_like.evaluation._logs.episodes import episodes_in
from masa_like.evaluation._logs.judging import LogJudge
from masa_like.evaluation._logs.rules import LogRules
from masa_like.evaluation._logs.verdict import report_of
from masa_like.evaluation._provenance import recorded, versions
from masa_like.factory import Task
from masa_like.factory.as_data import Description
from masa_like.labels import LabelFn
from masa_like.plugins.entries import ConstraintChoice
from masa_like.reports.report import Report
from masa_like.reports.why import worst_failures


def evaluate_traces(
    traces: object,
    constraint: ConstraintChoice | Task,
    horizon: int | None = None,
    *,
    columns: Mapping[str, str | Sequence[str] | None] | None = None,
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
        traces: A file, a data frame, a dict of columns, a Minari dataset, or an iterable of rows,
            tables or episodes. In a table a row is a state, the column `episode` groups the rows,
            and the other columns are signals. Without that column the table is one run.
        constraint: As for `make_env`; or a `Task`, which gives all the rules.
        horizon: The step limit under which the episodes ran.
        columns: The log's own names for `episode`, `step`, `time`, `terminated`, `truncated`,
            `done`, `obs`, `next_obs`, `action` and `reward`. None says that it has no such column.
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
    confidence = confidence_level(confidence)
    scrutiny = Scrutiny.of(strict, accept)
    options = merged(constraint_options, "constraint_kwargs", constraint_kwargs)
    rules = LogRules(
        constraint, horizon, label_fn, signals, columns, options, keywords(evaluate_traces)
    )
    doubts: dict[str, Doubt] = {}
    episodes = episodes_in(traces, rules, doubts)
    if (first := next(episodes, None)) is None:
        raise InvalidValueError("The log has no episodes.")
    log, judged, failed = LogJudge(rules, first.layout.table), [], {}
    for episode in chain([first], episodes):
        stretch = log.stretch(episode.layout, episode.rows)
        deque(log.play(stretch), maxlen=0)
        judged.append(log.finish(episode.id, stretch, episode.total_reward()))
        if (step := judged[-1].record.first_failure) is not None:
            failed[judged[-1].id] = stretch, step
    log.doubts |= doubts
    is_file = isinstance(traces, str | os.PathLike)
    name = Path(str(traces)).name if is_file else getattr(traces, "id", None)
    given: dict[str, object] = {"constraint": rules.constraints.given, "label_fn": rules.label_fn}
    given |= {"signals": rules.signals, "columns": columns}
    about = {
        "environment": name if isinstance(name, str) else "log",
        "policy": "as recorded",
        "setup": recorded(Description({key: value for key, value in given.items() if value})),
        "versions": versions(),
    }
    no_reward = "The log has no column 'reward', so every return counts as 0."
    notes = [] if "reward" in first.layout.names or first.id is None else [no_reward]
    report = report_of(
        log, judged, about, scrutiny, one_run=first.id is None, confidence=confidence, notes=notes
    )
    found = (log.explained(each, *failed[str(each)]) for each in worst_failures(report))
    return replace(report, explanations=tuple(chain.from_iterable(found)))
