"""The numbers that formulas compare, and what one comparison says of another."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from masa_like.labels import SignalLabel
from masa_like.logic.limits import check_nesting

_Binary = Callable[..., Any]  # On floats or arrays.
COMPARISONS: dict[str, _Binary] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
ARITHMETIC: dict[str, _Binary] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}
ELEMENTARY = ("sqrt", "exp", "log", "sin", "cos")
HISTORY = ("prev", "mean", "sum")
"""The functions of earlier steps. The second operand of `mean` and `sum` is the window."""
FUNCTIONS = ("abs", "max", "min", "norm", *ELEMENTARY, *HISTORY)
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_BINDING = {**dict.fromkeys(COMPARISONS, 0), "+": 1, "-": 1, "*": 2, "/": 2, "negative": 3}
_BINDING["**"] = 4


class Span(NamedTuple):
    """A slice that can be hashed."""

    start: int | None
    stop: int | None
    step: int | None = None

    def __str__(self) -> str:
        return ":".join("" if n is None else str(n) for n in self[: 2 + (self.step is not None)])


Key = str | tuple[int | Span, ...]
"""A key of a dict, or what stands between one pair of square brackets."""


@dataclass(frozen=True)
class Number:
    value: float
    depth = 0

    def __str__(self) -> str:
        return repr(self.value).removesuffix(".0")


@dataclass(frozen=True)
class Signal:
    """A name, such as `obs` or `speed`, and a path into its value."""

    name: str
    keys: tuple[Key, ...] = ()
    depth = 0

    def __str__(self) -> str:
        name = self.name if self.name.isidentifier() else repr(self.name)
        return name + "".join(map(_key_text, self.keys))


@dataclass(frozen=True)
class Operation:
    """Arithmetic, a function, "negative", or a comparison."""

    sign: str
    operands: tuple["Expression", ...]
    depth = 0

    def __post_init__(self) -> None:
        vars(self)["depth"] = 1 + max(operand.depth for operand in self.operands)
        check_nesting(self.depth)

    def __str__(self) -> str:
        if self.sign in FUNCTIONS:
            return f"{self.sign}({', '.join(map(str, self.operands))})"
        binding = _BINDING[self.sign]
        last = _bracketed(self.operands[-1], binding + 1)
        if self.sign == "negative":
            return f"-{last}"
        first = _bracketed(self.operands[0], binding + (self.sign == "**"))
        if self.sign == "**" and first.startswith("-"):
            first = f"({first})"
        return f"{first} {self.sign} {last}"


Expression = Number | Signal | Operation


def _key_text(key: Key) -> str:
    if isinstance(key, str):
        return f".{key}" if key.isidentifier() else f"[{key!r}]"
    return f"[{', '.join(map(str, key))}]"


def _bracketed(expression: Expression, binding: int) -> str:
    looser = isinstance(expression, Operation) and _BINDING.get(expression.sign, 9) < binding
    return f"({expression})" if looser else str(expression)


def signals_in(expression: Expression) -> Iterator[Signal]:
    if isinstance(expression, Signal):
        yield expression
    elif isinstance(expression, Operation):
        for operand in expression.operands:
            yield from signals_in(operand)


def comparison(left: Expression, sign: str, right: Expression) -> Operation:
    """Return the comparison with any constant on the right, so that `3 > v` is `v < 3`."""
    if isinstance(left, Number):
        return Operation(_MIRRORED[sign], (right, left))
    return Operation(sign, (left, right))


def comparison_of(label: str) -> Operation | None:
    """Return the comparison that a label stands for, if it stands for one."""
    expression = label.expression if isinstance(label, SignalLabel) else None
    return expression if isinstance(expression, Operation) else None


def related(labels: Sequence[str]) -> list[tuple[list[int], list[tuple[bool, ...]]]]:
    """Group the labels that compare one quantity, and say which of them can hold together.

    Returns:
        For each group, the positions of its labels and every possible row of their truths. A
        label that is related to no other is a group of its own.
    """
    groups: dict[object, list[tuple[int, str, float]]] = {}
    for at, label in enumerate(labels):
        if (compared := comparison_of(label)) is None:
            groups[at] = [(at, ">", 0.0)]
            continue
        sign, (left, right) = compared.sign, compared.operands
        if isinstance(right, Number):
            groups.setdefault(left, []).append((at, sign, right.value))
        elif (right, left) in groups:
            groups[right, left].append((at, _MIRRORED[sign], 0.0))
        else:
            groups.setdefault((left, right), []).append((at, sign, 0.0))
    found = []
    for group in groups.values():
        # Only the order matters: the constants get odd ranks, and the gaps around them even ones.
        rank = {value: 2 * n + 1 for n, value in enumerate(sorted({c for _, _, c in group}))}
        rows = (
            tuple(COMPARISONS[sign](place, rank[value]) for _, sign, value in group)
            for place in range(2 * len(rank) + 1)
        )
        found.append(([at for at, _, _ in group], list(dict.fromkeys(rows))))
    return found
