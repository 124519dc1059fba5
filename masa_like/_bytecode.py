"""The names in a function's code, with those of the comprehensions and functions inside it."""

import dis
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType


def all_names(code: CodeType) -> list[str]:
    """Return its globals, attributes and imports alike. This is quick, as it decodes nothing."""
    return [name for each in _with_inner(code) for name in each.co_names]


@lru_cache(maxsize=8192)
def operands(code: CodeType, *instructions: str) -> tuple[str, ...]:
    """Return the names that these instructions take, such as the globals of "LOAD_GLOBAL"."""
    steps = (step for each in _with_inner(code) for step in dis.get_instructions(each))
    return tuple(step.argval for step in steps if step.opname in instructions)


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)
