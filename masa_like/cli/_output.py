"""Exit codes, JSON and tables."""

import json
import math
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Annotated

import typer

from masa_like.reports.text import printable

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
_BARE = "alpha|budget|constraint|cost_fn|cost_when|dt|formula|horizon|label_fn"
_FLAGS = {
    r"(accept|across|mode)=\[?['\"](\w+)['\"]\]?": r"--\1 \2",
    "same_task=True": "--same-task",
    "normaliser=PATH": "--normaliser PATH",
    "normaliser=False": "--normaliser none",
    "resume=True": "--resume",
}


class Exit(IntEnum):
    HOLDS = 0
    VIOLATED = 1
    USAGE = 2
    INCONCLUSIVE = 3
    CRASH = 4
    INTERRUPTED = 130


def exit_code(verdict: str) -> Exit:
    return Exit[verdict.replace("no violation in this run", "holds").upper()]


def with_flags(message: str) -> str:
    """Spell the keywords that a message recommends as this program's options."""
    for keyword, flag in _FLAGS.items():
        message = re.sub(rf"\b{keyword}", flag, message)
    message = re.sub(r"\bknown_labels=\[.*?\]", _as_option, message)
    bare = rf"\b({_BARE})=(?![\w'\"{{=])"
    return re.sub(bare, lambda found: "--" + found[1].replace("_", "-"), message)


def _as_option(found: re.Match[str]) -> str:
    return "--option '" + found[0].replace("'", '"') + "'"


def show(text: object = "", *, err: bool = False) -> None:
    """Print text, with nothing in it that a terminal would obey.

    If the reader has left, as `head` does, the files and the exit code still count.
    """
    try:
        typer.echo("\n".join(map(printable, str(text).split("\n"))), err=err)
    except BrokenPipeError:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), (sys.stderr if err else sys.stdout).fileno())


def print_json(result: object) -> None:
    show(json.dumps(plain(result), indent=2))


def plain(value: object) -> object:
    """Return what JSON can hold. It has no infinity or NaN, so those are text, as in a report."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    # Only the last column wraps, and text is never read as markup.
    columns = [Column(Text(printable(name)), no_wrap=True) for name in headings[:-1]]
    last = Column(Text(printable(headings[-1])), overflow="fold")
    table = Table(*columns, last, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    console = Console(color_system=None)
    # No column is cut: a table that is too wide runs past the edge instead.
    needed = sum(3 + max(map(cell_len, map(str, [c.header, *c.cells]))) for c in columns) + 20
    console.width = max(console.width if console.is_terminal else 160, needed)
    with console.capture() as drawn:
        console.print(table)
    show(drawn.get().removesuffix("\n"))
