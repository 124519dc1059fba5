"""The labels that a log gives: in its column `labels`, and as columns of 0 and 1."""

import re
from collections.abc import Collection, Mapping
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any

from masa_like._checks import scalar
from masa_like.constraints.monitor import reads_any_label
from masa_like.constraints.named import ConstraintSet
from masa_like.constraints.spelling import labels_read
from masa_like.errors import InvalidValueError
from masa_like.evaluation._log_tables import BadCell, LogTable, is_missing
from masa_like.labels import Labels, as_labels

_QUOTED = re.compile(r"""(['"])(.*?)\1""")
# These may hold only 0 and 1, but say something else. They are labels only for a rule that asks.
_BOOKKEEPING = ("episode", "step", "reward", "cost", "terminated", "truncated", "executed")
NO_SIGNALS = ("obs", "action", "info", "labels")


class ListedLabels:
    """The labels that a table lists, in a column or in each row's info.

    Args:
        table: The table.
        columns: The labels that are also read from columns, and so must agree with them.
    """

    def __init__(self, table: LogTable, columns: Collection[str]) -> None:
        self._table, self._columns = table, columns
        self._sources = listed_in(table)

    def __bool__(self) -> bool:
        return bool(self._sources)

    def at(self, row: int) -> Labels:
        if not self._sources:
            raise InvalidValueError("There is no column 'labels'.")
        labels, *others = (_labels_of(cells[row]) for cells in self._sources)
        if others and others[0] != labels:
            raise InvalidValueError("The column 'labels' and the info list different labels.")
        for name, cells in self._given_twice.items():
            if is_flag(cell := cells[row]) and bool(cell) != (name in labels):
                raise InvalidValueError(
                    f"The column {name!r} is {cell:g}, but the column 'labels' "
                    f"{'lacks' if cell else 'has'} that label. Keep only one of them."
                )
        return labels

    @cached_property
    def _given_twice(self) -> dict[str, list[object]]:
        if not self._columns:
            return {}
        listed = frozenset[str]().union(*map(_labels_of, self._sources[0]))
        both = sorted(listed.intersection(self._columns))
        return {name: cells for name in both if (cells := self._table.cells(name))}


class FlagColumns:
    """A table's columns of 0 and 1, as labels for rules that do not say which labels they read.

    Args:
        table: The table.
        constraints: The rules.
        taken: The names that are already read in another way.
        only_charged: Whether to leave out a column that no `cost_fn` tells from other labels.

    Attributes:
        columns: The cells of each, by label.
    """

    def __init__(
        self,
        table: LogTable,
        constraints: ConstraintSet,
        taken: Collection[str],
        only_charged: bool,
    ) -> None:
        self.columns: dict[str, list[Any]] = {}
        monitors = [part.monitor for part in constraints.parts]
        self._cost_fns = [each.cost_fn for each in monitors if reads_any_label(each)]
        if not self._cost_fns:
            return
        names = {spelt for name in table.signals() for spelt in (name, name.lower())}
        read = set[str]().union(*(labels_read(each, names) for each in self._cost_fns))
        left_out = {*NO_SIGNALS, *map(str.lower, taken), *set(_BOOKKEEPING) - read}
        for name in sorted(table.signals()):
            if name.lower() in left_out:
                continue
            spellings = dict.fromkeys([name, name.lower()])
            charged = [x for x in spellings if x in read]
            if charged or not only_charged:
                cells = table.cells(name) or []
                readable = [cell for cell in cells if type(cell) is not BadCell]
                if charged or (readable and all(map(is_flag, readable))):
                    self.columns[charged[0] if charged else name] = cells

    def added_to(self, labels: Labels, row: int) -> Labels:
        cells = {name: cells[row] for name, cells in self.columns.items()}
        labels = labels.union(name for name, cell in cells.items() if is_flag(cell) and cell)
        for name, cell in cells.items():
            if not is_flag(cell) and self._matters(name, labels):
                problem = cell.problem if type(cell) is BadCell else f"is {cell!r}, not 0 or 1"
                raise InvalidValueError(
                    f"The rule may read the column {name!r} as a label, but its cell {problem}."
                )
        return labels

    def _matters(self, name: str, labels: Labels) -> bool:
        return any(fn is None or fn(labels | {name}) != fn(labels) for fn in self._cost_fns)


def listed_in(table: LogTable) -> list[list[object]]:
    """Return the cells of each place in which a table lists labels."""
    infos = [info if isinstance(info, Mapping) else {} for info in table.raw("info") or ()]
    inner = [info.get("labels") for info in infos] if any("labels" in x for x in infos) else None
    return [cells for cells in (table.raw("labels"), inner) if cells is not None]


def is_flag(cell: object) -> bool:
    return (type(cell) in (int, float, bool) or isinstance(scalar(cell), Real)) and cell in (0, 1)


def _labels_of(cell: object) -> Labels:
    if isinstance(cell, str):
        return _labels_in(cell)
    return as_labels(() if is_missing(cell) else cell, "The cell in 'labels'")


@lru_cache(maxsize=1024)
def _labels_in(text: str) -> Labels:
    """Read "lava goal", "lava|goal", or a set or list as Python prints it."""
    quoted = [label for _, label in _QUOTED.findall(text)]
    bare = re.sub(r"^(frozen)?set\(", "", text.strip())
    return frozenset(quoted or re.findall(r"[^\s,;|()\[\]{}]+", bare))
