"""Reading LTL formulas, guards and PCTL queries. Import this where it is used: it loads lark."""

import math
import re
from functools import cache
from unicodedata import combining, east_asian_width

from lark import Lark, Token, UnexpectedCharacters, UnexpectedToken

from masa_like.errors import FormulaError, InvalidTypeError, LimitError
from masa_like.labels import SignalLabel
from masa_like.logic._grammar import LTL, PCTL
from masa_like.logic._operands import QUOTE, Reader, in_place
from masa_like.logic._tree_builder import ONE_OPERATOR, TokenError, TreeBuilder, is_state_formula
from masa_like.logic.expressions import FUNCTIONS, Expression
from masa_like.logic.limits import MOST_CHARACTERS, MOST_STEPS, check_nesting
from masa_like.logic.syntax import Atom, Formula, Probability, walk

_CONTEXT = 45
_SECONDS = {"ms": 0.001, "s": 1.0, "min": 60.0}
_OTHER_SPELLINGS = {
    **dict.fromkeys(["Y", "prev", "s_prev"], "previous"),
    **{"O": "once", "H": "historically", "S": "since", "N": "WX", "s_next": "X", "iff": "<->"},
}
_FOR_PCTL = "A formula with P is for the pctl constraint or model_check."
_STARTS_WITH_P = re.compile(r"\s*P(?:min|max)?\s*((?:[<>]=?|[≤≥])[^\[A-Za-df-z]*\[|=\s*\?)")
# PRISM's and Storm's other operators: rewards, the long run, and several objectives at once.
_UNSUPPORTED = re.compile(
    r"""(?<![\w"'])(?:(?:R|S|T|LRA)(?:min|max)?(?=\s*(?:\{|=\s*\?|[<>]=?[\s\d./]+\[))"""
    r"|(?:filter|multi|quantile)(?=\s*\()|[AE](?=\s*\[))"
)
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
    try:
        formula, tokens = _parse(PCTL, text)
    except FormulaError:
        if (other := _UNSUPPORTED.search(text)) is None:
            raise
        problem = (
            f"The {other[0]} operator is unsupported: a query asks for a probability, with P, "
            "Pmin or Pmax. For an expected return or cost, use verify or solve."
        )
        raise _error_at(text, other.start(), problem) from None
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


def parse_signal(text: str, dt: float | None = None) -> Expression:
    """Read the text of a signal: an expression, or one comparison."""
    try:
        return Reader(_tokens(LTL, text, dt)).whole()
    except TokenError as error:
        raise _error_at(text, error.position, str(error)) from None


def in_steps(text: str, dt: float | None, is_pctl: bool = False) -> str:
    """Return a formula with each window that is a time, such as 2s, as a number of steps."""
    if dt is None or not isinstance(text, str) or not has_times(text):
        return text
    grammar = PCTL if is_pctl else LTL
    _parse(grammar, text, dt)  # It refuses a time that is no window.
    for token in reversed(_tokens(grammar, text, dt)):
        if token.type == "NUMBER":
            start = token.start_pos or 0
            text = text[:start] + token + text[start + len(token.value) :]
    return text


def has_times(text: str) -> bool:
    """Return whether a text may have a window in seconds."""
    return re.search(r"(?<!\w)[\d.][\d.eE+-]*(ms|s|min)\b", text) is not None


def joined_words(text: str) -> dict[str, tuple[str, str]]:
    """Find the labels that Spot would read as operators and an operand, such as `Xdoor`.

    Returns:
        By the operand, the word and the formula with the spaces put in.
    """
    words = {str(token) for token in _parse(LTL, text)[1] if token.type == "NAME"}
    found = {}
    for word in sorted(words):
        for at in range(1, len(word) - len(word.lstrip("FGX")) + 1):
            if word[at:].isidentifier():
                spaced = " ".join([*word[:at], word[at:]])
                fixed = re.sub(rf"(?<![\w\"']){word}(?!\w)", spaced, text)
                found[word[at:]] = word, " ".join(fixed.split())
    return found


@cache
def _parser(grammar: str) -> Lark:
    # The basic lexer keeps U a reserved word even where only a label could stand.
    starts = ["formula", "arithmetic"]
    return Lark(grammar, start=starts, parser="lalr", lexer="basic", transformer=TreeBuilder())


def _tokens(grammar: str, text: str, dt: float | None = None) -> list[Token]:
    if not isinstance(text, str):
        raise InvalidTypeError(f"A formula must be a str, not {text!r}.")
    if len(text) > MOST_CHARACTERS:
        raise LimitError(
            f"The formula has {len(text):,} characters, past the limit of {MOST_CHARACTERS:,}. "
            "Split it into several named constraints."
        )
    try:
        tokens = list(_parser(grammar).lex(text))
    except UnexpectedCharacters as error:
        unclosed = error.char in "\"'“„‘"
        problem = "This quote is never closed." if unclosed else f"Unexpected {error.char!r}."
        raise _error_at(text, error.pos_in_stream or 0, f"{problem} {QUOTE}") from None
    depth = 0
    for at, token in enumerate(tokens):
        if token.type == "NUMBER" and token[-1].isalpha():
            tokens[at] = Token.new_borrow_pos("NUMBER", str(_steps_of(token, text, dt)), token)
            tokens[at].value = str(token)
        depth += (token.type == "_OPEN") - (token.type == "_CLOSE")
        check_nesting(depth)
    return [*tokens, Token("$END", "", len(text.rstrip()))]


def _steps_of(time: Token, text: str, dt: float | None) -> int:
    number = time.rstrip("msin")
    if dt is None:
        problem = f"A window of {time} needs dt=, the seconds that a step takes, beside the rule."
        raise _error_at(text, time.start_pos or 0, problem)
    steps = min(float(number) * _SECONDS[time[len(number) :]] / dt, 2.0 * MOST_STEPS)
    if not math.isclose(steps, round(steps), rel_tol=1e-9):
        nearest = " or ".join(f"{n * dt:.10g}s" for n in (math.floor(steps), math.ceil(steps)))
        problem = f"{time} is {steps:.10g} steps of {dt:g}s, and no whole number. Write {nearest}."
        raise _error_at(text, time.start_pos or 0, problem)
    return round(steps)


def _parse(grammar: str, text: str, dt: float | None = None) -> tuple[Formula, list[Token]]:
    """Return the tree, and the tokens that the grammar saw."""
    given, tokens, at = _tokens(grammar, text, dt), list[Token](), 0
    parser = _parser(grammar).parse_interactive(start="formula")
    try:
        while given[at].type != "$END":
            token, at = in_place(given, at, "NAME" in parser.choices(), grammar is LTL)  # type: ignore[no-untyped-call]
            tokens.append(token)
            parser.feed_token(token)
        formula: Formula = parser.feed_token(given[at])
        _refuse_joined_operators(tokens)
    except TokenError as error:
        if grammar is LTL and _STARTS_WITH_P.match(text):
            raise _error_at(text, error.position, f"{error} {_FOR_PCTL}") from None
        raise _error_at(text, error.position, str(error)) from None
    except UnexpectedToken as error:
        ended = error.token.type == "$END"
        if grammar is LTL and (query := _STARTS_WITH_P.match(text)):
            raise _error_at(text, query.start(1), _FOR_PCTL) from None
        problem = _unexpected(
            error.token, tokens, _acceptable(grammar, tokens[: None if ended else -1])
        )
        raise _error_at(text, error.token.start_pos, problem) from None
    _refuse_two_meanings(formula)
    return formula, tokens


def _acceptable(grammar: str, tokens: list[Token]) -> set[str]:
    """Return the types of token that can follow. The error's own list is only approximate."""
    parser = _parser(grammar).parse_interactive(start="formula")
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
    if len(tokens) > 1 and tokens[-2].type == "NAME" and tokens[-2] in ("f", "g", "x"):
        return f"{problem} Temporal operators are capitals: {tokens[-2].upper()}."
    for word in (token, *tokens[-2:-1]):
        if word.type == "NAME" and word in _OTHER_SPELLINGS:
            return f"{problem} For the operator {word}, write {_OTHER_SPELLINGS[word]}."
    if token.type == "_OPEN" and len(tokens) > 1 and tokens[-2].type in ("NAME", "CONDITION"):
        return f"{problem} The functions are {', '.join(FUNCTIONS)}."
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


def _refuse_two_meanings(formula: Formula) -> None:
    labels = [node.label for node in walk(formula) if isinstance(node, Atom)]
    computed = {label for label in labels if isinstance(label, SignalLabel)}
    for label in computed.intersection(x for x in labels if not isinstance(x, SignalLabel)):
        raise FormulaError(
            f'The formula has both {label}, which reads a signal, and the label "{label}". '
            "Remove the quotes, or rename the label."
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
