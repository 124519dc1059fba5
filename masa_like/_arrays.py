"""Names for the kinds of array that many modules pass around."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]

Batch: TypeAlias = Any
"""An array, or a tuple, `NamedTuple` or dict of those, with the copies on the first axis."""
Copies = Indices | slice
"""Some copies of a batch."""
EVERY = slice(None)


def object_array(values: Sequence[object]) -> NDArray[np.object_]:
    """Return a flat array of the values, even if they are tuples."""
    return np.fromiter(values, object, len(values))


def all_true(flags: Flags) -> bool:
    """Return `flags.all()`, in a tenth of its time if they are few."""
    return 0 not in flags.tobytes()


def has_nan(obs: Batch) -> bool:
    """Return whether an observation of any space holds NaN."""
    if isinstance(obs, np.ndarray) and obs.dtype.kind != "O":
        return obs.dtype.kind in "fc" and bool(np.count_nonzero(np.isnan(obs)))
    if isinstance(obs, Mapping):
        return any(map(has_nan, obs.values()))
    if isinstance(obs, np.ndarray | tuple | list):
        return any(map(has_nan, obs.flat if isinstance(obs, np.ndarray) else obs))
    if isinstance(obs, float | np.floating):
        return math.isnan(obs)
    return hasattr(obs, "__array__") and bool((obs != obs).any())  # Tensors, mainly.


def mapped(change: Callable[..., object], batch: Batch, *others: Batch) -> Batch:
    """Apply `change` to each array of a batch, with the matching arrays of any others."""
    if type(batch) is np.ndarray:
        return change(batch, *others)
    if isinstance(batch, dict):
        return {key: mapped(change, batch[key], *(x[key] for x in others)) for key in batch}
    if isinstance(batch, tuple):
        parts = [mapped(change, *matching) for matching in zip(batch, *others, strict=True)]
        return batch._make(parts) if hasattr(batch, "_make") else tuple(parts)
    return change(batch, *others)


def rows(batch: Batch, copies: Copies) -> Batch:
    """Return some copies of a batch. An index may repeat."""
    return batch if copies is EVERY else mapped(lambda array: array[copies], batch)


def row(batch: Batch, copy: int) -> Batch:
    """Return one copy, without the first axis: new arrays, and Python's numbers."""
    if not isinstance(batch, np.ndarray):
        return mapped(lambda array: row(np.asarray(array), copy), batch)
    return batch.item(copy) if batch.ndim == 1 else batch[copy].copy()


def batch_of_one(value: object) -> Batch:
    """Give each number and array of one copy a first axis."""
    if type(value) is np.ndarray:
        return value[None]
    kinds = np.ndarray, np.generic, int, float
    return mapped(lambda part: np.asarray(part)[None] if isinstance(part, kinds) else part, value)
