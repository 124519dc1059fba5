"""Reading the numbers that formulas compare, for one state or for arrays of states."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from masa_like._arrays import Copies, Flags, Floats, Indices
from masa_like._checks import did_you_mean
from masa_like.core._readers import (
    AT_RESET,
    Builder,
    Frame,
    NoValueError,
    Reader,
    one_number,
    row_of,
)
from masa_like.core.history import Seen, SeenByCopies, after, window_of
from masa_like.errors import (
    InvalidTypeError,
    InvalidValueError,
    MasaLikeError,
    UnknownNameError,
)
from masa_like.labels import MISSING, Labels, SignalLabel
from masa_like.logic.expressions import (
    COMPARISONS,
    HISTORY,
    Expression,
    Number,
    Operation,
    Signal,
    comparison_of,
    related,
    signals_in,
)
from masa_like.logic.limits import check_nesting

ROOTS = ("obs", "action", "info")

_MOST_REMEMBERED = 4096


class RowError(InvalidValueError):
    """A signal is wrong in one of several states. `row` is its position."""

    row: int


class _Test(NamedTuple):
    """One label: `left` compared with `right`, which may be a constant, or else used as a bool."""

    bit: int
    left: Reader
    compare: Callable[..., bool] | None
    right: Reader | float | None
    rounded: float
    expression: Expression
    history: list[int]


class Conditions:
    """Computes the labels that are comparisons, or signals that are bools. It is immutable.

    Args:
        labels: Those labels. A plain str is the name of a signal.
        texts: The expressions of named signals.
        given: The names of the signals whose values the caller gives.
        optional: Signals among `labels` that need not be bools. Each holds only where it is 1.
        zeroes: Whether what a reset lacks is read as 0, as the first release did.

    Attributes:
        labels: The labels, as plain texts.
        measured: Those that are comparisons. Each has a *gap*: its left side minus its right.
        names: The names of all the signals that they read.
        inputs: Those among `ROOTS` and `given`.
        extras: The inputs that are not among `ROOTS`.
        lag: The longest window of any `prev`, `mean` or `sum`, or 0 if there is none.
        starts: For each label, the first step at which it can have a value.
        columns: The labels, and then the marker of each that a state may lack.
    """

    def __init__(
        self,
        labels: Iterable[str],
        texts: Mapping[str, Expression],
        given: Collection[str],
        optional: Iterable[str] = (),
        zeroes: bool = False,
    ) -> None:
        self.optional, self._zeroes = frozenset(optional), zeroes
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
        self._tests, self._history = self._built(batch=False)
        self._quick_tests = [test[:] for test in self._tests]  # A plain tuple unpacks sooner.
        self._array_tests, self._array_history = self._built(batch=True)
        self.lag = max(map(window_of, self._history), default=0)
        self.starts = dict(zip(self.labels, map(self._start, self._expressions), strict=True))
        self.lags = {label: steps for label, steps in self.starts.items() if steps and self.lag}
        # By a label's bit, that of its marker.
        self._markers: dict[int, int] = {}
        self.columns = self.labels
        for at, (label, expression) in enumerate(zip(self.labels, self._expressions, strict=True)):
            self._find_inputs(expression, (), found := {})
            may_lack = self.starts[label] or found.keys() - {"obs", *texts}
            if may_lack and label not in self.optional:
                self._markers[1 << at] = 1 << len(self.columns)
                self.columns += (MISSING + label,)
        self._letters: dict[int, Labels] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return Conditions, (self.sources, self._texts, self._given, self.optional, self._zeroes)

    def __deepcopy__(self, memo: dict[int, object]) -> "Conditions":
        return self

    def remember(self, frame: list[object], past: Sequence[Seen]) -> tuple[Seen, ...]:
        """Add the history to a state's frame, and return what to remember. A reset has no past."""
        following = []
        pairs = zip(self._history.items(), past or [Seen()] * len(self._history), strict=True)
        for (function, (read, _)), seen in pairs:
            try:
                following.append(after(seen, function, read(frame)))
            except NoValueError:
                following.append(seen)
            frame.append(following[-1].result)
        return tuple(following)

    def read(self, frame: Frame) -> tuple[Labels, list[float]]:
        """Return the labels of one state, with the markers of those that it lacks, and the gaps."""
        bits, gaps = 0, []
        for bit, left, test, right, rounded, expression, _ in self._quick_tests:
            try:
                one = left(frame)
                other = right if type(right) is float or right is None else right(frame)  # type: ignore[operator]
            except NoValueError:
                bits |= self._markers.get(bit, 0)
                gaps += [math.nan] * (test is not None)
                continue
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
            if other is not right:
                other = one_number(other, expression, 1)
            elif one == rounded:
                one = other
            if test(one, other):
                bits |= bit
            gaps.append(0.0 if one == other else one - other)  # Both may be infinite.
        labels = self._letters.get(bits)
        return self.letter(bits) if labels is None else labels, gaps

    def letter(self, bits: int) -> Labels:
        """Return the labels whose positions are the set bits of a number."""
        labels = frozenset(label for at, label in enumerate(self.columns) if bits >> at & 1)
        if bits >> len(self.labels):
            labels |= {MISSING}
        if len(self._letters) < _MOST_REMEMBERED:
            self._letters[bits] = labels
        return labels

    def groups(self) -> list[list[int]]:
        """Return lists of bits, such that those of any state are a sum of one from each list."""
        groups = []
        for places, rows in related(self.sources):
            groups.append([sum(x << at for at, x in zip(places, row, strict=True)) for row in rows])
            # Related labels compare the same numbers, so they are missing together.
            if markers := sum(self._markers.get(1 << at, 0) for at in places):
                groups[-1].append(markers)
        return groups

    def values(self, frame: Frame) -> dict[str, float]:
        """Return, by its text, each number that a state's comparisons and bools have."""
        values = {}
        for test in self._tests:
            sides = test.expression.operands if test.compare else [test.expression]  # type: ignore[union-attr]
            for side, read in zip(sides, (test.left, test.right), strict=False):
                with suppress(NoValueError):
                    if callable(read) and str(side) not in self.optional:
                        values[str(side)] = float(np.ravel(read(frame))[0])
        return values

    def for_copies(self, num_envs: int) -> "CopiesReader":
        """Return a reader of the states of many copies, which keeps the history of each."""
        return CopiesReader(self, num_envs)

    def read_arrays(self, inputs: Mapping[str, object], count: int) -> tuple[Flags, Floats]:
        """Return the [state, label] truths and the [state, comparison] gaps of many states.

        None may lack a value, and there may be no history. `CopiesReader.read` has the rest.
        """
        truths, gaps = self._read_many(self._frame(inputs, False), count, ())
        return truths[:, : len(self.labels)], gaps

    def _frame(self, inputs: Mapping[str, object], first: bool) -> list[object]:
        return [*map(inputs.get, ROOTS), first, *map(inputs.get, self.extras)]

    def _read_many(self, frame: Frame, count: int, exist: Sequence[Flags]) -> tuple[Flags, Floats]:
        """`exist` says, for each value of the history, which states have it."""
        truths = np.zeros((len(self.columns), count), np.bool_)
        gaps = np.full((len(self.measured), count), math.nan)
        if not count:
            return truths.T, gaps.T
        self._read_row(frame, 0, exist)  # It checks the keys and shapes, which all rows share.
        wrong = np.zeros(count, np.bool_)
        with np.errstate(all="ignore"):
            for at, (bit, left, test, right, rounded, _, history) in enumerate(self._array_tests):
                marker = self._markers.get(bit, 0).bit_length() - 1
                try:
                    one = np.ravel(left(frame))
                    other = np.ravel(right(frame)) if callable(right) else right
                except NoValueError:
                    truths[marker] |= marker >= 0
                    continue
                if test is None:
                    truths[at] = one == 1.0
                    own = ~truths[at] & (one != 0.0)
                else:
                    if type(other) is float and rounded != other and (near := one == rounded).any():
                        one = np.where(near, other, one)
                    truths[at] = test(one, other)
                    own = np.isnan(np.subtract(one, other, out=gaps[at]))  # type: ignore[arg-type]
                    if own.any():  # Both may be infinite.
                        gaps[at, own & (one == other)] = 0.0
                        own &= one != other
                if history:
                    has_value = np.logical_and.reduce([exist[each] for each in history])
                    truths[at] &= has_value
                    truths[marker] |= ~has_value & (marker >= 0)
                    own &= has_value
                wrong |= own
        if wrong.any():
            self._read_row(frame, int(wrong.argmax()), exist)
            raise InvalidValueError(f"A signal of {', '.join(self.labels)} is not a number.")
        return truths.T, gaps.T

    def _read_row(
        self, frame: Frame, row: int, exist: Sequence[Flags] = (), read: Reader | None = None
    ) -> None:
        inputs = len(frame) - len(exist)
        own = [x if at == AT_RESET else row_of(x, row) for at, x in enumerate(frame[:inputs])]
        for values, has_value in zip(frame[inputs:], exist, strict=True):
            own.append(
                (values[..., row] if values.ndim > 1 else values.item(row))
                if has_value[row]
                else None
            )
        try:
            with suppress(NoValueError):
                (read or self.read)(own)
        except MasaLikeError as error:
            refusal = RowError(str(error))
            refusal.row = row
            raise refusal from error

    def _start(self, expression: Expression) -> int:
        if isinstance(expression, Signal) and expression.name in self._texts:
            return self._start(self._texts[expression.name])
        if isinstance(expression, Operation):
            wait = window_of(expression) - (expression.sign != "prev")
            return max(map(self._start, expression.operands)) + wait * (expression.sign in HISTORY)
        return int(isinstance(expression, Signal) and expression.name == "action")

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

    def _built(self, batch: bool) -> tuple[list[_Test], dict[Operation, tuple[Reader, list[int]]]]:
        builder, tests = Builder(self._texts, (*ROOTS, "", *self.extras), batch, self._zeroes), []
        for at, expression in enumerate(self._expressions):
            builder.used = []
            test, left, right = None, expression, None
            if isinstance(expression, Operation):
                test, (left, other) = COMPARISONS[expression.sign], expression.operands
                right = other.value if isinstance(other, Number) else builder.reader(other)
            rounded = _in_single_precision(right) if type(right) is float else math.nan
            read = builder.reader(left)
            if self.labels[at] in self.optional:
                read = _where_one(read, batch)
            tests.append(_Test(1 << at, read, test, right, rounded, expression, builder.used))
        return tests, builder.history


class CopiesReader:
    """Reads the states of many copies, and keeps the history of each."""

    def __init__(self, conditions: Conditions, num_envs: int) -> None:
        self._conditions, self._all = conditions, np.arange(num_envs)
        self._past = [SeenByCopies(function, num_envs) for function in conditions._history]

    def fork(self, copies: Indices) -> "CopiesReader":
        """Return a reader whose copies begin with the history of these."""
        forked = CopiesReader(self._conditions, len(copies))
        forked._past = [seen.of(copies) for seen in self._past]
        return forked

    def read(
        self, inputs: Mapping[str, object], copies: Copies, first: bool
    ) -> tuple[Flags, Floats]:
        """Return the [copy, column] truths, and the [copy, comparison] gaps.

        Args:
            inputs: For each of `conditions.inputs`, an array with a row for each of `copies`, or
                a dict or tuple of such. Leave out what a reset lacks.
            copies: The copies that enter a state.
            first: Whether it is their reset.

        Raises:
            RowError: With what `Conditions.read` says of the first state that it would refuse.
        """
        conditions, copies = self._conditions, self._all[copies]
        frame, exist = conditions._frame(inputs, first), list[Flags]()
        readers = zip(conditions._history.values(), conditions._array_history.values(), strict=True)
        for seen, ((check, _), (read, history)) in zip(self._past, readers, strict=True):
            if first:
                seen.counts[copies] = 0
            has_value = np.zeros(len(copies), np.bool_)
            rows = np.flatnonzero(np.logical_and.reduce([~has_value, *(exist[x] for x in history)]))
            with suppress(NoValueError), np.errstate(all="ignore"):
                if rows.size:
                    conditions._read_row(frame, int(rows[0]), exist, check)
                    values = np.moveaxis(read(frame), -1, 0)
                    values = np.broadcast_to(values, (len(copies), *values.shape[1:]))
                    results: Floats = np.empty(values.shape)
                    results[rows], has_value[rows] = seen.after(copies[rows], values[rows])
                    results[~has_value] = math.nan
            frame.append(np.moveaxis(results, 0, -1) if has_value.any() else None)
            exist.append(has_value)
        return conditions._read_many(frame, len(copies), exist)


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
