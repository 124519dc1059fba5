"""The greatest expected total reward, approximately. Callers certify the result."""

from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from masa_like.solvers._graph import Floats, Indices, Matrix, spans
from masa_like.solvers._linear import Solver, solver
from masa_like.solvers._quotient import Quotient

_MOST_LAYERS = 1_000
_LEAST_LAYER = 1_500  # With fewer transitions than this, the calls cost more than the sums.
_BATCH = 10


class Sweeper:
    """Updates states by their distance from the sought sink, so one sweep crosses the model."""

    def __init__(self, system: Quotient) -> None:
        self._system, size = system, system.size
        offsets = np.append(system.starts, [len(system.owners)] * 3)
        edges = system.matrix.data, system.matrix.indices, system.matrix.indptr[offsets]
        backwards = csr_array(edges, shape=(size + 2, size + 2)).T
        distance = dijkstra(backwards, indices=[size], unweighted=True)[0, :size].clip(max=size)
        most = min(_MOST_LAYERS, 1 + system.matrix.nnz // _LEAST_LAYER)
        depth = distance // np.ceil(distance.max() / most)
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

    def run(self, values: Floats, reward: Floats, tolerance: Floats, sweeps: int) -> None:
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


_LARGE = 5_000  # From this many states, a factorisation costs as much as many sweeps.
_FIRST_SWEEPS = 40
_SWEEPS_PER_ROUND = 20
_LOOK_AHEAD = 10
_MOST_ROUNDS = 1_000
_MOST_REFINEMENTS = 12


class PolicyIteration:
    """Solves `values = max(reward + P values)`, keeping its last policy for the next reward."""

    def __init__(self, system: Quotient) -> None:
        self.system = system
        self._policy: Indices = system.starts.copy()
        self._solve: Solver | None = None
        self._sweeper = Sweeper(system) if system.size >= _LARGE and not system.is_chain else None

    def first_guess(self, sinks: tuple[float, float]) -> Floats:
        """Return values from which the greedy policy heads for the sinks, and does not dawdle."""
        system = self.system
        values = np.full(system.size + 2, sinks[1])
        values[-2] = sinks[0]
        if not (self._sweeper or system.is_chain):
            # These are the values of acting at random.
            sources, targets = system.sources, system.matrix.indices
            chances = system.matrix.data / np.bincount(system.owners)[sources]
            at_once = np.bincount(sources, chances * (targets == system.size)).astype(np.float64)
            values[:-2] += solver(sources, targets, chances, system.size)(
                at_once, np.ones(system.size)
            )
        return values

    def improve(
        self, values: Floats, reward: Floats, tolerance: Floats, most: Floats | float = 2.0
    ) -> None:
        """Change `values` in place, until each state is within its tolerance or progress stops.

        A value past `most` shows that a policy collects the reward almost for ever, and ends this.
        """
        system, refinements, scale = self.system, 0, tolerance / tolerance.max()
        if self._solve:
            # The last policy is often still the best.
            values[:-2] += self._solve(system.gains(values, reward)[self._policy], scale)
        elif self._sweeper:
            self._sweeper.run(values, reward, tolerance, _FIRST_SWEEPS)
        for _ in range(_MOST_ROUNDS):
            gains = system.gains(values, reward)
            best = system.best(gains)
            lost = not ((values[:-2] < most).all() and values.min() > -2)
            if lost or (np.abs(best) <= tolerance).all() or refinements == _MOST_REFINEMENTS:
                return
            refinements += 1
            if self._solve is None or (best - gains[self._policy] > tolerance / 2).any():
                if not system.is_chain:
                    self._look_ahead(values, reward, tolerance)
                    gains = system.gains(values, reward)
                    if (np.abs(system.best(gains)) <= tolerance).all():
                        return
                if self._switch(gains, tolerance / 2) or self._solve is None:
                    self._solve, refinements = self._factorise(), 0
            values[:-2] += self._solve(gains[self._policy], scale)

    def _switch(self, gains: Floats, least_gain: Floats) -> bool:
        """Take the best choice wherever it is clearly better. Return whether there was any."""
        owners, best = self.system.owners, self.system.best(gains)
        better = best - gains[self._policy] > least_gain
        choices = (better[owners] & (gains == best[owners])).nonzero()[0]
        self._policy[owners[choices]] = choices
        return bool(choices.size)

    def _factorise(self) -> Solver:
        matrix, size = self.system.matrix, self.system.size
        entries = spans(matrix.indptr, self._policy)
        sources = np.arange(size).repeat(np.diff(matrix.indptr)[self._policy])
        return solver(sources, matrix.indices[entries], matrix.data[entries], size)

    def _look_ahead(self, values: Floats, reward: Floats, tolerance: Floats) -> None:
        """Spread good news some steps further, which saves factorisations."""
        if self._sweeper:
            self._sweeper.run(values, reward, tolerance, _SWEEPS_PER_ROUND)
        else:
            for _ in range(_LOOK_AHEAD):
                values[:-2] = self.system.best(self.system.matrix @ values + reward)
