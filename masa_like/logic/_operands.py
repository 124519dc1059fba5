"""The tokens whose meaning depends on their place: comparisons, and operators that are words.

A bracket may open a formula or a sum, and `once` may be an operator or a label. One token of
look-ahead cannot tell, so this settles them before the grammar sees them.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

from lark import Token

from masa_like.labels import SignalLabel
from masa_like.logic._tree_builder import PLAIN_SIGNS, TokenError, is_time, steps_in, unquoted
from masa_like.logic.expressions import (
    ARITHMETIC,
    ELEMENTARY,
    FUNCTIONS,
    HISTORY,
    Expression,
    Key,
    Number,
    Operation,
    Signal,
    Span,
    comparison,
    signals_in,
)
from masa_like.logic.limits import check_nesting
from masa_like.logic.syntax import And, Atom, Formula

QUOTE = 'Put a label in quotes if it has other signs than letters, digits and _: "low-fuel".'
_PREFIX_WORDS = {
    "always": "ALWAYS",
    "eventually": "EVENTUALLY",
    "next": "NEXT",
    "WX": "WEAK_NEXT",
    "previous": "PREVIOUS",
    "once": "ONCE",
    "historically": "HISTORICALLY",
}
_INFIX_WORDS = {
    "until": "UNTIL",
    "V": "RELEASE",
    "M": "STRONG_RELEASE",
    "since": "SINCE",
    "implies": "_IMPLIES",
    "xor": "_XOR",
}
_STARTS_NUMBER = {"NAME", "QUOTED", "NUMBER", "SIGN", "_OPEN"}
_STARTS_FORMULA = _STARTS_NUMBER | {"TRUE", "FALSE", "_NOT", "ALWAYS", "EVENTUALLY", "NEXT"}
_COMPARES = ("COMPARISON", "EQUALITY")


def in_place(
    tokens: Sequence[Token], at: int, wants_operand: bool, words: bool
) -> tuple[Token, int]:
    """Return what the grammar should see at a position, and the position after it.

    Args:
        tokens: All tokens, ending in "$END".
        at: The position.
        wants_operand: Whether a label could stand there.
        words: Whether words such as `always` can be operators.
    """
    token = tokens[at]
    word = str(token) if token.type == "NAME" and words else None
    if not wants_operand:
        if token == "^" and tokens[at + 1].type == "NUMBER" and tokens[at + 1] not in ("0", "1"):
            raise TokenError(token, "^ means xor. For a square, write x ** 2.")
        return _as(_INFIX_WORDS[word], token) if word in _INFIX_WORDS else token, at + 1
    is_operator = word in _PREFIX_WORDS and _starts_operand(tokens, at + 1)
    if token.type in _STARTS_NUMBER:
        reader = Reader(tokens, at)
        if (atom := reader.atom(may_be_other=is_operator or token.type == "_OPEN")) is not None:
            condition = _as("CONDITION", token)
            condition.value = atom
            return condition, reader.at
    return _as(_PREFIX_WORDS[str(token)], token) if is_operator else token, at + 1


def _as(kind: str, token: Token) -> Token:
    return Token.new_borrow_pos(kind, str(token), token)


def _starts_operand(tokens: Sequence[Token], at: int) -> bool:
    """Return whether an operand or its window starts here. In `next until b`, none does."""
    first = at
    while tokens[at].type == "NAME" and tokens[at] in _INFIX_WORDS:
        at += 1
    starts = tokens[at].type in _STARTS_FORMULA or tokens[at].type == "_OPEN_SQUARE"
    # In a run of such words, operands and operators alternate.
    return starts == ((at - first) % 2 == 0)


class Reader:
    """Reads expressions by recursive descent. `at` is the position of the next token."""

    def __init__(self, tokens: Sequence[Token], at: int = 0) -> None:
        self._tokens, self.at, self._depth = tokens, at, 0

    def atom(self, may_be_other: bool) -> Formula | None:
        """Read comparisons or a path. Return None for anything that is the grammar's to read."""
        first, start = self._next, self.at
        try:
            left = self.sum()
        except TokenError:
            # What failed to be a sum in brackets is read again, and any error raised then.
            if may_be_other:
                return None
            raise
        if self._next.type in _COMPARES:
            tests: Sequence[Expression] = self.comparisons(left)
        elif self._next.type == "EQUALS" and not may_be_other:
            raise TokenError(self._next, "To compare two numbers, write ==.")
        elif may_be_other or self.at == start + 1:
            return None
        elif isinstance(left, Signal):
            tests = [left]
        elif first.type == "NAME" and self._tokens[start + 1].type in ("SIGN", "TIMES"):
            sign = self._tokens[start + 1]
            raise TokenError(sign, f"Unexpected {str(sign)!r} outside a comparison. {QUOTE}")
        else:
            hint = " For a label, the operator is previous." * (first == "prev")
            raise TokenError(first, f"{left} is a number. Compare it, as in {left} < 1.{hint}")
        atoms = [Atom(SignalLabel(test)) for test in tests]
        return And(*atoms) if len(atoms) > 1 else atoms[0]

    def comparisons(self, left: Expression) -> list[Operation]:
        """Read the rest of a chain, such as `0 < v < 3`."""
        sides, signs = [left], []
        while self._next.type in _COMPARES:
            signs.append(self._take())
            sides.append(self.sum())
        found = []
        for sign, (one, other) in zip(signs, pairwise(sides), strict=True):
            found.append(comparison(one, PLAIN_SIGNS.get(sign, str(sign)), other))
            if not any(signals_in(found[-1])):
                raise TokenError(sign, "Both sides are constants. Compare a signal.")
        return found

    def sum(self) -> Expression:
        result = self._product()
        while self._next.type == "SIGN":
            result = _arithmetic(result, self._take(), self._product())
        return result

    def _product(self) -> Expression:
        result = self._factor()
        while self._next.type == "TIMES":
            result = _arithmetic(result, self._take(), self._factor())
        return result

    def _factor(self) -> Expression:
        check_nesting(self._depth)
        self._depth += 1
        result = self._primary(self._take())
        if self._next.type == "POWER":
            result = _arithmetic(result, self._take(), self._factor())
        self._depth -= 1
        return result

    def _primary(self, token: Token) -> Expression:
        if token.type == "SIGN":
            operand = self._factor()
            if token == "+":
                return operand
            if isinstance(operand, Number):
                return Number(0.0 - operand.value)
            return Operation("negative", (operand,))
        if token.type == "NUMBER":
            if is_time(token):
                raise TokenError(token, "Only a window has a unit. Write the number alone.")
            return _constant(token, float(token))
        if token.type in ("TRUE", "FALSE"):
            return Number(float(token.type == "TRUE"))
        if token.type == "_OPEN":
            inner = self.sum()
            self._expect(")")
            return inner
        if token.type == "NAME" and token in FUNCTIONS and self._skip("("):
            return self._history(token) if token in HISTORY else self._function(token)
        if token.type not in ("NAME", "QUOTED"):
            raise _unexpected(token, "a number or a signal")
        keys = []
        while self._next in (".", "["):
            keys.append(self._key())
        return Signal(unquoted(token) if token.type == "QUOTED" else str(token), tuple(keys))

    def _function(self, name: Token) -> Expression:
        operands = [self.sum()]
        while self._skip(","):
            operands.append(self.sum())
        self._expect(")")
        if name in ("abs", *ELEMENTARY) and len(operands) > 1:
            raise TokenError(name, f"{name} takes one number.")
        if name in ELEMENTARY and isinstance(operands[0], Number):
            return _computed(name, getattr(math, name), operands[0].value)
        return Operation(str(name), tuple(operands))

    def _history(self, name: Token) -> Expression:
        operands = [self._one_comparison()]
        if name != "prev" and self._skip(",") and self._next.type == "NUMBER":
            operands.append(Number(float(steps_in(self._take()))))
        is_whole = self._skip(")") and len(operands) == 1 + (name != "prev")
        if not is_whole or Number(0.0) in operands or not any(signals_in(operands[0])):
            usage = f" and a window of at least one step, as in {name}(x, 10) or {name}(x, 2s)"
            raise TokenError(name, f"{name} takes a signal{usage * (name != 'prev')}.")
        return Operation(str(name), tuple(operands))

    def _one_comparison(self) -> Expression:
        """Read an expression, which may be a comparison."""
        result = self.sum()
        if (sign := self._next).type in _COMPARES:
            result, *more = self.comparisons(result)
            if more:
                raise TokenError(sign, "A signal has at most one comparison.")
        return result

    def _key(self) -> Key:
        if self._take() == ".":
            if not (word := self._take()).isidentifier():
                raise _unexpected(word, "a key")
            return str(word)
        key: Key
        if self._next.type == "QUOTED":
            key = unquoted(self._take())
        else:
            key = (self._axis(),)
            while self._skip(","):
                key += (self._axis(),)
        self._expect("]")
        return key

    def _axis(self) -> int | Span:
        first, parts = self._next, [self._index()]
        while len(parts) < 3 and self._skip(":"):
            parts.append(self._index())
        if len(parts) > 1:
            if parts[2:] == [0]:
                raise TokenError(first, "The step of a slice cannot be 0.")
            return Span(*parts)
        if parts[0] is None:
            raise _unexpected(first, "a whole number, a slice or a key in quotes")
        return parts[0]

    def _index(self) -> int | None:
        negative = self._skip("-")
        if not negative and self._next.type != "NUMBER":
            return None
        if not (digits := self._take()).value.isdigit() or len(digits) > 18:
            raise TokenError(digits, "An index is a whole number.")
        return -int(digits) if negative else int(digits)

    @property
    def _next(self) -> Token:
        return self._tokens[min(self.at, len(self._tokens) - 1)]

    def _take(self) -> Token:
        token = self._next
        self.at += 1
        return token

    def _skip(self, sign: str) -> bool:
        found = str(self._next) == sign
        self.at += found
        return found

    def _expect(self, sign: str) -> None:
        if not self._skip(sign):
            raise _unexpected(self._next, repr(sign))

    def whole(self) -> Expression:
        """Read all the tokens as one expression or one comparison."""
        result = self._one_comparison()
        if self._next.type != "$END":
            raise _unexpected(self._next, "an operator such as + or the end")
        return result


def _unexpected(token: Token, wanted: str) -> TokenError:
    found = "The text ends too soon" if token.type == "$END" else f"Unexpected {str(token)!r}"
    return TokenError(token, f"{found}. Expected {wanted}.")


def _constant(token: Token, value: float) -> Number:
    if not math.isfinite(value):
        raise TokenError(token, "The number is too large.")
    return Number(value + 0.0)  # Adding turns -0.0 into 0.0.


def _computed(token: Token, function: Callable[..., float], *numbers: float) -> Number:
    try:
        return _constant(token, function(*numbers))
    except (ValueError, OverflowError):
        raise TokenError(token, "The result is no finite number.") from None


def _arithmetic(left: Expression, token: Token, right: Expression) -> Expression:
    sign = PLAIN_SIGNS.get(token, str(token))
    if sign == "/" and right == Number(0.0):
        raise TokenError(token, f"This divides {left} by zero.")
    if isinstance(left, Number) and isinstance(right, Number):
        return _computed(token, ARITHMETIC.get(sign, math.pow), left.value, right.value)
    return Operation(sign, (left, right))
