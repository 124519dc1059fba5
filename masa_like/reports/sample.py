"""Finished episodes, as they pass from whatever ran them to the report."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from masa_like._arrays import Flags, Floats
from masa_like.constraints.named import ConstraintSet
from masa_like.core import infos
from masa_like.core.records import EpisodeRecord
from masa_like.labels import Labels
from masa_like.reports.cautions import left_open
from masa_like.reports.results import EpisodeTable

_WHOLE_NUMBERS = ("ep_length", "interventions", "seed", "first_failure")


@dataclass(frozen=True)
class Sample:
    """Some episodes.

    Attributes:
        labels: The labels seen in them.
        most_costly: For each constraint, the greatest cost of one state.
        left_open: For each constraint, how many ended satisfied with an obligation open.
        nan: For each episode, whether an observation held NaN.
        cut_short: For each episode, whether the environment truncated it before the horizon.
        hidden: How many "steps", "resets" and "states" were kept from the labels; and in how many
            episodes the simulator "diverged", or a game left a rule "unjudged".
    """

    table: EpisodeTable
    labels: Labels
    most_costly: Floats
    left_open: Floats
    nan: Flags
    cut_short: Flags
    hidden: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(
        cls,
        record: EpisodeRecord,
        constraints: ConstraintSet,
        seed: int | None = None,
        *,
        columns: Mapping[str, object] | None = None,
        nan: object = False,
        cut_short: object = False,
        hidden: Mapping[str, int] | None = None,
    ) -> Self:
        """Return the sample of one episode's record, or of a batch's, with any more `columns`."""
        own: dict[str, object] = dict(infos.episode_totals(record.total_reward, record.length))
        for suffix, outcome in zip(
            ["", *suffixes(constraints)], [record.whole, *record.parts], strict=True
        ):
            own[f"cum_cost{suffix}"] = outcome.cum_cost
            own[f"satisfied{suffix}"] = outcome.satisfied
            own[f"margin{suffix}"] = outcome.metrics.get("margin")
        own |= {"interventions": record.interventions, "seed": seed, **(columns or {})}
        table = EpisodeTable(
            (name, np.array(values, np.int64 if name in _WHOLE_NUMBERS else np.float64, ndmin=1))
            for name, values in own.items()
            if values is not None
        )
        unmet = [np.count_nonzero(left_open(part.satisfied, part.metrics)) for part in record.parts]
        size = len(table["satisfied"])
        flags = np.full(size, nan, np.bool_), np.full(size, cut_short, np.bool_)
        arrays = np.array(record.most_costly), np.array(unmet, float), *flags
        return cls(table, record.labels, *arrays, hidden=Counter(hidden))

    def failed(self, constraints: ConstraintSet) -> list[bool]:
        """Return for each constraint whether some episode had a cost, or was unsatisfied."""
        return [
            bool(most or not self.table[f"satisfied{suffix}"].all())
            for most, suffix in zip(self.most_costly, suffixes(constraints), strict=True)
        ]

    def failing(self, episodes: Flags) -> Self:
        """Return the sample as it would be if these episodes had broken every constraint."""
        table = EpisodeTable(
            (name, column * ~episodes if name.startswith("satisfied") else column)
            for name, column in self.table.items()
        )
        return replace(self, table=table)

    def __len__(self) -> int:
        return len(self.table["satisfied"])


def suffixes(constraints: ConstraintSet) -> list[str]:
    """Return what follows "cum_cost" and "satisfied" in the columns of each constraint."""
    return [f"[{name}]" if constraints.named else "" for name in constraints]


def joined(samples: Sequence[Sample]) -> Sample:
    return Sample(
        EpisodeTable(
            (name, np.concatenate([sample.table[name] for sample in samples]))
            for name in samples[0].table
        ),
        frozenset().union(*(sample.labels for sample in samples)),
        np.max([sample.most_costly for sample in samples], axis=0),
        np.sum([sample.left_open for sample in samples], axis=0),
        np.concatenate([sample.nan for sample in samples]),
        np.concatenate([sample.cut_short for sample in samples]),
        sum((sample.hidden for sample in samples if sample.hidden), Counter()),
    )
