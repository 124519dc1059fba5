"""Policy iteration in exact fractions, for small systems that are too stiff for floating point."""

from collections import defaultdict
from fractions import Fraction
from itertools import pairwise

from masa_like.solvers._quotient import Quotient

MOST_STATES = 2_000
# Counted in operations and not in seconds, so a model is accepted on every machine or on none.
_MOST_WORK = 1_000_000

Row = dict[int, Fraction]


class _TooMuchWork(Exception):
    pass


def exact_values(system: Quotient, sinks: tuple[float, float]) -> list[float] | None:
    """Return the greatest expected value of the sink reached, or None if that is too much work."""
    if system.size > MOST_STATES or system.matrix.nnz > _MOST_WORK // 10:
        return None
    try:
        return [float(value) for value in _Exact(system, sinks).optimum()[:-2]]
    except _TooMuchWork:
        return None


class _Exact:
    def __init__(self, system: Quotient, sinks: tuple[float, float]) -> None:
        self._work = 0
        self._sinks = [Fraction(value) for value in sinks]
        self._choices: list[list[Row]] = [[] for _ in range(system.size)]
        successors, chances = system.matrix.indices.tolist(), system.matrix.data.tolist()
        for state, (start, stop) in zip(system.owners, pairwise(system.matrix.indptr), strict=True):
            row: Row = defaultdict(Fraction)
            for entry in range(start, stop):
                row[successors[entry]] += Fraction(chances[entry])
            self._choices[state].append(_normalised(row))

    def optimum(self) -> list[Fraction]:
        policy = [rows[0] for rows in self._choices]
        while True:
            values, improved = self._evaluate(policy), False
            for state, rows in enumerate(self._choices):
                best = values[state]
                for row in rows:
                    if row is not policy[state] and (mean := self._mean(row, values)) > best:
                        policy[state], best, improved = row, mean, True
            if not improved:
                return values

    def _evaluate(self, policy: list[Row]) -> list[Fraction]:
        """Eliminate the states in order, so that each row names only later ones."""
        rows: list[Row] = []
        for state, chosen in enumerate(policy):
            row = dict(chosen)
            while (earlier := min(row)) < state:
                share = row.pop(earlier)
                for successor, chance in rows[earlier].items():
                    row[successor] = self._counted(row.get(successor, 0) + share * chance)
            row.pop(state, None)
            rows.append(_normalised(row))
        values = [Fraction()] * len(rows) + self._sinks
        for state in reversed(range(len(rows))):
            values[state] = self._mean(rows[state], values)
        return values

    def _mean(self, row: Row, values: list[Fraction]) -> Fraction:
        terms = (self._counted(chance * values[state]) for state, chance in row.items())
        return sum(terms, Fraction())

    def _counted(self, number: Fraction) -> Fraction:
        # Reducing a fraction takes time that grows with the square of its length.
        self._work += (1 + number.denominator.bit_length() // 1500) ** 2
        if self._work > _MOST_WORK:
            raise _TooMuchWork
        return number


def _normalised(row: Row) -> Row:
    total = sum(row.values())
    return {state: chance / total for state, chance in row.items()}
