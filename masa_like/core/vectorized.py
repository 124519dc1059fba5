"""Marking a user's function as one that takes many copies at once."""

import math
from collections.abc import Callable, Mapping
from functools import update_wrapper

import numpy as np

from masa_like._arrays import Array, Batch, Flags, batch_of_one, has_nan, mapped, row
from masa_like._checks import function
from masa_like._imports import reference_to
from masa_like.errors import InvalidTypeError, InvalidValueError


class Vectorized:
    """A function with the mark of `vectorized`. It is called, and read, as the function is."""

    __wrapped__: Callable[..., Batch]

    def __init__(self, marked: object) -> None:
        update_wrapper(self, marked, updated=())  # type: ignore[arg-type]

    def __call__(self, *args: object, **kwargs: object) -> Batch:
        return self.__wrapped__(*args, **kwargs)

    def __get__(self, owner: object, cls: type | None = None) -> "Vectorized":
        return self if owner is None else Vectorized(self.__wrapped__.__get__(owner, cls))

    def __reduce__(self) -> str | tuple[object, ...]:
        # As a decorator it has taken the function's name, so the function cannot go by that.
        module, _, name = (reference_to(self) or "__main__").partition(":")
        return (Vectorized, (self.__wrapped__,)) if module == "__main__" else name

    def __repr__(self) -> str:
        return f"vectorized({self.__wrapped__!r})"


def vectorized(fn: object) -> Vectorized:
    """Mark a policy, a backup, a `label_fn` or a signal as taking many copies at once.

    Its arguments and its result have the copies on their first axis, also where there is only one.
    A `label_fn` returns a dict with an array of bools for each label. No copy's answer may depend
    on another copy.

    Args:
        fn: The function, or for a policy also an object with `predict`.

    Examples:
        >>> from masa_like import evaluate, make_env
        >>> lean = vectorized(lambda obs: (obs[:, 2] + obs[:, 3] > 0).astype(int))
        >>> evaluate(make_env("cartpole"), lean, episodes=2).episodes
        2
    """
    if isinstance(fn, Vectorized):
        return fn
    return Vectorized(fn if hasattr(fn, "predict") else function("vectorized's argument", fn))


class OneAtATime:
    """Calls a vectorized `label_fn` or signal for one copy.

    Attributes:
        many: The function for many copies.
    """

    def __init__(self, many: Vectorized, gives_labels: bool) -> None:
        self.many = self.__wrapped__ = many
        self._gives_labels = gives_labels

    def __call__(self, obs: object, **context: object) -> Batch:
        answer = self.many(batch_of_one(obs), **batch_of_one(context))
        if self._gives_labels:
            return {name for name, has in label_arrays("label_fn", answer, 1).items() if has[0]}
        return row(per_copy(f"The signal {self.many!r}", answer, 1), 0)


def singly(fn: Callable[..., Batch], gives_labels: bool = False) -> Callable[..., Batch]:
    """Return a `label_fn` or a signal as a function of one observation, whichever it took."""
    return OneAtATime(fn, gives_labels) if isinstance(fn, Vectorized) else fn


def per_copy(what: str, value: object, count: int) -> Batch:
    """Return what a user's function gave for `count` copies, if each array has a row for each."""

    def checked(part: object) -> Array:
        array = np.asarray(part)
        if array.shape[:1] != (count,):
            raise InvalidValueError(
                f"{what} gave {f'the shape {array.shape}' if array.ndim else repr(part)} for "
                f"{count} copies. Each array must have the copies on its first axis."
            )
        return array

    return mapped(checked, value)


def shaped(what: str, value: object, shape: tuple[int, ...]) -> Array:
    """Return an array of numbers of exactly this shape. Broadcasting would hide a mistake."""
    array = np.asarray(value)
    if array.shape != shape or array.dtype.kind not in "biuf":
        raise InvalidValueError(
            f"{what} must be numbers of the shape {shape}, with the copies on the first axis, not "
            f"{array.dtype} of the shape {array.shape}."
        )
    return array


def bools(what: str, value: object, count: int) -> Flags:
    if (array := shaped(what, value, (count,))).dtype.kind != "b":
        raise InvalidTypeError(f"{what} must be an array of bools, not of {array.dtype}.")
    return array


def label_arrays(what: str, value: object, count: int) -> dict[str, Flags]:
    if type(value) is dict:
        for has in value.values():
            if type(has) is not np.ndarray or has.dtype.kind != "b" or has.shape != (count,):
                break
        else:
            return value
    if not isinstance(value, Mapping):
        raise InvalidTypeError(
            f"{what} takes many copies, so it must return a dict with an array of bools for each "
            f"label, such as {{'lava': obs[:, 0] > 1}}, not {type(value).__name__}."
        )
    return {name: bools(f"The label {name!r}", has, count) for name, has in value.items()}


def holds_nan(array: Array) -> bool:
    if array.dtype.kind != "f" or not (size := array.size):
        return False
    # `argmin` picks a NaN if there is one, and is NumPy's quickest way to find out.
    return math.isnan(array.item() if size == 1 else (flat := array.ravel("K")).item(flat.argmin()))


def refuse_nan(what: str, array: Array) -> None:
    if holds_nan(array):
        copy = next(at for at, own in enumerate(array) if has_nan(own))
        raise InvalidValueError(
            f"{what} gave NaN: {array[copy]}. A run that has diverged cannot be judged."
        )
