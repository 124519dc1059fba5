"""Feeding the states of a log to a labeller and a judge."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from masa_like._arrays import Floats, has_nan
from masa_like._checks import did_you_mean, scalar
from masa_like._gym import Action, Observation
from masa_like.constraints import Constraint
from masa_like.constraints.monitor import declared_labels
from masa_like.constraints.named import ConstraintSet
from masa_like.core.doubts import Doubt
from masa_like.core.judge import Judge
from masa_like.core.labeller import Labeller
from masa_like.core.records import EpisodeRecord, Outcome
from masa_like.core.signals import RowError
from masa_like.core.spec import SafetySpec
from masa_like.errors import InvalidValueError, MasaLikeError
from masa_like.evaluation._log_labels import (
    NO_SIGNALS,
    FlagColumns,
    ListedLabels,
    is_flag,
    listed_in,
)
from masa_like.evaluation._log_tables import ABSENT, EMPTY, BadCell, Episode, LogTable, as_signal
from masa_like.labels import Labels
from masa_like.reports.sample import Sample

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
# Other tools mark an episode's end so. But "done" may be a label too, so it is only a doubt.
_OTHER_ENDS = [
    "done",
    "dones",
    "terminal",
    "terminals",
    "terminations",
    "truncations",
    "timeouts",
    "is_last",
]


class _CellError(InvalidValueError, LookupError):
    """A rule read what a row does not have. At reset, `info.KEY` then counts as 0."""


class _LogRow(Mapping[str, Any]):
    """The current state of a log, as its `info` and, without a column `obs`, its observation."""

    table: LogTable
    at = 0
    _infos: list[Any] | None = None

    def enter(self, table: LogTable) -> None:
        self.table, self._infos = table, table.cells("info")

    def column(self, name: str) -> Any:
        if (cells := self.table.cells(name)) is None:
            raise _CellError(f"There is no column {name!r}.{did_you_mean(name, self.table.names)}")
        if type(value := cells[self.at]) is BadCell:
            raise (_CellError if value is ABSENT else InvalidValueError)(
                f"The cell in the column {name!r} {value.problem}."
            )
        return value

    def __getitem__(self, name: str) -> Any:
        return inner[name] if name in (inner := self._info()) else self.column(name)

    def __contains__(self, name: object) -> bool:
        cells = self.table.cells(str(name))
        return name in self._info() or (cells is not None and not _is_blank(cells[self.at]))

    def __iter__(self) -> Iterator[str]:
        names = map(as_signal, self.table.names)
        spellings = (each for name in names for each in (name, name.lower()))
        return filter(self.__contains__, dict.fromkeys(chain(spellings, self._info())))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _info(self) -> Mapping[str, object]:
        infos = self._infos
        return infos[self.at] if infos and isinstance(infos[self.at], Mapping) else {}


class LogReader:
    """Feeds a log's states to a `Judge`, as a stack does with live ones."""

    def __init__(
        self,
        table: LogTable,
        constraints: ConstraintSet,
        horizon: int | None,
        label_fn: Any,
        signals: dict[str, Any],
    ) -> None:
        self._row = row = _LogRow()
        self._has_label_fn, self._signals = label_fn is not None, signals
        self._takes_listed = label_fn is None and bool(listed_in(table))
        if self._takes_listed:
            label_fn = self._logged_labels
        columns = {
            name: partial(_column, row, name) for name in _spellings(table, constraints, signals)
        }
        labeller = Labeller(label_fn, columns | signals)
        labeller.check_names(constraints, columns=columns.keys() - signals.keys())
        self._columns = columns.keys() - signals.keys() if label_fn is None else set()
        inputs = () if labeller.conditions is None else labeller.conditions.inputs
        self._reads_obs = self._has_label_fn or any(x == "obs" or x in signals for x in inputs)
        self.spec = SafetySpec(labeller, constraints, horizon)
        self._judge = Judge.of(self.spec)
        self._records: list[EpisodeRecord] = []
        self._extras: list[tuple[int, bool, bool]] = []
        self._ids: list[str] = []
        self._unexplained: list[int] = []
        self._table: LogTable | None = None
        self._doubts: dict[Doubt, None] = {}
        self.notes: dict[str, None] = {}

    def judge(self, episode: Episode) -> None:
        row, table, rows = self._row, episode.table, episode.rows
        if table is not self._table:
            self._enter(table)
        row.at = rows[0]
        try:
            self._check_steps(rows)
            self._check_other_ends(rows)
            terminated, truncated = self._terminated(rows), self._ended("truncated", rows)
            self._run(rows, bool(terminated))
            gaps = None if self._gaps is None else self._gaps[rows]
            record = self._judge.conclude(self._return(rows), gaps)
        except MasaLikeError as error:
            kind = InvalidValueError if isinstance(error, _CellError) else type(error)
            raise kind(f"{table.where(row.at)}: {error}") from error
        cut_short = not terminated and record.length < (self.spec.horizon or 0)
        if cut_short and terminated is None and not truncated:
            self._unexplained.append(record.length)
            cut_short = False
        nan = bool(self._seen) and has_nan([self._seen[at] for at in rows])
        self._records.append(record)
        self._ids.append(episode.id)
        self._extras.append(
            (-1 if record.first_failure is None else record.first_failure, nan, cut_short)
        )

    def doubts(self) -> Iterator[Doubt]:
        yield from self._doubts
        if lengths := self._unexplained:
            yield (
                Doubt(
                    "cut_short",
                    f"{len(lengths):,} of {len(self._records):,} episodes end before the horizon "
                    f"of {self.spec.horizon:,}, the shortest at step {min(lengths):,}, and may "
                    "have been cut short. The verdict covers only the logged steps.",
                    "If they ended by themselves, say so in a column 'terminated'.",
                )
            )

    def sample(self) -> Sample:
        returns, lengths, wholes, parts, most_costly, labels, *_ = zip(*self._records, strict=True)
        record = EpisodeRecord(
            returns,
            lengths,
            _stacked(wholes),
            [_stacked(each) for each in zip(*parts, strict=True)],
            np.max(most_costly, axis=0),
            frozenset().union(*labels),
            None,
        )
        failures, nan, cut_short = map(np.array, zip(*self._extras, strict=True))
        columns = {"first_failure": failures}
        sample = Sample.of(
            record, self.spec.constraints, columns=columns, nan=nan, cut_short=cut_short
        )
        numbered = all(map(_WHOLE_NUMBER.fullmatch, self._ids))
        sample.table["episode"] = np.array([*map(int, self._ids)] if numbered else self._ids)
        return sample

    def _enter(self, table: LogTable) -> None:
        self._table, conditions = table, self.spec.labeller.conditions
        self._row.enter(table)
        computed = set(() if conditions is None else conditions.labels)
        taken = {*computed, *self._signals}
        self._flags = FlagColumns(table, self.spec.constraints, taken, self._has_label_fn)
        self._listed = ListedLabels(
            table, (computed - self._signals.keys()) | {*self._flags.columns}
        )
        if self._listed and not (self._takes_listed or self._has_label_fn):
            raise InvalidValueError(
                f"There are labels in {table.place}, but not in the first episode. Give every "
                "episode a column 'labels', which may be empty."
            )
        self._other_ends = {name: cells for name in _OTHER_ENDS if (cells := table.cells(name))}
        self._letters, self._gaps = self._compared(table)
        # An empty cell as it was given, which may be NaN.
        given, read = table.raw("obs"), table.cells("obs") or []
        self._seen = [given[at] if given and x is EMPTY else x for at, x in enumerate(read)]
        self._row.at = 0
        if self._reads_obs and "automaton_state" in self._row and read:
            self._doubts.setdefault(
                Doubt(
                    "log_observations",
                    "The log has an 'automaton_state', so its observations may include that "
                    "state, and the rules then read other numbers than in a live run.",
                    "Record with obs_type='none'.",
                )
            )

    def _compared(self, table: LogTable) -> tuple[list[Labels] | None, Floats | None]:
        """Return every row's labels and gaps at once, if the rules read only columns of numbers."""
        conditions = self.spec.labeller.conditions
        if conditions is None or not self._columns.issuperset(conditions.inputs):
            return None, None
        columns: dict[str, Any] = {name: table.cells(name) or [None] for name in conditions.inputs}
        if all(set(map(type, cells)) <= {float, int, bool} for cells in columns.values()):
            arrays = {name: np.array(cells, np.float64) for name, cells in columns.items()}
            with suppress(RowError):  # Going row by row then names the row.
                truths, gaps = conditions.read_arrays(arrays, table.size)
                bits = truths @ np.array([1 << n for n in range(truths.shape[1])], object)
                return list(map(cache(conditions.letter), bits.tolist())), gaps
        return None, None

    def _run(self, rows: Sequence[int], terminated: bool) -> None:
        row, judge, letters, first, last = self._row, self._judge, self._letters, rows[0], rows[-1]
        flags = self._flags if self._flags.columns else None
        for at in rows:
            row.at = at
            labels = self._label_row(at == first) if letters is None else letters[at]
            if flags is not None:
                labels = flags.added_to(labels, at)
            if at == first:
                judge.begin(None, labels, row)
            else:
                judge.enter(None, labels, row, terminated and at == last)

    def _label_row(self, is_first: bool) -> Labels:
        row = self._row
        obs = row.column("obs") if self._reads_obs and row.table.cells("obs") else row
        action = _NO_ACTION if (actions := row.table.cells("action")) is None else actions[row.at]
        if is_first and _is_placeholder(action):
            action = None
        elif type(action) is BadCell:
            action = _Unreadable(f"<a cell that {action.problem}>")
        return self.spec.labeller.labels(obs, action, row, None)

    def _logged_labels(self, obs: Observation) -> Labels:
        # A log of a live run lists the comparisons that held too, which are computed again here.
        conditions = self.spec.labeller.conditions
        return self._listed.at(self._row.at).difference(conditions.labels if conditions else ())

    def _numbers(self, name: str, rows: Sequence[int], may_be_empty: Collection[int] = ()) -> Any:
        """Return the numbers in a column, or None if the log lacks it."""
        if (cells := self._row.table.cells(name)) is None:
            return None
        values = [0 if at in may_be_empty and _is_blank(cells[at]) else cells[at] for at in rows]
        if not set(map(type, values)) <= {float, int, bool}:
            for self._row.at, value in zip(rows, values, strict=True):
                if not isinstance(scalar(value), Real):
                    cell = self._row.column(name)
                    raise InvalidValueError(f"The {name} is {cell!r}, not a number.")
        return np.array(values, np.float64).ravel()

    def _check_steps(self, rows: Sequence[int]) -> None:
        if (horizon := self.spec.horizon) is not None and len(rows) > horizon + 1:
            self._row.at = rows[horizon + 1]
            raise InvalidValueError(f"The episode goes on past the horizon of {horizon} steps.")
        if (steps := self._numbers("step", rows)) is None:
            return
        rises = np.diff(steps)
        if (wrong := np.flatnonzero(rises <= 0)).size:
            self._row.at = rows[wrong[0] + 1]
            raise InvalidValueError(
                f"Step {steps[wrong[0] + 1]:g} comes after step {steps[wrong[0]]:g} of the same "
                "episode. Sort the rows by step, and give each episode its own number."
            )
        if not (np.all(rises == 1) and steps[0] <= 1):
            self._doubts.setdefault(
                Doubt(
                    "log_gaps",
                    "The column 'step' skips numbers, so the log may lack states. Each row "
                    "counts as one step, and those that are missing go unjudged.",
                    "Log every step.",
                )
            )

    def _check_other_ends(self, rows: Sequence[int]) -> None:
        for name, cells in self._other_ends.items():
            if any(is_flag(cells[at]) and cells[at] for at in rows[:-1]):
                self._doubts.setdefault(
                    Doubt(
                        "log_endings",
                        f"The column {name!r} is true before the last row of an episode. If it "
                        "marks an end, several episodes were judged as one, which can hide a "
                        "failure.",
                        "Give each episode its own id.",
                    )
                )

    def _terminated(self, rows: Sequence[int]) -> bool | None:
        terminated = self._ended("terminated", rows)
        if self.spec.constraints.monitor._reads_end:
            if terminated is None:
                raise InvalidValueError(
                    "on_termination='violate' needs a column 'terminated', which is true in the "
                    "last row of an episode that terminated."
                )
            if terminated and len(rows) == 1:
                raise InvalidValueError(
                    "The episode terminated in its first row, which is its reset."
                )
        return terminated

    def _ended(self, how: str, rows: Sequence[int]) -> bool | None:
        """Return whether the episode ended in this way, or None if the log does not say."""
        if (ended := self._numbers(how, rows, may_be_empty=rows[:1])) is None:
            return None
        if ended[:-1].any():
            self._row.at = rows[np.flatnonzero(ended)[0] + 1]
            raise InvalidValueError(
                f"The episode goes on after a row in which it {how}. Give each episode its own id."
            )
        return bool(ended[-1])

    def _return(self, rows: Sequence[int]) -> float:
        # A step's reward is logged with the state that it enters, or with the one that it leaves.
        if (rewards := self._numbers("reward", rows, may_be_empty=(rows[0], rows[-1]))) is None:
            self.notes.setdefault("The log has no column 'reward', so every return counts as 0.")
            return 0.0
        if not math.isfinite(total := sum(rewards.tolist())):
            raise InvalidValueError(f"The episode's return is {total}.")
        return float(total)


class _Unreadable:
    """An action that the log lacks. A rule that reads it fails, and says why."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise InvalidValueError(f"The rule reads the action, which is {self._text}.")

    __eq__ = __ne__ = __lt__ = __gt__ = __le__ = __ge__ = __getitem__ = __array__ = _refuse
    __bool__ = __float__ = __index__ = __hash__ = _refuse


_NO_ACTION = _Unreadable("<not in the log>")


def _is_placeholder(action: Action) -> bool:
    """A first row may hold the action that was taken from it, which must then be judged too."""
    if isinstance(action, BadCell | _Unreadable):
        return True
    return not isinstance(action, Mapping | str) and not np.nan_to_num(action).any()


def _column(row: _LogRow, name: str, obs: Observation) -> Any:
    return row.column(name)


def _is_blank(cell: object) -> bool:
    return cell is EMPTY or cell is ABSENT


def _spellings(
    table: LogTable, constraints: ConstraintSet, signals: Mapping[str, object]
) -> set[str]:
    """Return the columns that can be signals, also as the rules spell them in another case."""
    texts = [text for text in signals.values() if isinstance(text, str)]
    rules = " ".join([*texts, *(label for part in constraints.parts for label in _read_by(part))])
    names = set(map(as_signal, table.names)) - {""}
    found = {match for name in names for match in re.findall(re.escape(name), rules, re.IGNORECASE)}
    return {name for name in names | found if name.lower() not in NO_SIGNALS}


def _read_by(part: Constraint) -> set[str]:
    return {*declared_labels(part.monitor)}


def _stacked(outcomes: Sequence[Outcome]) -> Outcome:
    totals, verdicts, metrics = zip(*outcomes, strict=True)
    by_name = {name: np.array([each.get(name, 0.0) for each in metrics]) for name in metrics[0]}
    return Outcome(np.array(totals), np.array(verdicts), by_name)
