"""The best mixture of a few policies under upper bounds, by the simplex method.

The arithmetic is exact. Risks of 1e-12 stand beside returns of 100 here, which is past the
tolerances of floating-point LP solvers, and the tableau has only a row per bound.
"""

from collections.abc import Sequence
from fractions import Fraction

# The return of a made-up policy that uses nothing. It gives the simplex a feasible start, and
# stays in the mixture only while no real mixture meets the bounds.
_PENALTY = Fraction(10) ** 40


class Mixture:
    """Maximises the mixed return, subject to each mixed usage being at most its limit."""

    def __init__(self, limits: Sequence[float]) -> None:
        size = len(limits) + 1
        # The last row makes the weights sum to 1. The first columns are the slack of each bound,
        # then the made-up policy.
        self._inverse = [[Fraction(i == j) for j in range(size)] for i in range(size)]
        self._columns = [row.copy() for row in self._inverse]
        self._returns = [Fraction(0)] * len(limits) + [-_PENALTY]
        self._basis = list(range(size))
        self._levels = [*map(Fraction, limits), Fraction(1)]

    def add(self, reward: float, usage: Sequence[float]) -> Fraction:
        """Take in a policy, and return how far its penalised return is above the mixture's."""
        self._returns.append(Fraction(reward))
        self._columns.append([*map(Fraction, usage), Fraction(1)])
        gain = self._gain(len(self._columns) - 1, self._duals())
        while (entering := self._first_improving()) is not None:
            self._pivot(entering)
        return gain

    @property
    def prices(self) -> list[float]:
        """The Lagrange multiplier of each bound."""
        return [float(dual) for dual in self._duals()[:-1]]

    @property
    def value(self) -> Fraction:
        return _dot([self._returns[column] for column in self._basis], self._levels)

    @property
    def feasible(self) -> bool:
        return -1 not in self.weights

    def hopeless(self, upper_bound: Fraction) -> bool:
        """Return whether a bound on the best value shows that the made-up policy must stay."""
        return upper_bound < -_PENALTY / 10**14

    @property
    def weights(self) -> dict[int, float]:
        """The weight of each policy in use, by the order in which they were added."""
        first = len(self._basis)
        pairs = zip(self._basis, self._levels, strict=True)
        return {at - first: float(level) for at, level in pairs if at >= first - 1 and level}

    def _duals(self) -> list[Fraction]:
        returns = [self._returns[column] for column in self._basis]
        return [_dot(returns, column) for column in zip(*self._inverse, strict=True)]

    def _gain(self, column: int, duals: Sequence[Fraction]) -> Fraction:
        return self._returns[column] - _dot(duals, self._columns[column])

    def _first_improving(self) -> int | None:
        # Taking the first, here and among tied rows, is Bland's rule against cycling.
        duals = self._duals()
        return next((at for at in range(len(self._columns)) if self._gain(at, duals) > 0), None)

    def _pivot(self, entering: int) -> None:
        rates = [_dot(row, self._columns[entering]) for row in self._inverse]
        leaving = min(
            (row for row, rate in enumerate(rates) if rate > 0),
            key=lambda row: (self._levels[row] / rates[row], self._basis[row]),
        )
        pivot_row = [entry / rates[leaving] for entry in self._inverse[leaving]]
        level = self._levels[leaving] / rates[leaving]
        for row, rate in enumerate(rates):
            pairs = zip(self._inverse[row], pivot_row, strict=True)
            self._inverse[row] = [entry - rate * pivot for entry, pivot in pairs]
            self._levels[row] -= rate * level
        self._inverse[leaving], self._levels[leaving] = pivot_row, level
        self._basis[leaving] = entering


def _dot(left: Sequence[Fraction], right: Sequence[Fraction]) -> Fraction:
    return sum((a * b for a, b in zip(left, right, strict=True)), Fraction(0))
