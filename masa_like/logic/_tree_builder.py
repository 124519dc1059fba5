"""From the rules of the grammars to the syntax tree."""

import re
from typing import Any

from lark import Token, Transformer, v_args

from masa_like.errors import LimitError
from masa_like.logic.limits import MOST_STEPS
from masa_like.logic.syntax import (
    And,
    Atom,
    Formula,
    Iff,
    Implies,
    Neg,
    Or,
    Probability,
    Since,
    Truth,
    Until,
    negate,
)

Window = tuple[int, int | None]
ONE_OPERATOR = (
    'P takes exactly one of F, G, U, W, R and X, at the top: P<=0.01 [ F<=10 "lava" ]. '
    "For a rule with several, use the ltl_safety constraint."
)
PLAIN_SIGNS = {"≤": "<=", "≥": ">=", "≠": "!=", "−": "-", "×": "*"}


class TokenError(Exception):
    """A token fits the grammar but makes no sense. The parser adds the text and the caret."""

    def __init__(self, token: Token, problem: str) -> None:
        super().__init__(problem)
        self.position = token.start_pos or 0


@v_args(inline=True)
class TreeBuilder(Transformer[Token, Formula]):
    """Has one method for each rule. The parser calls them as it reduces, so nothing recurses."""

    def name(self, word: Token) -> Formula:
        return Atom(str(word))

    def quoted(self, text: Token) -> Formula:
        return Atom(unquoted(text))

    def condition(self, token: Token) -> object:
        return token.value

    def constant(self, word: Token) -> Formula:
        if word.type == "NUMBER" and word.value not in ("0", "1"):
            raise TokenError(word, f'Unexpected number. If it is a label, write "{word}".')
        return Truth() if word.type == "TRUE" or word == "1" else Neg(Truth())

    def negation(self, operand: Formula) -> Formula:
        return negate(operand)

    def conjunction(self, *operands: Formula) -> Formula:
        return And(*operands)

    def disjunction(self, *operands: Formula) -> Formula:
        return Or(*operands)

    def implies(self, left: Formula, right: Formula) -> Formula:
        return Implies(left, right)

    def iff(self, left: Formula, right: Formula) -> Formula:
        return Iff(left, right)

    def xor(self, left: Formula, right: Formula) -> Formula:
        return Neg(Iff(left, right))

    def prefix(self, operator: Token, window: Window | None, operand: Formula) -> Formula:
        kind = operator.type
        if kind in ("NEXT", "WEAK_NEXT", "PREVIOUS"):
            window = window or (1, 1)
            if window[0] != window[1]:
                name, others = ("X", "F and G")
                if kind == "PREVIOUS":
                    name, others = "previous", "once and historically"
                problem = f"{name} takes one number, as in {name}[3]. {others} take a range."
                raise TokenError(operator, problem)
        node = Since if kind in ("PREVIOUS", "ONCE", "HISTORICALLY") else Until
        if kind in ("ALWAYS", "WEAK_NEXT", "HISTORICALLY"):
            return Neg(node(Truth(), negate(operand), *(window or ())))
        return node(Truth(), operand, *(window or ()))

    def infix(
        self, left: Formula, operator: Token, window: Window | None, right: Formula
    ) -> Formula:
        if operator.type == "UNTIL":
            return Until(left, right, *(window or ()))
        if operator.type == "SINCE":
            return Since(left, right, *(window or ()))
        if operator.type == "STRONG_RELEASE":
            return Until(right, And(left, right), *(window or ()))
        if operator.type == "RELEASE":
            return Neg(Until(negate(left), negate(right), *(window or ())))
        if window is not None and window[0]:
            raise TokenError(operator, "The step bound of W must start at 0, as in W<=10.")
        return Neg(Until(negate(right), Neg(Or(left, right)), *(window or ())))

    def compared(self, sign: Token, number: Token) -> Window:
        steps = steps_in(number)
        match PLAIN_SIGNS.get(sign, sign):
            case "<=":
                return 0, steps
            case ">=":
                return steps, None
            case ">":
                return steps + 1, None
        if not steps:
            raise TokenError(number, "No step comes before step 0, so the bound is empty.")
        return 0, steps - 1

    def exactly(self, *tokens: Token) -> Window:
        return steps_in(tokens[-1]), steps_in(tokens[-1])

    def between(self, first: Token, last: Token | None) -> Window:
        if last is not None and is_time(first) != is_time(last) and steps_in(first):
            raise TokenError(first, "Give both ends a unit, as in [1s:2s], or neither.")
        if last is not None and steps_in(last) < steps_in(first):
            raise TokenError(last, f"The bound ends before it starts. Write [{last}:{first}].")
        return steps_in(first), None if last is None else steps_in(last)

    def chance(self, number: Token, sign: Token | None, divisor: Token | None) -> float:
        whole = 0.0 if is_time(number) else 1.0 if divisor is None else float(divisor)
        if sign not in (None, "/") or not (whole and float(number) / whole <= 1.0):
            problem = "A probability is a number from 0 to 1, such as 0.05 or 1/20."
            raise TokenError(number, problem)
        return float(number) / whole

    def bounded_chance(self, operator: Token, sign: Token, chance: float, path: Formula) -> Formula:
        return _chance(operator, path, PLAIN_SIGNS.get(sign, str(sign)), chance)

    def asked_chance(self, operator: Token, _equals: Token, path: Formula) -> Formula:
        return _chance(operator, path, None, None)


def unquoted(text: Token) -> str:
    if not text[1:-1].strip():
        raise TokenError(text, "The label is empty.")
    return re.sub(r'\\(["\\])', r"\1", text[1:-1]) if text[0] == '"' else text[1:-1]


def is_time(number: Token) -> bool:
    """Return whether a number of steps was written as a time, such as 2s."""
    return bool(number.value != number)


def steps_in(number: Token) -> int:
    if not number.isdigit():
        raise TokenError(number, "A step bound is a whole number.")
    if float(number) > MOST_STEPS:
        raise LimitError(f"A step bound is past the limit of {MOST_STEPS:,}. Shorten it.")
    return int(float(number))


def _chance(operator: Token, path: Formula, comparison: Any, threshold: float | None) -> Formula:
    until = path.operand if isinstance(path, Neg) else path
    if not isinstance(until, Until) or not all(map(is_state_formula, until.children)):
        raise TokenError(operator, ONE_OPERATOR)
    optimum: Any = operator[1:] or None
    return Probability(until, until is not path, comparison, threshold, optimum)


def is_state_formula(formula: Formula) -> bool:
    """Return whether every temporal operator is inside a `P` operator."""
    if isinstance(formula, Probability | Until):
        return isinstance(formula, Probability)
    return all(map(is_state_formula, formula.children))
