"""Base classes for wrappers, and what a layer can declare of itself."""

from collections.abc import Iterable
from enum import Enum
from typing import Any

import gymnasium as gym

from masa_like._checks import keywords
from masa_like._gym import (
    Action,
    Env,
    Observation,
    ResetOptions,
    ResetResult,
    StepResult,
    is_wrapped,
    layers,
)
from masa_like._gym_private import record_arguments
from masa_like.constraints import Bound, Constraint
from masa_like.constraints.named import ConstraintSet
from masa_like.errors import USE_EVALUATE, InvalidTypeError, NoModelError
from masa_like.stack.settings import KEYWORDS, SHOWN, absent, frozen, refuse_change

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


def normalisers_in(env: Env) -> list[str]:
    """Return the names of the layers that standardise observations by running statistics."""
    wrappers = (layer for layer in layers(env) if isinstance(layer, gym.Wrapper))
    return [
        type(w).__name__ for w in wrappers if hasattr(w, "obs_rms") and getattr(w, "norm_obs", True)
    ]


class ConstraintPersistentWrapper(gym.Wrapper[Observation, Action, Observation, Action]):
    """A wrapper that keeps `_constraint`, `cost_fn` and `label_fn` in reach.

    `_constraint` and `label_fn` come from the nearest inner layer that has them, ours or not, the
    base environment included. `cost_fn` is `_constraint.cost_fn`. Each is None if there is none.
    """

    _constraint: object
    cost_fn: Any
    label_fn: Any
    bounds: dict[str, Bound]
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

    def set_wrapper_attr(self, name: str, value: object, *, force: bool = True) -> bool:
        """Set an attribute, and refuse a part of the task, which would stay as it is."""
        if name in ("bounds", "horizon") and hasattr(self.unwrapped, name):
            return self.unwrapped.set_wrapper_attr(name, value)
        if isinstance(self._constraint, Constraint | ConstraintSet):
            origins = (part._origin for part in ConstraintSet(self._constraint).parts)
            options = (name for each in origins if each for name in keywords(each.factory))
            # An inner layer's attribute of one of these names must not pass for the task's.
            is_ours = name in (*SHOWN, "horizon", "known_labels", "signals")
            is_taken = hasattr(self, f"_own_{name}") if is_ours else self.has_wrapper_attr(name)
            if name in (*SHOWN, *KEYWORDS, *options) and not is_taken:
                refuse_change(name)
        return super().set_wrapper_attr(name, value, force=force)


def _from_inside(wrapper: ConstraintPersistentWrapper, name: str) -> object:
    if name not in SHOWN:
        absent(wrapper, name)
    if name == "cost_fn" and wrapper._constraint is not None:
        return getattr(wrapper._constraint, name, None)
    if name == "bounds":
        if not isinstance(wrapper._constraint, Constraint | ConstraintSet):
            absent(wrapper, name)
        return {key: part.bound for key, part in ConstraintSet(wrapper._constraint).items()}
    for layer in layers(wrapper.env):
        if hasattr(layer, name):
            return getattr(layer, name)
    return absent(wrapper, name) if name == "task" else None


frozen(ConstraintPersistentWrapper, _from_inside)


class ConstraintPersistentObsWrapper(ConstraintPersistentWrapper):
    """A `ConstraintPersistentWrapper` that passes each observation through `_get_obs`."""

    def _get_obs(self, obs: Observation) -> Observation:
        raise NotImplementedError(f"{type(self).__name__} must define _get_obs(self, obs).")

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> ResetResult:
        obs, info = self.env.reset(seed=seed, options=options)
        return self._get_obs(obs), info

    def step(self, action: Action) -> StepResult:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return self._get_obs(obs), reward, terminated, truncated, info


class RecordedWrapper(ConstraintPersistentWrapper, gym.utils.RecordConstructorArgs):
    """A wrapper that Gymnasium can remake from `env.spec`, with the arguments uncopied."""

    def __init__(self, env: Env, **arguments: object) -> None:
        record_arguments(self, **arguments)
        ConstraintPersistentWrapper.__init__(self, env)
