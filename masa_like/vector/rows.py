"""Taking batches apart by copy, and putting them together."""

from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import iterate

from masa_like._arrays import Flags
from masa_like.core.infos import InfoDict


def rows_of(batch_space: spaces.Space[Any], batch: Any, copies: list[int]) -> list[Any]:
    """Return the observations of some copies, which share no memory with the batch."""
    if isinstance(batch, np.ndarray):
        return list(batch[copies])
    every = list(iterate(batch_space, batch))
    return [deepcopy(every[copy]) for copy in copies]


def merged_rows(mask: Flags, chosen: Any, others: Any) -> Any:
    """Return a new batch with the rows of `chosen` where `mask` is True, and else of `others`."""
    if isinstance(chosen, dict):
        return {key: merged_rows(mask, chosen[key], others[key]) for key in chosen}
    if isinstance(chosen, tuple):
        return tuple(merged_rows(mask, *pair) for pair in zip(chosen, others, strict=True))
    return np.where(mask.reshape(-1, *[1] * (chosen.ndim - 1)), chosen, others)


def merged_infos(mask: Flags, chosen: InfoDict, others: InfoDict) -> InfoDict:
    """Merge two vectors' infos likewise. A key that no copy has any more is left out."""
    merged = {}
    both = chosen | others
    for key, values in both.items():
        if f"_{key}" not in both:
            continue
        has = np.where(mask, chosen.get(f"_{key}", False), others.get(f"_{key}", False))
        if not has.any():
            continue
        if isinstance(values, dict):
            merged[key] = merged_infos(mask, chosen.get(key, {}), others.get(key, {}))
        else:
            blank = (np.empty if values.dtype == object else np.zeros)(values.shape, values.dtype)
            merged[key] = merged_rows(mask, chosen.get(key, blank), others.get(key, blank))
        merged[f"_{key}"] = has
    return merged
