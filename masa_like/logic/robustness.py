"""By how much a trace of numbers meets a formula (Donzé and Maler, 2010)."""

import math
from collections.abc import Callable, Mapping
from functools import partial, reduce

import numpy as np

from masa_like._arrays import Floats
from masa_like.errors import FormulaError
from masa_like.logic.syntax import And, Atom, Formula, Iff, Implies, Neg, Or, Since, Truth, Until


class Robustness:
    """A formula of comparisons, as a list of operations on arrays with a margin for each step.

    Args:
        formula: The formula.
        open_next: Whether an `X` that the end cuts off counts as met.
        open_windows: Whether every obligation that the end cuts short does.
    """

    def __init__(self, formula: Formula, open_next: bool, open_windows: bool) -> None:
        self._open_next, self._open_windows = open_next, open_windows
        # Each is a function, and the positions of its arguments. Position 0 holds the gaps.
        self._program: list[tuple[Callable[..., Floats], tuple[int, ...]]] = []
        self._positions: dict[tuple[int, bool], int] = {}
        self._result = self._position(formula, True)

    def of(self, gaps: Mapping[str, Floats]) -> float:
        """Return a trace's margin, from each comparison's left side minus its right, by step."""
        values: list[Floats] = [gaps]  # type: ignore[list-item]
        for function, arguments in self._program:
            values.append(function(*[values[at] for at in arguments]))
        return float(values[self._result][0]) + 0.0  # Adding turns -0.0 into 0.0.

    def _add(self, function: Callable[..., Floats], *arguments: int) -> int:
        self._program.append((function, arguments))
        return len(self._program)

    def _position(self, formula: Formula, wanted: bool) -> int:
        """Return where the margins of the formula, or if not `wanted` of its negation, will be."""
        key = id(formula), wanted
        if key not in self._positions:
            self._positions[key] = self._position_anew(formula, wanted)
        return self._positions[key]

    def _position_anew(self, formula: Formula, wanted: bool) -> int:
        add, at = self._add, self._position
        both, either = (np.minimum, np.maximum) if wanted else (np.maximum, np.minimum)
        match formula:
            case Neg(operand):
                return at(operand, not wanted)
            case Truth():
                return add(partial(_constant, math.inf if wanted else -math.inf), 0)
            case Atom(label):
                sign = label.expression.sign  # type: ignore[attr-defined]
                flipped = (sign in ("<", "<=", "==")) == wanted
                return add(partial(_compared, str(label), sign in ("==", "!="), flipped), 0)
            case And(operands) | Or(operands):
                join = both if isinstance(formula, And) else either
                return reduce(partial(add, join), [at(operand, wanted) for operand in operands])
            case Implies(left, right):
                return add(either, at(left, not wanted), at(right, wanted))
            case Iff(left, right):
                with_it = add(np.minimum, at(left, True), at(right, wanted))
                return add(
                    np.maximum, with_it, add(np.minimum, at(left, False), at(right, not wanted))
                )
            case Until(left, right, first, last) | Since(left, right, first, last):
                way = 1 if isinstance(formula, Until) else -1
                is_open = self._open_windows or (self._open_next and first == last == 1)
                window = _Window(first, last, way, wanted, is_open and way == 1)
                sides = [right] if isinstance(left, Truth) else [right, left]
                return add(window.margins, *(at(side, wanted) for side in sides))
        raise FormulaError("A formula with P has no margin.")


def _constant(value: float, gaps: Mapping[str, Floats]) -> Floats:
    return np.full(len(next(iter(gaps.values()))), value)


def _compared(label: str, is_equality: bool, flipped: bool, gaps: Mapping[str, Floats]) -> Floats:
    margins = np.abs(gaps[label]) if is_equality else gaps[label]
    return -margins if flipped else margins


class _Window:
    """An until or, with `way` -1, a since. If not `wanted`, its dual.

    A window is built by doubling, so the time is n log n however long it is.
    """

    def __init__(self, first: int, last: int | None, way: int, wanted: bool, is_open: bool) -> None:
        self._first, self._last, self._way = first, last, way
        self._best: np.ufunc = np.maximum if wanted else np.minimum
        self._worst: np.ufunc = np.minimum if wanted else np.maximum
        # The values of the goal and the guard past the end.
        self._no_goal = -math.inf if wanted and not is_open else math.inf
        self._no_guard = math.inf if wanted else -math.inf

    def margins(self, goal: Floats, guard: Floats | None = None) -> Floats:
        """Return the best of `goal` in each window, capped by the worst of `guard` on the way."""
        first, last, way, n = self._first, self._last, self._way, len(goal)
        goal, guard = goal[::way], None if guard is None else guard[::way]
        if guard is None and last is None and self._no_goal != self._no_guard:
            best = self._best.accumulate(goal[::-1])[::-1]
        else:
            best = self._over(n + 1 if last is None else min(last - first, n) + 1, goal, guard)[0]
        if first:
            best = _later(best, first, self._no_goal)
            if guard is not None:
                best = self._worst(best, self._over(min(first, n), goal, guard)[1])
        return best[::way]

    def _over(self, width: int, goal: Floats, guard: Floats | None) -> tuple[Floats, Floats]:
        """Return the until's value, and the guard's worst, over this many steps from each."""
        if width == 1:
            return goal, goal if guard is None else guard
        # The two halves may overlap by a step, which changes no least or greatest value.
        best, worst = self._over((width + 1) // 2, goal, guard)
        onward = _later(best, width // 2, self._no_goal)
        if guard is not None:
            onward = self._worst(worst, onward)
            worst = self._worst(worst, _later(worst, width // 2, self._no_guard))
        return self._best(best, onward), worst


def _later(values: Floats, steps: int, fill: float) -> Floats:
    moved, kept = np.empty(len(values)), max(len(values) - steps, 0)
    moved[:kept], moved[kept:] = values[steps:], fill
    return moved
