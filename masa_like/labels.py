"""Labels say what is true of a state, and costs say how bad that is."""

import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any, Self

from masa_like._checks import scalar
from masa_like.errors import InvalidTypeError, InvalidValueError

__all__ = ["CostFn", "LabelCost", "LabelFn", "Labels"]

Labels = frozenset[str]
LabelFn = Callable[..., Iterable[str]]
CostFn = Callable[[Labels], float]

TERMINATED = "<terminated>"
"""The label of a state that terminates its episode. Only a monitor with `reads_end` sees it."""

MISSING = "<missing>"
"""The label of a state that lacks a value. With another label after it, it says which."""

Signs = frozenset[tuple[str, bool]]
"""Labels, each with whether its holding helps a rule to be satisfied. One may be there twice."""

_PLAIN_COLLECTIONS = (set, frozenset, list, tuple)


class SignalLabel(str):
    """A label that no `label_fn` gives: the text of a comparison, or of a signal that is a bool.

    It is a str, so monitors and automata carry it like any other, and it knows its `expression`.
    """

    expression: Any

    def __new__(cls, expression: object) -> Self:
        label = super().__new__(cls, expression)
        label.expression = expression
        return label

    def __reduce__(self) -> tuple[object, ...]:
        return SignalLabel, (self.expression,)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self


def missing(labels: Iterable[str]) -> Labels:
    """Return the hidden labels which say that these have no value in a state."""
    markers = [MISSING + label for label in labels]
    return frozenset([MISSING, *markers] if markers else ())


def missing_in(labels: Labels) -> Labels:
    """Return the labels that are marked as having no value."""
    return frozenset(x.removeprefix(MISSING) for x in labels if x.startswith(MISSING)) - {""}


def visible(labels: Labels) -> Labels:
    """Return the labels as users see them."""
    if MISSING in labels:
        labels = frozenset(label for label in labels if not label.startswith(MISSING))
    return labels - {TERMINATED} if TERMINATED in labels else labels


def as_labels(value: Any, what: str = "The result of label_fn") -> Labels:
    if type(value) not in _PLAIN_COLLECTIONS:
        # A str would be read as its letters, and a dict as all its keys, the false ones too.
        if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
            raise InvalidTypeError(
                f"{what} must be a collection of labels, such as {{'lava'}} or set(), "
                f"not {type(value).__name__} {value!r}."
            )
        value = tuple(value)
    for label in value:
        if not isinstance(label, str):
            raise InvalidTypeError(f"{what} holds {label!r}, but every label must be a str.")
    return frozenset(value)


def as_cost(value: object, what: str = "The result of cost_fn") -> float:
    if type(value) is not float:
        if not isinstance(value := scalar(value), Real):
            raise InvalidTypeError(
                f"{what} is {type(value).__name__} {value!r}, but a cost must be a single number."
            )
        value = float(value)
    if not 0.0 <= value < math.inf:
        raise InvalidValueError(f"{what} is {value}, but a cost must be finite and at least 0.")
    return value


def no_labels(observation: object) -> Labels:
    return frozenset()


class LabelCost:
    """A cost function that charges 1 where any of its labels holds.

    Unlike a lambda it pickles, and its labels are checked against the environment's.

    Examples:
        >>> cost_fn = LabelCost("lava", "bomb")
        >>> cost_fn({"lava"}), cost_fn({"goal"})
        (1.0, 0.0)
    """

    def __init__(self, label: str, *more: str) -> None:
        self.labels = as_labels((label, *more), "LabelCost")

    def __call__(self, labels: Iterable[str]) -> float:
        return 0.0 if self.labels.isdisjoint(labels) else 1.0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LabelCost) and self.labels == other.labels

    def __hash__(self) -> int:
        return hash(self.labels)

    def __repr__(self) -> str:
        return f"LabelCost({', '.join(map(repr, sorted(self.labels)))})"
