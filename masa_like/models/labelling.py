"""The labels of every state of a finite model."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from masa_like.labels import Labels


class Labelling:
    """A table from state to labels, which is also a `label_fn`.

    Models have many states and few distinct label sets. Those sets are the *letters*, and
    monitors are tabulated per letter.
    """

    def __init__(self, table: Iterable[Labels], names: Iterable[str] = ()) -> None:
        distinct: dict[Labels, Labels] = {}
        self.table = tuple(distinct.setdefault(labels, labels) for labels in table)
        self.letters = tuple(distinct)
        # `names` may add labels that are known, though no state has them.
        self.names: Labels = frozenset(names).union(*self.letters)

    @cached_property
    def letter_of(self) -> NDArray[np.intp]:
        """Each state's index into `letters`."""
        index = {letter: number for number, letter in enumerate(self.letters)}
        letter_of = np.fromiter(map(index.__getitem__, self.table), np.intp, len(self.table))
        letter_of.flags.writeable = False
        return letter_of

    def holds(self, label: str) -> NDArray[np.bool_]:
        """Return, for each state, whether it has `label`."""
        return np.array([label in letter for letter in self.letters])[self.letter_of]

    def __call__(self, observation: Any) -> Labels:
        return self.table[int(observation)]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Labelling) and self.table == other.table

    def __hash__(self) -> int:
        return hash(self.letters)

    def __repr__(self) -> str:
        return f"<labels {sorted(self.names)} of {len(self.table)} states>"
