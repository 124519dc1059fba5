"""By how much a trace of numbers meets a formula (Donzé and Maler, 2010)."""

import math
from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np

from masa_like._arrays import Floats
from masa_like.logic.expressions import comparison_of
from masa_like.logic.program import Ending, Evaluator, Op, Tail
from masa_like.logic.starts import Starts
from masa_like.logic.syntax import Formula, labels_of, rules_of

Margin = Floats | float
Gaps = Mapping[str, Floats]
"""Each comparison's left side minus its right, by step. A second axis is one of episodes."""


class Trace(NamedTuple):
    """What `Robustness` keeps of the gaps so far.

    Attributes:
        tails: One for each part of the formula, or none until it starts.
        early: The least margin of the states before that, with the missing values at their best.
    """

    tails: tuple[Tail[Floats, Margin], ...] = ()
    early: Margin | None = None


class Robustness:
    """The margins of a formula of comparisons. Its caller keeps the `Trace`."""

    def __init__(self, formula: Formula) -> None:
        self._labels = tuple(map(str, labels_of(formula)))
        self._starts = Starts(formula)
        self._parts, rules = [_Margins(formula)], list(rules_of(formula))
        # A part with no comparison would not know how long the trace is.
        if not self._parts[0].program.can_fold and all(map(labels_of, rules)):
            self._parts = list(map(_Margins, rules))

    def extended(self, trace: Trace | None, gaps: Gaps) -> Trace:
        """Return the trace with more steps. A missing gap is NaN."""
        trace = trace or Trace()
        if not len(gaps[self._labels[0]]):
            return trace
        early = trace.early
        if not trace.tails and any(math.isnan(gaps[label].item(0)) for label in self._labels):
            length = len(gaps[self._labels[0]])
            waits = {x: np.isnan(gaps[x]).reshape(length, -1).any(1).sum() for x in self._labels}
            late = min(
                int(step)
                for step in {0, *waits.values()}
                if self._starts.runs(frozenset(x for x in waits if waits[x] > step))
            )
            # Each of those states is judged as a trace of its own.
            alone = {label: gaps[label][None, :late] for label in self._labels}
            for part in self._parts if late else ():
                margins = part.value(part.extended(None, alone), Ending.ALL)
                least = np.min(margins, axis=0)
                early = least if early is None else np.minimum(early, least)
            if late == length:
                return Trace((), early)
            gaps = {label: gaps[label][late:] for label in self._labels}
        pairs = zip(self._parts, trace.tails or [None] * len(self._parts), strict=True)
        return Trace(tuple([part.extended(tail, gaps) for part, tail in pairs]), early)

    def folded(self, trace: Trace) -> Trace:
        """Return an equivalent trace of one episode that is no longer than the windows."""
        pairs = zip(self._parts, trace.tails, strict=False)
        tails = (
            part.folded(tail)
            if part.program.can_fold and tail.length > 2 * part.program.span
            else tail
            for part, tail in pairs
        )
        return trace._replace(tails=tuple(tails))

    def of(self, trace: Trace, ending: Ending, for_ever: bool = False) -> Margin:
        """Return the margin. With `for_ever`, the last state repeats."""
        margins = [
            part.value(part.held(tail) if for_ever and part.program.span > 1 else tail, ending)
            for part, tail in zip(self._parts, trace.tails, strict=False)
        ]
        if trace.early is not None:
            margins.append(np.where(trace.early < 0.0, trace.early, math.inf))
        return reduce(np.minimum, margins)


class _Margins(Evaluator[Floats, Margin]):
    """A window is built by doubling, so the time is n log n however long it is."""

    true, false = math.inf, -math.inf

    def extended(self, tail: Tail[Floats, Margin] | None, gaps: Gaps) -> Tail[Floats, Margin]:
        columns = [gaps[label] for label in self.program.labels]
        if tail is None:
            return Tail(len(columns[0]), tuple(columns))
        joined = tuple(map(np.concatenate, zip(tail.columns, columns, strict=True)))
        return tail._replace(length=len(joined[0]), columns=joined)

    def value(self, tail: Tail[Floats, Margin], ending: Ending) -> Margin:
        root = self.program.ops[-1]
        if tail.table or (root.kind, root.wanted, root.last, len(root.args)) != (
            "until",
            False,
            None,
            1,
        ):
            return super().value(tail, ending)
        # An outermost G is needed at the first step alone, which is much quicker.
        least: Margin = np.minimum.reduce(self._run(tail, ending, {}, -1)[root.args[0]])
        return least

    def held(self, tail: Tail[Floats, Margin]) -> Tail[Floats, Margin]:
        """Repeat the last state until every window has passed."""
        more = (column[-1:].repeat(self.program.span, axis=0) for column in tail.columns)
        return self.extended(tail, dict(zip(self.program.labels, more, strict=True)))

    def _atom(self, op: Op, column: Floats, length: int) -> Floats:
        compared = comparison_of(self.program.labels[op.label])
        sign = compared and compared.sign
        margins = np.abs(column) if sign in ("==", "!=") else column
        margins = -margins if (sign in ("<", "<=", "==")) == op.wanted else margins
        # Missing values come first. Each counts as the best.
        return np.fmin(margins, math.inf) if math.isnan(column.item(0)) else margins

    def _constant(self, truth: bool, tail: Tail[Floats, Margin]) -> Floats:
        return np.full_like(tail.columns[0], math.inf if truth else -math.inf)

    def _both(self, one: Floats, other: Floats) -> Floats:
        return np.minimum(one, other)

    def _either(self, one: Floats, other: Floats) -> Floats:
        return np.maximum(one, other)

    def _window(
        self, op: Op, goal: Floats, guard: Floats | None, length: int, is_open: bool
    ) -> Floats:
        """Return the best of `goal` in each window, capped by the worst of `guard` on the way."""
        best, worst = (np.maximum, np.minimum) if op.wanted else (np.minimum, np.maximum)
        # The values of the goal and the guard past the end.
        no_goal = -math.inf if op.wanted and not is_open else math.inf
        no_guard = math.inf if op.wanted else -math.inf
        first, last, way = op.first, op.last, 1 if op.kind == "until" else -1
        goal, guard = goal[::way], None if guard is None else guard[::way]

        def over(width: int) -> tuple[Floats, Floats]:
            """Return the until's value, and the guard's worst, over this many steps from each."""
            if width == 1:
                return goal, goal if guard is None else guard
            # The two halves may overlap by a step, which changes no least or greatest value.
            values, cap = over((width + 1) // 2)
            onward = _later(values, width // 2, no_goal)
            if guard is not None:
                onward, cap = worst(cap, onward), worst(cap, _later(cap, width // 2, no_guard))
            return best(values, onward), cap

        if guard is None and last is None and not is_open:
            values = best.accumulate(goal[::-1])[::-1]
        else:
            values = over(length + 1 if last is None else min(last - first, length) + 1)[0]
        if first:
            values = _later(values, first, no_goal)
            if guard is not None:
                values = worst(values, over(min(first, length))[1])
        return values[::way]

    def _at(self, column: Floats, step: int) -> Margin:
        value: Margin = column[step]
        return value

    def _changed(self, column: Floats, step: int, value: Margin) -> Floats:
        changed = column.copy()
        changed[step] = value
        return changed

    def _without_first(self, column: Floats, steps: int) -> Floats:
        return column[steps:].copy()


def _later(values: Floats, steps: int, fill: float) -> Floats:
    moved, kept = np.empty_like(values), max(len(values) - steps, 0)
    moved[:kept], moved[kept:] = values[steps:], fill
    return moved
