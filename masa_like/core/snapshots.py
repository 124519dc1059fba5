"""Copies of values that an environment or a wrapper may later change in place."""

import sys
from collections import deque
from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np

from masa_like._gym import InfoDict

_UNCHANGING = frozenset({bool, int, float, str, frozenset, np.float32, np.float64, np.bool_})


def kept(info: Mapping[str, object]) -> InfoDict:
    """Copy an `info`, so that later steps cannot change it through a simulator's views."""
    copied = dict(info)
    if copied:
        for key, value in info.items():
            if type(value) not in _UNCHANGING:
                copied[key] = snapshot(value)
    return copied


def snapshot(value: Any) -> Any:
    """Copy containers, arrays and tensors, and share the rest. `deepcopy` fails on handles."""
    if type(value) in _UNCHANGING:
        return value
    if type(value) is np.ndarray:
        return value.copy("K")
    if isinstance(value, dict):
        copied = copy(value)  # Keeps the type, such as Counter.
        dict.update(copied, {key: snapshot(item) for key, item in value.items()})
        return copied
    if isinstance(value, tuple) and hasattr(value, "_make"):  # Such as a Graph's observation.
        return value._make(map(snapshot, value))
    if type(value) in (list, tuple):
        return type(value)(map(snapshot, value))
    if isinstance(value, np.ndarray | set | bytearray | deque):
        return copy(value)
    return value.clone() if is_tensor(value) else value


def is_tensor(value: object) -> bool:
    """Return whether `value` is PyTorch's. Nothing is, unless that library is already loaded."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)
