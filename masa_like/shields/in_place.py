"""Saving what a copy would cut off from its owner: views of arrays, and MuJoCo's structures."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from operator import attrgetter
from typing import Any

import numpy as np

from masa_like._arrays import Array

# Larger arrays of a MuJoCo model are meshes and the like, and would take longer than a look-ahead.
_MOST_NUMBERS = 10_000


class InPlace:
    """Puts the contents of such objects back, so that the objects themselves need no copy."""

    def __init__(self) -> None:
        self._spares: dict[int, list[Any]] = {}
        self._parts: dict[int, tuple[list[Array], list[str]]] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return InPlace, ()  # What it has cached belongs to the original objects.

    def keep(self, values: Iterable[Any], kept: dict[int, object], undo: ExitStack[Any]) -> bool:
        """Save those of `values` that must not be copied, and add them to `kept`, if any is new."""
        count = len(kept)
        for value in values:
            if id(value) in kept:
                continue
            if isinstance(value, np.ndarray):
                for array in _view_and_owner(value):
                    if id(array) not in kept and array.flags.writeable:
                        undo.callback(np.copyto, array, array.copy())
                    kept[id(array)] = array
            elif is_physics(value):
                mujoco = sys.modules["mujoco"]
                if type(value) is mujoco.MjData:
                    self._keep_data(mujoco, value, undo)
                elif type(value) is mujoco.MjModel:
                    self._keep_model(value, undo)
                elif not type(value).__name__.endswith("Views"):  # As `data.body("arm")` gives.
                    continue
                kept[id(value)] = value
        return len(kept) > count

    def _keep_data(self, mujoco: Any, data: Any, undo: ExitStack[Any]) -> None:
        """Save it whole, as some robots read what a step derived."""
        spares = self._spares.setdefault(id(data.model), [])
        spare = spares.pop() if spares else mujoco.MjData(data.model)
        mujoco.mj_copyData(spare, data.model, data)
        undo.callback(spares.append, spare)
        undo.callback(mujoco.mj_copyData, data, data.model, spare)

    def _keep_model(self, model: Any, undo: ExitStack[Any]) -> None:
        """A step may move a target, or change a mass or the wind."""
        if id(model) not in self._parts:
            options = dict(_fields(model.opt))
            arrays = [
                value
                for name, value in (*_fields(model), *options.items())
                if isinstance(value, np.ndarray)
                and 0 < value.size <= _MOST_NUMBERS
                and (value.dtype.kind == "f" or name.startswith("geom_con"))
            ]
            self._parts[id(model)] = arrays, [k for k, v in options.items() if np.isscalar(v)]
        arrays, names = self._parts[id(model)]
        numbers = zip(names, attrgetter(*names)(model.opt), strict=True)
        undo.callback(_put_back, model.opt, numbers, arrays, b"".join(arrays))  # type: ignore[arg-type]


def is_physics(value: object) -> bool:
    return type(value).__module__ == "mujoco._structs"


def _view_and_owner(array: Array) -> list[Array]:
    if array.base is None or array.dtype.hasobject:
        return []
    return [array, array.base] if isinstance(array.base, np.ndarray) else [array]


def _fields(struct: object) -> Iterator[tuple[str, object]]:
    for name, each in vars(type(struct)).items():
        if isinstance(each, property) and each.fset is not None:
            yield name, getattr(struct, name)


def _put_back(
    options: object, numbers: Iterable[tuple[str, float]], arrays: list[Array], contents: bytes
) -> None:
    for name, number in numbers:
        setattr(options, name, number)
    if b"".join(arrays) != contents:  # type: ignore[arg-type]
        at = 0
        for array in arrays:
            array.flat[:] = np.frombuffer(contents, array.dtype, array.size, at)
            at += array.nbytes
