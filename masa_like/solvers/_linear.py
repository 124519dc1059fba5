"""Solving the linear equations of one policy. Nothing here is trusted: results are certified."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg.lapack import dgetrf, dgetrs
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import SuperLU, bicgstab, splu

from masa_like.solvers._graph import Floats, Indices, Matrix

# A policy may dawdle for 1e100 steps, which is a singular system in floating point. This slight
# discount keeps it regular, and solving again for the residual takes the discount back out.
_DIAGONAL = 1 + 2.0**-49
_MOST_DENSE = 150
_WIDEST_BAND = 2500


def solver(sources: Indices, targets: Indices, chances: Floats, size: int) -> Callable[..., Floats]:
    """Return a function from `b` to nearly the `x` with `x = b + P x`, which is 0 from `size` on.

    `P` is given by its entries, which may repeat.
    """
    if size <= _MOST_DENSE:
        sums = np.bincount(targets * size + sources, chances, (size + 2) * size)
        dense = np.negative(sums[: size * size], dtype=np.float64)
        dense[:: size + 1] += _DIAGONAL
        factors, pivots, _ = dgetrf(dense.reshape(size, size).T, overwrite_a=True)
        return lambda right_side: dgetrs(factors, pivots, right_side)[0]
    inner, diagonal = targets < size, np.arange(size)
    entries = np.concatenate([-chances[inner], np.full(size, _DIAGONAL)])
    rows, columns = (
        np.concatenate([states[inner], diagonal], dtype=np.int32) for states in (sources, targets)
    )
    return _Sparse(csr_array((entries, (rows, columns)), shape=(size, size)))


class _Sparse:
    """A direct solver, unless the graph is so well connected that its factors would be dense."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix
        self._iterate = matrix.shape[0] > _WIDEST_BAND and _band(matrix) > _WIDEST_BAND

    @cached_property
    def _factors(self) -> "SuperLU[np.float64]":
        # The diagonal dominates, so there is no need to pivot and spoil the ordering.
        options = {"SymmetricMode": True}
        return splu(self._matrix.T, "MMD_AT_PLUS_A", 0.0, relax=1, panel_size=4, options=options)

    def __call__(self, right_side: Floats) -> Floats:
        if self._iterate and (scale := np.abs(right_side).max()):
            solution, failed = bicgstab(self._matrix, right_side / scale, rtol=1e-9, maxiter=1000)
            if not failed:
                return np.asarray(solution * scale)
            self._iterate = False
        factors: Any = self._factors  # The stubs lack the argument that asks for the transpose.
        return np.asarray(factors.solve(right_side, "T"))


def _band(matrix: Matrix) -> int:
    place = np.argsort(reverse_cuthill_mckee(matrix))
    return int(np.abs(place[matrix.indices] - place.repeat(np.diff(matrix.indptr))).max())
