"""Base classes for wrappers, and what a layer can declare of itself."""

from collections.abc import Iterable, Iterator
from enum import Enum
from itertools import takewhile
from typing import Any

import gymnasium as gym
import numpy as np

from masa_like._checks import keywords
from masa_like._gym import Env, ResetOptions, ResetResult, StepResult, is_wrapped, layers
from masa_like._gym_private import record_arguments
from masa_like.constraints import Constraint
from masa_like.constraints.named import ConstraintSet
from masa_like.errors import USE_EVALUATE, FixedSettingError, InvalidTypeError, NoModelError

_ABSENT = object()
_FIXED = ("_constraint", "bounds", "cost_fn", "horizon", "known_labels", "label_fn", "signals")
# These leave observations, actions, rewards and termination as they are.
_NEUTRAL_STEPS = (
    gym.Wrapper,
    gym.wrappers.HumanRendering,
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
    gym.wrappers.RecordEpisodeStatistics,
    gym.wrappers.RenderCollection,
    gym.wrappers.TimeLimit,
)


class Effect(Enum):
    """What a wrapper does to a task. One of ours declares this as its class's `_effect`."""

    NEUTRAL = "changes nothing, but for a time limit"
    REPORTS = "only writes to info"
    BYSTANDER = "records, or changes only what a learner is paid"
    OBSERVES = "maps each observation through `_get_obs`, which reads nothing else"
    SHIELDS = "filters actions by its `_rule`"
    UNKNOWN = "may change anything"


def effect_of(layer: Env) -> Effect:
    """A subclass may do anything, so it inherits no effect but that of unchanged neutral steps."""
    cls = type(layer)
    declared = {base: vars(base).get("_effect") for base in cls.__mro__}
    neutral = [base for base, effect in declared.items() if effect is Effect.NEUTRAL]
    if any((cls.step, cls.reset) == (c.step, c.reset) for c in (*_NEUTRAL_STEPS, *neutral)):  # type: ignore[attr-defined]
        return Effect.NEUTRAL
    return declared[cls] or Effect.UNKNOWN


def require_neutral(wrappers: Iterable[Env]) -> None:
    for wrapper in wrappers:
        if effect_of(wrapper) is not Effect.NEUTRAL:
            raise NoModelError(
                f"The wrapper {type(wrapper).__name__} may change what the environment does, so "
                f"the finite model may not describe it. {USE_EVALUATE}"
            )


class ListOfEnvs:
    """Marks the vectors of the list API, which are instances of `gymnasium.Env` too."""


def is_single(env: object) -> bool:
    return isinstance(env, gym.Env) and not is_wrapped(env, ListOfEnvs)


def single(env: Env, fix: str = "Give it to each copy, as wrappers= does.") -> Env:
    """Return `env`, for a wrapper that would misread a vector's results."""
    if not is_single(env):
        raise InvalidTypeError(f"This wrapper takes a single environment, not {env!r}. {fix}")
    return env


class _Setting:
    """An attribute that names part of the task, and so cannot be changed on one of our layers."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, wrapper: Any, owner: type | None = None) -> Any:
        if wrapper is None:
            return self
        own = getattr(wrapper, f"_own_{self._name}", _ABSENT)
        return self._default(wrapper) if own is _ABSENT else own

    def __set__(self, wrapper: Any, value: Any) -> None:
        # A user's own wrapper may keep anything under these names.
        if type(wrapper).__module__.startswith("masa_like."):
            _refuse_change(wrapper, self._name)
        setattr(wrapper, f"_own_{self._name}", value)

    def _default(self, wrapper: Any) -> Any:
        raise AttributeError(f"{type(wrapper).__name__!r} object has no attribute {self._name!r}")


class _FromInside(_Setting):
    """An attribute of the nearest inner layer that has it."""

    def _default(self, wrapper: Any) -> Any:
        if self._name == "cost_fn" and (constraint := wrapper._constraint) is not None:
            return getattr(constraint, "cost_fn", None)
        values = (getattr(layer, self._name, _ABSENT) for layer in layers(wrapper.env))
        return next((value for value in values if value is not _ABSENT), None)


class _Bounds(_Setting):
    def _default(self, wrapper: Any) -> Any:
        if not isinstance(constraint := wrapper._constraint, Constraint | ConstraintSet):
            return super()._default(wrapper)
        return {name: part.bound for name, part in ConstraintSet(constraint).items()}


def _options_of(wrapper: Any) -> dict[str, Any]:
    """Return the options of the stack's constraints, by name. One that was left out is None."""
    parts = ConstraintSet(wrapper._constraint).parts
    origins = [part._origin for part in parts if part._origin is not None]
    return {name: each.options.get(name) for each in origins for name in keywords(each.factory)}


def _refuse_change(wrapper: Any, name: str) -> None:
    constraint = getattr(wrapper, "_constraint", None)
    if isinstance(constraint, Constraint | ConstraintSet) and name in {
        *_FIXED,
        *_options_of(wrapper),
    }:
        raise FixedSettingError(
            f"Setting {name} here would change nothing, as the task is fixed when the stack is "
            "made. Pass it to make_env, and use the new environment."
        )


def unused_settings(env: Env) -> Iterator[str]:
    """Describe what was set on others' wrappers, and only looks like part of the task."""
    ours = [layer for layer in layers(env) if hasattr(layer, "_tracker")]
    source = ours[-1]
    real = _options_of(source) | {"cost_fn": source.cost_fn, "label_fn": source.label_fn}
    for layer in takewhile(lambda layer: layer is not source, layers(env)):
        for name in real.keys() & {"alpha", "budget", "cost_fn", "formula", "label_fn"}:
            value = getattr(layer, name, real[name])
            if value is not real[name] and not np.array_equal(value, real[name]):
                yield (
                    f"{type(layer).__name__} has a {name} of its own, which plays no part in the "
                    "verdict. To change the task, pass it to make_env."
                )


def normalisers_in(env: Env) -> list[str]:
    """Return the names of the layers that standardise observations by running statistics."""
    wrappers = (layer for layer in layers(env) if isinstance(layer, gym.Wrapper))
    return [
        type(w).__name__ for w in wrappers if hasattr(w, "obs_rms") and getattr(w, "norm_obs", True)
    ]


class ConstraintPersistentWrapper(gym.Wrapper[Any, Any, Any, Any]):
    """A wrapper that keeps `_constraint`, `cost_fn` and `label_fn` in reach.

    `_constraint` and `label_fn` come from the nearest inner layer that has them, ours or not, the
    base environment included. `cost_fn` is `_constraint.cost_fn`. Each is None if there is none.
    """

    _constraint: Any = _FromInside()
    cost_fn: Any = _FromInside()
    label_fn: Any = _FromInside()
    bounds: Any = _Bounds()
    """Each constraint's `CostBound` or `RiskBound`, by name."""

    # Whether the entry point of one of our Gymnasium ids made this layer.
    _made_by_id = False

    @property
    def spec(self) -> Any:  # type: ignore[override]
        """The spec, without the layers that its entry point makes anyway."""
        return self.env.spec if self._made_by_id else super().spec

    def get_wrapper_attr(self, name: str) -> Any:
        """Get an attribute. The base environment's own `bounds` are not hidden by ours."""
        if name == "bounds" and hasattr(self.unwrapped, name):
            return self.unwrapped.get_wrapper_attr(name)
        return super().get_wrapper_attr(name)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        """Set an attribute, and refuse a part of the task, which would stay as it is."""
        if name in ("bounds", "horizon") and hasattr(self.unwrapped, name):
            return self.unwrapped.set_wrapper_attr(name, value)
        is_inherited = name in _FIXED and not hasattr(self, f"_own_{name}")
        if is_inherited or not self.has_wrapper_attr(name):
            _refuse_change(self, name)
        return super().set_wrapper_attr(name, value, force=force)


for _name in (
    *("alpha", "avoid_label", "budget", "cost_key", "cost_when", "dfa", "formula", "horizon"),
    *("known_labels", "max_step_cost", "obs_type", "on_termination", "reach_label", "signals"),
    "sticky_cost",
):
    setattr(ConstraintPersistentWrapper, _name, _setting := _Setting())
    _setting.__set_name__(ConstraintPersistentWrapper, _name)


class ConstraintPersistentObsWrapper(ConstraintPersistentWrapper):
    """A `ConstraintPersistentWrapper` that passes each observation through `_get_obs`."""

    def _get_obs(self, obs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _get_obs(self, obs).")

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> ResetResult:
        obs, info = self.env.reset(seed=seed, options=options)
        return self._get_obs(obs), info

    def step(self, action: Any) -> StepResult:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return self._get_obs(obs), reward, terminated, truncated, info


class RecordedWrapper(ConstraintPersistentWrapper, gym.utils.RecordConstructorArgs):
    """A wrapper that Gymnasium can remake from `env.spec`, with the arguments uncopied."""

    def __init__(self, env: Env, **arguments: Any) -> None:
        record_arguments(self, **arguments)
        ConstraintPersistentWrapper.__init__(self, env)
