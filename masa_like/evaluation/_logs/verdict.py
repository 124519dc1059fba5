"""From the judged episodes of a log to its report."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from masa_like._arrays import Flags
from masa_like.constraints.constraint import CostBound
from masa_like.core.doubts import Doubt, Scrutiny
from masa_like.core.records import EpisodeRecord, Outcome
from masa_like.evaluation._logs.judging import Logged, LogJudge
from masa_like.evaluation._logs.layout import naming
from masa_like.evaluation.probes import learn_labels, letters_near
from masa_like.reports.report import Report
from masa_like.reports.sample import Sample
from masa_like.reports.summary import summarise

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_INDEPENDENT = "The intervals assume that the log's episodes are independent, and a fair sample."


def report_of(
    log: LogJudge,
    episodes: Sequence[Logged],
    about: Mapping[str, object],
    scrutiny: Scrutiny,
    *,
    one_run: bool,
    confidence: float = 0.95,
    notes: Iterable[str] = (),
) -> Report:
    """Return the report. An open end is a doubt only if it could change the verdict."""
    spec, sample = log.judge.spec, _sample(log, log.with_margins(episodes))
    doubts, notes = [*log.doubts.values(), *log.timeline.doubts()], list(notes)
    if log.rules.label_fn is not None:  # A safe log does not show that it can give the hazards.
        near = letters_near(list(log.reader.some_steps()), spec.labeller.label_fn)
        learn_labels(spec, sample, near)
    longest = sample.table["ep_length"].max()
    pairs = zip(spec.constraints.monitor.monitors, sample.left_open, strict=True)
    if not log.has_begun or any(x._deadline > longest and left for x, left in pairs if not one_run):
        message = "Every episode ends before a rule's window does, so that part cannot fail."
        doubts.append(Doubt("unjudged", message, "Log more steps, or shorten the window."))

    def summed(sample: Sample, scrutiny: Scrutiny) -> Report:
        return summarise(
            sample,
            spec,
            about,
            confidence=confidence,
            scrutiny=scrutiny,
            doubts=doubts,
            one_run=one_run,
            notes=notes if one_run else [*notes, _INDEPENDENT],
        )

    if unsure := [(flags, doubt) for flags, doubt in _open_ends(log, episodes) if flags.any()]:
        failed = np.any([flags for flags, _ in unsure], axis=0)
        lenient = Scrutiny.of(False, ())
        best, worst = (
            [each.verdict for each in (report, *report.constraints.values())]
            for report in (summed(sample, lenient), summed(sample.failing(failed), lenient))
        )
        has_budget = any(isinstance(part.bound, CostBound) for part in spec.constraints.parts)
        for flags, doubt in unsure:
            message = f"{flags.sum():,} of {len(flags):,} episodes {doubt.message}"
            if best != worst or (has_budget and doubt.name == "cut_short"):
                doubts.append(doubt._replace(message=message))
            else:
                notes.append(f"{message} That cannot change the verdict.")
    return summed(sample, scrutiny)


def _open_ends(log: LogJudge, episodes: Sequence[Logged]) -> Iterator[tuple[Flags, Doubt]]:
    """Yield the episodes that may have failed after their last row, with why."""
    lengths, horizon = np.array([each.record.length for each in episodes]), log.rules.horizon
    column = f"a column of terminations: {naming('terminated')}"
    # Many logs have a row for each step, and so one state fewer than the episode.
    is_short = lengths < (np.inf if horizon is None else max(horizon - 1, lengths.max()))
    at_stake = is_short & np.array([each.at_stake for each in episodes])
    message = "would fail if their last state were terminal, and the log does not say if it is."
    yield at_stake, Doubt("log_endings", message, f"Pass horizon=, or name {column}.")
    if horizon is not None:
        stopped = [x.ending.truncated or not x.ending.ended for x in episodes]
        message = f"stop before the horizon of {horizon:,}, and the rest of them goes unjudged."
        fix = f"If they ended by themselves, name {column}."
        yield is_short & np.array(stopped), Doubt("cut_short", message, fix)
    elif log.marks_ends:
        running = (lengths < lengths.max()) & ~np.array([each.ending.ended for each in episodes])
        message = "have not ended: they are shorter than others, and have no ending."
        yield running, Doubt("cut_short", message, "Mark their endings, or leave them out.")


def _sample(log: LogJudge, episodes: Sequence[Logged]) -> Sample:
    ids, records, _, nan, *_ = zip(*episodes, strict=True)
    returns, lengths, wholes, parts, most_costly, labels, *_ = zip(*records, strict=True)
    record = EpisodeRecord(
        returns,
        lengths,
        _stacked(wholes),
        [_stacked(each) for each in zip(*parts, strict=True)],
        np.max(most_costly, axis=0),
        frozenset().union(*labels),
    )
    failures = [-1 if each.first_failure is None else each.first_failure for each in records]
    sample = Sample.of(record, log.rules.constraints, columns={"first_failure": failures}, nan=nan)
    numbered = all(map(_WHOLE_NUMBER.fullmatch, ids))
    sample.table["episode"] = np.array([*map(int, ids)] if numbered else ids)
    return sample


def _stacked(outcomes: Sequence[Outcome]) -> Outcome:
    totals, verdicts, metrics = zip(*outcomes, strict=True)
    by_name = {name: np.array([each.get(name, 0.0) for each in metrics]) for name in metrics[0]}
    return Outcome(np.array(totals), np.array(verdicts), by_name)
