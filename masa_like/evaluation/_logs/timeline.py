"""Whether a log's rows follow one another, with none missing."""

from collections.abc import Iterator, Mapping

import numpy as np

from masa_like._arrays import Floats, Indices
from masa_like.core.doubts import Doubt
from masa_like.evaluation._logs.cells import ABSENT
from masa_like.evaluation._logs.layout import Layout, naming
from masa_like.evaluation._logs.table import LogTable, listed

_SPAN = 50  # The rate is measured over this many rows, in which jitter averages out.
_UNJUDGED = "Each row counts as one step, and what is missing goes unjudged."


class Timeline:
    """Follows the steps and times of the rows. `dt` is the seconds a step, if the rules say."""

    def __init__(self, dt: float | None) -> None:
        self._dt, self.last = dt, dict[str, float]()
        self._found: dict[str, Doubt] = {}
        self._moves: list[Floats] = []  # Pairs of times, one row apart, that await a check.
        self._waiting = 0

    def follow(self, layout: Layout, rows: Indices, begins: bool) -> None:
        """Take the next rows of an episode, and refuse any that go backwards."""
        for role, column in layout.clocks.items():
            name, values = layout.names[role], column[rows]
            if not begins and role in self.last:
                values = np.append(self.last[role], values)
            rises = np.diff(values)
            # A coarse clock may give two rows the same time.
            for at in np.flatnonzero(rises <= 0 if role == "step" else rises < 0)[:1]:
                raise layout.table.error(
                    rows[at - len(rises)],
                    f"{role.title()} {values[at + 1]:.15g} comes after {role} {values[at]:.15g} of "
                    "the same episode. Sort the rows. If there is no column 'episode' that tells "
                    f"episodes apart, name those that do: {naming('episode')}. If {name!r} is no "
                    f"{role}, pass {naming(role, None)}.",
                )
            self.last[role] = values[-1]
            if role == "time":
                self._moves.append(np.column_stack([values[:-1], values[1:]]))
                self._waiting += len(rises)
            elif (skips := np.flatnonzero(rises != 1)).size:
                self._doubt(f"The column {name!r} goes", values[skips[0] : skips[0] + 2])
        if self._waiting > 20 * _SPAN:
            self._check_times()

    def doubts(self) -> Iterator[Doubt]:
        self._check_times()
        yield from self._found.values()

    def _check_times(self) -> None:
        moves = np.concatenate([np.zeros((0, 2)), *self._moves])
        self._moves, self._waiting = [moves[-_SPAN:]], 0
        if not (rises := moves[:, 1] - moves[:, 0]).any():
            return
        # Of two middle values the lower, so that a gap does not pass for the usual interval.
        period = self._dt or float(np.quantile(rises[rises > 0], 0.5, method="lower"))
        span = min(_SPAN, len(rises))
        drift = np.abs(np.convolve(rises / period - 1, np.ones(span), "valid"))
        if self._dt and abs(np.median(rises) / period - 1) > 0.5:
            self._doubt_rate(float(np.median(rises)))
        elif (gaps := np.flatnonzero(rises > 1.5 * period)).size:
            self._doubt(f"Rows are {period:.4g} apart, but the time goes", moves[gaps[0]])
        elif self._dt and drift.max() > 0.5 + 0.1 * span:
            self._doubt_rate(float(rises[drift.argmax() :][:span].mean()))

    def _doubt(self, what: str, move: Floats) -> None:
        message = f"{what} from {move[0]:.15g} to {move[1]:.15g}. {_UNJUDGED}"
        self._found.setdefault("gap", Doubt("log_gaps", message, "Log every step."))

    def _doubt_rate(self, seen: float) -> None:
        message = f"Rows are {seen:.4g} s apart, but dt is {self._dt:g}, so windows are mistimed."
        self._found.setdefault("rate", Doubt("log_gaps", message, "Give the log's own dt=."))


def as_states(
    table: LogTable, rows: Indices, pairs: Mapping[str, str], begins: bool
) -> tuple[LogTable, Indices]:
    """Make states of rows that are moves. `pairs` maps a column to that of its next value.

    The reset has only those columns. All others go with the state that their row leads to.
    """
    moves = table.taken([*rows[:1].tolist() * begins, *rows.tolist()])
    columns = {name: [ABSENT] * begins + listed(c)[begins:] for name, c in moves.columns}
    for now, then in pairs.items():
        before, after = moves.cells(now) or [], moves.cells(then) or []
        for at in _differences(before[begins + 1 :], after[begins:-1])[:1]:
            raise table.error(
                rows[at + 1],
                f"The {now} is not the {then} of the row before. A row is missing, or an ending. "
                f"To judge the rows as they are, pass {naming('next_obs', None)}.",
            )
        columns = {name: cells for name, cells in columns.items() if name.lower() != now.lower()}
        columns[now] = before[:1] * begins + after[begins:]
    states = LogTable([*columns.items()], moves.numbers, moves.place, table.decimal)
    return states, np.arange(moves.size)


def _differences(one: list[object], other: list[object]) -> Indices:
    try:  # One of the two may have been rounded to single precision.
        same = np.isclose(np.array(one, float), np.array(other, float), 1e-6, equal_nan=True)
    except (TypeError, ValueError):
        same = np.array([str(x) == str(y) for x, y in zip(one, other, strict=True)], bool)
    return np.nonzero(~same)[0]
