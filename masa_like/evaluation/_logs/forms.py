"""The tables in every form of log that `evaluate_traces` takes."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.evaluation._logs.cells import ABSENT
from masa_like.evaluation._logs.files import read_file
from masa_like.evaluation._logs.table import Cells, LogTable, clean, columns_of, listed

_JUDGED = "judged"


def tables_in(traces: object, known: Collection[str]) -> Iterator[tuple[str | None, LogTable]]:
    """Yield each table, with its name if it is an item of an iterable, and so an episode."""
    if isinstance(traces, str | os.PathLike):
        pieces = read_file(path := Path(traces).expanduser(), known)
        for number, piece in enumerate(pieces):
            place = f"file {number} of {path}" if path.is_dir() else str(path)
            yield None, _as_judged(_table(piece, place, first=1))
    elif isinstance(traces, Mapping) or hasattr(traces, "columns") or hasattr(traces, "fieldnames"):
        yield None, _as_judged(_table(traces, "the log"))
    elif isinstance(traces, Iterable):
        first = list(islice(rest := iter(traces), 1))
        if first and isinstance(first[0], Mapping) and any(map(np.isscalar, first[0].values())):
            yield None, _as_judged(_table(chain(first, rest), "the log"))
            return
        for number, item in enumerate(chain(first, rest)):
            name = str(item.id if hasattr(item, "terminations") else number)
            yield name, _as_judged(_table(item, f"item {number} of the log"))
    else:
        raise InvalidTypeError(
            "traces must be a file, a data frame, a dict of columns, a Minari dataset or an "
            f"iterable of episodes, not a {type(traces).__name__}."
        )


def _table(source: Any, place: str, first: int = 0) -> LogTable:
    if isinstance(source, LogTable):
        return source
    numbers = None
    given: Iterable[tuple[object, object]]
    if hasattr(source, "to_pydict"):  # Arrow's.
        given = zip(source.column_names, (x.to_pylist() for x in source.columns), strict=True)
    elif hasattr(source, "index") and hasattr(source, "columns"):
        if source.index.names == [None] and source.index.dtype.kind in "mM":
            source = source.rename_axis("time")
        named = [x for x in source.index.names if x is not None and x not in source.columns]
        source = source.reset_index(named) if named else source
        given, numbers = source.items(), None if first else source.index.to_numpy()
    elif hasattr(source, "columns"):
        given = zip(source.columns, (source[x].to_list() for x in source.columns), strict=True)
    else:
        given = source.items() if isinstance(source, Mapping) else _of_states(source, place)
    columns = [(clean(name), _by_row(cells, name)) for name, cells in given]
    if len(set((sizes := {name: len(cells) for name, cells in columns}).values())) > 1:
        raise InvalidValueError(
            f"The columns of {place} differ in length: {sizes}. A row is a state, so give None "
            "for the action and the reward of the first."
        )
    size = max(sizes.values(), default=0)
    return LogTable(columns, range(first, first + size) if numbers is None else numbers, place)


def _of_states(source: Any, place: str) -> list[tuple[str, Cells]]:
    if hasattr(source, "terminations"):  # Minari's episode, in which the reset has no action.
        moves = {"action": source.actions, "reward": source.rewards}
        moves |= {"terminated": source.terminations, "truncated": source.truncations}
        given = dict(source.infos or {}) | moves | {"obs": source.observations}
        rows = {name: listed(_by_row(cells, name)) for name, cells in given.items()}
        return [(x, [ABSENT] * (len(c) == len(source.rewards)) + c) for x, c in rows.items()]
    states = list(source) if isinstance(source, Iterable) else [source]
    if all(isinstance(state, set | frozenset) for state in states):
        return [("labels", states)]
    if not all(isinstance(state, Mapping) for state in states):
        raise InvalidTypeError(
            f"In {place}, each state must be a dict, such as {{'speed': 3.0}}, or a set of labels."
        )
    # A csv.DictReader hides a column behind its namesake, and takes rows that are too long.
    for name, count in Counter(filter(None, getattr(source, "fieldnames", None) or ())).items():
        if count > 1:
            raise InvalidValueError(f"{place} has {count} columns named {name!r}.")
    for number, state in enumerate(states):
        if None in state:
            raise InvalidValueError(f"{place}, row {number}: there are more cells than columns.")
    return columns_of(states)


def _by_row(cells: Any, name: object) -> Cells:
    """Return a cell for each row. A dict or tuple of arrays gives a dict or tuple for each."""
    if isinstance(cells, Mapping):
        rows = _by_row(tuple(map(np.asarray, (_by_row(x, name) for x in cells.values()))), name)
        return [dict(zip(cells, row, strict=True)) for row in rows]
    if isinstance(cells, tuple) and cells and isinstance(cells[0], np.ndarray):
        return list(zip(*map(listed, cells), strict=True))
    cells = cells.to_numpy() if hasattr(cells, "to_numpy") else cells
    if isinstance(cells, str | bytes) or not np.iterable(cells):
        raise InvalidTypeError(f"The column {name!r} must have a cell for each row.")
    if type(cells) is np.ndarray:
        return cells.astype(str) if cells.dtype.kind == "S" else cells
    return list(cells.tolist() if hasattr(cells, "tolist") else cells)


def _as_judged(table: LogTable) -> LogTable:
    """Replace replayed steps, which show what the policy saw, by the states that were judged."""
    steps = [] if (cells := table.raw(_JUDGED)) is None else listed(cells)
    if any(isinstance(step, str) and step.startswith("[{") for step in steps):
        raise InvalidValueError(
            f"The column {_JUDGED!r} of {table.place} is text, and the other columns are not what "
            f"the rules saw. Of each replayed step, save the states in step[{_JUDGED!r}] as rows."
        )
    if not any(isinstance(step, list | tuple | np.ndarray) for step in steps):
        return table
    for at, step in enumerate(steps):
        if not isinstance(step, Iterable) or not all(isinstance(state, Mapping) for state in step):
            raise table.error(at, f"{_JUDGED!r} is not a list of states.")
    outer = table.taken([at for at, step in enumerate(steps) for _ in step])
    columns = dict(outer.columns) | dict(columns_of([state for step in steps for state in step]))
    return LogTable(list(columns.items()), outer.numbers, outer.place)
