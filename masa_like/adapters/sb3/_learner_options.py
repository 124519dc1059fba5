"""Checks of a learner's options, many of which SB3 first reads in the midst of training."""

import math
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from masa_like._checks import known_keywords, merged, whole_number
from masa_like.errors import InvalidTypeError

_OURS = "final_learning_rate"
_COUNTS = ("n_steps", "n_epochs", "batch_size", "buffer_size", "target_update_interval")
_WORDS: dict[object, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a finite number",
    str: "text",
    dict: "a dict",
}


def learner_options(algorithm: Any, given: Any) -> dict[str, Any]:
    options = merged({}, "learner_kwargs", given)
    for name in options.keys() & {"env", "seed"}:
        raise InvalidTypeError(f"train sets the learner's {name} itself. Leave it out.")
    known_keywords(algorithm.__name__, algorithm, sorted(options.keys() - {_OURS}), [_OURS])
    hints = algorithm.__init__.__annotations__ | {_OURS: float | None}
    return {name: _checked(name, value, hints.get(name)) for name, value in options.items()}


def _checked(name: str, value: object, hint: object) -> Any:
    """Hold plain data to SB3's own annotation. Any other object is the caller's business."""
    if hint is None or type(value) not in (*_WORDS, list, NoneType):
        return value
    choices = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
    kinds = [get_origin(each) or each for each in choices]
    if type(value) is float and value.is_integer() and float not in kinds:
        value = int(value)  # As in buffer_size=1e6.
    if name in _COUNTS:
        return whole_number(f"The learner's {name}", value)
    fitting: list[Any] = [type(value)]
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
