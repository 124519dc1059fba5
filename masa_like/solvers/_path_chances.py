"""The chance of a path formula in every state, as a pair of bounds."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from masa_like.solvers._graph import Floats, Mask, Matrix
from masa_like.solvers._quotient import ROUNDING
from masa_like.solvers._reachability import Bounds, until_bounds

_STEPS_PER_CHECK = 32


@dataclass(frozen=True)
class PathChance:
    """The greatest or least chance of `left U[first:last] right`, or of its negation."""

    matrix: Matrix
    left: Mask
    right: Mask
    first: int
    last: int | None
    maximise: bool
    negated: bool

    def positive(self) -> Mask:
        """Return where the chance is above 0. No rounding or underflow can change this."""
        values = next(self._unbounded())[0] if self.last is None else self._last_step()
        return self._earlier(np.sign(values), signs=True) > 0

    def bounds(self) -> Iterator[Bounds]:
        """Yield ever tighter lower and upper bounds."""
        steps = self.first if self.last is None else self.last
        # Nothing is subtracted, so each step adds a small *relative* error: that of its sum,
        # and that of a row whose probabilities do not add up to exactly 1.
        error = steps * (2 * int(np.diff(self.matrix.indptr).max()) + 2) * ROUNDING
        if self.last is not None:
            values = self._earlier(self._last_step())
            yield values * (1 - error), values * (1 + error)
            return
        for low, high in self._unbounded():
            yield self._earlier(low) * (1 - error), self._earlier(high) * (1 + error)

    def _unbounded(self) -> Iterator[Bounds]:
        return until_bounds(
            self.matrix, self.left, self.right, maximise=self.maximise, negated=self.negated
        )

    def _last_step(self) -> Floats:
        values: Floats = (self.right != self.negated).astype(np.float64)
        return values

    def _earlier(self, values: Floats, *, signs: bool = False) -> Floats:
        """Carry values back to step 0: from step `last`, or from `first` if there is no last."""
        if self.last is not None:
            waiting = self.left & ~self.right
            values = self._steps(values, waiting, values, self.last - self.first, signs)
        if self.first:
            failed = np.full(len(values), float(self.negated))
            values = self._steps(values, self.left, failed, self.first, signs)
        return values

    def _steps(
        self, values: Floats, going_on: Mask, otherwise: Floats, steps: int, signs: bool
    ) -> Floats:
        ended = (~going_on).nonzero()[0]
        final, best = otherwise[ended], np.maximum if self.maximise else np.minimum
        for step in range(1, steps + 1):
            before, values = values, np.asarray(self.matrix @ values)
            if len(values) > len(before):
                # NumPy reduces long rows far more quickly than short ones.
                values = best.reduce(values.reshape(len(before), -1).T.copy())
            values[ended] = final
            if signs:
                np.sign(values, out=values)
            if step % _STEPS_PER_CHECK == 0 and np.array_equal(values, before):
                break
        return values
