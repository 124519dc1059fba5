"""Finding the episodes of a whole log, and what is in doubt about them."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from masa_like._arrays import Indices
from masa_like._checks import scalar
from masa_like.core.doubts import Doubt
from masa_like.errors import InvalidValueError
from masa_like.evaluation._logs.cells import BadCell, is_missing
from masa_like.evaluation._logs.forms import tables_in
from masa_like.evaluation._logs.layout import SPELLINGS, Layout, naming
from masa_like.evaluation._logs.rules import LogRules
from masa_like.evaluation._logs.table import LogTable, joined

_LIKE_AN_ID = re.compile(r"(?i)episod|^(ep|run|trial|traj(ectory)?|rollout)(_?id)?$")
_OWN_IDS = f"give each episode its own id, or name all the columns of one: {naming('episode')}."


class LogEpisode(NamedTuple):
    """The rows of one episode, in order. Its id is None if the log is one run."""

    id: str | None
    layout: Layout
    rows: Indices

    def total_reward(self) -> float:
        if (name := self.layout.names.get("reward")) is None:
            return 0.0
        table, rows, total = self.layout.table, self.rows.tolist(), 0.0
        cells = table.cells(name) or []
        for at in rows:
            if type(cell := cells[at]) is float or isinstance(cell := scalar(cell), Real):
                total += float(cell)
            # A reward is logged with the state that its step enters, or with the one it leaves.
            elif not (is_missing(cell) and at in (rows[0], rows[-1])):
                problem = cell.problem if type(cell) is BadCell else f"is {cell!r}, not a number"
                raise table.error(at, f"The {name} {problem}.")
        if not math.isfinite(total):
            raise table.error(rows[-1], f"The episode's return is {total}.")
        return total


def episodes_in(traces: object, rules: LogRules, doubts: dict[str, Doubt]) -> Iterator[LogEpisode]:
    """Yield the episodes, and add to `doubts`."""
    starts, ends = dict[float, str](), set[float]()
    for name, layout in _layouts(traces, rules):
        for episode in _split(name, layout, doubts):
            if episode.id is not None and (steps := layout.clocks.get("step")) is not None:
                starts.setdefault(steps[episode.rows[0]], episode.id)
                ends.add(steps[episode.rows[-1]])
            yield episode
    # One count of steps may also go on through all episodes.
    for start in sorted(starts.keys() - ends - {end + 1 for end in ends} - {min([*starts, 1])}):
        message = f"Episode {starts[start]} begins at step {start:.15g}, so it may lack states."
        doubts.setdefault("start", Doubt("log_gaps", message, "Log every step."))


def _layouts(traces: object, rules: LogRules) -> Iterator[tuple[str | None, Layout]]:
    """An item of an iterable is one episode, unless it has ids. Then it is a piece of a table."""
    pieces, id_names = list[Layout](), rules.named.get("episode", SPELLINGS["episode"])
    for name, table in tables_in(traces, rules.known):
        if name is None or any(table.raw(each) is not None for each in id_names):
            pieces += [rules.layout(table)] if table.size else []
        elif table.size:
            yield name, rules.layout(table)
        else:
            raise InvalidValueError(f"Episode {name} has no states.")
    counts = Counter(each for piece in pieces if pieces[1:] for each in dict.fromkeys(piece.ids))
    for shared in [each for each, count in counts.items() if count > 1][:1]:
        tables, problem = (
            [x.table for x in pieces],
            f"The episode {shared or 0!r} is in several tables",
        )
        if any(set(table.names) != set(tables[0].names) for table in tables):
            raise InvalidValueError(f"{problem}, whose columns differ. Give it one set of columns.")
        if not (pieces[0].clocks or all(_goes_on(*pair) for pair in pairwise(tables))):
            raise InvalidValueError(
                f"{problem} or files, and nothing gives their order. If it is one episode, add a "
                f"column 'step'. Otherwise {_OWN_IDS}"
            )
        pieces = [rules.layout(joined(tables))]
    yield from ((None, piece) for piece in pieces)


def _goes_on(before: LogTable, after: LogTable) -> bool:
    """The chunks of one data frame go on counting its rows."""
    last, first = before.numbers[-1], after.numbers[0]
    return isinstance(last, Integral) and isinstance(first, Integral) and int(first) > int(last)


def _split(name: str | None, layout: Layout, doubts: dict[str, Doubt]) -> Iterator[LogEpisode]:
    for key, group in layout.groups():
        key, pieces = name if key is None else key, layout.pieces(group)
        if len(pieces) > 1 and not layout.ends[group[-1]]:
            doubts |= layout.doubt_of_split()
        if key is None and len(pieces) == 1 and "episode" not in layout.named:
            for column in set(layout.table.names) - set(layout.names.values()):
                if (
                    _LIKE_AN_ID.search(column)
                    and len({*map(str, layout.table.cells(column) or ())}) > 1
                ):
                    raise InvalidValueError(
                        f"There is no column 'episode'. Pass {naming('episode', column)} if that "
                        f"has the ids, or {naming('episode', None)} if the log is one run."
                    )
        for number, rows in enumerate(pieces):
            # Episodes that run side by side alternate row by row. A second run comes as a block.
            if not layout.clocks and rows[-1] - rows[0] >= len(rows):
                blocks = np.diff([-1, *np.flatnonzero(np.diff(rows) > 1), len(rows) - 1])
                if np.count_nonzero(blocks > 1) > 1:
                    message = f"The id {key} comes back after others, so it may be two episodes."
                    fix = f"If it is one, add a column 'step'. Otherwise {_OWN_IDS}"
                    doubts.setdefault("log_ids", Doubt("log_ids", message, fix))
            own = key if len(pieces) == 1 else str(number) if key is None else f"{key}#{number}"
            yield LogEpisode(own, layout, rows)
