"""The undecided part of a reachability problem, with groups of states merged."""

from typing import Self

import numpy as np
from scipy.sparse import csr_array

from masa_like.solvers._graph import Floats, Graph, Indices, Matrix, spans

ROUNDING = 2.0**-53
_WORTH_THINNING = 20_000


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

    def __init__(
        self, matrix: Matrix, rows: Indices, owners: Indices, groups: Indices, size: int
    ) -> None:
        """Keep these `rows` of these `owners`, and merge the states that share one of `groups`."""
        groups = groups.astype(matrix.indices.dtype)
        owners = groups[owners]
        order = owners.argsort(kind="stable")
        rows, owners = rows[order], owners[order]
        lengths = np.diff(matrix.indptr)[rows]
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
        rows, groups = np.arange(len(self.owners)), np.append(groups, [size, size + 1])
        return type(self)(self.matrix, rows, self.owners, groups, size)

    def end_components(self) -> Indices:
        """Number the states from 0, alike only within a set that a policy can roam for ever."""
        groups = Graph(self.matrix, self.owners).end_components(np.ones(self.size, np.bool_))
        return np.unique(groups[: self.size], return_inverse=True)[1]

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


def distinct_choices(matrix: Matrix, states: Indices) -> Indices:
    """Return the choices of `states`, without those that repeat a state's first or previous one.

    Every action is allowed in every state, so models fill up with such copies.
    """
    n_actions = matrix.shape[0] // matrix.shape[1]
    choices = states[:, None] * n_actions + np.arange(n_actions)
    if n_actions == 1 or matrix.nnz < _WORTH_THINNING:
        return choices.ravel()
    lengths = np.diff(matrix.indptr)
    # Equal rows have equal sums. The entries of those that do are then compared.
    sums = (matrix @ np.sqrt(np.arange(matrix.shape[1]) + 2.0))[choices]
    originals = np.where(sums == sums[:, :1], choices[:, :1], choices - 1)
    is_copy = (sums == sums[:, :1]) | (sums == np.roll(sums, 1, axis=1))
    is_copy &= lengths[choices] == lengths[originals]
    is_copy[:, 0] = False
    copies = choices[is_copy]
    own, other = spans(matrix.indptr, copies), spans(matrix.indptr, originals[is_copy])
    differs = (matrix.indices[own] != matrix.indices[other]) | (
        matrix.data[own] != matrix.data[other]
    )
    is_copy[is_copy] = ~np.logical_or.reduceat(differs, lengths[copies].cumsum() - lengths[copies])
    distinct: Indices = choices[~is_copy]
    return distinct
