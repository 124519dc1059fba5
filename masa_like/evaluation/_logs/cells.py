"""Reading the cells of a log's column."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from typing import NamedTuple

import numpy as np

NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf(inity)?)", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_TRUTHS = {"true": True, "false": False}


class BadCell(NamedTuple):
    """Stands for a cell that cannot be read. It is an error only if a rule reads it."""

    problem: str


EMPTY = BadCell("is empty or NaN")
# Unlike an empty cell, this is what a live reset gives when its info lacks a key.
ABSENT = BadCell("is missing")
# Its number would depend on a unit that the rule does not state.
_A_TIME = BadCell("is a date or a duration. Make it a number, as with total_seconds()")


def is_missing(cell: object) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    if cell is None or cell is ABSENT or cell is EMPTY:
        return True
    # pandas.NA, like NaN, is not equal to itself, but refuses to say so as a bool.
    return not isinstance(cell, np.ndarray) and str(cell == cell) in ("False", "<NA>")


def read(cells: list[object], decimal: str, marks: set[str]) -> list[object]:
    """Return the values of a column, with a `BadCell` for each that is missing or unreadable.

    `marks` gathers the marks that the column has shown to be decimal ones, also in earlier rows.
    """
    texts = _read_texts({cell for cell in cells if isinstance(cell, str)}, decimal, marks)
    return [texts[cell] if isinstance(cell, str) else _value(cell) for cell in cells]


def _value(cell: object) -> object:
    if type(cell) in (float, int, bool):
        return cell if cell == cell else EMPTY
    if isinstance(cell, Mapping):
        return {key: x if is_missing(x) else _value(x) for key, x in cell.items()}
    if cell is not ABSENT and is_missing(cell):
        return EMPTY
    if isinstance(cell, date | timedelta | np.datetime64 | np.timedelta64):
        return _A_TIME
    if isinstance(cell, list) or (isinstance(cell, np.ndarray) and cell.dtype == object):
        with suppress(ValueError):  # Rows of different lengths stay as they are.
            if (array := np.array([*map(_value, cell)])).dtype.kind in "biuf":
                return array
    return float(cell) if isinstance(cell, Decimal) else cell


def _read_texts(texts: set[str], decimal: str, marks: set[str]) -> dict[str, object]:
    """Read a column's texts. They stay text only if none is a number, a bool or a list."""
    read = {text: _read_text(text.strip(), decimal) for text in texts}
    if all(value is None or value is EMPTY for value in read.values()):
        return {text: value or text for text, value in read.items()}
    other = "," if decimal == "." else "."
    numbers = [text for text, value in read.items() if type(value) is float]
    unusual = [text for text in numbers if other in text]
    if any(decimal in text for text in numbers):
        marks.add(decimal)
    if not all(_THOUSANDS.fullmatch(text.strip()) for text in unusual):
        marks.add(other)
    for text in unusual if marks != {other} else ():
        read[text] = BadCell(
            f"is {text!r}, whose mark may be a decimal one or may separate thousands. Save "
            "numbers with decimal points, and with commas between the cells"
        )
    return {t: BadCell(f"is {t!r}, not a number") if v is None else v for t, v in read.items()}


def _read_text(text: str, decimal: str) -> object:
    if text.lower() in ("", "nan"):
        return EMPTY
    if NUMBER.fullmatch(text):
        return float(text.replace(",", "."))
    if text.startswith("[") and text.endswith("]"):
        return _read_list(text, decimal)
    return _TRUTHS.get(text.lower())


def _read_list(text: str, decimal: str) -> object:
    """Read [1.5, 2] or [1.5 2], and where commas are decimal marks, [1,5 2] or [1,5; 2]."""
    items = re.findall(r"[^\s,;]+(?:,[^\s,;]+)*", text[1:-1])
    numbers = [number for item in items for number in item.split(",")]
    if not all(map(NUMBER.fullmatch, numbers)):
        return None
    if numbers == items or (len(items) == 1 and (decimal == "." or "." in text)):
        return np.array(numbers, np.float64)
    if decimal == "," and len(items) > 1 and "." not in text and all(map(NUMBER.fullmatch, items)):
        return np.array([item.replace(",", ".") for item in items], np.float64)
    return BadCell(
        f"is {text!r}, whose commas may be decimal marks or may separate numbers. Write it with "
        "decimal points, and with a space after each comma"
    )
