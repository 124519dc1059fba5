"""Feeding the states of a log to a `Judge`, and what its episodes add up to."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from masa_like._arrays import Floats, Indices, has_nan
from masa_like.batch.engine import is_data
from masa_like.constraints.formula import has_margin
from masa_like.constraints.named import Memories
from masa_like.core.doubts import Doubt
from masa_like.core.judge import Judge, together
from masa_like.core.records import EpisodeRecord
from masa_like.errors import InvalidValueError, MasaLikeError
from masa_like.evaluation._logs.cells import EMPTY
from masa_like.evaluation._logs.layout import Layout, LogEnding, naming
from masa_like.evaluation._logs.reader import LogReader
from masa_like.evaluation._logs.rules import LogRules
from masa_like.evaluation._logs.table import LogTable
from masa_like.evaluation._logs.timeline import Timeline, as_states
from masa_like.labels import TERMINATED, Labels
from masa_like.reports.results import Explanation
from masa_like.reports.why import Witness

_SEQUEL = 1000  # So many steps after a rule's failure are enough to draw it.
_MAY_HOLD_AN_AUTOMATON = Doubt(
    "log_observations",
    "The log has an 'automaton_state', so its observations may include that state, and the rules "
    "then read other numbers than in a live run.",
    "Record with obs_type='none'.",
)


class Stretch(NamedTuple):
    """States of one episode that follow one another: `rows` of `table`."""

    table: LogTable
    rows: Indices
    names: Mapping[str, str]
    begins: bool
    ending: LogEnding


class Logged(NamedTuple):
    """A judged episode.

    Attributes:
        at_stake: Whether it would fail, had it terminated.
        gaps: Its [state, comparison] gaps, if its record's margins are left to `with_margins`.
    """

    id: str
    record: EpisodeRecord
    ending: LogEnding
    nan: bool
    at_stake: bool
    gaps: Floats | None


class LogJudge:
    """Judges the episodes of a log one after another, each in one stretch or in many."""

    def __init__(self, rules: LogRules, first: LogTable, margins: bool = True) -> None:
        self.rules, self.reader = rules, LogReader(rules, first)
        self.judge, self.timeline = Judge.of(self.reader.spec), Timeline(rules.dt)
        self.doubts: dict[str, Doubt] = {}
        self._measured = self.judge.measured if margins else ()
        parts = rules.constraints.parts
        self._is_pure = all(is_data(part) and not part.monitor.reads_info for part in parts)
        self.marks_ends = self.has_begun = self._nan = False

    def stretch(self, layout: Layout, rows: Indices, begins: bool = True) -> Stretch:
        """Check the next rows of an episode, and return their states."""
        table, names, rules = layout.table, layout.names, self.rules
        self.timeline.follow(layout, rows, begins)
        self.marks_ends |= "done" in names or names.keys() >= {"terminated", "truncated"}
        for name, flags in layout.unclear.items():
            if (flags[rows[:-1]] == 1).any():
                self.doubts["unclear"] = Doubt(
                    "log_endings",
                    f"The column {name!r} is true before the last row of an episode. The rule "
                    "reads it, so it was not taken for an ending.",
                    f"Say which it is: {naming('done', name)}, or {naming('done', None)}.",
                )
        ending, pairs = layout.ending(rows[-1]), {}
        if rules.named.get("next_obs") != []:
            read = table.names if rules.has_functions else rules.read
            pairs = {x: f"next_{x}" for x in read if x in table and f"next_{x}" in table}
            if names.keys() >= {"obs", "next_obs"} and self.reader.reads_obs:
                parts = table.parts.get(names["obs"].lower(), {}).values()
                pairs = {x: pairs[x] for x in pairs.keys() - parts}
                pairs[names["obs"]] = names["next_obs"]
        # A rule that names the next value itself takes each row as a move.
        if pairs and rules.read.isdisjoint(map(str.lower, pairs.values())):
            table, rows = as_states(table, rows, pairs, begins)
        return Stretch(table, rows, names, begins, ending)

    def play(self, stretch: Stretch) -> Iterator[tuple[Memories | None, Labels]]:
        """Judge the states. At each with a cost, yield the memories before it, and its labels."""
        judge, reader, row, table = self.judge, self.reader, self.reader.row, stretch.table
        if table is not row.table:
            reader.enter(table, stretch.names)
            judge.measured = self._measured if reader.gaps is None else ()
            if reader.reads_obs and "obs" in table and "automaton_state" in row:
                self.doubts["automaton"] = _MAY_HOLD_AN_AUTOMATON
        rows, letters, horizon = stretch.rows.tolist(), reader.letters, self.rules.horizon
        room = len(rows) if horizon is None else horizon + (1 if stretch.begins else -judge.steps)
        first = rows[0] if stretch.begins else None
        terminal = rows[-1] if stretch.ending.terminated else None
        self._nan = self._has_nan(stretch) or (self._nan and not stretch.begins)
        # The labels that are known to cost nothing, and to leave the memories as they now are.
        idle, may_idle = set[Labels](), self._is_pure and letters and judge.observer is None
        try:
            for at in rows[:room]:
                row.at = at
                labels = reader.labels(at, at == first) if letters is None else letters[at]
                if labels in idle and at != terminal:
                    judge.steps += 1
                    continue
                if at == first:
                    before, cost = None, judge.begin(None, labels, row, at == terminal)
                else:
                    before = tuple(judge.memories)
                    cost = judge.enter(None, labels, row, at == terminal)
                if may_idle and not cost and before == tuple(judge.memories):
                    idle.add(labels)
                elif idle:
                    idle.clear()
                if cost:
                    ended = {TERMINATED} if at == terminal else set()
                    yield before, labels | ended | judge.labeller.missing
            if len(rows) > room:
                row.at = rows[room]
                raise InvalidValueError(f"The episode goes on past the horizon of {horizon} steps.")
        except MasaLikeError as error:
            kind = InvalidValueError if isinstance(error, InvalidValueError) else type(error)
            raise kind(f"{table.where(row.at)}: {error}") from error
        self._last = before, labels | judge.labeller.missing
        self.has_begun |= not judge.waiting

    def finish(self, name: str | None, last: Stretch, total_reward: float = 0.0) -> Logged:
        """End the episode, whose last stretch has been played."""
        monitor = self.rules.constraints.monitor
        if at_stake := last.ending.terminated is None and self.judge.reads_end:
            if any(x.on_termination == "violate" for x in monitor.monitors):
                raise InvalidValueError(
                    "on_termination='violate' needs a column 'terminated', which is true in the "
                    "last row of an episode that terminated."
                )
            with suppress(InvalidValueError):  # A signal with no value at rest leaves it at stake.
                ended = self.judge.ended(*self._last, self.reader.row)[0]
                each = zip(monitor.monitors, self.judge.memories, ended, strict=True)
                at_stake = any(x.satisfied(now) and not x.satisfied(then) for x, now, then in each)
        gaps = None if self.reader.gaps is None else self.reader.gaps[last.rows]
        record = self.judge.conclude(total_reward)
        # An episode at its horizon was truncated, and a run with no ending has merely stopped.
        at_stake &= record.length != self.rules.horizon
        at_stake &= name is not None or last.ending.ended
        return Logged(name or "0", record, last.ending, self._nan, at_stake, gaps)

    def with_margins(self, episodes: Sequence[Logged]) -> list[Logged]:
        """Add the margins that were left out, at once for all the episodes of one length."""
        done, alike = list(episodes), defaultdict[int, list[int]](list)
        for at, each in enumerate(episodes):
            if each.gaps is not None and self._measured:
                alike[len(each.gaps)].append(at)
        for places in alike.values():
            _, records, endings, *_, gaps = zip(*(episodes[at] for at in places), strict=True)
            columns = dict(zip(self._measured, np.array(gaps).T, strict=True))
            terminated = np.array([bool(each.terminated) for each in endings])
            parts = [list(each.parts) for each in records]
            for part, monitor in enumerate(self.rules.constraints.monitor.monitors):
                if has_margin(monitor):
                    satisfied = np.array([own[part].satisfied for own in parts])
                    margins = np.asarray(monitor.margin(columns, satisfied, terminated)).tolist()
                    for own, margin in zip(parts, margins, strict=True):
                        metrics = {**own[part].metrics, "margin": margin}
                        own[part] = own[part]._replace(metrics=metrics)
            for at, record, own in zip(places, records, parts, strict=True):
                whole = together(own, record.cum_cost) if self.rules.constraints.named else own[0]
                done[at] = done[at]._replace(record=record._replace(whole=whole, parts=own))
        return done

    def explained(self, name: int | str, whole: Stretch, failure: int) -> Iterator[Explanation]:
        """Play a failed episode again, and say why it failed."""
        judge, reader, rows = self.judge, self.reader, whole.rows.tolist()
        conditions, monitors = judge.labeller.conditions, judge.constraints.monitor.monitors
        reach, labelled = max(conditions.starts.values()) if conditions else 0, len(rows)
        if len(monitors) == 1 and monitors[0].labels and failure + _SEQUEL < len(rows):
            running = LogEnding(False, False, False)
            whole = whole._replace(rows=whole.rows[: failure + _SEQUEL], ending=running)
        judge.observer = (witness := Witness()).see
        deque(self.play(whole), maxlen=0)

        def values(step: int) -> dict[str, float]:
            nonlocal labelled  # What prev, mean and sum remember is built up again.
            goes_on = step - reach <= labelled < step
            start = labelled + 1 if goes_on else max(step - reach, 0)
            for labelled in range(start, step + 1):
                reader.labels(rows[labelled], labelled == start and not goes_on)
            return reader.values()

        yield from witness.explain(name, values)

    def _has_nan(self, stretch: Stretch) -> bool:
        if (name := stretch.names.get("obs")) is None:
            return False
        cells = stretch.table.cells(name) or []
        return any(cells[at] is EMPTY or has_nan(cells[at]) for at in stretch.rows.tolist())
