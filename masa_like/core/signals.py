"""Reading the numbers that formulas compare, for one state or for arrays of states."""

import math
import reprlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import reduce
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from masa_like._arrays import Flags, Floats
from masa_like._checks import did_you_mean, near_matches
from masa_like.errors import (
    InvalidTypeError,
    InvalidValueError,
    LimitError,
    MasaLikeError,
    UnknownNameError,
)
from masa_like.labels import Labels, SignalLabel
from masa_like.logic.expressions import (
    ARITHMETIC,
    COMPARISONS,
    Expression,
    Key,
    Number,
    Operation,
    Signal,
    Span,
    comparison_of,
    signals_in,
)
from masa_like.logic.limits import check_nesting

ROOTS = ("obs", "action", "info")
Frame = Sequence[Any]
"""The values of `ROOTS`, and then of the other inputs. The action is None at reset."""

_Reader = Callable[[Frame], Any]
_NUMBERS = frozenset({float, int, bool, np.float32, np.float64, np.int32, np.int64, np.bool_})
_MOST_REMEMBERED = 4096
_MOST_TERMS = 20_000


class RowError(InvalidValueError):
    """A signal is wrong in one of several states. `row` is its position."""

    row: int


class Conditions:
    """Computes the labels that are comparisons, or signals that are bools. It is immutable.

    Args:
        labels: Those labels. A plain str is the name of a signal.
        texts: The expressions of named signals.
        given: The names of the signals whose values the caller gives.

    Attributes:
        labels: The labels, as plain texts.
        measured: Those that are comparisons. Each has a *gap*: its left side minus its right.
        names: The names of all the signals that they read.
        inputs: Those among `ROOTS` and `given`.
        extras: The inputs that follow `ROOTS` in a frame.
    """

    def __init__(
        self, labels: Iterable[str], texts: Mapping[str, Expression], given: Collection[str]
    ) -> None:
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

    def __reduce__(self) -> tuple[Any, ...]:
        return Conditions, (self.sources, self._texts, self._given)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Conditions":
        return self

    def read(self, frame: Frame) -> tuple[Labels, list[float]]:
        """Return the labels that hold in one state, and the gaps."""
        bits, gaps = 0, []
        for bit, left, test, right, rounded, expression in self._tests:
            one = left(frame)
            if type(one) is not float or one != one:
                one = _one_number(one, expression, 0)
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
                other = _one_number(right(frame), expression, 1)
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

    def read_arrays(self, inputs: Mapping[str, Any], count: int) -> tuple[Flags, Floats]:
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
            self.read([_row(value, row) for value in frame])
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

    def _built(self, batch: bool) -> list[tuple[int, _Reader, Any, Any, float, Expression]]:
        builder, tests = _Builder(self._texts, (*ROOTS, *self.extras), batch), []
        for at, expression in enumerate(self._expressions):
            test, left, right = None, expression, None
            if isinstance(expression, Operation):
                test, (left, other) = COMPARISONS[expression.sign], expression.operands
                right = other.value if isinstance(other, Number) else builder.reader(other)
            rounded = _in_single_precision(right) if type(right) is float else math.nan
            tests.append((1 << at, builder.reader(left), test, right, rounded, expression))
        return tests


class _Builder:
    """Turns an expression into nested functions of a frame, which give a float or an array.

    In a batch, the axis of the states goes last, so indices and broadcasting work as for one
    state. A wrong value becomes NaN there, and the reader for one state then says why.
    """

    def __init__(self, texts: Mapping[str, Expression], inputs: Sequence[str], batch: bool) -> None:
        self._texts, self._inputs, self._batch = texts, inputs, batch
        self._room = _MOST_TERMS

    def reader(self, expression: Expression, shown: str | None = None) -> _Reader:
        """Return the function. `shown` is the name under which the formula knows it."""
        self._room -= 1
        if self._room < 0:
            raise LimitError(
                f"With their signals written out, the comparisons have more than {_MOST_TERMS:,} "
                "terms. Compute such a signal in a function."
            )
        if isinstance(expression, Number):
            value = np.full(1, expression.value) if self._batch else expression.value
            return lambda frame: value
        if isinstance(expression, Operation):
            return self._operation(expression)
        name = f"{shown} ({expression})" if shown else str(expression)
        if (text := self._texts.get(expression.name)) is None:
            return self._path(expression, name)
        if isinstance(text, Signal):
            path = Signal(text.name, text.keys + expression.keys)
            return self.reader(path, shown or str(expression))
        inner = self.reader(text)
        if not expression.keys:
            return inner
        return lambda frame: self._followed(inner(frame), expression, name, frame[1] is None)

    def _path(self, signal: Signal, name: str) -> _Reader:
        at, keys = self._inputs.index(signal.name), [_index(key) for key in signal.keys]

        passed: set[tuple[Any, ...]] = set()

        def careful(frame: Frame) -> Any:
            value, at_reset = frame[at], frame[1] is None
            if at_reset and signal.name == "action":
                return np.zeros(1) if self._batch else 0.0
            return self._followed(
                _states_last(value) if self._batch else value, signal, name, at_reset
            )

        def quick(frame: Frame) -> Any:
            value = frame[at]
            try:
                for key in keys:
                    value = value[key]
                if type(value) in _NUMBERS and (number := float(value)) == number:
                    return number
            except (LookupError, TypeError):
                return careful(frame)  # It says what is wrong.
            if type(value) is not np.ndarray or not value.ndim:
                return careful(frame)
            if (value.shape, value.dtype) not in passed:
                careful(frame)
                if len(passed) < _MOST_REMEMBERED:
                    passed.add((value.shape, value.dtype))
            return value.astype(np.float64)  # Any NaN in it reaches the comparison.

        return careful if self._batch else quick

    def _followed(self, value: Any, signal: Signal, name: str, at_reset: bool) -> Any:
        for depth, key in enumerate(signal.keys):
            if at_reset and _is_absent(value, signal, key):
                return np.zeros(1) if self._batch else 0.0
            try:
                inner = value[_index(key)]
            except (LookupError, TypeError):
                _refuse_key(value, Signal(signal.name, signal.keys[:depth]), key, name)
            if not isinstance(key, str) and not self._batch:
                _check_slices(value, Signal(signal.name, signal.keys[:depth]), key, name)
            value = inner
        return _numbers(value, name, self._batch)

    def _operation(self, operation: Operation) -> _Reader:
        sign, batch = operation.sign, self._batch
        readers = [self.reader(operand) for operand in operation.operands]
        first, last = readers[0], readers[-1]
        if sign == "abs":
            return lambda frame: abs(first(frame))
        if sign == "negative":
            return lambda frame: -first(frame)
        if sign in ("min", "max", "norm"):
            gather = _gatherer(sign, batch)
            return lambda frame: gather([read(frame) for read in readers])
        apply, compares = ARITHMETIC.get(sign) or COMPARISONS[sign], sign in COMPARISONS

        def compute(frame: Frame) -> Any:
            one, other = first(frame), last(frame)
            if sign == "/" and not batch and not (other if type(other) is float else other.all()):
                raise InvalidValueError(
                    f"{operation} divides by zero, as {operation.operands[1]} is 0"
                    f"{' at reset' if frame[1] is None else ''}. Multiply both sides by it, or "
                    "keep it from 0 with max."
                )
            if compares:
                truth = np.where(np.isnan(one) | np.isnan(other), math.nan, apply(one, other))
                return truth if truth.ndim else float(truth)
            try:
                result = apply(one, other)
            except ValueError as error:
                raise InvalidValueError(
                    f"The sides of {operation} have the shapes {np.shape(one)} and "
                    f"{np.shape(other)}, which do not fit."
                ) from error
            return np.where(other == 0.0, math.nan, result) if batch and sign == "/" else result

        return compute


def _gatherer(function: str, batch: bool) -> Callable[[list[Any]], Any]:
    """Return `min`, `max` or `norm` over all the numbers in some floats and arrays."""
    join = {"min": np.minimum, "max": np.maximum, "norm": np.hypot}[function]
    plain: Any = {"min": min, "max": max, "norm": lambda numbers: math.hypot(*numbers)}[function]

    def of_one_state(values: list[Any]) -> float:
        numbers: list[float] = []
        for value in values:
            numbers += [value] if type(value) is float else value.ravel().tolist()
        # Python's own min and max may skip NaN.
        return math.nan if any(map(math.isnan, numbers)) else plain(numbers)

    def of_many(values: list[Any]) -> Any:
        rows = [row for value in values for row in value.reshape(-1, value.shape[-1])]
        result = reduce(join, rows)
        if function != "norm":
            return result
        return np.where(reduce(np.logical_or, map(np.isnan, rows)), math.nan, np.abs(result))

    return of_many if batch else of_one_state


def _in_single_precision(constant: float) -> float:
    """Return the float32 that prints as `constant`, and so counts as equal to it, or else NaN.

    Otherwise `obs[0] >= 0.7` would never hold of an observation that is clipped to 0.7.
    """
    rounded = np.float32(constant if abs(constant) < 1e38 else math.nan)
    return float(rounded) if float(str(rounded)) == constant else math.nan


def _index(key: Key) -> Any:
    if isinstance(key, str):
        return key
    axes = tuple(slice(*axis) if isinstance(axis, Span) else axis for axis in key)
    return axes if len(axes) > 1 else axes[0]


def _is_absent(value: Any, signal: Signal, key: Key) -> bool:
    return signal.name == "info" and isinstance(value, Mapping) and _index(key) not in list(value)


def _check_slices(value: Any, before: Signal, key: tuple[int | Span, ...], name: str) -> None:
    """Refuse a slice that reaches past the end, which Python would quietly shorten."""
    for axis, length in zip(key, getattr(value, "shape", None) or (len(value),), strict=False):
        if isinstance(axis, Span) and any(abs(end or 0) > length for end in axis[:2]):
            _refuse_key(value, before, key, name)


def _refuse_key(value: Any, before: Signal, key: Key, name: str) -> NoReturn:
    problem = f"Cannot read the signal {name}: {before}"
    if isinstance(value, Mapping):
        wanted, keys = _index(key), [str(each) for each in value]
        hint = did_you_mean(wanted, near_matches(str(wanted), keys) or keys)
        raise UnknownNameError(f"{problem} has no key {wanted!r}.{hint}")
    if shape := getattr(value, "shape", None):
        raise InvalidValueError(f"{problem} has the shape {tuple(shape)}, and no such index.")
    if isinstance(value, list | tuple):
        raise InvalidValueError(f"{problem} has {len(value)} items, and no such index.")
    raise InvalidValueError(f"{problem} is {reprlib.repr(value)}, which has no parts.")


def _numbers(value: Any, name: str, batch: bool) -> Any:
    """Return a float or an array of floats, in double precision."""
    if isinstance(value, Real):
        value = float(value)
    elif hasattr(value, "detach"):  # A tensor, on any device.
        value = value.tolist()
    try:
        array = np.asarray(value)
    except ValueError:  # Rows of different lengths.
        array = np.asarray(None)
    if array.dtype.kind not in "biuf" or not array.size:
        keys = did_you_mean("", map(str, value)) if isinstance(value, Mapping) else ""
        raise InvalidTypeError(f"The signal {name} is {reprlib.repr(value)}, not a number.{keys}")
    array = array.astype(np.float64, copy=False)
    if batch:
        return array
    if math.isnan(array.min()):
        raise InvalidValueError(f"The signal {name} is NaN, so no rule can be judged on it.")
    return array if array.ndim else float(array)


def _one_number(value: Any, expression: Expression, side: int) -> float:
    if type(value) is float and value == value:
        return value
    name = expression.operands[side] if isinstance(expression, Operation) else expression
    if type(value) is not float and value.size != 1:
        raise InvalidTypeError(
            f"The signal {name} is an array of shape {np.shape(value)}, where one number is "
            "needed. Pick one with an index, or use min, max or norm."
        )
    if math.isnan(number := value if type(value) is float else value.item()):
        raise InvalidValueError(f"{name} is NaN, so no rule can be judged on it.")
    return number


def _each_array(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, Mapping):
        return {key: _each_array(each, change) for key, each in value.items()}
    if isinstance(value, tuple):
        return tuple(_each_array(each, change) for each in value)
    return None if value is None else change(np.asarray(value))


def _row(value: Any, row: int) -> Any:
    return _each_array(value, lambda array: array[row])


def _states_last(value: Any) -> Any:
    return _each_array(value, lambda array: array.transpose(*range(1, array.ndim), 0))
