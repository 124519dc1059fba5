"""Reading a text map, however an editor or another tool wrote it."""

import codecs
import csv
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import TypeGuard

import numpy as np

from masa_like._checks import did_you_mean
from masa_like._files import StrPath
from masa_like.errors import FileFormatError, InvalidTypeError, InvalidValueError, LimitError

MOST_CELLS = 1_000_000
_MOST_BYTES = 32 * MOST_CELLS
_WIDE_ENCODINGS = {
    # UTF-32 comes first, as its little-endian mark begins with UTF-16's.
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces"}
_MOVING_AI_HEADER = re.compile(
    r"\s*type +\w+\s+height +(\d{1,9})\s+width +(\d{1,9})\s+map\s*", re.IGNORECASE
)
# What that format's characters are, where our default legend lacks them or says otherwise.
_MOVING_AI_LEGEND = {"@": "wall", "O": "wall", "T": "wall", "W": "wall", "G": None, "S": None}

Legend = Mapping[str, str | None]


def read_layout_file(path: StrPath) -> str:
    """Return the text of a file in UTF-8, or in the encoding that its byte order mark names."""
    if not isinstance(path, str | os.PathLike):
        raise InvalidTypeError(f"layout_file must be a path, not {path!r}.")
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
    except OSError as error:
        hint = " Pass a map's own text as layout=." if "\n" in str(path) else ""
        raise InvalidValueError(f"Cannot read layout_file: {error}.{hint}") from error
    if len(data) > _MOST_BYTES:
        raise LimitError(f"{path} is too long for a map, which has at most {MOST_CELLS:,} cells.")
    marked = (name for name, marks in _WIDE_ENCODINGS.items() if data.startswith(marks))
    encoding = next(marked, "utf-8")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        before = _lines(data[: error.start].decode(encoding))
        raise FileFormatError(
            f"{path}, line {len(before)}, column {len(before[-1]) + 1}: this is not "
            f"{encoding.upper()} text. Save the map as UTF-8."
        ) from error
    if "\0" in text:
        raise FileFormatError(
            f"{path} is binary, or UTF-16 without a byte order mark. Save the map as UTF-8."
        )
    return text


def as_character(cell: object) -> object:
    """Turn a digit or a byte, as arrays and YAML give them, into text. Leave all else alone."""
    if isinstance(cell, bytes):
        return cell.decode("latin-1")
    if isinstance(cell, Integral | np.bool_ | float | np.floating) and cell in range(10):
        return str(int(cell))
    return cell


def join_rows(rows: object) -> str:
    """Return the text of a map given as rows, each a string or a sequence of cells."""
    if not _is_sequence(rows):
        raise InvalidTypeError(
            f"layout must be a str with a line for each row, or a list of rows, not a "
            f"{type(rows).__name__}. Pass a path as layout_file=."
        )
    lines, cells = [], 0
    for number, given in enumerate(rows):
        row = as_character(given) if isinstance(given, bytes) else given
        if not (isinstance(row, str) or _is_sequence(row)):
            raise InvalidTypeError(
                f"layout is a list of rows, so layout[{number}] must be a str or a list of cells, "
                f"not {row!r}."
            )
        row = row.rstrip("\r\n") if isinstance(row, str) else row
        if (cells := cells + len(row)) > _MOST_BYTES:
            raise LimitError(f"layout is too long for a map, of at most {MOST_CELLS:,} cells.")
        lines.append(row if isinstance(row, str) else _join_cells(row, number))
    return "\n".join(lines)


def _is_sequence(value: object) -> TypeGuard[Collection[object]]:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Sequence) and not isinstance(value, bytes)


def _join_cells(row: Iterable[object], number: int) -> str:
    characters = []
    for column, cell in enumerate(map(as_character, row)):
        if not isinstance(cell, str) or len(cell) != 1:
            raise InvalidValueError(
                f"layout is a list of rows, and layout[{number}][{column}] is {cell!r}. Each cell "
                "must be one character or one digit."
            )
        characters.append(cell)
    return "".join(characters)


def parse_layout(
    text: str, legend: Legend, chosen: Collection[str], source: str = "layout"
) -> tuple[str, ...]:
    """Return the rows of a map. Lines and columns in errors count from 1, as in an editor.

    `chosen` has the characters of `legend` whose meaning the user gave.
    """
    lines = _lines(text)
    padding = "".join(c for c in set(text) if c.isspace() and c not in legend)
    numbered = _trimmed(list(enumerate(lines, 1)), padding)
    header = _MOVING_AI_HEADER.fullmatch("\n".join(line for _, line in numbered[:4]))
    numbered = _trimmed(numbered[4:], padding) if header else numbered
    separator = _separator([line for _, line in numbered], legend, padding)
    if separator:
        # A spreadsheet saves the empty rows around a table too.
        numbered = _trimmed(numbered, padding + ("" if " " in legend else separator))
    if not numbered:
        raise InvalidValueError(f"{source}, line 1, column 1: the map is empty.")
    first, lines = numbered[0][0], [line for _, line in numbered]
    if separator:
        rows, indent = _split_cells(lines, separator, legend, source, first)
    else:
        lines = [line.rstrip(padding) for line in lines]
        indent = min(len(line) - len(line.lstrip(padding)) for line in lines if line)
        rows = tuple(line[indent:] for line in lines)
    if (cells := sum(map(len, rows))) > MOST_CELLS:
        raise LimitError(f"{source} has {cells:,} cells, and the limit is {MOST_CELLS:,}.")
    if " " in legend and text.startswith("\n") and all(row.startswith(" ") for row in rows):
        raise InvalidValueError(
            f"{source}: the legend makes a space a cell, and every row begins with one, which may "
            "be indentation. Remove it with textwrap.dedent, or pass a list of rows."
        )
    if header:
        _check_moving_ai(rows, (int(header[1]), int(header[2])), chosen, source)

    def place(row: int, column: int) -> str:
        unit = "cell" if separator else "column"
        return f"{source}, line {first + row}, {unit} {indent + column + 1}"

    for number, row in enumerate(rows):
        if unknown := set(row) - legend.keys():
            column = min(map(row.index, unknown))
            raise InvalidValueError(f"{place(number, column)}: {_unknown(row, column, legend)}")
        if len(row) != len(rows[0]):
            raise InvalidValueError(
                f"{place(number, min(len(row), len(rows[0])))}: this row has {len(row)} cells, but "
                f"the one on line {first} has {len(rows[0])}. Make all rows the same length."
            )
    starts = [character for character, meaning in legend.items() if meaning == "start"]
    if not any(start in row for start in starts for row in rows):
        fix = f"Mark one with {starts[0]!r}." if starts else "The legend gives none."
        if header:
            fix += " A MovingAI map has none of its own; legend={'.': 'start'} starts anywhere."
        end = place(len(rows) - 1, len(rows[0]) - 1).removeprefix(f"{source}, ")
        raise InvalidValueError(f"{place(0, 0)} to {end}: the map has no start cell. {fix}")
    return rows


def _trimmed(numbered: list[tuple[int, str]], padding: str) -> list[tuple[int, str]]:
    """Drop the lines at both ends that hold only padding."""
    filled = [index for index, (_, line) in enumerate(numbered) if line.strip(padding)]
    return numbered[filled[0] : filled[-1] + 1] if filled else []


def _separator(lines: list[str], legend: Legend, padding: str) -> str | None:
    """Return the character between cells, if the first row has one that is not itself a cell."""
    first = lines[0].strip(padding) if lines else ""
    found = next((mark for mark in _SEPARATORS if mark in first and mark not in legend), None)
    if found is None or found in ",;":
        return found
    # Blanks could be meant as floor, unless they follow every cell and floor has its own mark.
    floor = {character for character, meaning in legend.items() if meaning is None}
    regular = all(len(cell.strip('"')) <= 1 for cell in first.split(found))
    has_floor = found == "\t" or any(floor.intersection(line) for line in lines)
    return found if regular and has_floor else None


def _split_cells(
    lines: list[str], separator: str, legend: Legend, source: str, first: int
) -> tuple[tuple[str, ...], int]:
    """Return the rows of a map with a separator between cells, and the empty cells before each."""
    form = f"The map has {_SEPARATORS[separator]} between cells"
    table, count, keeps_empty = [], 0, " " in legend
    for number, line in enumerate(lines, first):
        spaced = line.strip() if separator == " " else line
        try:
            fields = next(csv.reader([spaced], delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise InvalidValueError(f"{source}, line {number}: {error}. {form}.") from error
        cells = [field.strip() for field in fields]
        while cells and not cells[-1] and not keeps_empty:
            cells.pop()
        table.append(cells)
        if (count := count + sum(map(bool, cells))) > MOST_CELLS:
            raise LimitError(f"{source} has over {MOST_CELLS:,} cells, which is the limit.")
    firsts = (next((at for at, cell in enumerate(cells) if cell), 0) for cells in table if cells)
    indent = 0 if keeps_empty else min(firsts, default=0)
    for number, cells in enumerate(table, first):
        for column, cell in enumerate(cells[indent:], indent + 1):
            if len(cell) > 1 or not (cell or keeps_empty):
                fix = "with no header or title" if cell else "or give ' ' a meaning in legend="
                raise InvalidValueError(
                    f"{source}, line {number}, cell {column} is {cell[:40]!r}. {form}: put one "
                    f"character in each, {fix}.{_list_hint(lines[0])}"
                )
    return tuple("".join(cell or " " for cell in cells[indent:]) for cells in table), indent


def _check_moving_ai(
    rows: tuple[str, ...], shape: tuple[int, int], chosen: Collection[str], source: str
) -> None:
    if shape != (len(rows), len(rows[0])):
        raise InvalidValueError(
            f"{source}: the MovingAI header says {shape[0]} rows of {shape[1]} cells, but there "
            f"are {len(rows)}, and the first has {len(rows[0])}."
        )
    cells = "".join(rows)
    # A lone S is the start that someone marked. Several may be that format's swamp.
    open_ = {
        character: meaning
        for character, meaning in _MOVING_AI_LEGEND.items()
        if character not in chosen and cells.count(character) > (character == "S")
    }
    if open_:
        raise InvalidValueError(
            f"{source} has a MovingAI header. In that format @ and O are out of bounds, T is "
            "trees, W water, G ground and S swamp, while here T is the goal and S the start. Say "
            f"what yours mean, as in legend={open_}."
        )


def _list_hint(row: str) -> str:
    if not row.lstrip().startswith("["):
        return ""
    return " If this is a list of rows in JSON or Python, read it and pass the list as layout=."


def _lines(text: str) -> list[str]:
    # The first is what Windows makes of text that already had CRLF.
    for line_end in ("\r\r\n", "\r\n", "\r"):
        text = text.replace(line_end, "\n")
    return text.lstrip("\ufeff").split("\n")


def _unknown(row: str, column: int, legend: Legend) -> str:
    character = row[column]
    problem = f"unknown character {character!r}."
    if hint := _list_hint(row):
        return problem + hint
    if re.match(r"(type +octile|height +\d|width +\d)", row):
        return f"{problem} A MovingAI header has four lines: type, height, width and map."
    if character.isspace():
        return (
            f"{problem} Indent all rows alike, and put either nothing or a comma between cells. "
            f"If it is floor, pass legend={ {character: None} }."
        )
    if character in _SEPARATORS or character == "|":
        return (
            f"{problem} If it stands between cells, put commas there, in every row. If it is a "
            "cell, add it with legend=."
        )
    if re.fullmatch(r".*\w\.(txt|map|grid)", row, re.IGNORECASE):
        return f"{problem} If this is the name of a file, pass it as layout_file=."
    other_case = did_you_mean(character, {character.swapcase()} & legend.keys())
    return f"{problem}{other_case} The legend has {' '.join(legend)}; add to it with legend=."
