"""Finished episodes, as they pass from whatever ran them to the report."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from masa_like._arrays import Floats
from masa_like.constraints.named import AnyConstraint, JointConstraint
from masa_like.evaluation._report import EpisodeTable
from masa_like.labels import Labels


@dataclass(frozen=True)
class Sample:
    """Some episodes.

    Attributes:
        labels: The labels seen in them.
        most_costly: For each constraint, the greatest cost of one state.
        left_open: For each constraint, how many ended satisfied with an obligation open.
    """

    table: EpisodeTable
    labels: Labels
    most_costly: Floats
    left_open: Floats

    def __len__(self) -> int:
        return len(self.table["satisfied"])


def suffixes(constraint: AnyConstraint) -> list[str]:
    """Return what follows "cum_cost" and "satisfied" in the columns of each part."""
    return [f"[{name}]" for name in constraint] if isinstance(constraint, JointConstraint) else [""]


def episode_table(columns: Iterable[tuple[str, Any]]) -> EpisodeTable:
    whole_numbers = ("ep_length", "interventions", "seed")
    return EpisodeTable(
        (name, np.array(values, np.int64 if name in whole_numbers else np.float64))
        for name, values in columns
    )


def joined(samples: Sequence[Sample]) -> Sample:
    return Sample(
        EpisodeTable(
            (name, np.concatenate([sample.table[name] for sample in samples]))
            for name in samples[0].table
        ),
        frozenset().union(*(sample.labels for sample in samples)),
        np.max([sample.most_costly for sample in samples], axis=0),
        np.sum([sample.left_open for sample in samples], axis=0),
    )
