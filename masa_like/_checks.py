"""Checks of arguments, with messages that name the cause."""

import inspect
import math
import operator
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from numbers import Integral, Real
from types import CodeType
from typing import Any

from masa_like._imports import load_reference
from masa_like.errors import InvalidTypeError, InvalidValueError, UnknownNameError

_MOST_LISTED = 25


def near_matches(name: str, known: Iterable[str], cutoff: float = 0.6) -> list[str]:
    """Return up to three of `known` that look like `name`, whatever their case."""
    from difflib import get_close_matches

    spellings = {candidate.lower(): candidate for candidate in known}
    return [spellings[match] for match in get_close_matches(name.lower(), spellings, 3, cutoff)]


def did_you_mean(name: object, known: Iterable[str]) -> str:
    """Return a sentence, after a space, with the near matches or else the few choices."""
    choices = sorted(known)
    if matches := near_matches(str(name), choices):
        return f" Did you mean {' or '.join(map(repr, matches))}?"
    if 0 < len(choices) <= _MOST_LISTED:
        return f" Choose from: {', '.join(choices)}."
    return ""


def one_of(what: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise UnknownNameError(f"Unknown {what} {value!r}.{did_you_mean(value, choices)}")
    return value


def scalar(value: Any) -> Any:
    """Return the Python number in a NumPy scalar, or in an array or tensor of one element."""
    shape = getattr(value, "shape", None)
    return value.item() if shape is not None and math.prod(shape) == 1 else value


def as_reward(value: object) -> float:
    try:
        return float(scalar(value))
    except (TypeError, ValueError) as error:
        raise InvalidTypeError(f"A reward must be a single number, not {value!r}.") from error


def as_seed(value: object) -> int | None:
    return None if value is None else whole_number("seed", scalar(value), 0)


def whole_number(what: str, value: object, least: int = 1) -> int:
    message = f"{what} must be a whole number, at least {least}, not {value!r}."
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InvalidTypeError(message)
    if int(value) < least:
        raise InvalidValueError(message)
    return int(value)


def real_number(what: str, value: object, least: float = 0.0, most: float = math.inf) -> float:
    span = f"at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
    message = f"{what} must be a finite number, {span}, not {value!r}."
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InvalidTypeError(message)
    number = float(value)
    if not (math.isfinite(number) and least <= number <= most):
        raise InvalidValueError(message)
    return number


def probability(what: str, value: object) -> float:
    return real_number(what, value, 0.0, 1.0)


def confidence_level(value: object) -> float:
    if (level := probability("confidence", value)) in (0.0, 1.0):
        raise InvalidValueError(f"confidence must be between 0 and 1, not {value}.")
    return level


def flag(what: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise InvalidTypeError(f"{what} must be True or False, not {value!r}.")
    return value


def function(what: str, value: object) -> Callable[..., Any]:
    """Return a function that was given as it is, or as "module:name"."""
    if isinstance(value, str) and ":" in value:
        value = load_reference(value)
    if not callable(value):
        raise InvalidTypeError(f'{what} must be a function or a "module:name", not {value!r}.')
    return value


def parameters(target: Callable[..., object]) -> list[inspect.Parameter] | None:
    """Return the parameters of `target`, or None for a built-in that does not tell."""
    try:
        if sys.version_info >= (3, 14):
            # It would evaluate the annotations, whose names may exist only for a type checker.
            from annotationlib import Format

            signature = inspect.signature(target, annotation_format=Format.STRING)
        else:
            signature = inspect.signature(target)
        return list(signature.parameters.values())
    except ValueError:
        return None


def keywords(target: Callable[..., object]) -> list[str]:
    """Return the names that `target` declares and takes by keyword."""
    return [
        parameter.name
        for parameter in parameters(target) or ()
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    ]


def unexpected(keyword: str) -> str:
    """Return Python's own words for an unknown keyword, on which TorchRL retries without it."""
    return f" (Got an unexpected keyword argument {keyword!r}.)"


def known_keywords(
    what: str, target: Callable[..., object], given: Iterable[str], also_suggest: Iterable[str] = ()
) -> None:
    """Refuse any of the keywords `given` that `target` does not take."""
    accepted = keywords(target)
    for name in given:
        if name not in accepted and not takes_keyword(target, name):
            matches = near_matches(str(name), {*accepted, *also_suggest} - {name})
            raise InvalidTypeError(
                f"Unknown keyword {name!r}."
                + (did_you_mean(name, matches) if matches else "")
                + f" {what} takes: {', '.join(accepted) or 'no keywords'}."
                + unexpected(name)
            )


def checked_index(what: str, value: object, count: int) -> int:
    """Return `value` as an int from 0 to `count` - 1."""
    try:
        index = operator.index(scalar(value))
    except TypeError:
        index = -1
    if not 0 <= index < count:
        raise InvalidValueError(
            f"The {what} {value!r} is outside Discrete({count}): "
            f"give a whole number from 0 to {count - 1}."
        )
    return index


def merged(direct: Mapping[str, object], what: str, more: object) -> dict[str, Any]:
    """Join keywords with a dict of more, and refuse any that is in both."""
    more = {} if more is None else more
    if not isinstance(more, Mapping):
        raise InvalidTypeError(f"{what} must be a dict, not {more!r}.")
    for name in direct.keys() & more.keys():
        raise InvalidTypeError(f"{name} is given twice: on its own, and in {what}.")
    return {**direct, **more}


def if_given(**values: object) -> dict[str, Any]:
    """Return the keywords that are not None."""
    return {name: value for name, value in values.items() if value is not None}


def takes_keyword(target: Callable[..., object], name: str) -> bool:
    declared = parameters(target)
    takes_any = declared is None or any(each.kind is each.VAR_KEYWORD for each in declared)
    return takes_any or name in keywords(target)


def names_in(code: CodeType) -> list[str]:
    """Return the globals and attributes that a function names, in its comprehensions too."""
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *(name for each in inner for name in names_in(each))]
