"""The undecided part of a reachability problem, with groups of states merged."""

from typing import Self

import numpy as np
from scipy.sparse import csr_array

from masa_like.solvers._graph import Floats, Indices, Matrix, spans

ROUNDING = 2.0**-53


class Quotient:
    """States 0 to `size - 1`, then two sinks: the one to seek, and the one to shun.

    No choice loops to its own state: each row is the distribution on leaving. That keeps every
    chance of reaching a sink, and takes the slowest moves out of the equations.

    Attributes:
        matrix: One row for each choice, in order of state. A successor may repeat in a row.
        owners: The state of each choice.
        starts: The first choice of each state.
        precision: A bound on the relative rounding error of a sum over one row.
    """

    def __init__(self, matrix: Matrix, owners: Indices, groups: Indices, size: int) -> None:
        """Merge the states of `matrix` that have one number in `groups`, sinks included."""
        groups = groups.astype(matrix.indices.dtype)
        owners = groups[owners]
        rows: Indices = (owners < size).nonzero()[0]
        rows = rows[owners[rows].argsort(kind="stable")]
        owners, lengths = owners[rows], np.diff(matrix.indptr)[rows]
        entries = spans(matrix.indptr, rows)
        successors = groups.take(matrix.indices.take(entries))
        leaves = successors != owners.repeat(lengths)
        lengths = np.add.reduceat(leaves, lengths.cumsum() - lengths, dtype=groups.dtype)
        self.size, self.owners = size, owners[lengths > 0].astype(np.intp)
        self._lengths = lengths[lengths > 0]
        offsets = np.concatenate([[0], self._lengths.cumsum()], dtype=groups.dtype)
        chances = matrix.data.take(entries[leaves])
        chances /= np.add.reduceat(chances, offsets[:-1]).repeat(self._lengths)
        shape = len(self.owners), size + 2
        self.matrix: Matrix = csr_array((chances, successors[leaves], offsets), shape=shape)
        self.starts = self.owners.searchsorted(np.arange(size))
        self.precision = (int(self._lengths.max()) + 8) * ROUNDING

    @property
    def is_chain(self) -> bool:
        return len(self.owners) == self.size

    @property
    def sources(self) -> Indices:
        """The state that each stored transition leaves."""
        return self.owners.repeat(self._lengths)

    def merged(self, groups: Indices) -> Self:
        """Merge further. `groups` numbers the states from 0, without the sinks."""
        size = int(groups.max()) + 1
        return type(self)(self.matrix, self.owners, np.append(groups, [size, size + 1]), size)

    def best(self, of_choices: Floats) -> Floats:
        """Return the greatest number among each state's choices."""
        return of_choices if self.is_chain else np.maximum.reduceat(of_choices, self.starts)

    def gains(self, values: Floats, reward: Floats) -> Floats:
        """Return by how much each choice, with its reward, beats the value of its state."""
        gains: Floats = self.matrix @ values - values[self.owners] + reward
        return gains

    def rises(self, values: Floats) -> Floats:
        """Return how much `values` rise along each stored transition."""
        return values.take(self.matrix.indices) - values[self.owners].repeat(self._lengths)

    def drift(self, values: Floats) -> tuple[Floats, Floats]:
        """Return each choice's expected rise of `values`, and a bound on its rounding error.

        Subtracting first makes the error small beside the differences, not only the values.
        """
        terms, firsts = self.matrix.data * self.rises(values), self.matrix.indptr[:-1]
        spread = np.add.reduceat(np.abs(terms), firsts)
        return np.add.reduceat(terms, firsts), self.precision * spread
