"""Reading LTL formulas, guards and PCTL queries. Import this where it is used: it loads lark."""

import re
from functools import cache
from unicodedata import combining, east_asian_width

from lark import Lark, Token, UnexpectedCharacters, UnexpectedToken

from masa_like.errors import FormulaError, InvalidTypeError, LimitError
from masa_like.logic._grammar import LTL, PCTL
from masa_like.logic._tree_builder import ONE_OPERATOR, TokenError, TreeBuilder, is_state_formula
from masa_like.logic.limits import MOST_CHARACTERS, check_nesting
from masa_like.logic.syntax import Formula, Probability

_CONTEXT = 45
_QUOTE = 'Put a label in quotes if it has other signs than letters, digits and _: "low-fuel".'
_EXPECTED = {
    "NAME": "a label or a formula",
    "_AND": "an operator such as & or |",
    "COMPARISON": "a bound such as <=",
    "NUMBER": "a number",
    "_TO": "':'",
    "_QUESTION": "'?'",
    "_OPEN_SQUARE": "'['",
    "_CLOSE_SQUARE": "']'",
    "_CLOSE": "')'",
}


def parse_ltl(text: str) -> Formula:
    """Read an LTL formula, or a guard."""
    return _parse(LTL, text)[0]


def parse_pctl(text: str) -> Formula:
    """Read a PCTL state formula in PRISM's syntax. Its root is usually a `Probability`.

    Examples:
        >>> query = parse_pctl('Pmax=? [ F<=18 "goal" ]')
        >>> query.optimum, query.path
        ('max', Until(left=Truth(), right=Atom(label='goal'), first=0, last=18))
    """
    formula, tokens = _parse(PCTL, text)
    if not is_state_formula(formula):
        problem = (
            'A temporal operator belongs inside P, as in P<=0.01 [ F "lava" ]. '
            "A formula in LTL is for constraint='ltl_safety'."
        )
        raise _error_at(text, tokens[0].start_pos or 0, problem)
    asks = isinstance(formula, Probability) and formula.comparison is None
    for question in [token for token in tokens if token.type == "_QUESTION"][asks:]:
        problem = "Only the outermost P can ask with =?. Give this one a bound, as in P>=0.9."
        raise _error_at(text, question.start_pos or 0, problem)
    return formula


@cache
def _parser(grammar: str) -> Lark:
    # The basic lexer keeps U a reserved word even where only a label could stand.
    return Lark(grammar, start="formula", parser="lalr", lexer="basic", transformer=TreeBuilder())


def _parse(grammar: str, text: str) -> tuple[Formula, list[Token]]:
    if not isinstance(text, str):
        raise InvalidTypeError(f"A formula must be a str, not {text!r}.")
    if len(text) > MOST_CHARACTERS:
        raise LimitError(
            f"The formula has {len(text):,} characters, past the limit of {MOST_CHARACTERS:,}. "
            "Split it into several named constraints."
        )
    tokens: list[Token] = []
    parser, depth = _parser(grammar).parse_interactive(text), 0
    try:
        for token in parser.iter_parse():
            tokens.append(token)
            depth += (token.type == "_OPEN") - (token.type == "_CLOSE")
            check_nesting(depth)
        formula: Formula = parser.feed_token(Token("$END", ""))
        _refuse_joined_operators(tokens)
    except TokenError as error:
        raise _error_at(text, error.position, str(error)) from None
    except UnexpectedCharacters as error:
        unclosed = error.char in "\"'“„‘"
        problem = "This quote is never closed." if unclosed else f"Unexpected {error.char!r}."
        raise _error_at(text, error.pos_in_stream or 0, f"{problem} {_QUOTE}") from None
    except UnexpectedToken as error:
        ended = error.token.type == "$END"
        position = len(text.rstrip()) if ended else error.token.start_pos
        problem = _unexpected(
            error.token, tokens, _acceptable(grammar, tokens[: None if ended else -1])
        )
        raise _error_at(text, position, problem) from None
    return formula, tokens


def _acceptable(grammar: str, tokens: list[Token]) -> set[str]:
    """Return the types of token that can follow. The error's own list is only approximate."""
    parser = _parser(grammar).parse_interactive()
    for token in tokens:
        parser.feed_token(token)
    return set(parser.accepts())  # type: ignore[no-untyped-call]


def _unexpected(token: Token, tokens: list[Token], acceptable: set[str]) -> str:
    if not tokens:
        return "The formula is empty."
    if "NAME" in acceptable:
        acceptable = {"NAME"}
    wanted = " or ".join(words for kind, words in _EXPECTED.items() if kind in acceptable)
    if token.type == "$END":
        return f"The formula ends too soon. Expected {wanted}."
    problem = f"Unexpected {str(token)!r}. Expected {wanted}."
    if token.type in ("EVENTUALLY", "ALWAYS", "NEXT"):
        if "NAME" in acceptable:
            return f"Unexpected {str(token)!r}. {ONE_OPERATOR}"
    elif "NAME" in acceptable and token.isalpha():
        return f'{problem} If it is a label, write "{token}".'
    if token.type == "COMPARISON" and tokens[0].startswith("P") and tokens[0].type == "NAME":
        return f"{problem} A formula with P is for the pctl constraint or model_check."
    if len(tokens) > 1 and tokens[-2].type == "NAME" and tokens[-2] in ("f", "g", "x"):
        return f"{problem} Temporal operators are capitals: {tokens[-2].upper()}."
    return problem


def _refuse_joined_operators(tokens: list[Token]) -> None:
    """Spot reads `Xa` as `X a`. As a label it would never hold, which can hide a violation."""
    words = [token for token in tokens if token.type == "NAME"]
    labels = {*map(str, words), *(token[1:-1] for token in tokens if token.type == "QUOTED")}
    for word in words:
        if word != "Go" and (parts := re.fullmatch(r"([FGX]+)([a-z]\w*)", word)):
            operators, rest = parts.groups()
            if len(operators) > 1 or len(rest) == 1 or rest in labels:
                raise TokenError(
                    word,
                    f"{word} is ambiguous. Write {' '.join(operators)} {rest} for the operator, "
                    f'or "{word}" for a label.',
                )


def _error_at(text: str, position: int, problem: str) -> FormulaError:
    """Return an error that shows the line, with a caret under the place."""
    before = re.split(r"\r\n?|\n", text[:position])
    left, right = before[-1], re.split(r"[\r\n]", text[position:])[0]
    place = f"column {len(left) + 1}"
    if re.search(r"[\r\n]", text.rstrip()):
        place = f"line {len(before)}, {place}"
    left = left if len(left) <= _CONTEXT else f"...{left[-_CONTEXT:]}"
    right = right if len(right) <= _CONTEXT else f"{right[:_CONTEXT]}..."
    left, right = ("".join(c if c.isprintable() else " " for c in part) for part in (left, right))
    width = sum(1 + (east_asian_width(c) in "WF") for c in left if not combining(c))
    return FormulaError(
        f"Cannot read the formula at {place}. {problem}\n    {left}{right}\n    {' ' * width}^"
    )
