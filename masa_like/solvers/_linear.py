"""Solving the linear equations of one policy. Nothing here is trusted: results are certified."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.linalg.lapack import dgetrf, dgetrs
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee
from scipy.sparse.linalg import SuperLU, bicgstab, splu

from masa_like.solvers._graph import Floats, Indices, Matrix

# A policy may dawdle for 1e100 steps, which is a singular system in floating point. This slight
# discount keeps it regular, and solving again for the residual takes the discount back out.
_DIAGONAL = 1 + 2.0**-49
_MOST_DENSE = 150
_WIDEST_BAND = 2500
_WORTH_SPLITTING = 10_000
_SMALL_COMPONENT = 16
_MOST_BLOCKS = 20

Solver = Callable[[Floats, Floats], Floats]


def solver(sources: Indices, targets: Indices, chances: Floats, size: int) -> Solver:
    """Return a function from `b` to nearly the `x` with `x = b + P x`, which is 0 from `size` on.

    `P` is given by its entries, which may repeat. The function also takes each state's scale, and
    keeps the state's error small beside that.
    """
    if size <= _MOST_DENSE:
        sums = np.bincount(targets * size + sources, chances, (size + 2) * size)
        dense = np.negative(sums[: size * size], dtype=np.float64)
        dense[:: size + 1] += _DIAGONAL
        # The transpose needs no row swaps, which would mix large values into tiny ones.
        factors, pivots, _ = dgetrf(dense.reshape(size, size))
        return lambda right_side, _: dgetrs(factors, pivots, right_side, trans=1)[0]
    inner, diagonal = targets < size, np.arange(size)
    entries = np.concatenate([-chances[inner], np.full(size, _DIAGONAL)])
    rows, columns = (
        np.concatenate([states[inner], diagonal], dtype=np.int32) for states in (sources, targets)
    )
    matrix = csr_array((entries, (rows, columns)), shape=(size, size))
    return _in_blocks(matrix) or _Sparse(matrix)


def _in_blocks(matrix: Matrix) -> Solver | None:
    """Solve one large strong component at a time, if most states lie outside those.

    Under one policy, few states of a protocol lie on a cycle. Taken in order, the others need no
    elimination.
    """
    size = matrix.shape[0]
    if size < _WORTH_SPLITTING:
        return None
    # SciPy numbers the components so that no edge leads to a later one.
    numbers = connected_components(matrix, connection="strong")[1]
    counts = np.bincount(numbers)
    large = counts > _SMALL_COMPONENT
    if large.sum() > _MOST_BLOCKS or 2 * counts[large].sum() > size:
        return None
    order, stops = numbers.argsort(kind="stable"), counts.cumsum()[large]
    starts, place = stops - counts[large], np.empty(size, matrix.indices.dtype)
    place[order] = np.arange(size)
    matrix = matrix[order]
    matrix = csr_array((matrix.data, place[matrix.indices], matrix.indptr), shape=matrix.shape)
    blocks = []
    for start, stop in pairwise(np.unique([0, *starts, *stops, size]).tolist()):
        rows = matrix[start:stop]
        solve = _Sparse(rows[:, start:stop], is_ordered=start not in starts)
        blocks.append((slice(start, stop), rows, solve))

    def solve_all(right_side: Floats, scale: Floats) -> Floats:
        solution, right_side, scale = np.zeros(size), right_side[order], scale[order]
        for span, rows, solve in blocks:
            solution[span] = solve(right_side[span] - rows @ solution, scale[span])
        return solution[place]

    return solve_all


class _Sparse:
    """A direct solver, unless the graph is so well connected that its factors would be dense."""

    def __init__(self, matrix: Matrix, *, is_ordered: bool = False) -> None:
        self._matrix, self._is_ordered = matrix, is_ordered
        may_fill = not is_ordered and matrix.shape[0] > _WIDEST_BAND
        self._iterate = may_fill and _band(matrix) > _WIDEST_BAND

    @cached_property
    def _factors(self) -> "SuperLU[np.float64]":
        # The diagonal dominates, so there is no need to pivot and spoil the ordering.
        options = {"SymmetricMode": True}
        if self._is_ordered:
            return splu(self._matrix.T, "NATURAL", 0.0, relax=1, panel_size=1, options=options)
        return splu(self._matrix.T, "MMD_AT_PLUS_A", 0.0, relax=1, panel_size=4, options=options)

    def __call__(self, right_side: Floats, scale: Floats) -> Floats:
        if self._iterate and (unit := np.abs(right_side / scale).max()):
            matrix = self._matrix.copy()
            matrix.data *= scale[matrix.indices] / scale.repeat(np.diff(matrix.indptr))
            solution, failed = bicgstab(matrix, right_side / scale / unit, rtol=1e-9, maxiter=1000)
            if not failed:
                return np.asarray(solution * unit * scale)
            self._iterate = False
        factors: Any = self._factors  # The stubs lack the argument that asks for the transpose.
        return np.asarray(factors.solve(right_side, "T"))


def _band(matrix: Matrix) -> int:
    place = np.argsort(reverse_cuthill_mckee(matrix))
    return int(np.abs(place[matrix.indices] - place.repeat(np.diff(matrix.indptr))).max())
