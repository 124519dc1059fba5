"""Single copies' observations, out of a batch."""

from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import iterate


def rows_of(batch_space: spaces.Space[Any], batch: Any, copies: list[int]) -> list[Any]:
    """Return the observations of some copies, which share no memory with the batch."""
    if isinstance(batch, np.ndarray):
        return list(batch[copies])
    every = list(iterate(batch_space, batch))
    return [deepcopy(every[copy]) for copy in copies]
