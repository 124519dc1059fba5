"""The attributes of a wrapper that name part of the task, and cannot change."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any

import numpy as np
from gymnasium.wrappers import RecordVideo

from masa_like._checks import keywords
from masa_like._gym import Env, layers
from masa_like.constraints import Constraint
from masa_like.constraints.named import ConstraintSet
from masa_like.errors import FixedSettingError

_ABSENT = object()

# Every layer of ours has these, from the stack.
INHERITED = ("_constraint", "bounds", "cost_fn", "label_fn")
# The other keywords of `make_env`, with the built-in constraints' options. `name` is left out, as
# users give their environments one.
KEYWORDS = (
    *("constraint", "constraint_kwargs", "env_kwargs", "horizon", "known_labels", "signals"),
    *("record_video", "record_video_episode_trigger", "video_folder", "video_kwargs"),
    *("shield", "shield_kwargs", "wrappers"),
    *("alpha", "avoid_label", "budget", "cost_key", "cost_when", "dfa", "formula"),
    *("max_step_cost", "obs_type", "on_termination", "reach_label", "sticky_cost"),
)


class Setting:
    """An attribute that names part of the task, and so cannot be changed on one of our layers."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, wrapper: Any, owner: type | None = None) -> Any:
        if wrapper is None:
            return self
        own = getattr(wrapper, f"_own_{self._name}", _ABSENT)
        return self._default(wrapper) if own is _ABSENT else own

    def __set__(self, wrapper: Any, value: Any) -> None:
        # A user's own wrapper may keep anything under these names, and a recorder obeys its folder.
        is_obeyed = self._name == "video_folder" and isinstance(wrapper, RecordVideo)
        if type(wrapper).__module__.startswith("masa_like.") and not is_obeyed:
            refuse_change(wrapper, self._name)
        setattr(wrapper, f"_own_{self._name}", value)

    def _default(self, wrapper: Any) -> Any:
        raise AttributeError(f"{type(wrapper).__name__!r} object has no attribute {self._name!r}")


class FromInside(Setting):
    """An attribute of the nearest inner layer that has it."""

    def _default(self, wrapper: Any) -> Any:
        if self._name == "cost_fn" and (constraint := wrapper._constraint) is not None:
            return getattr(constraint, "cost_fn", None)
        values = (getattr(layer, self._name, _ABSENT) for layer in layers(wrapper.env))
        return next((value for value in values if value is not _ABSENT), None)


class BoundsByName(Setting):
    def _default(self, wrapper: Any) -> Any:
        if not isinstance(constraint := wrapper._constraint, Constraint | ConstraintSet):
            return super()._default(wrapper)
        return {name: part.bound for name, part in ConstraintSet(constraint).items()}


def _options_of(wrapper: Any) -> dict[str, Any]:
    """Return the options of the stack's constraints, by name. One that was left out is None."""
    parts = ConstraintSet(wrapper._constraint).parts
    origins = [part._origin for part in parts if part._origin is not None]
    return {name: each.options.get(name) for each in origins for name in keywords(each.factory)}


def refuse_change(wrapper: Any, name: str) -> None:
    constraint = getattr(wrapper, "_constraint", None)
    if not isinstance(constraint, Constraint | ConstraintSet):
        return
    if name in (*INHERITED, *KEYWORDS, *_options_of(wrapper)):
        raise _fixed(name)


def _fixed(name: str) -> FixedSettingError:
    return FixedSettingError(
        f"Setting {name} here would change nothing, as the task is fixed when the stack is "
        "made. Pass it to make_env, and use the new environment."
    )


class _OfCopies(Setting):
    def __set__(self, wrapper: Any, value: Any) -> None:
        raise _fixed(self._name)


class FixedTask:
    """A base class of our vectors, on which assigning a part of the task is an error."""


def declare(owner: type, kind: type[Setting], names: Iterable[str]) -> None:
    for name in names:
        setattr(owner, name, setting := kind())
        setting.__set_name__(owner, name)


declare(FixedTask, _OfCopies, (*KEYWORDS, "cost_fn", "label_fn"))


def unused_settings(env: Env) -> Iterator[str]:
    """Describe what was set on others' wrappers, and only looks like part of the task."""
    ours = [layer for layer in layers(env) if hasattr(layer, "_tracker")]
    source = ours[-1]
    real = _options_of(source) | {"cost_fn": source.cost_fn, "label_fn": source.label_fn}
    if "cost_fn" in _options_of(source):
        real["cost_when"] = getattr(source.cost_fn, "formula", None)
    for layer in takewhile(lambda layer: layer is not source, layers(env)):
        for name in sorted(real.keys() & {*KEYWORDS, "cost_fn", "label_fn"} - {"obs_type"}):
            value = getattr(layer, name, real[name])
            if value is not real[name] and not np.array_equal(value, real[name]):
                yield (
                    f"{type(layer).__name__} has a {name} of its own, which plays no part in the "
                    "verdict. To change the task, pass it to make_env."
                )
