"""A table of a log, whose cells are read when they are first needed."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from masa_like._arrays import Array, Floats
from masa_like.errors import InvalidValueError
from masa_like.evaluation._logs.cells import ABSENT, BadCell, read

Cells = list[Any] | Array
TEXTS = np.dtypes.StringDType()
_PART = re.compile(r"(.+?)(?:\[(\d{1,5})\]|[_.](\d{1,5})|\.(\w+))")


class BadRowError(InvalidValueError):
    """A row cannot be judged. `at` is its place in its table."""

    at: int


@dataclass
class LogTable:
    """Columns by name, whatever its case.

    Attributes:
        columns: Pairs of a name and its cells.
        numbers: What to call each row.
        place: What to call the table, or each row's own table, in an error.
        decimal: The usual decimal mark of cells that are text.
        marks: The decimal marks seen in each column. The blocks of one file share them.
    """

    columns: Sequence[tuple[str, Cells]]
    numbers: Sequence[object] | Array
    place: str | Sequence[str]
    decimal: str = "."
    marks: dict[str, set[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.size, self._read = len(self.numbers), dict[str, list[Any] | None]()
        self._floats: dict[str, Floats | None] = {}
        self._alike = defaultdict[str, list[tuple[str, Cells]]](list)
        # The columns obs[0], obs_0 and obs.x are parts of obs.
        self.parts = defaultdict[str, dict[int | str, str]](dict)
        self.names = [re.sub(r"(?i)^info\.", "", name) for name, _ in self.columns]
        for name, column in zip(self.names, self.columns, strict=True):
            self._alike[name.lower()].append(column)
            if part := _PART.fullmatch(name):
                self.parts[part[1].lower()][part[4] or int(part[2] or part[3])] = name

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._alike or name.lower() in self.parts

    def where(self, at: int) -> str:
        place = self.place if isinstance(self.place, str) else self.place[at]
        return f"{place}, row {self.numbers[at]}"

    def error(self, at: int, problem: str) -> BadRowError:
        error = BadRowError(f"{self.where(at)}: {problem}")
        error.at = at
        return error

    def raw(self, name: str) -> Cells | None:
        """Return a column's cells as they were given."""
        alike = self._alike.get(name.lower(), [])
        own = [pair for pair in alike if pair[0].lower() == name.lower()]
        found = [pair for pair in own if pair[0] == name] or own or alike
        if len(found) > 1:
            raise InvalidValueError(f"The log has {len(found)} columns named {name!r}.")
        return found[0][1] if found else None

    def floats(self, name: str) -> Floats | None:
        """Return a column as an array, if it has nothing but numbers."""
        if name not in self._floats:
            kinds = "biufT" if self.decimal == "." else "biuf"  # T is text.
            if isinstance(raw := self.raw(name), np.ndarray) and raw.dtype.kind in kinds:
                with suppress(ValueError):
                    if not np.isnan(numbers := raw.astype(np.float64)).any():
                        self._floats[name] = numbers
                        return numbers
            cells = self._values(name) or [None]
            is_plain = set(map(type, cells)) <= {float, int, bool}
            self._floats[name] = np.array(cells, float) if is_plain else None
        return self._floats[name]

    def cells(self, name: str) -> list[Any] | None:
        """Return a column's values, with a `BadCell` for each that is missing or unreadable."""
        is_text = name not in self._read and getattr(self.raw(name), "dtype", None) == TEXTS
        if is_text and (numbers := self.floats(name)) is not None:
            self._read.setdefault(name, numbers.tolist())
        return self._values(name)

    def taken(self, rows: list[int]) -> "LogTable":
        """Return a table of these rows."""
        columns = [
            (name, cells[rows] if isinstance(cells, np.ndarray) else [cells[at] for at in rows])
            for name, cells in self.columns
        ]
        place = self.place if isinstance(self.place, str) else [self.place[at] for at in rows]
        return LogTable(columns, [self.numbers[at] for at in rows], place, self.decimal, self.marks)

    def _values(self, name: str) -> list[Any] | None:
        if name not in self._read:
            if (raw := self.raw(name)) is None:
                self._read[name] = self._assembled(self.parts.get(name.lower()))
            else:
                marks = self.marks.setdefault(name, set())
                self._read[name] = read(listed(raw), self.decimal, marks)
        return self._read[name]

    def _assembled(self, parts: Mapping[int | str, str] | None) -> list[object] | None:
        """Join columns such as obs[0] and obs[1] into arrays, or obs.x and obs.y into dicts."""
        if not parts:
            return None
        columns = {
            key: [np.nan if type(cell) is BadCell else cell for cell in self.cells(name) or ()]
            for key, name in parts.items()
        }
        if all(isinstance(key, int) for key in parts):
            blank = [np.nan] * self.size
            return list(np.transpose([columns.get(n, blank) for n in range(int(max(parts)) + 1)]))
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def listed(cells: Cells) -> list[Any]:
    # Times would become bare counts of nanoseconds.
    is_plain = isinstance(cells, np.ndarray) and cells.ndim == 1 and cells.dtype.kind not in "mM"
    return list(cells.tolist() if isinstance(cells, np.ndarray) and is_plain else cells)


def columns_of(rows: Sequence[Mapping[Any, object]]) -> list[tuple[str, Cells]]:
    names = dict.fromkeys(name for row in rows for name in row)
    return [(clean(name), [row.get(name, ABSENT) for row in rows]) for name in names]


def clean(name: object) -> str:
    return str(name).lstrip("\ufeff").strip()


def joined(tables: Sequence[LogTable]) -> LogTable:
    """Put tables one below the other. Where one lacks a column, its cells are missing."""
    first = tables[0]
    if len(tables) == 1:
        return first
    if all(each.names == first.names for each in tables):
        pieces = zip(*([cells for _, cells in each.columns] for each in tables), strict=True)
        columns = list(zip((name for name, _ in first.columns), map(_below, pieces), strict=True))
    else:
        names = {name.lower(): name for each in tables for name in each.names}.values()
        columns = [
            (name, _below([ABSENT] * t.size if (c := t.raw(name)) is None else c for t in tables))
            for name in names
        ]
    is_one = all(each.place == first.place for each in tables) and isinstance(first.place, str)
    places = ([t.place] * t.size if isinstance(t.place, str) else t.place for t in tables)
    place = first.place if is_one else [each for own in places for each in own]
    return LogTable(columns, _below(each.numbers for each in tables), place, first.decimal)


def _below(given: Iterable[Any]) -> Cells:
    pieces = list(given)
    kinds = {(x.dtype, x.shape[1:]) if isinstance(x, np.ndarray) else None for x in pieces}
    if len(kinds) == 1 and None not in kinds:
        return np.concatenate(pieces)
    return [cell for piece in pieces for cell in listed(piece)]
