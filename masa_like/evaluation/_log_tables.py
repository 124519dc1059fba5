"""The tables of a log, whose rows are states, and the reading of their cells."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from masa_like.errors import InvalidTypeError, InvalidValueError

JUDGED = "judged"
"""The key under which a replayed step lists its states as the rules saw them."""

_ROOT_COLUMN = re.compile(r"(obs|action)(?:\[(\d+)\]|[_.](\d+)|\.(\w+))", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf(inity)?)", re.IGNORECASE)
_TRUTHS = {"true": True, "false": False}


class BadCell(NamedTuple):
    """Stands for a cell that cannot be read. It is an error only if a rule reads it."""

    problem: str


EMPTY = BadCell("is empty or NaN")
# Unlike an empty cell, this is what a live reset gives when its info lacks a key.
ABSENT = BadCell("is missing")


class LogTable:
    """Columns by name, whose cells are read when they are first needed.

    Args:
        columns: Pairs of a name and its cells: an array, a list, or a dict of those.
        place: What to call the table in an error.
        numbers: What to call each row. By default they count from 0.
        decimal: The usual decimal mark of cells that are text.
        where: Says where a row is, if it comes from another table.
    """

    def __init__(
        self,
        columns: Iterable[tuple[Any, object]],
        place: str,
        numbers: Sequence[int] | None = None,
        decimal: str = ".",
        where: Callable[[int], str] | None = None,
    ) -> None:
        self._columns = [(str(name).lstrip("\ufeff").strip(), cells) for name, cells in columns]
        self.names = [name for name, _ in self._columns]
        self.place, self._decimal, self._where = place, decimal, where
        try:
            sizes = {name: _length(cells) for name, cells in self._columns}
        except TypeError as error:
            raise InvalidTypeError(
                f"Each column of {place} must have a cell for each row."
            ) from error
        if len(set(sizes.values())) > 1:
            raise InvalidValueError(
                f"The columns of {place} differ in length: {sizes}. A row is a state, so give "
                "None for the action and the reward of the first."
            )
        self.size = max(sizes.values(), default=0)
        self.numbers = range(self.size) if numbers is None else numbers
        self._read: dict[str, list[Any] | None] = {}

    def where(self, row: int) -> str:
        return self._where(row) if self._where else f"{self.place}, row {self.numbers[row]}"

    def raw(self, name: str) -> list[Any] | None:
        """Return a column's cells as they were given, whatever the case of its name."""
        for wanted in (name, f"info.{name}"):
            alike = [pair for pair in self._columns if pair[0].lower() == wanted.lower()]
            found = [pair for pair in alike if pair[0] == wanted] or alike
            if len(found) > 1:
                raise InvalidValueError(f"{self.place} has {len(found)} columns named {name!r}.")
            if found:
                return by_row(found[0][1])
        return None

    def cells(self, name: str) -> list[Any] | None:
        """Return a column's values, with a `BadCell` for each that is missing or unreadable."""
        if name not in self._read:
            raw = self.raw(name)
            self._read[name] = self._assembled(name) if raw is None else _read(raw, self._decimal)
        return self._read[name]

    def signals(self) -> set[str]:
        """Return the names of the columns, without those that are parts of `obs` or `action`."""
        return {as_signal(name) for name in self.names if not _ROOT_COLUMN.fullmatch(name)} - {""}

    def _assembled(self, root: str) -> list[object] | None:
        """Join columns such as obs[0] and obs[1] into arrays, or obs.x and obs.y into dicts."""
        matches = filter(None, map(_ROOT_COLUMN.fullmatch, self.names))
        parts = {m[4] or int(m[2] or m[3]): m[0] for m in matches if m[1].lower() == root}
        if not parts:
            return None
        columns = {
            key: [math.nan if type(cell) is BadCell else cell for cell in self.cells(name) or ()]
            for key, name in parts.items()
        }
        if all(isinstance(key, int) for key in parts):
            blank = [math.nan] * self.size
            return list(np.transpose([columns.get(n, blank) for n in range(int(max(parts)) + 1)]))
        return by_row(columns)


class Episode(NamedTuple):
    table: LogTable
    rows: Sequence[int]
    id: str


def as_signal(column: str) -> str:
    return re.sub(r"(?i)^info\.", "", column)


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def is_missing(cell: object) -> bool:
    if cell is ABSENT:
        return True
    if isinstance(cell, str):
        return not cell.strip()
    # pandas.NA, like NaN, is not equal to itself, but refuses to say so as a bool.
    return cell is None or (np.ndim(same := cell == cell) == 0 and str(same) != "True")


def _length(cells: Any) -> int:
    if isinstance(cells, str | bytes):
        raise TypeError("A text is one cell.")
    if isinstance(cells, Mapping):
        return max(map(_length, cells.values()), default=0)
    return _length(cells[0]) if _is_tuple_of_arrays(cells) else len(cells)


def _is_tuple_of_arrays(cells: object) -> bool:
    return isinstance(cells, tuple) and bool(cells) and isinstance(cells[0], np.ndarray)


def by_row(cells: Any) -> list[object]:
    """Return a cell for each row. A dict or tuple of arrays gives a dict or tuple for each."""
    if isinstance(cells, Mapping):
        rows = zip(*map(by_row, cells.values()), strict=True)
        return [dict(zip(cells, row, strict=True)) for row in rows]
    if _is_tuple_of_arrays(cells):
        return list(zip(*map(by_row, cells), strict=True))
    return list(cells.tolist() if getattr(cells, "ndim", 0) == 1 else cells)


def _read(cells: list[object], decimal: str) -> list[Any]:
    if set(map(type, cells)) <= {float, int, bool}:
        return [cell if cell == cell else EMPTY for cell in cells]
    texts = _read_texts({cell for cell in cells if isinstance(cell, str)}, decimal)
    return [
        texts[c] if isinstance(c, str) else EMPTY if c is not ABSENT and is_missing(c) else c
        for c in cells
    ]


def _read_texts(texts: set[str], decimal: str) -> dict[str, object]:
    """Read a column's texts. They stay text only if none is a number, a bool or a list."""
    read = {text: _read_text(text.strip(), decimal) for text in texts}
    if all(value is None or value is EMPTY for value in read.values()):
        return {text: value or text for text, value in read.items()}
    numbers = [text for text, value in read.items() if type(value) is float]
    # The other mark is a decimal one too, unless it may separate thousands.
    unusual = [text for text in numbers if ("," if decimal == "." else ".") in text]
    mixed = any(decimal in text for text in numbers)
    if mixed or all(_THOUSANDS.fullmatch(text.strip()) for text in unusual):
        for text in unusual:
            read[text] = BadCell(
                f"is {text!r}, whose mark may be a decimal one or may separate thousands. Save "
                "numbers with decimal points, and with commas between the cells"
            )
    return {t: BadCell(f"is {t!r}, not a number") if v is None else v for t, v in read.items()}


def _read_text(text: str, decimal: str) -> object:
    if text.lower() in ("", "nan"):
        return EMPTY
    if _NUMBER.fullmatch(text):
        return float(text.replace(",", "."))
    if text.startswith("[") and text.endswith("]"):
        return _read_list(text, decimal)
    return _TRUTHS.get(text.lower())


def _read_list(text: str, decimal: str) -> object:
    """Read [1.5, 2] or [1.5 2], and where commas are decimal marks, [1,5 2] or [1,5; 2]."""
    items = re.findall(r"[^\s,;]+(?:,[^\s,;]+)*", text[1:-1])
    numbers = [number for item in items for number in item.split(",")]
    if not all(map(is_number, numbers)):
        return None
    if numbers == items or (len(items) == 1 and (decimal == "." or "." in text)):
        return np.array(numbers, np.float64)
    if decimal == "," and len(items) > 1 and "." not in text and all(map(is_number, items)):
        return np.array([item.replace(",", ".") for item in items], np.float64)
    return BadCell(
        f"is {text!r}, whose commas may be decimal marks or may separate numbers. Write it with "
        "decimal points, and with a space after each comma"
    )
