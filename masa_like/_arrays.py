"""Names for the kinds of array that many modules pass around."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]

Copies = Indices | slice
"""Some copies of a batch."""
EVERY = slice(None)


def object_array(values: Sequence[Any]) -> NDArray[np.object_]:
    """Return a flat array of the values, even if they are tuples."""
    return np.fromiter(values, object, len(values))
