"""Reading a text map, however an editor saved it."""

import codecs
import os
import re
from collections.abc import Mapping
from pathlib import Path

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


def parse_layout(
    text: str, legend: Mapping[str, str | None], source: str = "layout"
) -> tuple[str, ...]:
    """Return the rows of a map. Lines and columns in errors count from 1, as in an editor."""
    lines = [line.rstrip() for line in _lines(text)]
    filled = [index for index, line in enumerate(lines) if line]
    if not filled:
        raise InvalidValueError(f"{source}, line 1, column 1: the map is empty.")
    first, lines = filled[0] + 1, lines[filled[0] : filled[-1] + 1]
    indent = min(len(line) - len(line.lstrip()) for line in lines if line)
    rows = tuple(line[indent:] for line in lines)
    if (cells := sum(map(len, rows))) > MOST_CELLS:
        raise LimitError(f"{source} has {cells:,} cells, and the limit is {MOST_CELLS:,}.")

    def place(row: int, column: int) -> str:
        return f"{source}, line {first + row}, column {indent + column + 1}"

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
        raise InvalidValueError(
            f"{place(0, 0)} to line {first + len(rows) - 1}, column {indent + len(rows[0])}: "
            f"the map has no start cell. {fix}"
        )
    return rows


def _lines(text: str) -> list[str]:
    # The first is what Windows makes of text that already had CRLF.
    for line_end in ("\r\r\n", "\r\n", "\r"):
        text = text.replace(line_end, "\n")
    return text.lstrip("\ufeff").split("\n")


def _unknown(row: str, column: int, legend: Mapping[str, str | None]) -> str:
    character = row[column]
    problem = f"unknown character {character!r}."
    if character.isspace():
        return f"{problem} Indent all rows alike, and put nothing between cells."
    if re.fullmatch(r".*\w\.(txt|map|grid)", row, re.IGNORECASE):
        return f"{problem} If this is the name of a file, pass it as layout_file=."
    other_case = did_you_mean(character, {character.swapcase()} & legend.keys())
    return f"{problem}{other_case} The legend has {' '.join(legend)}; add to it with legend=."
