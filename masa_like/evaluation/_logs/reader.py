"""From the rows of a log to the labels of its states."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache, partial
from itertools import chain
from numbers import Real

import numpy as np

from masa_like._arrays import Floats
from masa_like._checks import did_you_mean, scalar
from masa_like._gym import Observation
from masa_like.constraints.monitor import reads_any_label
from masa_like.constraints.spelling import labels_read
from masa_like.core.label_names import check_label_names
from masa_like.core.labeller import Labeller
from masa_like.core.records import Step
from masa_like.core.spec import SafetySpec
from masa_like.errors import InvalidValueError, MasaLikeError, UnknownNameError
from masa_like.evaluation._logs.cells import ABSENT, EMPTY, BadCell, is_missing
from masa_like.evaluation._logs.layout import SPELLINGS
from masa_like.evaluation._logs.rules import BOOKKEEPING, QUOTED, LogRules
from masa_like.evaluation._logs.table import LogTable, listed
from masa_like.labels import Labels, as_labels, missing

_NO_SIGNALS = ("obs", "action", "info", "labels", "")


class _NoCellError(InvalidValueError, LookupError):
    """A row lacks what a rule reads. To a mapping, that is a missing key."""


class LogRow(Mapping[str, object]):
    """The current state of a log, as its `info` and, without a column `obs`, its observation."""

    table = LogTable([], (), "")
    at, is_first = 0, False

    def column(self, name: str) -> object:
        if (cells := self.table.cells(name)) is None:
            raise _NoCellError(
                f"There is no column {name!r}.{did_you_mean(name, self.table.names)}"
            )
        if type(value := cells[self.at]) is BadCell:
            kind = _NoCellError if value is ABSENT else InvalidValueError
            raise kind(f"The cell in the column {name!r} {value.problem}.")
        return value

    def signal(self, name: str, obs: Observation) -> object:
        """Return a column's value, or None for what a reset lacks."""
        try:
            return self.column(name)
        except _NoCellError:
            if self.is_first and name in self.table:
                return None
            raise

    def info(self) -> Mapping[str, object]:
        infos = self.table.cells("info")
        return infos[self.at] if infos and isinstance(infos[self.at], Mapping) else {}

    def __getitem__(self, name: str) -> object:
        return inner[name] if name in (inner := self.info()) else self.column(name)

    def __contains__(self, name: object) -> bool:
        cell = cells[self.at] if (cells := self.table.cells(str(name))) else ABSENT
        return name in self.info() or not (cell is EMPTY or cell is ABSENT)

    def __iter__(self) -> Iterator[str]:
        spellings = (each for name in self.table.names for each in (name, name.lower()))
        return filter(self.__contains__, dict.fromkeys(chain(spellings, self.info())))

    def __len__(self) -> int:
        return sum(1 for _ in self)


class LogReader:
    """Labels the rows of a log, whose first table shows which signals it has.

    Attributes:
        row: The state that is being read.
        letters: The labels of every row of the table, if they could be computed at once.
        gaps: Their [row, comparison] gaps.
    """

    def __init__(self, rules: LogRules, table: LogTable) -> None:
        self._rules, self.row, label_fn = rules, LogRow(), rules.label_fn
        self._takes_listed = label_fn is None and bool(_listed_in(table))
        names = {*table.names, *filter(table.__contains__, rules.words)} - rules.signals.keys()
        columns = {name for name in names if name.lower() not in _NO_SIGNALS}
        signals = {name: partial(self.row.signal, name) for name in columns}
        labeller = Labeller(
            self._listed if self._takes_listed else label_fn, {**signals, **rules.signals}
        )
        try:
            check_label_names(labeller, rules.constraints, columns=columns)
        except UnknownNameError as error:
            text = str(error).replace("The environment has no label", "The log has no column")
            raise UnknownNameError(text) from None
        self.spec = SafetySpec(labeller, rules.constraints, rules.horizon)
        self._computed = set(labeller.conditions.labels if labeller.conditions else ())
        self._unknown = missing(rules.constraints.monitor.labels - self._computed)
        monitors = rules.constraints.monitor.monitors
        self._cost_fns = [each.cost_fn for each in monitors if reads_any_label(each)]
        asked = [labeller.context, *(wanted for _, wanted in labeller._functions.values())]
        self._reads_action = labeller.reads_action or any("action" in each for each in asked)
        self.reads_obs = rules.has_functions or "obs" in rules.words

    def enter(self, table: LogTable, names: Mapping[str, str]) -> None:
        """Go on to another table. `names` has the column of each role."""
        self.row.table, self.row.at, self._names = table, 0, names
        self._lists = _listed_in(table)
        if self._lists and not self._takes_listed and self._rules.label_fn is None:
            raise InvalidValueError(
                f"There are labels in {table.where(0)}, but not in the first episode. Give every "
                "episode a column 'labels', which may be empty."
            )
        self._flags = self._flag_columns(table) if self._cost_fns else {}
        self.spec.labeller.known |= frozenset(self._flags)
        both = (self._computed - self._rules.signals.keys()) | self._flags.keys()
        self._twice = {name: cells for name in both if self._lists and (cells := table.cells(name))}
        self._ever_listed = set[str]()
        for cell in self._lists[0] if self._twice else ():
            with suppress(MasaLikeError):  # It is raised when its row is read.
                self._ever_listed |= _labels_of(cell)
        self.letters, self.gaps = self._at_once(table)

    def labels(self, at: int, is_first: bool) -> Labels:
        row = self.row
        row.at, row.is_first = at, is_first
        labels = self.spec.labeller.labels(self.obs(), self.action(), row, None, first=is_first)
        if is_first and self._computed and self._takes_listed and self._lists[0][at] is ABSENT:
            self.spec.labeller.missing |= self._unknown
        if not self._flags:
            return labels
        cells = {name: cells[at] for name, cells in self._flags.items()}
        labels = labels.union(name for name, cell in cells.items() if _is_flag(cell) and cell)
        for name, cell in cells.items():
            if _is_flag(cell) or (is_first and cell is ABSENT):
                continue
            if any(fn is None or fn(labels | {name}) != fn(labels) for fn in self._cost_fns):
                problem = cell.problem if type(cell) is BadCell else f"is {cell!r}, not 0 or 1"
                raise InvalidValueError(
                    f"The rule may read the column {name!r} as a label, but its cell {problem}."
                )
        return labels

    def obs(self) -> Observation:
        name = self._names.get("obs")
        return self.row.column(name) if name and self.reads_obs else self.row

    def action(self) -> object:
        name, row = self._names.get("action", "action"), self.row
        if not self._reads_action or (row.is_first and name not in row):
            return None
        return row.column(name)

    def values(self) -> dict[str, float]:
        """Return the numbers that the rules compare in the current row."""
        return self.spec.labeller.values(self.obs(), self.action(), self.row, None)

    def some_steps(self) -> Iterator[Step]:
        """Yield a few states of the table as plain data, on which to try a `label_fn`."""
        row, self.row.is_first = self.row, True
        for at in range(0, row.table.size, 1 + row.table.size // 50):
            row.at, info = at, {}
            for name in row:
                with suppress(MasaLikeError):
                    info[name] = row[name]
            yield Step(info if (obs := self.obs()) is row else obs, self.action(), info=info)

    def _at_once(self, table: LogTable) -> tuple[list[Labels] | None, Floats | None]:
        conditions = self.spec.labeller.conditions
        is_plain = not (self._rules.has_functions or self._takes_listed or self._flags)
        if conditions is None or conditions.lag or not is_plain:
            return None, None
        inputs: dict[str, object] = {
            x: table.floats(self._names.get(x, x) if x in _NO_SIGNALS else x)
            for x in conditions.inputs
        }
        if "info" in inputs and "info" not in table:
            inputs["info"] = {x: table.floats(x) for x in self._rules.words if x in table}
        if any(each is None for each in inputs.values()):
            return None, None
        with suppress(MasaLikeError):  # Going row by row then names the row.
            truths, gaps = conditions.read_arrays(inputs, table.size)
            self.spec.labeller.missing = frozenset()
            count = truths.shape[1]
            bits = truths @ np.array([1 << n for n in range(count)], int if count < 63 else object)
            return list(map(cache(conditions.letter), bits.tolist())), gaps
        return None, None

    def _listed(self, obs: Observation) -> Labels:
        if not self._lists:
            raise InvalidValueError("There is no column 'labels'.")
        labels, *others = (_labels_of(cells[self.row.at]) for cells in self._lists)
        if others and others[0] != labels:
            raise InvalidValueError("The column 'labels' and the info list different labels.")
        for name in self._ever_listed & self._twice.keys():
            if _is_flag(cell := self._twice[name][self.row.at]) and bool(cell) != (name in labels):
                raise InvalidValueError(
                    f"The column {name!r} is {cell:g}, but the column 'labels' "
                    f"{'lacks' if cell else 'has'} that label. Keep only one of them."
                )
        # A log of a live run lists the comparisons that held too, which are computed again here.
        return labels - self._computed

    def _flag_columns(self, table: LogTable) -> dict[str, list[object]]:
        """Return the columns of 0 and 1, as labels for a rule that does not say which it reads."""
        spread = {x for role in SPELLINGS for x in table.parts.get(role, {}).values()}
        names = [name for name in table.names if name not in spread]
        spelt = {*names, *map(str.lower, names)}
        read = set[str]().union(*(labels_read(each, spelt) for each in self._cost_fns))
        taken = {*_NO_SIGNALS, *map(str.lower, (*self._computed, *self._rules.signals))}
        flags = {}
        for name in (name for name in names if name.lower() not in taken):
            cells = table.cells(name) or []
            if charged := [x for x in (name, name.lower()) if x in read]:
                flags[charged[0]] = cells
            elif self._rules.label_fn is None and name.lower() not in BOOKKEEPING:
                readable = [cell for cell in cells if type(cell) is not BadCell]
                flags |= {name: cells} if readable and all(map(_is_flag, readable)) else {}
        return flags


def _is_flag(cell: object) -> bool:
    return (type(cell) in (int, float, bool) or isinstance(scalar(cell), Real)) and cell in (0, 1)


def _listed_in(table: LogTable) -> list[list[object]]:
    """Return the cells of each place in which a table lists labels."""
    infos, column = (None if (x := table.raw(n)) is None else listed(x) for n in ("info", "labels"))
    dicts = [info if isinstance(info, Mapping) else {} for info in infos or ()]
    inner = [info.get("labels") for info in dicts] if any("labels" in x for x in dicts) else None
    return [cells for cells in (column, inner) if cells is not None]


def _labels_of(cell: object) -> Labels:
    if isinstance(cell, str):
        return _labels_in(cell)
    return as_labels(() if is_missing(cell) else cell, "The cell in 'labels'")


@lru_cache(maxsize=1024)
def _labels_in(text: str) -> Labels:
    """Read `lava goal`, `lava|"near wall"`, or a set or list as Python prints it."""
    found = re.findall(rf"{QUOTED}|(?:frozenset|set|np\.str_)\(|([^\s,;|()\[\]{{}}]+)", text)
    if any(set(bare[:1] + bare[-1:]) & set("\"'“”‘’") or '"' in bare for *_, bare in found):
        raise InvalidValueError(f"The quote marks in the labels {text!r} are not plain pairs.")
    return frozenset(filter(None, map("".join, found)))
