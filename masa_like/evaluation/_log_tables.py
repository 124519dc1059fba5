"""Logs in every form that `evaluate_traces` takes, as tables whose rows are states."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from masa_like._checks import did_you_mean
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.evaluation._log_files import EPISODE, read_file, with_named_index

_ROOT_COLUMN = re.compile(r"(obs|action)(?:\[(\d+)\]|[_.](\d+)|\.(\w+))", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf(inity)?)", re.IGNORECASE)
_TRUTHS = {"true": True, "false": False}


class BadCell(NamedTuple):
    """Stands for a cell that cannot be read. It is an error only if a rule reads it."""

    problem: str


EMPTY = BadCell("is empty or NaN")


class Table:
    """Columns by name, whose cells are read when they are first needed.

    Args:
        columns: Pairs of a name and its cells: an array, a list, or a dict of those.
        place: What to call the table in an error.
        numbers: What to call each row. By default they count from 0.
        decimal: The usual decimal mark of cells that are text.
    """

    def __init__(
        self,
        columns: Iterable[tuple[Any, Any]],
        place: str,
        numbers: Sequence[int] | None = None,
        decimal: str = ".",
    ) -> None:
        self._columns = [(str(name).strip(), cells) for name, cells in columns]
        self.names = [name for name, _ in self._columns]
        self.place, self._decimal = place, decimal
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
        self._numbers = range(self.size) if numbers is None else numbers
        self._read: dict[str, list[Any] | None] = {}

    def where(self, row: int) -> str:
        return f"{self.place}, row {self._numbers[row]}"

    def raw(self, name: str) -> list[Any] | None:
        """Return a column's cells as they were given, whatever the case of its name."""
        for wanted in (name, f"info.{name}"):
            alike = [pair for pair in self._columns if pair[0].lower() == wanted.lower()]
            found = [pair for pair in alike if pair[0] == wanted] or alike
            if len(found) > 1:
                raise InvalidValueError(f"{self.place} has {len(found)} columns named {name!r}.")
            if found:
                return _by_row(found[0][1])
        return None

    def cells(self, name: str) -> list[Any] | None:
        """Return a column's values, with a `BadCell` for each that is missing or unreadable."""
        if name not in self._read:
            raw = self.raw(name)
            self._read[name] = self._assembled(name) if raw is None else _read(raw, self._decimal)
        return self._read[name]

    def _assembled(self, root: str) -> list[Any] | None:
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
        return _by_row(columns)


class Episode(NamedTuple):
    table: Table
    rows: Sequence[int]


def episodes_in(traces: Any) -> Iterator[Episode]:
    """Yield the episodes of a file, a data frame, a dict of columns, a dataset or an iterable."""
    if isinstance(traces, str | os.PathLike):
        frame, decimal = read_file(traces)
        yield from _grouped(Table(frame.items(), os.fspath(traces), frame.index, decimal))
    elif isinstance(traces, Mapping) or hasattr(traces, "columns") or _is_list_of_rows(traces):
        yield from _grouped(_table(traces, "the log"))
    elif isinstance(traces, Iterable):
        for number, episode in enumerate(traces):
            table = _table(episode, f"episode {number}")
            if not table.size:
                raise InvalidValueError(f"Episode {number} has no states.")
            yield from (
                _grouped(table) if table.raw(EPISODE) else [Episode(table, range(table.size))]
            )
    else:
        raise InvalidTypeError(
            "traces must be a CSV or Parquet file, a data frame, a dict of columns, a Minari "
            f"dataset or an iterable of episodes, not a {type(traces).__name__}."
        )


def _is_list_of_rows(traces: Any) -> bool:
    first = traces[0] if isinstance(traces, list) and traces else None
    return isinstance(first, Mapping) and np.isscalar(first.get(EPISODE))


def _table(source: Any, place: str) -> Table:
    if hasattr(source, "terminations"):  # Minari's episode, in which the reset has no action.
        steps = len(source.rewards)
        later = {"action": source.actions, "reward": source.rewards}
        later |= {"terminated": source.terminations}
        columns = dict(source.infos or {}) | later | {"obs": source.observations}
        rows = {name: _by_row(cells) for name, cells in columns.items()}
        return Table(((name, [None] * (len(c) == steps) + c) for name, c in rows.items()), place)
    if hasattr(source, "index") and hasattr(source, "columns"):
        source = with_named_index(source)
        return Table(source.items(), place, source.index)
    if hasattr(source, "columns"):
        return Table(((name, source[name].to_list()) for name in source.columns), place)
    if isinstance(source, Mapping):
        return Table(source.items(), place)
    states = list(source) if isinstance(source, Iterable) else [source]
    if all(isinstance(state, set | frozenset) for state in states):
        return Table([("labels", states)], place)
    if not all(isinstance(state, Mapping) for state in states):
        raise InvalidTypeError(
            f"In {place}, each state must be a dict, such as {{'speed': 3.0}}, or a set of labels."
        )
    names = dict.fromkeys(name for state in states for name in state)
    return Table(((name, [state.get(name) for state in states]) for name in names), place)


def _grouped(table: Table) -> Iterator[Episode]:
    """Split a table by its column `episode`. The rows of several episodes may alternate."""
    if (ids := table.raw(EPISODE)) is None:
        raise InvalidValueError(
            f"There is no column {EPISODE!r} in {table.place}, to say which rows belong together."
            + did_you_mean(EPISODE, table.names)
        )
    groups: dict[Any, list[int]] = {}
    for key, run in groupby(range(table.size), ids.__getitem__):
        groups.setdefault(key.strip() if type(key) is str else key, []).extend(run)
    # Among numbers, a word is a heading or a total, and would count as an episode of its own.
    numbered = [not isinstance(key, str) or bool(_NUMBER.fullmatch(key)) for key in groups]
    for (key, rows), is_number in zip(groups.items(), numbered, strict=True):
        if is_missing(key) or (not is_number and numbered[0]):
            problem = "is empty" if is_missing(key) else f"is {key!r}, though others are numbers"
            raise InvalidValueError(f"{table.where(rows[0])}: the {EPISODE} {problem}.")
    return (Episode(table, rows) for rows in groups.values())


def is_missing(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    # pandas.NA, like NaN, is not equal to itself, but refuses to say so as a bool.
    return cell is None or (np.ndim(same := cell == cell) == 0 and str(same) != "True")


def _length(cells: Any) -> int:
    if isinstance(cells, Mapping):
        return max(map(_length, cells.values()), default=0)
    return _length(cells[0]) if _is_tuple_of_arrays(cells) else len(cells)


def _is_tuple_of_arrays(cells: Any) -> bool:
    return isinstance(cells, tuple) and bool(cells) and isinstance(cells[0], np.ndarray)


def _by_row(cells: Any) -> list[Any]:
    """Return a cell for each row. A dict or tuple of arrays gives a dict or tuple for each."""
    if isinstance(cells, Mapping):
        rows = zip(*map(_by_row, cells.values()), strict=True)
        return [dict(zip(cells, row, strict=True)) for row in rows]
    if _is_tuple_of_arrays(cells):
        return list(zip(*map(_by_row, cells), strict=True))
    return list(cells.tolist() if getattr(cells, "ndim", 0) == 1 else cells)


def _read(cells: list[Any], decimal: str) -> list[Any]:
    if set(map(type, cells)) <= {float, int, bool}:
        return [cell if cell == cell else EMPTY for cell in cells]
    texts = _read_texts({cell for cell in cells if isinstance(cell, str)}, decimal)
    return [texts[c] if isinstance(c, str) else EMPTY if is_missing(c) else c for c in cells]


def _read_texts(texts: set[str], decimal: str) -> dict[str, Any]:
    """Read a column's texts. They stay text only if none is a number, a bool or a list."""
    read = {text: _read_text(text.strip()) for text in texts}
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


def _read_text(text: str) -> Any:
    if text.lower() in ("", "nan"):
        return EMPTY
    if _NUMBER.fullmatch(text):
        return float(text.replace(",", "."))
    if text.startswith("[") and text.endswith("]"):
        items = text[1:-1].replace(",", " ").split()
        return np.array(items, np.float64) if all(map(_NUMBER.fullmatch, items)) else None
    return _TRUTHS.get(text.lower())
