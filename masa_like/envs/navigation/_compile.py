"""Compiling the kernels, if Numba is installed. The results are the same without it.

In kernels, `float(...)` costs nothing when compiled, and spares plain Python the slow arithmetic of
NumPy's scalars.
"""

import zlib
from collections.abc import Callable, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, TypeVar, cast

import numpy as np

_Function = TypeVar("_Function", bound=Callable[..., object])
_Row = TypeVar("_Row", bound=NamedTuple)
_FAST = find_spec("numba") is not None
_unregistered: list[Callable[..., object]] = []


def helper(function: _Function) -> _Function:
    """Mark a function that kernels call."""
    _unregistered.append(function)
    return function


def compiled(kernel: _Function) -> _Function:
    """Return the kernel, compiled on its first call or read from Numba's cache."""
    return cast(_Function, _compiled(kernel)) if _FAST else kernel


def table(rows: Sequence[_Row]) -> Sequence[_Row]:
    """Return rows as kernels read them fastest. Numba gives a record's fields as attributes."""
    if not _FAST:
        return rows
    columns = list(type(rows[0]).__annotations__.items())
    return cast(Sequence[_Row], np.array(rows, columns))


@cache
def _compiled(kernel: Callable[..., object]) -> object:
    import numba
    from numba.extending import register_jitable

    # NumPy's error model drops the test for zero before each division, which is a branch.
    while _unregistered:
        register_jitable(error_model="numpy", forceinline=True)(_unregistered.pop())
    # The cache is filed under this name. Numba alone would miss a change to a helper's file.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    kernel.__qualname__ += f"_{zlib.crc32(sources):x}"
    return numba.njit(cache=True, nogil=True, error_model="numpy")(kernel)
