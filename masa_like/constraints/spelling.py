"""Catching misspelt labels, which would otherwise never hold and so never cost anything."""

from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any

from masa_like._checks import did_you_mean, near_matches
from masa_like.constraints.constraint import Constraint
from masa_like.errors import UnknownNameError
from masa_like.labels import LabelCost, Labels

_FIX = " If the label is right, list it in known_labels=."


def named_labels(constraint: Constraint) -> Labels:
    """Return the labels that a constraint declares."""
    monitor = constraint.monitor
    charged = monitor.cost_fn.labels if isinstance(monitor.cost_fn, LabelCost) else frozenset()
    return frozenset(monitor.labels) | charged


def check_labels(named: Iterable[str], known: Labels) -> None:
    for label in sorted(set(named) - known):
        raise UnknownNameError(
            f"The environment has no label {label!r}.{did_you_mean(label, known)}{_FIX}"
        )


def check_produced(produced: Labels, known: Labels) -> None:
    """Refuse a label from `label_fn` that is a near miss of one in `known_labels`."""
    for label in sorted(produced - known):
        if matches := near_matches(label, known - produced, cutoff=0.75):
            raise UnknownNameError(
                f"label_fn gave {label!r}, which known_labels lacks."
                f"{did_you_mean(label, matches)}{_FIX}"
            )


def check_cost_fn(cost_fn: Any, known: Labels) -> None:
    """Refuse a function that mentions a near miss of a label, and not the label itself.

    A function declares no labels, and calling it to find them could have side effects. So this
    reads its constants. Unrelated words pass: one function may serve many environments.
    """
    mentioned = mentioned_texts(cost_fn)
    for text in sorted(mentioned - known):
        if matches := near_matches(text, known - mentioned, cutoff=0.75):
            raise UnknownNameError(
                f"cost_fn mentions {text!r}, but the environment has no such label."
                f"{did_you_mean(text, matches)}{_FIX}"
            )


def mentioned_texts(cost_fn: Any) -> set[str]:
    """Return the strings in a function's code, defaults, closure and global constants."""
    if not isinstance(cost_fn, FunctionType):
        return set()
    from inspect import getclosurevars

    outer = getclosurevars(cost_fn)
    values = (cost_fn.__code__, cost_fn.__defaults__, *outer.nonlocals.values())
    return set(_texts((*values, *outer.globals.values()), depth=4))


def _texts(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif depth and isinstance(value, CodeType | tuple | set | frozenset | dict):
        for item in value.co_consts if isinstance(value, CodeType) else value:
            yield from _texts(item, depth - 1)
