"""A formula as operations on columns, which have a value for each step of a trace.

A trace of any length needs only its last steps, as many as the windows span. What came before is
*folded*: an operator without an end that looks back is one value at the cut, and the formula is
a monotone function of the values there of those that look ahead. Such a function of k values is
fixed by its 2^k results on "true" and "false" alone (Goodstein, 1967).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import Enum, auto
from functools import reduce
from typing import Generic, Literal, NamedTuple, TypeVar

from masa_like.errors import FormulaError
from masa_like.logic.syntax import (
    And,
    Atom,
    Formula,
    Iff,
    Implies,
    Neg,
    Or,
    Since,
    Truth,
    Until,
    labels_of,
)

Column = TypeVar("Column")
Value = TypeVar("Value")
_MOST_ENDLESS = 6


class Ending(Enum):
    """Which of the obligations that the end of a trace cuts short count as met."""

    NONE = auto()
    NEXT = auto()
    ALL = auto()


class Op(NamedTuple):
    """One operation, on the results at the positions `args`: for a window, the goal and any guard.

    Negations are pushed down to the atoms, so an operation that is not `wanted` is its dual.
    """

    kind: Literal["atom", "true", "and", "until", "since"]
    wanted: bool
    args: tuple[int, ...] = ()
    first: int = 0
    last: int | None = 0
    label: int = 0

    def is_open(self, ending: Ending) -> bool:
        """Return whether it counts as met where its window passes the end."""
        is_next = ending is Ending.NEXT and self.first == self.last == 1
        return self.kind == "until" and self.wanted and (ending is Ending.ALL or is_next)


class Program:
    """The operations of a formula, each after its arguments.

    Attributes:
        labels: What the atoms' numbers stand for.
        ahead: How far its windows reach into the future together. `behind` is for the past.
        span: The steps that a folded trace keeps.
        goals: For each endless until, by its position, how far past a cut it is needed.
        pasts: For each endless since, how far before a cut.
        can_fold: Whether a trace can be folded.
    """

    def __init__(self, formula: Formula) -> None:
        self.labels = labels_of(formula)
        self._positions: dict[Op, int] = {}
        self._added: dict[tuple[int, bool], int] = {}
        self._position(formula, True)
        self.ops = ops = list(self._positions)
        ahead, behind = [0] * len(ops), [0] * len(ops)
        for at, op in reversed(list(enumerate(ops))):
            for arg in op.args:
                ahead[arg] = max(ahead[arg], ahead[at] + (op.kind == "until") * (op.last or 0))
                behind[arg] = max(behind[arg], behind[at] + (op.kind == "since") * (op.last or 0))
        self.ahead, self.behind = max(ahead), max(behind)
        self.span = self.behind + 1 + self.ahead
        endless = [at for at, op in enumerate(ops) if op.last is None]
        self.goals = {at: ahead[at] for at in endless if ops[at].kind == "until"}
        self.pasts = {at: behind[at] for at in endless if ops[at].kind == "since"}
        undecided = set(self.goals)
        for at, op in enumerate(ops):
            if undecided.intersection(op.args):
                undecided.add(at)
        self.can_fold = len(self.goals) <= _MOST_ENDLESS and undecided.isdisjoint(self.pasts)

    def latest_deadline(self) -> int:
        """Return the steps that a trace needs for each window to be able to fail."""
        ops, begins = self.ops, [math.inf] * (len(self.ops) - 1) + [0]
        for at, op in reversed(list(enumerate(ops))):
            for order, arg in enumerate(op.args):
                waits = op.first if op.kind == "until" and order == 0 else 0
                begins[arg] = min(begins[arg], begins[at] + waits)
        # The fewest steps after which each result can be known to be false.
        fails: list[float] = []
        latest = 0.0
        for op, begin in zip(ops, begins, strict=True):
            of_args = [fails[arg] for arg in op.args]
            if op.kind == "until":
                due = of_args[0] + ((op.last or 0) if op.wanted else op.first)
                latest = max(latest, begin + due if due < math.inf else 0)
                fails.append(min(due, *of_args[1:], math.inf) if op.wanted else due)
            elif op.kind == "and":
                fails.append(min(of_args) if op.wanted else max(of_args))
            else:
                fails.append(math.inf if op.kind == "true" and op.wanted else 0)
        return int(latest)

    def _add(self, op: Op) -> int:
        return self._positions.setdefault(op, len(self._positions))

    def _position(self, formula: Formula, wanted: bool) -> int:
        key = id(formula), wanted
        if key not in self._added:
            self._added[key] = self._position_anew(formula, wanted)
        return self._added[key]

    def _position_anew(self, formula: Formula, wanted: bool) -> int:
        add, at = self._add, self._position
        match formula:
            case Neg(operand):
                return at(operand, not wanted)
            case Truth():
                return add(Op("true", wanted))
            case Atom(label):
                return add(Op("atom", wanted, label=self.labels.index(label)))
            case And(operands) | Or(operands):
                args = tuple(at(operand, wanted) for operand in operands)
                return add(Op("and", isinstance(formula, And) == wanted, args))
            case Implies(left, right):
                return add(Op("and", not wanted, (at(left, not wanted), at(right, wanted))))
            case Iff(left, right):
                with_it = add(Op("and", True, (at(left, True), at(right, wanted))))
                without = add(Op("and", True, (at(left, False), at(right, not wanted))))
                return add(Op("and", False, (with_it, without)))
            case Until(left, right, first, last) | Since(left, right, first, last):
                guard = () if isinstance(left, Truth) else (at(left, wanted),)
                op = Op("until" if isinstance(formula, Until) else "since", wanted)
                goal = at(right, wanted)
                if last is None and first:  # A wait, and then a window that starts at once.
                    goal, last = add(op._replace(args=(goal, *guard), last=None)), first
                return add(op._replace(args=(goal, *guard), first=first, last=last))
        raise FormulaError("A formula with P is for the pctl constraint or model_check.")


class Tail(NamedTuple, Generic[Column, Value]):
    """The last `length` steps of a trace, as a column for each label, and what is folded.

    Attributes:
        pasts: The value of each endless since at the cut.
        table: The formula's value for each subset of the endless untils that is true at the cut.
            It is empty if nothing is folded yet.
    """

    length: int
    columns: tuple[Column, ...]
    pasts: tuple[Value, ...] = ()
    table: tuple[Value, ...] = ()


class Evaluator(ABC, Generic[Column, Value]):
    """Runs a program on one kind of value: truths, or margins."""

    true: Value
    false: Value

    def __init__(self, formula: Formula) -> None:
        self.program = Program(formula)

    def value(self, tail: Tail[Column, Value], ending: Ending) -> Value:
        """Return the formula's value at the first step of the whole trace."""
        return self._at_the_start(tail, self._run(tail, ending, {}))

    def folded(self, tail: Tail[Column, Value]) -> Tail[Column, Value]:
        """Return an equivalent tail of at most `span` steps."""
        program = self.program
        if (dropped := tail.length - program.span) <= 0:
            return tail
        cut, table = dropped + program.behind, []
        for subset in range(1 << len(program.goals)):
            assumed = {
                at: (cut + ahead, self.true if subset >> order & 1 else self.false)
                for order, (at, ahead) in enumerate(program.goals.items())
            }
            results = self._run(tail, Ending.NONE, assumed)
            table.append(self._at_the_start(tail, results))
        pasts = (self._at(results[at], cut - behind) for at, behind in program.pasts.items())
        columns = (self._without_first(column, dropped) for column in tail.columns)
        return Tail(program.span, tuple(columns), tuple(pasts), tuple(table))

    def _run(
        self,
        tail: Tail[Column, Value],
        ending: Ending,
        assumed: dict[int, tuple[int, Value]],
        stop: int | None = None,
    ) -> list[Column]:
        """Return each operation's column. `assumed` gives some of them a value at one step."""
        program, length = self.program, tail.length
        results: list[Column] = []
        for at, value in zip(program.pasts, tail.pasts, strict=True) if tail.pasts else ():
            assumed[at] = program.behind - program.pasts[at], value
        for at, op in enumerate(program.ops[:stop]):
            if (kind := op.kind) == "atom":
                result = self._atom(op, tail.columns[op.label], length)
            elif kind == "and":
                result = reduce(
                    self._both if op.wanted else self._either, map(results.__getitem__, op.args)
                )
            elif kind == "true":
                result = self._constant(op.wanted, tail)
            else:
                goal, guard = results[op.args[0]], results[op.args[1]] if op.args[1:] else None
                if at in assumed:  # The goal has that value there, and the guard lets nothing by.
                    step, value = assumed[at]
                    guard = self._constant(op.wanted, tail) if guard is None else guard
                    guard = self._changed(guard, step, self.false if op.wanted else self.true)
                    goal = self._changed(goal, step, value)
                result = self._window(op, goal, guard, length, op.is_open(ending))
            results.append(result)
        return results

    def _at_the_start(self, tail: Tail[Column, Value], results: Sequence[Column]) -> Value:
        if not tail.table:
            return self._at(results[-1], 0)
        program, table = self.program, tail.table
        for at, ahead in program.goals.items():
            value = self._at(results[at], program.behind + ahead)
            pairs = zip(table[::2], table[1::2], strict=True)
            table = tuple([max(no, min(yes, value)) for no, yes in pairs])  # type: ignore[call-overload]
        return table[0]

    @abstractmethod
    def _atom(self, op: Op, column: Column, length: int) -> Column: ...
    @abstractmethod
    def _constant(self, truth: bool, tail: Tail[Column, Value]) -> Column: ...
    @abstractmethod
    def _both(self, one: Column, other: Column, /) -> Column: ...
    @abstractmethod
    def _either(self, one: Column, other: Column, /) -> Column: ...
    @abstractmethod
    def _window(
        self, op: Op, goal: Column, guard: Column | None, length: int, is_open: bool
    ) -> Column: ...
    @abstractmethod
    def _at(self, column: Column, step: int) -> Value: ...
    @abstractmethod
    def _changed(self, column: Column, step: int, value: Value) -> Column: ...
    @abstractmethod
    def _without_first(self, column: Column, steps: int) -> Column: ...
