"""Turning a user's function into a table."""

import copy
from collections.abc import Callable, Sequence
from typing import TypeVar

from masa_like.core.randomness import Generators
from masa_like.errors import USE_EVALUATE, NoModelError

_Result = TypeVar("_Result")


def tabulated(
    what: str,
    function: Callable[[object], object],
    inputs: Sequence[object],
    read: Callable[[object], _Result],
) -> list[_Result]:
    """Return a user's function as a table, unless one answer cannot stand for all its answers."""

    generators = Generators(function)
    before = generators.states()
    table = [read(function(each)) for each in inputs]
    between = generators.states()
    again = [read(function(each)) for each in reversed(inputs)]
    # A draw in one pass alone is another thread's.
    if before != between != generators.states() or table != again[::-1]:
        raise NoModelError(
            f"{what} is random or has a memory, so no finite model describes it. {USE_EVALUATE}"
        )
    return table


class Snapshot:
    """A signal's value, which can be compared with another even if it holds arrays or NaN."""

    def __init__(self, value: object) -> None:
        self.value = copy.deepcopy(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and repr(self.value) == repr(other.value)

    __hash__ = None  # type: ignore[assignment]
