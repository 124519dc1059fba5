"""Taking batches apart by copy, and putting them together."""

from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.vector.utils import iterate

from masa_like._arrays import Flags, mapped
from masa_like._gym import Observation, Space
from masa_like.core.infos import InfoDict

ABSENT = object()


def info_of(infos: InfoDict, copy: int) -> InfoDict:
    """Return one entry of the list that Gymnasium's `DictInfoToList` would make."""
    return {key: own for key in infos if (own := entry_of(infos, key, copy)) is not ABSENT}


def entry_of(infos: InfoDict, key: str, copy: int) -> object:
    """Return one copy's value for a key of `infos`, or `ABSENT`."""
    if type(key) is str and key[:1] == "_":
        return ABSENT
    if (mask := infos.get(f"_{key}")) is not None and not mask[copy]:
        return ABSENT
    values = infos[key]
    return info_of(values, copy) if isinstance(values, dict) else values[copy]


def rows_of(batch_space: Space, batch: object, copies: list[int]) -> list[object]:
    """Return the observations of some copies, which share no memory with the batch."""
    if isinstance(batch, np.ndarray):
        return list(batch[copies])
    every = list(iterate(batch_space, batch))
    return [deepcopy(every[copy]) for copy in copies]


def merged_rows(mask: Flags, chosen: Observation, others: Observation) -> Observation:
    """Return a new batch with the rows of `chosen` where `mask` is True, and else of `others`."""
    return mapped(
        lambda new, old: np.where(mask.reshape(-1, *[1] * (new.ndim - 1)), new, old), chosen, others
    )


def merged_infos(mask: Flags, chosen: InfoDict, others: InfoDict) -> InfoDict:
    """Merge two vectors' infos likewise. A key that no copy has any more is left out."""
    merged: InfoDict = {}
    both = chosen | others
    for key, values in both.items():
        if f"_{key}" not in both:
            continue
        has: Any = np.where(mask, chosen.get(f"_{key}", False), others.get(f"_{key}", False))
        if not has.any():
            continue
        if isinstance(values, dict):
            merged[key] = merged_infos(mask, chosen.get(key, {}), others.get(key, {}))
        else:
            blank = (np.empty if values.dtype == object else np.zeros)(values.shape, values.dtype)
            merged[key] = merged_rows(mask, chosen.get(key, blank), others.get(key, blank))
        merged[f"_{key}"] = has
    return merged
