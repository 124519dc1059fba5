"""Judging a log as it arrives, and going on after each failure."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from io import BufferedIOBase
from itertools import combinations, islice, pairwise
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from masa_like.constraints.accumulators import UnsafeFraction
from masa_like.constraints.monitor import AnyMonitor, moved
from masa_like.constraints.named import Memories
from masa_like.core.doubts import Scrutiny
from masa_like.errors import InvalidValueError
from masa_like.evaluation._logs.files import TEXT, blocks, opened, suffix_of
from masa_like.evaluation._logs.judging import Logged, LogJudge, Stretch
from masa_like.evaluation._logs.layout import Layout
from masa_like.evaluation._logs.rules import LogRules
from masa_like.evaluation._logs.table import BadRowError, LogTable
from masa_like.evaluation._logs.verdict import report_of
from masa_like.labels import Labels
from masa_like.reports.report import Report

__all__ = ["Incident", "LiveLog", "LogRules"]

_MOST_TRIES = 1000


class Incident(NamedTuple):
    """A constraint's failure in a `row` of the file, which is a `step` of its `episode`."""

    row: int
    constraint: str
    values: dict[str, object]
    step: int
    time: float | None
    episode: str | None


class LiveLog:
    """Judges CSV or JSON Lines in constant memory. The `source` "-" is the standard input."""

    _log: LogJudge
    _layout: Layout
    _is_split: bool

    def __init__(self, source: str, rules: LogRules) -> None:
        self._source, self._rules, self.rows = source, rules, 0
        self._open: Stretch | None = None
        self._id: str | None = None
        self._ids: set[str | None] = set()
        self._kept: list[Logged] = []
        # By constraint, the last step that failed, and the labels that were to blame.
        self._failing: dict[int, tuple[int, Labels]] = {}

    def incidents(self) -> Iterator[Incident]:
        """Yield each incident as soon as its row has arrived."""
        path, is_piped = Path(self._source).expanduser(), self._source == "-"
        suffix = suffix_of(path, TEXT) if not is_piped and path.is_file() else None
        piped = nullcontext(cast(BufferedIOBase, sys.stdin.buffer)) if is_piped else None
        with piped or opened(path) as stream:
            place = "the input" if is_piped else self._source
            for table in blocks(stream, place, suffix, self._rules.known):
                yield from self._judged(table)
        if not self.rows:
            raise InvalidValueError("The log has no rows.")
        yield from self._ended()

    def report(self, scrutiny: Scrutiny) -> Report:
        """Return the report of a log without incidents, which says what is in doubt."""
        about = {"environment": self._source, "policy": "as recorded"}
        return report_of(self._log, self._kept, about, scrutiny, one_run=True)

    def _judged(self, table: LogTable) -> Iterator[Incident]:
        if not self.rows:
            self._log = LogJudge(self._rules, table, margins=False)
        last = dict(self._log.timeline.last)
        try:
            layout = self._rules.layout(table)
            stretches = list(self._stretches(layout))
        except BadRowError as error:
            self._log.timeline.last = last
            yield from self._judged(table.taken(list(range(error.at)))) if error.at else ()
            raise
        for role in layout.names.keys() & {"episode", "step", "time"}:  # No later row may lack it.
            self._rules.named.setdefault(role, [layout.names[role]])
        for name, first, stretch in stretches:
            if stretch.begins:
                yield from self._ended()
                if name != self._id and name in self._ids:
                    raise table.error(first, f"The episode {name} comes back. Use evaluate-log.")
                self._is_split = name in self._ids
                self._ids.add(name)
                self._failing.clear()
            self._id, self._open, self._layout = name, stretch, layout
            for before, labels in self._log.play(stretch):
                yield from self._failures(before, labels)
            if stretch.ending.ended:
                yield from self._ended()
        self.rows += table.size

    def _stretches(self, layout: Layout) -> Iterator[tuple[str | None, int, Stretch]]:
        ids = np.array(layout.ids, object)
        cuts = np.flatnonzero(layout.ends[:-1] | (ids[1:] != ids[:-1])) + 1
        for start, stop in pairwise([0, *cuts.tolist(), len(ids)]):
            begins = start > 0 or self._open is None or ids[0] != self._id
            yield ids[start], start, self._log.stretch(layout, np.arange(start, stop), begins)

    def _failures(self, before: Memories | None, labels: Labels) -> Iterator[Incident]:
        """A failure that goes on from row to row is one incident, as is a budget that is spent."""
        judge = self._log.judge
        for at, monitor in enumerate(judge.constraints.monitor.monitors):
            is_final = not isinstance(monitor, UnsafeFraction)  # A fraction may fall again.
            if is_final and judge.costs[at] and not monitor.satisfied(judge.memories[at]):
                blamed, last = frozenset[str](), self._failing.get(at)
                if monitor.labels:
                    memory = None if before is None else before[at]
                    blamed, judge.memories[at] = self._mended(monitor, memory, labels)
                if last is None or (monitor.labels and last != (judge.steps - 1, blamed)):
                    yield self._incident(at)
                self._failing[at] = judge.steps, blamed

    def _mended(self, monitor: AnyMonitor, memory: object, labels: Labels) -> tuple[Labels, object]:
        """Return the fewest labels to flip for a state to pass, and the memory after that state.

        To start afresh would forget the past, and every other deadline that is running.
        """
        atoms = sorted(monitor.labels, key=lambda atom: (atom not in labels, atom))
        flips = (x for count in range(len(atoms)) for x in combinations(atoms, count + 1))
        for flipped in map(frozenset, islice(flips, _MOST_TRIES)):
            mended, cost = moved(monitor, memory, labels ^ flipped, self._log.reader.row)
            if not cost:
                return flipped, mended
        return monitor.labels, monitor.initial()

    def _ended(self) -> Iterator[Incident]:
        if (stretch := self._open) is None:
            return
        logged = self._log.finish(self._id, stretch)
        if self._is_split and not stretch.ending.ended:
            self._log.doubts |= self._layout.doubt_of_split()
        for at, part in enumerate(logged.record.parts):
            if not part.satisfied and (at not in self._failing or part.metrics.get("pending")):
                yield self._incident(at)
        # One episode stands for all, so that memory stays constant: the one most in doubt.
        seen = logged.record.labels.union(*(each.record.labels for each in self._kept))
        kept = max([*self._kept, logged], key=lambda each: (each.nan, each.at_stake))
        self._kept, self._open = [kept._replace(record=kept.record._replace(labels=seen))], None

    def _incident(self, at: int) -> Incident:
        judge, reader, row = self._log.judge, self._log.reader, self._log.reader.row
        times = self._layout.clocks.get("time")
        number = cast(int, row.table.numbers[row.at])
        place = np.searchsorted(cast(list[int], self._layout.table.numbers), number)
        time = None if times is None else float(times[place])
        columns = sorted(self._rules.words - {"obs", "action", "info"})
        values: dict[str, object] = {name: row[name] for name in columns if name in row}
        values |= reader.values()
        return Incident(int(number), [*judge.constraints][at], values, judge.steps, time, self._id)
