"""Drawing from many rows of a finite model at once."""

import numpy as np

from masa_like._arrays import Floats, Indices
from masa_like.models import TabularMDP


class Sampler:
    """Picks by cumulative probability, so a draw gives the outcome it gives in `TabularEnv`."""

    def __init__(self, model: TabularMDP) -> None:
        offsets = model._offsets.astype(np.intp)
        self._first, self._last = offsets[:-1], offsets[1:] - 1
        self._successors = model._successors.astype(np.intp)
        self._rewards = model._rewards
        self._n_actions = model.n_actions
        self._thresholds = _running_sums(model._probabilities, self._first, self._last)
        # The last outcome takes whatever rounding leaves over.
        self._thresholds[self._last] = np.inf
        rounds = int((self._last - self._first).max()).bit_length()
        self._strides = [1 << power for power in reversed(range(rounds))]
        self._starts = np.flatnonzero(model.initial)
        self._start_thresholds = np.cumsum(model.initial[self._starts])[:-1]

    def starts(self, count: int, rng: np.random.Generator) -> Indices:
        if len(self._starts) == 1:
            return self._starts.repeat(count)
        return self._starts[np.searchsorted(self._start_thresholds, rng.random(count), "right")]

    def moves(
        self, states: Indices, actions: Indices, rng: np.random.Generator
    ) -> tuple[Indices, Floats]:
        """Return the next states and the rewards."""
        rows = states * self._n_actions
        rows += actions
        draws = rng.random(len(rows))
        at, last = self._first.take(rows), self._last.take(rows)
        # A binary search in every row at once. A probe past a row's end meets its infinity.
        for stride in self._strides:
            if stride == 1:
                at += self._thresholds.take(at) <= draws
            else:
                probe = np.minimum(at + (stride - 1), last)
                at += (self._thresholds.take(probe) <= draws) * stride
        return self._successors.take(at), self._rewards.take(at)


def _running_sums(values: Floats, first: Indices, last: Indices) -> Floats:
    """Sum within each row: differences of one long cumsum would lose small probabilities."""
    sums = values.copy()
    at = first
    while (longer := at < last).any():
        at, last = at[longer] + 1, last[longer]
        sums[at] += sums[at - 1]
    return sums
