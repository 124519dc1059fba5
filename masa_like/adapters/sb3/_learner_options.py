"""Checks of a learner's options, many of which SB3 first reads in the midst of training."""

import math
from collections.abc import Callable, Mapping
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from masa_like._checks import merged, one_of, whole_number
from masa_like._imports import load_reference
from masa_like.errors import InvalidTypeError
from masa_like.learners.base import Options

_OURS = "final_learning_rate"
_COUNTS = ("n_steps", "n_epochs", "batch_size", "buffer_size", "target_update_interval")
_WORDS: dict[object, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a finite number",
    str: "text",
    dict: "a dict",
}


def learner_options(learner: type, given: Options) -> Options:
    """Return the `learner_kwargs` of `train`'s keywords, checked."""
    options = merged({}, "learner_kwargs", given["learner_kwargs"])
    for name in options.keys() & {"env", "seed", "constraints", "gains"}:
        raise InvalidTypeError(f"train sets the learner's {name} itself. Leave it out.")
    hints: dict[str, object] = {_OURS: float | None}
    for each in learner.__mro__:  # Ours pass keywords on, up to Stable-Baselines3's algorithm.
        hints |= getattr(vars(each).get("__init__"), "__annotations__", {})
        if each.__module__.partition(".")[0] != "masa_like":
            break
    for name in options:
        one_of("keyword of the learner", name, sorted(hints.keys() - {"options", "return"}))
    return {name: _checked(name, value, hints[name]) for name, value in options.items()}


def with_classes(options: Mapping[str, object]) -> Options:
    """Load each "module:name", such as an activation function. A device may have a colon too."""

    def read(key: str, value: object) -> object:
        if isinstance(value, Mapping):
            return with_classes(value)
        is_code = key.endswith(("_fn", "_class", "policy", "learning_rate", "clip_range"))
        is_reference = is_code and isinstance(value, str) and ":" in value
        return load_reference(str(value)) if is_reference else value

    return {key: read(key, value) for key, value in options.items()}


def _checked(name: str, value: object, hint: object) -> object:
    """Hold plain data to SB3's own annotation. Any other object is the caller's business."""
    if hint is Any or type(value) not in (*_WORDS, list, NoneType):
        return value
    choices = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
    kinds = [get_origin(each) or each for each in choices]
    if type(value) is float and value.is_integer() and float not in kinds:
        value = int(value)  # As in buffer_size=1e6.
    if name in _COUNTS:
        return whole_number(f"The learner's {name}", value)
    fitting: list[object] = [type(value)]
    if isinstance(value, float) and not math.isfinite(value):
        fitting = [float] if name == "max_grad_norm" and value > 0 else []
    elif type(value) is int:
        fitting += [float, bool] if value in (0, 1) else [float]
    elif isinstance(value, bool):
        fitting.append(int)
    elif isinstance(value, str) and ":" in value:
        fitting += [type, Callable]
    if not any(kind in kinds for kind in fitting):
        wanted = " or ".join(_WORDS[kind] for kind in kinds if kind in _WORDS) or "a Python object"
        raise InvalidTypeError(f"The learner's {name} must be {wanted}, not {value!r}.")
    return value
