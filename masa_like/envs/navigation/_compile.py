"""Compiling the kernels, if Numba is installed. The results are the same without it.

In kernels, `float(...)` costs nothing when compiled, and spares plain Python the slow arithmetic of
NumPy's scalars.
"""

import os
import zlib
from collections.abc import Callable, Sequence
from functools import wraps
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import NamedTuple, TypeVar, cast

import numpy as np

_Function = TypeVar("_Function", bound=Callable[..., object])
_Row = TypeVar("_Row", bound=NamedTuple)
_FAST = find_spec("numba") is not None and os.environ.get("NUMBA_DISABLE_JIT", "0") == "0"
_unregistered: list[Callable[..., object]] = []
_compiling = Lock()


def helper(function: _Function) -> _Function:
    """Mark a function that kernels call."""
    _unregistered.append(function)
    return function


def kernel(function: _Function) -> _Function:
    """Compile a function on its first call, or read it from Numba's cache.

    Later calls must have the same types. Having Numba check them would take longer than a step.
    """
    compiled = None

    @wraps(function)
    def call(*arguments: object) -> object:
        nonlocal compiled
        if compiled is None:
            with _compiling:
                compiled = compiled or _compile(function, arguments)
        return compiled(*arguments)

    return cast(_Function, call) if _FAST else function


def table(rows: Sequence[_Row]) -> Sequence[_Row]:
    """Return rows as kernels read them fastest. Numba gives a record's fields as attributes."""
    columns = list(type(rows[0]).__annotations__.items())
    return cast(Sequence[_Row], np.array(rows, columns)) if _FAST else rows


def _compile(function: Callable[..., object], arguments: Sequence[object]) -> Callable[..., object]:
    import numba
    from numba.extending import register_jitable

    # NumPy's error model drops the test for zero before each division, which is a branch.
    while _unregistered:
        register_jitable(error_model="numpy", forceinline=True)(_unregistered.pop())
    # The cache is filed under this name. Numba alone would miss a change to a helper's file.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    function.__qualname__ = f"{function.__name__}_{zlib.crc32(sources):x}"
    dispatcher = numba.njit(cache=True, nogil=True, error_model="numpy")(function)
    # Whether an array is read-only varies between calls, and must not lead to a second version.
    samples = (each.copy() if isinstance(each, np.ndarray) else each for each in arguments)
    return dispatcher.compile(tuple(map(numba.typeof, samples)))
