"""Reading a log's file. Text comes in blocks of the rows that have arrived."""

import csv
import gzip
import json
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from io import BufferedIOBase
from itertools import chain, count, islice
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from masa_like._imports import require
from masa_like.errors import FileFormatError, MasaLikeError
from masa_like.evaluation._logs.cells import NUMBER
from masa_like.evaluation._logs.layout import SPELLINGS
from masa_like.evaluation._logs.table import TEXTS, LogTable, clean, columns_of, joined

TEXT = (".csv", ".tsv", ".jsonl", ".ndjson")
_PARQUET = (".parquet", ".pq")
_MOST_TITLE_LINES = 50
_LONGEST_LINE = 1 << 26
_BARE = bytes(range(33, 127)).replace(b'"', b"")  # What the csv module takes as it is.


def suffix_of(path: Path, known: Sequence[str]) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in known:
        raise FileFormatError(
            f"Cannot read {path}: its suffix must be one of {', '.join(known)}, with or without "
            ".gz after it."
        )
    return suffix


@contextmanager
def opened(path: Path) -> Iterator[BufferedIOBase]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            yield stream
    except MasaLikeError:
        raise
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise FileFormatError(f"{path} is damaged, or not what its suffix says: {error}") from error


def read_file(path: Path, known: Collection[str]) -> list[object]:
    """Return the pieces of a log: tables, data frames or dicts. `known` are likely columns."""
    suffix = suffix_of(path, (*TEXT, *_PARQUET, ".npz"))
    if suffix in _PARQUET:
        require("pandas", "logs")
        require("pyarrow", "logs")
    try:
        if suffix in _PARQUET and path.is_dir():
            from pyarrow.dataset import dataset

            found = dataset(path, partitioning="hive")
            return [each.to_table(schema=found.schema) for each in found.get_fragments()]
        with opened(path) as stream:
            if suffix in TEXT:
                tables = list(blocks(stream, str(path), suffix, known))
                return [joined(tables)] if tables else []
            if suffix == ".npz":
                return [dict(np.lib.npyio.NpzFile(cast(IO[bytes], stream), allow_pickle=False))]
            return [require("pandas", "logs").read_parquet(stream)]
    except MasaLikeError:
        raise
    except ValueError as error:
        raise FileFormatError(f"Cannot read {path} as {suffix}: {error}") from error


class _Lines:
    """The lines of a stream. `count` says how many have arrived, so that no block waits."""

    def __init__(self, stream: BufferedIOBase) -> None:
        self._stream, self.count, self._waiting = stream, 0, iter(list[bytes]())

    def __iter__(self) -> Iterator[str]:
        return map(bytes.decode, chain.from_iterable(self._batches()))

    def plain_cells(self, separator: str, width: int) -> list[str]:
        """Take all the lines that wait, if each is `width` bare words. Return those, or none."""
        text = b"".join(lines := [*copy(self._waiting)]).replace(b"\r\n", b"\n")
        between = text.translate(None, _BARE.replace(mark := separator.encode(), b""))
        is_plain = between == (mark * (width - 1) + b"\n") * len(lines)
        cells = text.decode().replace(separator, " ").split() if is_plain else []
        if not cells or len(cells) != width * len(lines):
            return []
        deque(self._waiting, maxlen=0)
        return cells

    def _batches(self) -> Iterator[Iterable[bytes]]:
        rest = b""
        while data := self._stream.read1(1 << 16):
            lines = (rest + data).splitlines(keepends=True)
            rest = b"" if lines[-1].endswith(b"\n") else lines.pop()
            if len(rest) > _LONGEST_LINE:
                raise csv.Error(f"The line is longer than {_LONGEST_LINE:,} bytes.")
            self.count, self._waiting = self.count + len(lines), iter(lines)
            yield self._waiting
        self.count += 1
        yield [rest]


def blocks(
    stream: BufferedIOBase, place: str, suffix: str | None, known: Collection[str]
) -> Iterator[LogTable]:
    """Yield a text's rows. A bad one is an error, after all those before it.

    A pipe has no suffix, and is JSON Lines if it begins with a brace.
    """
    arrived = _Lines(stream)
    lines, rows, numbers, done = iter(arrived), list[Any](), list[int](), 0
    try:
        first = next(lines).lstrip("\ufeff")
        is_json = suffix in (".jsonl", ".ndjson") if suffix else first.lstrip().startswith("{")
        lines = chain([first], lines)
        records, table = _json(lines, place) if is_json else _csv(lines, arrived, place, known)
        for number, size, record in records:
            if record:
                rows += record
                numbers += range(number - size + 1, number + 1)
            done = number
            if done >= arrived.count and rows:
                yield table(rows, numbers)
                rows, numbers = [], []
        problem = None
    except UnicodeDecodeError:
        problem = "This is not UTF-8 text. Save the log in UTF-8."
    except json.JSONDecodeError as error:
        problem = f"Each line must be one JSON object. {error.msg} at character {error.pos + 1}."
    except (csv.Error, RecursionError) as error:
        problem = str(error)
    if rows:
        yield table(rows, numbers)
    if problem:
        raise FileFormatError(f"{place}, row {done + 1}: {problem}")


# The number of some rows' last line, how many rows they are, and their cells or dicts.
_Record = tuple[int, int, Sequence[object]]
_Reading = tuple[Iterable[_Record], Callable[[list[Any], list[int]], LogTable]]


def _json(lines: Iterator[str], place: str) -> _Reading:
    def unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
        if len(found := dict(pairs)) < len(pairs):
            raise csv.Error("An object has the same key twice.")
        return found

    def record(number: int, line: str) -> _Record:
        if line.strip() and not line.lstrip().startswith("{"):
            raise json.JSONDecodeError("Expecting '{'", line, 0)
        return number, 1, [decode(line)] if line.strip() else []

    decode = json.JSONDecoder(object_pairs_hook=unique).decode
    return map(record, count(1), lines), lambda rows, at: LogTable(columns_of(rows), at, place)


def _csv(lines: Iterator[str], arrived: _Lines, place: str, known: Collection[str]) -> _Reading:
    top, above, separator, names = _header(lines, known)
    while names and not names[-1]:
        names.pop()
    width, marks = len(names), dict[str, set[str]]()
    keys = chain(*(SPELLINGS[role] for role in ("episode", "step", "time")))
    is_bare = set(keys).isdisjoint(map(str.lower, names))
    rest = chain(top[above:], lines)
    reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)

    def records() -> Iterator[_Record]:
        for number, line in enumerate(top[: max(above - 1, 0)], 1):
            cells = line.strip().split(separator)
            if len(cells) == width > 1 and all(map(NUMBER.fullmatch, cells)):
                raise csv.Error(f"There is a row of numbers above the header in row {above}.")
            yield number, 0, []
        yield (last := above), 0, []
        blank, tried, unread = 0, 0, above  # The csv reader has not counted `unread` lines.
        for cells in reader:
            before, last, is_full = last, unread + reader.line_num, len(cells) == width
            if not is_full or last - before > 1:
                cells = _fitted(cells, width, separator)
            if not any(cells):
                # A spreadsheet pads with such rows, but among bare signals one is a lost sample.
                blank, cells = last if is_full and is_bare else blank, []
            elif blank:
                raise csv.Error(f"Every cell of row {blank} is empty. Fill it in, or remove it.")
            yield last, 1, cells
            if tried < arrived.count and last >= len(top) and not blank:
                tried, cells = arrived.count, arrived.plain_cells(separator, width)
                if cells:
                    unread += (taken := len(cells) // width)
                    yield (last := last + taken), taken, cells

    def table(rows: list[object], numbers: list[int]) -> LogTable:
        columns = list(zip(names, np.array(rows, TEXTS).reshape(-1, width).T, strict=True))
        return LogTable(columns, np.array(numbers), place, "," if separator == ";" else ".", marks)

    return records(), table


def _fitted(cells: list[str], width: int, separator: str) -> list[str]:
    if not "".join(cells).strip():
        return []
    if len(cells) < width or "".join(cells[width:]).strip():
        fix = " With decimal commas, put semicolons between cells." if len(cells) > width else ""
        raise csv.Error(f"There are {len(cells)} cells, but the header has {width}.{fix}")
    for cell in cells:
        is_text = not cell.startswith("[") and len(cell.splitlines()) > 1
        if is_text and cell.count(separator) >= width - 1:
            raise csv.Error("A quote mark opens a cell here, and what look like rows are in it.")
    return cells[:width]


def _header(lines: Iterator[str], known: Collection[str]) -> tuple[list[str], int, str, list[str]]:
    """Find the line with the most known columns, as a title may stand above it.

    Returns:
        The lines that were read, how many end with the header, its separator, and its names.
    """
    top, best, found = list[str](), (0, 0, 0), (0, ",", list[str]())
    for line in islice(lines, _MOST_TITLE_LINES):
        top.append(line)
        if best[0] and (NUMBER.match(line) or line.lower().startswith(("true", "false"))):
            break
        for separator in ",;\t|":
            *_, cells = csv.reader(top, delimiter=separator, skipinitialspace=True)
            names = list(map(clean, cells))
            hits = sum(name.lower() in known for name in names)
            # With no known column, it is the first line that has anything.
            rank = hits, 0 if hits else _MOST_TITLE_LINES - len(top), sum(map(bool, names))
            if any(names) and rank > best:
                best, found = rank, (len(top), separator, names)
        if best[0] > 1:
            break
    return top, *found
