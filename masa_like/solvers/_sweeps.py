"""Gauss-Seidel value iteration, a layer of states at a time."""

from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from masa_like.solvers._graph import Floats, Indices, Matrix, spans
from masa_like.solvers._quotient import Quotient

_MOST_LAYERS = 1_000
_BATCH = 10


class Sweeper:
    """Updates states by their distance from the sought sink, so one sweep crosses the model."""

    def __init__(self, system: Quotient) -> None:
        self._system, size = system, system.size
        offsets = np.append(system.starts, [len(system.owners)] * 3)
        edges = system.matrix.data, system.matrix.indices, system.matrix.indptr[offsets]
        backwards = csr_array(edges, shape=(size + 2, size + 2)).T
        distance = dijkstra(backwards, indices=[size], unweighted=True)[0, :size].clip(max=size)
        depth = distance // np.ceil(distance.max() / _MOST_LAYERS)
        self._layer_of = np.unique(depth, return_inverse=True)[1]
        order, counts = self._layer_of.argsort(kind="stable"), np.diff(offsets)
        # The states of each layer, their choices, the first choice of each, and the choices' rows.
        self._layers: list[tuple[Indices, Indices, Indices, Matrix]] = []
        for start, stop in pairwise([0, *np.bincount(self._layer_of).cumsum()]):
            states = order[start:stop]
            choices, lengths = spans(offsets, states), counts[states]
            self._layers.append(
                (states, choices, lengths.cumsum() - lengths, system.matrix[choices])
            )

    def run(self, values: Floats, reward: Floats, tolerance: float, sweeps: int) -> None:
        """Change `values` in place, until all have settled or `sweeps` are done."""
        system = self._system
        layers = [(each[0], reward[each[1]], each[2], each[3]) for each in self._layers]
        for _ in range(sweeps // _BATCH):
            unsettled = np.abs(system.best(system.gains(values, reward))) > tolerance
            if not unsettled.any():
                return
            # Layers settle from the sink outwards, and a change creeps back one for each sweep.
            active = layers[max(0, self._layer_of[unsettled].min() - _BATCH) :]
            for states, rewards, starts, rows in active * _BATCH:
                values[states] = np.maximum.reduceat(rows @ values + rewards, starts)
