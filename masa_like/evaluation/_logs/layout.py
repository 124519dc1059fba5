"""What a log's columns stand for, and which of its rows make an episode."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from itertools import count, pairwise
from numbers import Real
from typing import NamedTuple

import numpy as np

from masa_like._arrays import Floats, Indices
from masa_like._checks import did_you_mean, merged, one_of, scalar
from masa_like.core.doubts import Doubt
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.evaluation._logs.cells import ABSENT, EMPTY, NUMBER, BadCell, is_missing
from masa_like.evaluation._logs.table import TEXTS, LogTable, listed

SPELLINGS = {
    "episode": ("episode", "episode_id", "episode_index"),
    "step": ("step", "timestep", "time_step", "step_index", "frame_index"),
    "time": ("time", "timestamp", "time_s", "t"),
    "terminated": ("terminated", "terminations", "terminal", "terminals", "is_terminal"),
    "truncated": ("truncated", "truncations", "timeout", "timeouts"),
    "done": ("is_last", "episode_end", "done", "dones"),
    "obs": ("obs", "observation", "observations"),
    "next_obs": ("next_obs", "next_observation", "next_observations", "obs_next", "new_obs"),
    "action": ("action", "actions"),
    "reward": ("reward", "rewards"),
}
_ENDINGS = ("terminated", "truncated", "done")
_PLAIN_ENDINGS = ("terminated", "truncated", "terminations", "truncations")
_NO_IDS = ("", "nan", "none", "<na>", "nat", str(ABSENT).lower())
_POINT_ZERO = re.compile(r"-?\d+[.,]0")
_SPREAD = ("obs", "next_obs", "action")
Named = Mapping[str, str | Sequence[str] | None]


def checked(columns: Named | None) -> dict[str, list[str]]:
    """Return the user's names for each role. An empty list says that there is no such column."""
    named = {}
    for role, given in merged({}, "columns", columns).items():
        names = list(given) if isinstance(given, list | tuple) else [given] * (given is not None)
        if not all(isinstance(x, str) for x in names) or (len(names) > 1 and role != "episode"):
            raise InvalidTypeError(f"columns[{role!r}] must be a name or None, not {given!r}.")
        named[one_of("key of columns", role, SPELLINGS)] = names
    return named


def naming(role: str, name: str | None = "NAME") -> str:
    """Return how to name a column, in Python and on the command line."""
    return f"columns={{{role!r}: {name!r}}} (--column {role}={name or ''})"


class LogEnding(NamedTuple):
    """What a row says of its episode's end. `terminated` is None if it does not say."""

    ended: bool
    terminated: bool | None
    truncated: bool


class Layout:
    """The columns of one table that have a role, and their values.

    Args:
        table: The table.
        named: The user's names for the roles.
        read: The names that the rules read, in lower case.
        timed: Whether the rules count seconds.

    Attributes:
        names: The column of each role that the table has.
        ids: The episode of each row, or None if the table does not say.
        clocks: The step and the time of each row, by role.
        ends: Whether each row ends an episode.
        unclear: Columns spelt like an ending, which the rules read as a label.
    """

    def __init__(
        self, table: LogTable, named: Mapping[str, list[str]], read: set[str], timed: bool
    ) -> None:
        self.table, self.named, self.read = table, named, read
        for name in (name for names in named.values() for name in names if name not in table):
            raise InvalidValueError(
                f"There is no column {name!r} in {table.where(0)}.{did_you_mean(name, table.names)}"
            )
        taken = {name.lower() for names in named.values() for name in names}
        found = [
            (role, name)
            for role, usual in SPELLINGS.items()
            for name in named.get(role, [x for x in usual if x not in taken])
            if name in table and (role in _SPREAD or table.raw(name) is not None)
        ]
        self.names = {role: name for role, name in reversed(found) if role not in _ENDINGS}
        self.ids: Sequence[str | None] = (
            self._ids() if "episode" in self.names else [None] * table.size
        )
        # Beside episodes and their steps, a time is most often that of the wall clock.
        if self.names.keys() >= {"episode", "step"} and not timed and "time" not in named:
            self.names.pop("time", None)
        self.clocks = {role: self._clock(role) for role in ("step", "time") if role in self.names}
        self.ends, self.unclear = np.zeros(table.size, bool), dict[str, Floats]()
        self._flags: dict[str, Floats] = {}
        for role, name in found:
            is_sure = role in named or name in _PLAIN_ENDINGS
            if role not in _ENDINGS or (flags := self._ending(name, is_sure)) is None:
                continue
            if name in read and not is_sure:
                self.unclear[name] = flags
            else:
                self.names[role] = name
                self._flags[role] = np.fmax(flags, self._flags.get(role, flags))
                self.ends |= flags == 1

    def ending(self, at: int) -> LogEnding:
        terminated, truncated, done = (
            None if role not in self._flags or np.isnan(x := self._flags[role][at]) else bool(x)
            for role in _ENDINGS
        )
        if terminated is None and (truncated or done is False):
            terminated = False
        elif terminated is None and done and truncated is False:
            terminated = True
        ended = bool(self.ends[at])
        return LogEnding(ended, terminated, ended and terminated is False)

    def groups(self) -> Iterator[tuple[str | None, Indices]]:
        """Yield each id with its rows, in the order of their steps."""
        numbers = defaultdict[str | None, int](count().__next__)
        owners = np.fromiter(map(numbers.__getitem__, self.ids), np.intp)
        rows, stops = owners.argsort(kind="stable"), np.bincount(owners).cumsum().tolist()
        for name, (start, stop) in zip(numbers, pairwise([0, *stops]), strict=True):
            yield name, self._in_order(rows[start:stop])

    def pieces(self, rows: Indices) -> list[Indices]:
        """Split the rows of one id after each ending."""
        cuts = self.ends[rows[:-1]].nonzero()[0] + 1
        for start, cut in pairwise([0, *cuts.tolist(), len(rows)] if cuts.size else ()):
            if cut - start == 1 and self.ends[rows[start]]:
                role = next(x for x, flags in self._flags.items() if flags[rows[start]] == 1)
                raise self.table.error(
                    rows[start],
                    f"An episode would begin and end here, by the column {self.names[role]!r}. "
                    f"Drop rows of padding. If it is no ending, pass {naming(role, None)}.",
                )
        return np.split(rows, cuts) if cuts.size else [rows]

    def doubt_of_split(self) -> dict[str, Doubt]:
        """Doubt an ending that only its spelling vouches for. A log with rewards has endings."""
        for role in self._flags.keys() - self.named.keys() if "reward" not in self.names else ():
            if (name := self.names[role]) not in _PLAIN_ENDINGS:
                message = f"The rows were split where {name!r} is true, but it may be no ending."
                fix = f"Say which: {naming(role, name)}, or {naming(role, None)}."
                return {"split": Doubt("log_endings", message, fix)}
        return {}

    def _in_order(self, rows: Indices) -> Indices:
        """Sort only where the result has no step twice and none missing, and so must be right."""
        for role, values in list(self.clocks.items())[:1]:
            falls = np.diff(own := values[rows]) < 0
            # If it only falls, it may count down. If a rule reads it, it may be no clock.
            if falls.any() and not falls.all() and self.names[role] not in self.read:
                rises = np.diff(np.sort(own))
                if rises[0] > 0 and np.allclose(rises, rises[0], rtol=1e-3, atol=0):
                    return rows[np.argsort(own)]
        return rows

    def _ids(self) -> list[str]:
        columns = []
        for name in self.named.get("episode") or [self.names["episode"]]:
            texts = listed(x) if (x := self.table.raw(name)) is not None else []
            texts = texts if getattr(x, "dtype", None) == TEXTS else list(map(str, texts))
            # One log may have the same id as 7, 7.0, "7" and "7.0".
            same = {x: x.strip() for x in dict.fromkeys(texts)}
            same |= {x: bare[:-2] for x, bare in same.items() if _POINT_ZERO.fullmatch(bare)}
            ids = texts if [*same] == [*same.values()] else list(map(same.__getitem__, texts))
            # Among numbers, a word is a heading or a total, and would count as an episode.
            numbered = NUMBER.fullmatch(ids[0])
            for text in same.values():
                if text.lower() in _NO_IDS or (numbered and not NUMBER.fullmatch(text)):
                    is_empty = text.lower() in _NO_IDS
                    problem = "is empty" if is_empty else f"is {text!r}, though others are numbers"
                    raise self.table.error(ids.index(text), f"the {name} {problem}.")
            columns.append(ids)
        return columns[0] if len(columns) == 1 else list(map("/".join, zip(*columns, strict=True)))

    def _clock(self, role: str) -> Floats:
        name, table = self.names[role], self.table
        if (numbers := table.floats(name)) is None or numbers.ndim > 1:
            given = listed(x) if (x := table.raw(name)) is not None else []
            numbers = np.array([*map(_seconds, table.cells(name) or (), given)])
        for at in np.flatnonzero(~np.isfinite(numbers))[:1]:
            cell = (table.cells(name) or [])[at]
            raise table.error(
                at,
                f"The {name} {cell.problem if type(cell) is BadCell else f'is {cell!r}'}. It must "
                f"be a number or an ISO 8601 time. To go without it, pass {naming(role, None)}.",
            )
        return numbers

    def _ending(self, name: str, is_sure: bool) -> Floats | None:
        """Return 0, 1, or NaN where a cell is empty; None if the column is something else."""
        if (flags := self.table.floats(name)) is None or flags.ndim > 1:
            flags = np.array([*map(_as_flag, self.table.cells(name) or ())], float)
        wrong = np.flatnonzero((flags != 0) & (flags != 1) & ~np.isnan(flags))
        if wrong.size and (is_sure or np.isinf(flags).any() or wrong.size < np.sum(flags == 1)):
            raise self.table.error(wrong[0], f"The column {name!r} must be 0 or 1, true or false.")
        return None if wrong.size else flags


def _as_flag(cell: object) -> float:
    """Return 2 for what is no flag, and infinity for the flags of several copies at once."""
    if isinstance(cell := scalar(cell), np.ndarray):
        return np.inf
    known = {"yes": 1, "no": 0, ABSENT: 0, EMPTY: np.nan}
    if isinstance(cell, str | BadCell):
        return known.get(cell.lower() if isinstance(cell, str) else cell, 2)
    return float(cell) if isinstance(cell, Real) else 2


def _seconds(value: object, given: object) -> float:
    if isinstance(value := scalar(value), Real):
        return float(value)
    if isinstance(given, np.datetime64 | np.timedelta64):
        span = given - np.datetime64(0, "s") if isinstance(given, np.datetime64) else given
        return float(span / np.timedelta64(1, "s"))
    with suppress(ValueError):
        if isinstance(given, str | time):
            text = str(given).strip()
            given = datetime.fromisoformat(f"1970-01-01T{text}" if text[2:3] == ":" else text)
    if is_missing(given):
        return np.nan
    if isinstance(given, datetime):
        return given.replace(tzinfo=given.tzinfo or UTC).timestamp()
    return given.total_seconds() if isinstance(given, timedelta) else np.nan
