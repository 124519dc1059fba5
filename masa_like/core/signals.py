"""Reading the numbers that formulas compare, for one state or for arrays of states."""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from masa_like._arrays import Flags, Floats
from masa_like._checks import did_you_mean
from masa_like.core._readers import Builder, Frame, Reader, one_number, row_of
from masa_like.errors import (
    InvalidTypeError,
    InvalidValueError,
    MasaLikeError,
    UnknownNameError,
)
from masa_like.labels import Labels, SignalLabel
from masa_like.logic.expressions import (
    COMPARISONS,
    Expression,
    Number,
    Operation,
    Signal,
    comparison_of,
    signals_in,
)
from masa_like.logic.limits import check_nesting

ROOTS = ("obs", "action", "info")

_MOST_REMEMBERED = 4096


class RowError(InvalidValueError):
    """A signal is wrong in one of several states. `row` is its position."""

    row: int


class Conditions:
    """Computes the labels that are comparisons, or signals that are bools. It is immutable.

    Args:
        labels: Those labels. A plain str is the name of a signal.
        texts: The expressions of named signals.
        given: The names of the signals whose values the caller gives.
        optional: Signals among `labels` that need not be bools. Each holds only where it is 1.

    Attributes:
        labels: The labels, as plain texts.
        measured: Those that are comparisons. Each has a *gap*: its left side minus its right.
        names: The names of all the signals that they read.
        inputs: Those among `ROOTS` and `given`.
        extras: The inputs that follow `ROOTS` in a frame.
    """

    def __init__(
        self,
        labels: Iterable[str],
        texts: Mapping[str, Expression],
        given: Collection[str],
        optional: Iterable[str] = (),
    ) -> None:
        self.optional = frozenset(optional)
        self.sources = tuple(sorted(labels, key=lambda x: (comparison_of(x) is None, x)))
        self._texts, self._given = dict(texts), tuple(given)
        self.labels = tuple(map(str, self.sources))
        self.measured = tuple(str(label) for label in self.sources if comparison_of(label))
        self._expressions = [
            label.expression if isinstance(label, SignalLabel) else Signal(label)
            for label in self.sources
        ]
        found: dict[str, None] = {}
        for expression in self._expressions:
            self._find_inputs(expression, (), found)
        self.names = frozenset(found)
        self.inputs = tuple(name for name in found if name not in texts)
        self.extras = tuple(name for name in self.inputs if name not in ROOTS)
        self._tests = self._built(batch=False)
        self._array_tests = self._built(batch=True)
        self._letters: dict[int, Labels] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return Conditions, (self.sources, self._texts, self._given, self.optional)

    def __deepcopy__(self, memo: dict[int, object]) -> "Conditions":
        return self

    def read(self, frame: Frame) -> tuple[Labels, list[float]]:
        """Return the labels that hold in one state, and the gaps."""
        bits, gaps = 0, []
        for bit, left, test, right, rounded, expression in self._tests:
            one = left(frame)
            if type(one) is not float or one != one:
                one = one_number(one, expression, 0)
            if test is None:
                if one == 1.0:
                    bits |= bit
                elif one:
                    raise InvalidTypeError(
                        f"The signal {expression} is {one:g}, but the formula uses it as a bool. "
                        f"Compare it, as in {expression} > 0."
                    )
                continue
            other = right
            if type(other) is not float:
                other = one_number(right(frame), expression, 1)
            elif one == rounded:
                one = other
            if test(one, other):
                bits |= bit
            gaps.append(0.0 if one == other else one - other)  # Both may be infinite.
        labels = self._letters.get(bits)
        return self.letter(bits) if labels is None else labels, gaps

    def letter(self, bits: int) -> Labels:
        """Return the labels whose positions are the set bits of a number."""
        labels = frozenset(label for at, label in enumerate(self.labels) if bits >> at & 1)
        if len(self._letters) < _MOST_REMEMBERED:
            self._letters[bits] = labels
        return labels

    def read_arrays(self, inputs: Mapping[str, object], count: int) -> tuple[Flags, Floats]:
        """Return the [state, label] truths and the [state, comparison] gaps of many states.

        Args:
            inputs: For each of `self.inputs`, an array with a row for each state, or a dict or
                tuple of such. Give zeros for what a reset lacks. An action of None is all zeros.
            count: The number of states.

        Raises:
            RowError: With what `read` says of the first state that it would refuse.
        """
        frame = [inputs.get(name) for name in (*ROOTS, *self.extras)]
        if "action" not in self.inputs:
            frame[1] = ()  # Not None, under which a missing key of `info` would count as 0.
        truths = np.zeros((len(self.labels), count), np.bool_)
        gaps = np.zeros((len(self.measured), count))
        if not count:
            return truths.T, gaps.T
        self._read_row(frame, 0)  # It checks the keys and shapes, which all rows share.
        wrong = np.zeros(count, np.bool_)
        with np.errstate(all="ignore"):
            for at, (_, left, test, right, rounded, _) in enumerate(self._array_tests):
                one = np.ravel(left(frame))
                if test is None:
                    truths[at] = one == 1.0
                    wrong |= ~truths[at] & (one != 0.0)
                    continue
                other = right if type(right) is float else np.ravel(right(frame))
                one = np.where(one == rounded, other, one)
                truths[at], gaps[at] = test(one, other), np.where(one == other, 0.0, one - other)
                wrong |= np.isnan(gaps[at])
        if wrong.any():
            self._read_row(frame, int(wrong.argmax()))
            raise InvalidValueError(f"A signal of {', '.join(self.labels)} is not a number.")
        return truths.T, gaps.T

    def _read_row(self, frame: Frame, row: int) -> None:
        try:
            self.read([row_of(value, row) for value in frame])
        except MasaLikeError as error:
            refusal = RowError(str(error))
            refusal.row = row
            raise refusal from error

    def _find_inputs(
        self, expression: Expression, within: tuple[str, ...], found: dict[str, None]
    ) -> None:
        check_nesting(len(within))
        for name in (signal.name for signal in signals_in(expression)):
            if name in within:
                raise InvalidValueError(f"The signal {name!r} is defined in terms of itself.")
            if name in self._texts and name not in found:
                self._find_inputs(self._texts[name], (*within, name), found)
            elif name not in (*self._texts, *ROOTS, *self._given):
                known = {*self._texts, *ROOTS, *self._given}
                where = f", which the signal {within[-1]!r} reads" if within else ""
                raise UnknownNameError(
                    f"There is no signal {name!r}{where}.{did_you_mean(name, known)} A signal is a "
                    "path into obs, action or info, such as info.speed, or a name from signals=."
                )
            found[name] = None

    def _built(self, batch: bool) -> list[tuple[int, Reader, Any, Any, float, Expression]]:
        builder, tests = Builder(self._texts, (*ROOTS, *self.extras), batch), []
        for at, expression in enumerate(self._expressions):
            test, left, right = None, expression, None
            if isinstance(expression, Operation):
                test, (left, other) = COMPARISONS[expression.sign], expression.operands
                right = other.value if isinstance(other, Number) else builder.reader(other)
            rounded = _in_single_precision(right) if type(right) is float else math.nan
            read = builder.reader(left)
            if self.labels[at] in self.optional:
                read = _where_one(read, batch)
            tests.append((1 << at, read, test, right, rounded, expression))
        return tests


def _where_one(read: Reader, batch: bool) -> Reader:
    def one(frame: Frame) -> Floats | float:
        is_one_number = np.size(value := read(frame)) == (value.shape[-1] if batch else 1)
        return (value == 1.0) * 1.0 if is_one_number else 0.0

    return one


def _in_single_precision(constant: float) -> float:
    """Return the float32 that prints as `constant`, and so counts as equal to it, or else NaN.

    Otherwise `obs[0] >= 0.7` would never hold of an observation that is clipped to 0.7.
    """
    rounded = np.float32(constant if abs(constant) < 1e38 else math.nan)
    return float(rounded) if float(str(rounded)) == constant else math.nan
