"""The arguments of `train` as JSON can hold them."""

import math
import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from masa_like.constraints import Constraint
from masa_like.labels import LabelCost


def as_data(keywords: Mapping[str, Any], not_data: list[str]) -> dict[str, Any]:
    """Return keywords as plain data. Add to `not_data` those that could only be described."""
    data = {}
    for name, value in keywords.items():
        described: list[str] = []
        data[name] = _plain(value, described, is_function=name != "env_kwargs")
        if described:
            not_data.append(name)
    return data


def _plain(value: Any, described: list[str], is_function: bool) -> Any:
    """`is_function` says whether a "module:name" would be read back as what it points at."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Constraint) and value._origin is not None:
        value = {"type": value.type, **value._origin.options}
    if type(value) is LabelCost:
        value = sorted(value.labels)
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: _plain(each, described, is_function) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each, described, is_function) for each in value]
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    importable = module != "__main__" and name is not None
    if (
        is_function
        and importable
        and getattr(sys.modules.get(module or ""), name or "", 0) is value
    ):
        return f"{module}:{name}"
    described.append(f"<{name or type(value).__qualname__}>")
    return described[-1]
