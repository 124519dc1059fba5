"""Names for the kinds of array that many modules pass around."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]

Copies = Indices | slice
"""Some copies of a batch."""
EVERY = slice(None)


def object_array(values: Sequence[object]) -> NDArray[np.object_]:
    """Return a flat array of the values, even if they are tuples."""
    return np.fromiter(values, object, len(values))


def has_nan(obs: Any) -> bool:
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
