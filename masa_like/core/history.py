"""What `prev`, `mean` and `sum` remember, for one stream of states or for many copies.

A window's sum is that of the current block of steps plus a suffix of the block before. Nothing is
ever subtracted, so no error builds up, and both forms give the very same floats.
"""

from copy import copy
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

from masa_like._arrays import Flags, Floats, Indices
from masa_like.errors import InvalidValueError
from masa_like.logic.expressions import Number, Operation

Value = float | Floats


class Seen(NamedTuple):
    """The values that one function has seen. It never changes, so a look-ahead can go back to it.

    Attributes:
        result: The function's value now, or None while it has none.
        total: The sum of the current block, or for `prev` the last value.
        block: The block's values are the first `filled` of these. Later steps share the list.
        suffixes: The sums of the block before, from each of its steps on.
    """

    result: Value | None = None
    total: Value | None = None
    filled: int = 0
    block: list[Value] = []  # noqa: RUF012  A block begins with a new list.
    suffixes: tuple[Value, ...] = ()


def window_of(function: Operation) -> int:
    last = function.operands[-1]
    return int(last.value) if isinstance(last, Number) else 1


def after(seen: Seen, function: Operation, value: Value) -> Seen:
    """Return what is remembered with one more value."""
    _, total, filled, block, suffixes = seen
    if type(value) is not float:
        value = np.array(value)  # It may be a view.
        if total is not None and np.shape(total) != value.shape:
            raise InvalidValueError(f"The shape of {function.operands[0]} changes between steps.")
    if function.sign == "prev":
        return Seen(total, value)
    if not filled or total is None:
        total, block = value, [value]
    else:
        total, block = total + value, block if len(block) == filled else block[:filled]
        block.append(value)
    result, window = None, window_of(function)
    if (filled := filled + 1) == window:
        result, filled, suffixes = total, 0, tuple(accumulate(block[::-1]))[::-1]
    elif suffixes:
        result = total + suffixes[filled]
    if result is not None and function.sign == "mean":
        result = result / window
    return Seen(result, total, filled, block, suffixes)


class SeenByCopies:
    """The same for many copies, in arrays that change in place."""

    def __init__(self, function: Operation, num_envs: int) -> None:
        self._sign, self._window = function.sign, window_of(function)
        self.counts = np.zeros(num_envs, np.intp)
        # By copy and step. A block's values overwrite the suffixes that are no longer needed.
        self._slots, self._totals = np.zeros((2, 0))

    def of(self, copies: Indices) -> Self:
        """Return a copy of what these copies have seen."""
        own = copy(self)
        own.counts = self.counts[copies]
        if self._slots.size:
            own._slots, own._totals = self._slots[copies], self._totals[copies]
        return own

    def after(self, copies: Indices, values: Floats) -> tuple[Floats, Flags]:
        """Take a value for each of these copies. Return the results, and which of them exist."""
        window, counts = self._window, self.counts[copies]
        if not self._slots.size:
            self._slots = np.zeros((len(self.counts), window + 1, *values.shape[1:]))
            self._totals = self._slots[:, 0].copy()
        self.counts[copies] += 1
        if self._sign == "prev":
            results, self._totals[copies] = self._totals[copies], values
            return results, counts > 0
        at = counts % window
        self._totals[copies[at == 0]] = 0.0
        self._totals[copies] += values
        self._slots[copies, at] = values
        results = self._totals[copies] + self._slots[copies, at + 1]
        if (full := copies[at == window - 1]).size:
            self._slots[full, :window] = self._slots[full, window - 1 :: -1].cumsum(axis=1)[:, ::-1]
        return results / window if self._sign == "mean" else results, counts >= window - 1
