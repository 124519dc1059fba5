"""From an expression to a function that computes it, for one state or for arrays of states."""

import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial, reduce
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from masa_like._arrays import Array, Floats
from masa_like._checks import did_you_mean, near_matches
from masa_like.errors import (
    InvalidTypeError,
    InvalidValueError,
    LimitError,
    UnknownNameError,
)
from masa_like.logic.expressions import (
    ARITHMETIC,
    COMPARISONS,
    ELEMENTARY,
    HISTORY,
    Expression,
    Key,
    Number,
    Operation,
    Signal,
    Span,
)

Frame = Sequence[Any]
"""The values of `ROOTS`, whether the state is a reset, the other inputs, and the history."""
AT_RESET = 3
Reader = Callable[[Frame], Any]


_NUMBERS = frozenset({float, int, bool, np.float32, np.float64, np.int32, np.int64, np.bool_})


_MOST_TERMS = 20_000
_MOST_SHAPES = 4096


class NoValueError(Exception):
    """A state has no such value: an action or a key of `info` at reset, or a step before it."""


class Builder:
    """Turns an expression into nested functions of a frame, which give a float or an array.

    In a batch, the axis of the states goes last, so indices and broadcasting work as for one
    state. A wrong value becomes NaN there, and the reader for one state then says why.

    Args:
        texts: The expressions of named signals.
        inputs: The names of a frame's values, up to the history.
        batch: Whether a frame holds many states.
        zeroes: Whether what a reset lacks is read as 0, as the first release did.

    Attributes:
        history: Each `prev`, `mean` and `sum` so far, in the order of the frame. With it are the
            reader of its operand, and the history that this reads.
        used: The positions in `history` of all that were read since this was last cleared.
    """

    def __init__(
        self, texts: Mapping[str, Expression], inputs: Sequence[str], batch: bool, zeroes: bool
    ) -> None:
        self._texts, self._inputs, self._batch, self._zeroes = texts, inputs, batch, zeroes
        self._room = _MOST_TERMS
        self.history: dict[Operation, tuple[Reader, list[int]]] = {}
        self.used: list[int] = []

    def reader(self, expression: Expression, shown: str | None = None) -> Reader:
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
        return lambda frame: self._followed(inner(frame), expression, name, False)

    def _path(self, signal: Signal, name: str) -> Reader:
        at, keys = self._inputs.index(signal.name), [_index(key) for key in signal.keys]

        passed: set[tuple[object, ...]] = set()

        def careful(frame: Frame) -> object:
            value, at_reset = frame[at], frame[AT_RESET]
            return self._followed(
                _states_last(value) if self._batch else value, signal, name, at_reset
            )

        def quick(frame: Frame) -> object:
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
                if len(passed) < _MOST_SHAPES:
                    passed.add((value.shape, value.dtype))
            return value.astype(np.float64)  # Any NaN in it reaches the comparison.

        return careful if self._batch else quick

    def _followed(self, value: Any, signal: Signal, name: str, at_reset: bool) -> object:
        for depth, key in enumerate(signal.keys):
            if at_reset and (value is None or _is_absent(value, signal, key)):
                value = None
                break
            try:
                inner = value[_index(key)]
            except (LookupError, TypeError):
                _refuse_key(value, Signal(signal.name, signal.keys[:depth]), key, name)
            if not isinstance(key, str) and not self._batch:
                _check_slices(value, Signal(signal.name, signal.keys[:depth]), key, name)
            value = inner
        if at_reset and value is None and signal.name != "obs":
            if not self._zeroes:
                raise NoValueError
            return np.zeros(1) if self._batch else 0.0
        return _numbers(value, name, self._batch)

    def _remembered(self, function: Operation) -> Reader:
        if function not in self.history:
            outer, self.used = self.used, []
            self.history[function] = self.reader(function.operands[0]), self.used
            self.used = outer
        self.used.append(order := list(self.history).index(function))
        at = len(self._inputs) + order

        def read(frame: Frame) -> object:
            if frame[at] is None:
                raise NoValueError
            return frame[at]

        return read

    def _operation(self, operation: Operation) -> Reader:
        sign, batch = operation.sign, self._batch
        if sign in HISTORY:
            return self._remembered(operation)
        readers = [self.reader(operand) for operand in operation.operands]
        first, last = readers[0], readers[-1]
        if sign == "abs":
            return lambda frame: abs(first(frame))
        if sign == "negative":
            return lambda frame: -first(frame)
        if sign in ELEMENTARY:
            plain, by_element = getattr(math, sign), getattr(np, sign)
            return lambda frame: _quietly(plain, by_element, first(frame))
        if sign in ("min", "max", "norm"):
            gather = _gatherer(sign, batch)
            return lambda frame: gather([read(frame) for read in readers])
        compares = sign in COMPARISONS
        apply: Callable[..., Floats] = ARITHMETIC.get(sign) or COMPARISONS.get(sign) or _power

        def compute(frame: Frame) -> object:
            one, other = first(frame), last(frame)
            if sign == "/" and not batch and not (other if type(other) is float else other.all()):
                raise InvalidValueError(
                    f"{operation} divides by zero, as {operation.operands[1]} is 0"
                    f"{' at reset' if frame[AT_RESET] else ''}. Multiply both sides by it, or "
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


def _quietly(plain: Callable[..., float], by_element: np.ufunc, *values: object) -> object:
    """Apply a function. Where it has no result, the comparison gets NaN, and refuses it."""
    if all(type(value) is float for value in values):
        with suppress(ValueError, OverflowError):
            return plain(*values)
    with np.errstate(all="ignore"):
        result = by_element(*values)
    return result if np.ndim(result) else float(result)


_power: Callable[..., Any] = partial(_quietly, math.pow, np.power)


def _gatherer(function: str, batch: bool) -> Callable[[list[Floats]], object]:
    """Return `min`, `max` or `norm` over all the numbers in some floats and arrays."""
    join = {"min": np.minimum, "max": np.maximum, "norm": np.hypot}[function]
    plain = min if function == "min" else max

    def of_one_state(values: list[Floats]) -> float:
        numbers: list[float] = []
        for value in values:
            numbers += [value] if isinstance(value, float) else value.ravel().tolist()
        # Python's own min and max may skip NaN.
        if any(map(math.isnan, numbers)):
            return math.nan
        return math.hypot(*numbers) if function == "norm" else plain(numbers)

    def of_many(values: list[Floats]) -> object:
        rows = [row for value in values for row in value.reshape(-1, value.shape[-1])]
        result = reduce(join, rows)
        if function != "norm":
            return result
        return np.where(reduce(np.logical_or, map(np.isnan, rows)), math.nan, np.abs(result))

    return of_many if batch else of_one_state


def _index(key: Key) -> object:
    if isinstance(key, str):
        return key
    axes = tuple(slice(*axis) if isinstance(axis, Span) else axis for axis in key)
    return axes if len(axes) > 1 else axes[0]


def _is_absent(value: object, signal: Signal, key: Key) -> bool:
    return signal.name == "info" and isinstance(value, Mapping) and _index(key) not in list(value)


def _check_slices(value: Any, before: Signal, key: tuple[int | Span, ...], name: str) -> None:
    """Refuse a slice that reaches past the end, which Python would quietly shorten."""
    for axis, length in zip(key, getattr(value, "shape", None) or (len(value),), strict=False):
        if isinstance(axis, Span) and any(abs(end or 0) > length for end in axis[:2]):
            _refuse_key(value, before, key, name)


def _refuse_key(value: object, before: Signal, key: Key, name: str) -> NoReturn:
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


def one_number(value: Any, expression: Expression, side: int) -> float:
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


def _each_array(value: object, change: Callable[[Array], object]) -> object:
    if isinstance(value, Mapping):
        return {key: _each_array(each, change) for key, each in value.items()}
    if isinstance(value, tuple):
        return tuple(_each_array(each, change) for each in value)
    return None if value is None else change(np.asarray(value))


def row_of(value: object, row: int) -> object:
    return _each_array(value, lambda array: array[row])


def _states_last(value: object) -> object:
    return _each_array(value, lambda array: array.transpose(*range(1, array.ndim), 0))
