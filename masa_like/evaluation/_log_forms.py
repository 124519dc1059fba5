"""Finding the episodes in every form of log that `evaluate_traces` takes."""

import os
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, chain, groupby, islice, pairwise
from numbers import Integral
from typing import Any

import numpy as np

from masa_like._checks import did_you_mean
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.evaluation._log_files import EPISODE, read_file, with_named_index
from masa_like.evaluation._log_tables import (
    ABSENT,
    JUDGED,
    Episode,
    LogTable,
    by_row,
    is_missing,
    is_number,
)


def episodes_in(traces: object) -> Iterator[Episode]:
    """Yield the episodes of a file, a data frame, a dict of columns, a dataset or an iterable."""
    if isinstance(traces, str | os.PathLike):
        frame, decimal = read_file(traces)
        table = LogTable(frame.items(), os.fspath(traces), frame.index, decimal)
        yield from _grouped(_as_judged(table))
    elif isinstance(traces, Mapping) or hasattr(traces, "columns") or hasattr(traces, "fieldnames"):
        yield from _grouped(_as_judged(_table(traces, "the log")))
    elif isinstance(traces, Iterable):
        first = list(islice(rest := iter(traces), 1))
        if first and _is_row(first[0]):
            yield from _grouped(_as_judged(_table(chain(first, rest), "the log")))
        else:
            yield from _of_tables(chain(first, rest))
    else:
        raise InvalidTypeError(
            "traces must be a CSV or Parquet file, a data frame, a dict of columns, a Minari "
            f"dataset or an iterable of episodes, not a {type(traces).__name__}."
        )


def _is_row(item: object) -> bool:
    return isinstance(item, Mapping) and any(map(np.isscalar, item.values()))


def _of_tables(sources: Iterable[Any]) -> Iterator[Episode]:
    """A table is one episode, unless it has ids. Then it may be a piece of a longer table."""
    pieces = []
    for number, source in enumerate(sources):
        name = str(source.id if hasattr(source, "terminations") else number)
        table = _as_judged(_table(source, f"item {number} of the log"))
        if table.raw(EPISODE) is not None:
            pieces += [table] if table.size else []
        elif table.size:
            yield Episode(table, range(table.size), name)
        else:
            raise InvalidValueError(f"Episode {name} has no states.")
    episodes = [episode for piece in pieces for episode in _grouped(piece)]
    shared = [name for name, count in Counter(each.id for each in episodes).items() if count > 1]
    yield from _grouped(_joined(pieces, shared[0])) if shared else episodes


def _joined(pieces: list[LogTable], shared: str) -> LogTable:
    """Join tables that share an id, if that is known to mean one episode and not two."""
    first, problem = pieces[0], f"The episode {shared!r} is in several tables of the log"
    if any(set(piece.names) != set(first.names) for piece in pieces):
        raise InvalidValueError(f"{problem}, whose columns differ. Give each episode its own id.")
    if first.raw("step") is None and not all(_goes_on(*pair) for pair in pairwise(pieces)):
        raise InvalidValueError(
            f"{problem}. If it is one episode, join the tables or add a column 'step'. Otherwise "
            "give each episode its own id."
        )
    starts = [0, *accumulate(piece.size for piece in pieces)]

    def where(row: int) -> str:
        at = bisect_right(starts, row) - 1
        return pieces[at].where(row - starts[at])

    columns = ((name, [c for each in pieces for c in each.raw(name) or ()]) for name in first.names)
    return LogTable(columns, "the log", where=where)


def _goes_on(before: LogTable, after: LogTable) -> bool:
    """The chunks of one data frame go on counting its rows."""
    last, first = before.numbers[-1], after.numbers[0]
    return isinstance(last, Integral) and isinstance(first, Integral) and first > last


def _table(source: Any, place: str) -> LogTable:
    if hasattr(source, "terminations"):  # Minari's episode, in which the reset has no action.
        steps = len(source.rewards)
        later = {"action": source.actions, "reward": source.rewards}
        later |= {"terminated": source.terminations, "truncated": source.truncations}
        columns = dict(source.infos or {}) | later | {"obs": source.observations}
        rows = {name: by_row(cells) for name, cells in columns.items()}
        return LogTable(
            ((name, [ABSENT] * (len(c) == steps) + c) for name, c in rows.items()), place
        )
    if hasattr(source, "to_pydict"):  # Arrow's.
        return LogTable(
            zip(source.column_names, (c.to_pylist() for c in source.columns), strict=True), place
        )
    if hasattr(source, "index") and hasattr(source, "columns"):
        source = with_named_index(source)
        return LogTable(source.items(), place, source.index)
    if hasattr(source, "columns"):
        return LogTable(((name, source[name].to_list()) for name in source.columns), place)
    if isinstance(source, Mapping):
        return LogTable(source.items(), place)
    states = list(source) if isinstance(source, Iterable) else [source]
    if hasattr(source, "fieldnames"):
        _check_header(source.fieldnames or [], states, place)
    if all(isinstance(state, set | frozenset) for state in states):
        return LogTable([("labels", states)], place)
    if not all(isinstance(state, Mapping) for state in states):
        raise InvalidTypeError(
            f"In {place}, each state must be a dict, such as {{'speed': 3.0}}, or a set of labels."
        )
    return LogTable(_columns_of(states).items(), place)


def _columns_of(states: list[Any]) -> dict[Any, list[object]]:
    names = dict.fromkeys(name for state in states for name in state)
    return {name: [state.get(name, ABSENT) for state in states] for name in names}


def _check_header(names: list[str], rows: list[Any], place: str) -> None:
    """A `csv.DictReader` hides a column behind its namesake, and takes rows that are too long."""
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise InvalidValueError(f"{place} has {count} columns named {name!r}.")
    for number, row in enumerate(rows):
        if row.keys() - names:
            raise InvalidValueError(f"{place}, row {number}: there are more cells than columns.")


def _as_judged(table: LogTable) -> LogTable:
    """Replace replayed steps, which show what the policy saw, by the states that were judged."""
    steps = table.raw(JUDGED) or []
    if any(isinstance(step, str) and step.startswith("[{") for step in steps):
        raise InvalidValueError(
            f"The column {JUDGED!r} of {table.place} is text, and the other columns are not what "
            f"the rules saw. Of each replayed step, save the states in step[{JUDGED!r}] as rows."
        )
    if not any(isinstance(step, list | tuple | np.ndarray) for step in steps):
        return table
    for row, step in enumerate(steps):
        if not isinstance(step, Iterable) or not all(isinstance(state, Mapping) for state in step):
            raise InvalidValueError(f"{table.where(row)}: {JUDGED!r} is not a list of states.")
    rows = [row for row, step in enumerate(steps) for _ in step]
    columns = _columns_of([state for step in steps for state in step])
    for name in table.names:
        if name not in (*columns, JUDGED):
            cells = table.raw(name) or []
            columns[name] = [cells[row] for row in rows]
    numbers = [table.numbers[row] for row in rows]
    return LogTable(columns.items(), table.place, numbers)


def _grouped(table: LogTable) -> Iterator[Episode]:
    """Split a table by its column `episode`. The rows of several episodes may alternate."""
    if (ids := table.raw(EPISODE)) is None:
        raise InvalidValueError(
            f"There is no column {EPISODE!r} in {table.place}, to say which rows belong together."
            + did_you_mean(EPISODE, table.names)
        )
    groups: dict[str, list[int]] = {}
    for name, run in groupby(range(table.size), ids.__getitem__):
        groups.setdefault(_id_text(name), []).extend(run)
    # Among numbers, a word is a heading or a total, and would count as an episode of its own.
    numbered = is_number(next(iter(groups), ""))
    for name, rows in groups.items():
        if not name or (numbered and not is_number(name)):
            problem = f"is {name!r}, though others are numbers" if name else "is empty"
            raise InvalidValueError(f"{table.where(rows[0])}: the {EPISODE} {problem}.")
    return (Episode(table, rows, name) for name, rows in groups.items())


def _id_text(cell: object) -> str:
    """One log may have the same id as 7, 7.0, "7" and "7.0"."""
    if type(cell) is int:
        return str(cell)
    return "" if is_missing(cell) else re.sub(r"^(-?\d+)[.,]0$", r"\1", str(cell).strip())
