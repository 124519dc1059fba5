"""The greatest expected total reward, approximately. Nothing here is trusted either."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from masa_like.solvers._graph import Floats, Indices, Matrix, spans
from masa_like.solvers._linear import solver
from masa_like.solvers._quotient import Quotient

_LARGE = 5_000  # From this many states, a factorisation costs as much as many sweeps.
_MOST_BLOCKS = 1_000
_MOST_SWEEPS = 1_000
_LOOK_AHEAD = 10
_MOST_ROUNDS = 1_000
_MOST_REFINEMENTS = 12


class PolicyIteration:
    """Solves `values = max(reward + P values)`, keeping its last policy for the next reward."""

    def __init__(self, system: Quotient) -> None:
        self.system = system
        self._policy: Indices = system.starts.copy()
        self._solve: Callable[[Floats], Floats] | None = None
        self._sweeping = system.size >= _LARGE and not system.is_chain

    def first_guess(self, sinks: tuple[float, float]) -> Floats:
        """Return values from which the greedy policy heads for the sinks, and does not dawdle."""
        system = self.system
        values = np.full(system.size + 2, sinks[1])
        values[-2] = sinks[0]
        if not (self._sweeping or system.is_chain):
            # These are the values of acting at random.
            sources, targets = system.sources, system.matrix.indices
            chances = system.matrix.data / np.bincount(system.owners)[sources]
            at_once = np.bincount(sources, chances * (targets == system.size))
            values[:-2] += solver(sources, targets, chances, system.size)(at_once)
        return values

    def improve(self, values: Floats, reward: Floats, tolerance: float) -> None:
        """Change `values` in place until the equation holds to `tolerance`, or progress stops."""
        system, refinements = self.system, 0
        if self._sweeping:
            self._sweep(values, reward, tolerance, _MOST_SWEEPS)
        for _ in range(_MOST_ROUNDS):
            gains = self._gains(values, reward)
            best = system.best(gains)
            if not tolerance < np.abs(best).max() < 2 or refinements == _MOST_REFINEMENTS:
                return
            refinements += 1
            if self._solve is None or (best - gains[self._policy]).max() > tolerance / 2:
                if not system.is_chain:
                    self._look_ahead(values, reward, tolerance)
                    gains = self._gains(values, reward)
                if self._switch(gains, tolerance / 2) or self._solve is None:
                    self._solve, refinements = self._factorise(), 0
            values[:-2] += self._solve(gains[self._policy])

    def _gains(self, values: Floats, reward: Floats) -> Floats:
        gains: Floats = self.system.matrix @ values - values[self.system.owners] + reward
        return gains

    def _switch(self, gains: Floats, least_gain: float) -> bool:
        """Take the best choice wherever it is clearly better. Return whether there was any."""
        owners, best = self.system.owners, self.system.best(gains)
        better = best - gains[self._policy] > least_gain
        choices = (better[owners] & (gains == best[owners])).nonzero()[0]
        self._policy[owners[choices]] = choices
        return bool(choices.size)

    def _factorise(self) -> Callable[[Floats], Floats]:
        matrix, size = self.system.matrix, self.system.size
        entries = spans(matrix.indptr, self._policy)
        sources = np.arange(size).repeat(np.diff(matrix.indptr)[self._policy])
        return solver(sources, matrix.indices[entries], matrix.data[entries], size)

    def _look_ahead(self, values: Floats, reward: Floats, tolerance: float) -> None:
        """Spread good news some steps further, which saves factorisations."""
        if self._sweeping:
            self._sweep(values, reward, tolerance, 5 * _LOOK_AHEAD)
        else:
            for _ in range(_LOOK_AHEAD):
                values[:-2] = self.system.best(self.system.matrix @ values + reward)

    def _sweep(self, values: Floats, reward: Floats, tolerance: float, most: int) -> None:
        """Run Gauss-Seidel value iteration outwards from the sink that is sought."""
        blocks = [(*block, reward[choices]) for *block, choices in self._blocks]
        for _ in range(most):
            before = values.copy()
            for states, rows, starts, rewards in blocks:
                values[states] = np.maximum.reduceat(rows @ values + rewards, starts)
            if np.abs(values - before).max() <= tolerance / 2:
                return

    @cached_property
    def _blocks(self) -> list[tuple[Indices, Matrix, Indices, Indices]]:
        """For each distance from that sink: the states, their rows, first rows and choices."""
        system, size = self.system, self.system.size
        offsets = np.append(system.starts, [len(system.owners)] * 3)
        edges = system.matrix.data, system.matrix.indices, system.matrix.indptr[offsets]
        backwards = csr_array(edges, shape=(size + 2, size + 2)).T
        distance = dijkstra(backwards, indices=size, unweighted=True)[:size].clip(max=size)
        layers = (distance // np.ceil(distance.max() / _MOST_BLOCKS)).astype(np.intp)
        order, counts, blocks = layers.argsort(kind="stable"), np.diff(offsets), []
        for start, stop in pairwise(np.unique(np.append(0, np.bincount(layers).cumsum()))):
            states = order[start:stop]
            choices, lengths = spans(offsets, states), counts[states]
            blocks.append((states, system.matrix[choices], lengths.cumsum() - lengths, choices))
        return blocks
