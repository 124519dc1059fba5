"""By how much a trace of numbers meets a formula (Donzé and Maler, 2010)."""

import math
from collections.abc import Mapping
from functools import reduce

import numpy as np

from masa_like._arrays import Floats
from masa_like.errors import FormulaError
from masa_like.logic.syntax import And, Atom, Formula, Iff, Implies, Neg, Or, Since, Truth, Until


class Robustness:
    """Judges one finite trace.

    Args:
        gaps: For each comparison, its left side minus its right at each step.
        open_next: Whether an `X` that the end cuts off counts as met.
        open_windows: Whether every obligation that the end cuts short does.
    """

    def __init__(self, gaps: Mapping[str, Floats], open_next: bool, open_windows: bool) -> None:
        self._gaps, self._open_next, self._open_windows = gaps, open_next, open_windows
        self._done: dict[tuple[int, bool], Floats] = {}

    def of(self, formula: Formula) -> float:
        """Return the margin at the first step."""
        return float(self._values(formula, True)[0]) + 0.0  # Adding turns -0.0 into 0.0.

    def _values(self, formula: Formula, wanted: bool) -> Floats:
        """Return the margin at each step. Under a negation, `wanted` is False."""
        key = id(formula), wanted
        if key not in self._done:
            self._done[key] = self._values_anew(formula, wanted)
        return self._done[key]

    def _values_anew(self, formula: Formula, wanted: bool) -> Floats:
        values = self._values
        match formula:
            case Neg(operand):
                return -values(operand, not wanted)
            case Atom(label):
                sign, gaps = label.expression.sign, self._gaps[label]  # type: ignore[attr-defined]
                if sign in ("==", "!="):
                    gaps = np.abs(gaps)
                return -gaps if sign in ("<", "<=", "==") else gaps
            case Until(left, right, first, last) | Since(left, right, first, last):
                way = 1 if isinstance(formula, Until) else -1
                is_open = self._open_windows or (self._open_next and first == last == 1)
                beyond = math.inf if is_open and wanted and way == 1 else -math.inf
                guard = None if isinstance(left, Truth) else values(left, wanted)[::way]
                return _until(guard, values(right, wanted)[::way], first, last, beyond)[::way]
            case And(operands):
                return reduce(np.minimum, [values(operand, wanted) for operand in operands])
            case Or(operands):
                return reduce(np.maximum, [values(operand, wanted) for operand in operands])
            case Implies(left, right):
                return np.maximum(-values(left, not wanted), values(right, wanted))
            case Iff(left, right):
                both = np.minimum(values(left, wanted), values(right, wanted))
                neither = -np.maximum(values(left, not wanted), values(right, not wanted))
                return np.maximum(both, neither)
            case Truth():
                return np.full(len(next(iter(self._gaps.values()))), math.inf)
        raise FormulaError("A formula with P has no margin.")


def _until(
    guard: Floats | None, goal: Floats, first: int, last: int | None, beyond: float
) -> Floats:
    """Return the best of `goal` in each window, capped by the worst of `guard` on the way.

    `beyond` is the goal's value past the end. Windows are built by doubling, so the time is
    n log n however long they are.
    """
    if guard is None and not first and last is None and beyond < 0:
        return np.maximum.accumulate(goal[::-1])[::-1]
    n = len(goal)

    def later(values: Floats, steps: int, fill: float) -> Floats:
        return np.concatenate([values[steps:], np.full(min(steps, n), fill)])

    def over(width: int) -> tuple[Floats, Floats]:
        """Return the until's value, and the guard's least, over this many steps from each."""
        if width == 1:
            return goal, np.full(n, math.inf) if guard is None else guard
        best, least = over((width + 1) // 2)
        # The two halves may overlap by a step, which changes no least or greatest value.
        onward = np.minimum(least, later(best, width // 2, beyond))
        return np.maximum(best, onward), np.minimum(least, later(least, width // 2, math.inf))

    best = over(n + 1 if last is None else min(last - first, n) + 1)[0]
    if not first:
        return best
    best = later(best, first, beyond)
    return best if guard is None else np.minimum(best, over(min(first, n))[1])
