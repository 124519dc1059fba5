"""`ArrayEnv`: a user's own simulator, written for many copies at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from itertools import compress
from typing import Any, ClassVar, cast

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from masa_like._arrays import Array, Batch, Flags, Floats, batch_of_one, mapped, row
from masa_like._checks import as_seed, keywords, one_of
from masa_like._gym import Action, Observation, ResetOptions, ResetResult, Space, StepResult
from masa_like.core.actions import as_action
from masa_like.core.vectorized import bools, holds_nan, label_arrays, per_copy, refuse_nan, shaped
from masa_like.errors import InvalidTypeError, InvalidValueError, ResetNeededError
from masa_like.labels import Labels, as_labels

_FLOAT, _BOOL = np.dtype(np.float64), np.dtype(np.bool_)


class ArrayEnv(gym.Env[Observation, Action], ABC):
    """A simulator as functions of arrays. It is also a `gymnasium.Env`, of one copy.

    A subclass sets `observation_space` and `action_space`, which are those of one copy, and writes
    `initial` and `transition`. The states of many copies are an array, or a `NamedTuple` or dict of
    arrays, with the copies on the first axis. All that changes in an episode belongs in them, and
    every random number comes from `rng`.

    Args:
        render_mode: "rgb_array" if the subclass has `render_state`, or None.

    Attributes:
        states: The present state of the single environment, as a batch of one.
        backup: On the class, as for `register_env`. A subclass inherits it.
        shield_rule: Likewise.

    Examples:
        >>> class Walk(ArrayEnv):
        ...     observation_space = spaces.Box(-np.inf, np.inf, (1,))
        ...     action_space = spaces.Box(-1.0, 1.0, (1,))
        ...     def initial(self, n, rng):
        ...         return np.zeros((n, 1))
        ...     def transition(self, states, actions, rng):
        ...         states = states + actions
        ...         return states, actions[:, 0], states[:, 0] >= 1
        >>> env = Walk()
        >>> _ = env.reset(seed=0)
        >>> env.step([0.5])
        (array([0.5], dtype=float32), 0.5, False, False, {})
    """

    states: Batch = None
    backup: ClassVar[Callable[..., Action] | str | None] = None
    shield_rule: ClassVar[Callable[..., object] | str | None] = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "render_state" in vars(cls) and not cls.metadata.get("render_modes"):
            cls.metadata = {"render_fps": 30, **cls.metadata, "render_modes": ["rgb_array"]}

    def __init__(self, render_mode: str | None = None) -> None:
        if render_mode is not None and self.metadata.get("render_modes"):
            self.render_mode = one_of("render_mode", render_mode, self.metadata["render_modes"])
        elif render_mode is not None:
            self.render_state(None)  # It says what is missing.

    @abstractmethod
    def initial(self, n: int, rng: np.random.Generator) -> Batch:
        """Return the first states of `n` episodes.

        If it also has a parameter named `options`, that gets the options of a reset that has any.
        One named `seed` gets the seed of a single environment's reset. Give them defaults.
        """

    @abstractmethod
    def transition(
        self, states: Batch, actions: Batch, rng: np.random.Generator
    ) -> tuple[Batch, Floats, Flags | bool]:
        """Return the next states, the rewards, and which episodes terminate. Change no argument.

        If no episode ever terminates, the last may be False.
        """

    def observation(self, states: Batch) -> Batch:
        """Return what the agents see: by default, the states themselves."""
        return states

    def state_info(self, states: Batch) -> Mapping[str, Batch]:
        """Return arrays by name, which go into `info`. A formula reads them as `info.NAME`."""
        return {}

    def labels(self, states: Batch) -> Mapping[str, Flags]:
        """Return an array of bools for each label. The names must be the same on every call."""
        return {}

    def render_state(self, state: Batch) -> Array:
        """Return a [height, width, 3] array of uint8. `state` is one copy's, with no first axis."""
        raise InvalidTypeError(
            f"{type(self).__name__} cannot be drawn. Give it a method render_state(self, state)."
        )

    def enter(self, states: Batch, first: bool) -> None:
        """Put the single environment in a state, a batch of one. `first` begins an episode.

        A reset, a step and the filming of a batch all come here, so a subclass may keep a trail.
        """
        self.states = states

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> ResetResult:
        super().reset(seed=(seed := as_seed(seed)))
        self.enter(states := first_states(self, 1, self.np_random, options, seed), first=True)
        return row(observations_of(self, states, 1), 0), row(infos_of(self, states, 1), 0)

    def step(self, action: Action) -> StepResult:
        if self.states is None:
            raise ResetNeededError
        actions = batch_of_one(as_action(self.action_space, action))
        states, rewards, terminated = next_states(self, self.states, actions, 1, self.np_random)
        self.enter(states, first=False)
        obs, info = row(observations_of(self, states, 1), 0), infos_of(self, states, 1)
        return obs, float(rewards.item()), terminated.item(), False, info and row(info, 0)

    def render(self) -> Any:
        if self.states is None:
            raise ResetNeededError
        return None if self.render_mode is None else self.render_state(row(self.states, 0))

    @cached_property
    def _initial_takes(self) -> list[str]:
        return keywords(self.initial)


class StateLabels:
    """The `label_fn` of an `ArrayEnv`, which gives these of its `labels`."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names: Labels = as_labels(names, "labels")

    @classmethod
    def of(cls, env: ArrayEnv) -> "StateLabels | None":
        """Return the function for all the labels of `env`, or None if it has none."""
        if type(env).labels is ArrayEnv.labels:
            return None
        names = label_arrays("labels", env.labels(some_states(env, 2)), 2)
        return cls(names.keys()) if names else None

    def __call__(self, obs: Observation, env: ArrayEnv) -> set[str]:
        given = self.arrays(env, getattr(env, "states", None), 1)
        return set(compress(given, given.values()))

    def arrays(self, env: ArrayEnv, states: Batch, count: int) -> dict[str, Flags]:
        given = label_arrays("labels", env.labels(states), count) if states is not None else {}
        # Another environment's labels would pass unnoticed, and cost nothing.
        if given.keys() != self.names:
            raise InvalidTypeError(
                f"{type(env).__name__} gave the labels {sorted(given)}, not {sorted(self.names)}. "
                "Its labels() must give the same names on every call. If you passed a label_fn, "
                "leave it out, to use the environment's own."
            )
        return given


# The user's methods are called only through these, which check what they give.


def some_states(env: ArrayEnv, count: int) -> Batch:
    """Return first states to try things on. No generator of the environment's is used."""
    return first_states(env, count, np.random.default_rng(0))


def first_states(
    env: ArrayEnv,
    count: int,
    rng: np.random.Generator,
    options: ResetOptions = None,
    seed: int | None = None,
) -> Batch:
    name, asked = type(env).__name__, dict[str, object]()
    if options:
        if "options" not in env._initial_takes:
            raise InvalidValueError(
                f"{name} takes no reset options, but got {list(options)}: its initial() has no "
                "parameter named options."
            )
        asked["options"] = options
    if seed is not None and "seed" in env._initial_takes:
        asked["seed"] = seed
    states = per_copy(what := f"{name}.initial", env.initial(count, rng, **asked), count)
    mapped(partial(refuse_nan, what), states)
    # A copy, as the environment may keep what it gave.
    return mapped(lambda array: read_only(array.copy("K")), states)


def next_states(
    env: ArrayEnv, states: Batch, actions: Batch, count: int, rng: np.random.Generator
) -> tuple[Batch, Floats, Flags]:
    is_array = type(states) is np.ndarray and type(actions) is np.ndarray
    try:
        if is_array:
            result = env.transition(read_only(states), read_only(actions), rng)
        else:
            result = env.transition(mapped(read_only, states), mapped(read_only, actions), rng)
    except ValueError as error:
        if "read-only" not in str(error):
            raise
        raise InvalidValueError(
            f"{type(env).__name__}.transition changes an argument, or an array that it returned "
            "before. Shields and replays still need those. Make new arrays: write `x = x + dx`, "
            "or start with `x = x.copy()`."
        ) from error
    if is_array and type(result) is tuple and len(result) == 3:
        after, rewards, ends = cast("tuple[Array, Floats, Flags]", result)
        if (
            is_sound(after, states.shape, states.dtype)
            and is_sound(rewards, (count,), _FLOAT)
            and is_sound(ends, (count,), _BOOL)
        ):
            return read_only(after), rewards, ends
    what = f"{type(env).__name__}.transition"
    if not isinstance(result, tuple) or len(result) != 3:
        raise InvalidTypeError(f"{what} must return (states, rewards, terminated).")
    after = _like(what, result[0], states)
    rewards = shaped(f"The rewards of {what}", result[1], (count,))
    refuse_nan(f"{what}, as a reward,", rewards)
    given = np.zeros(count, np.bool_) if result[2] is False else result[2]
    return after, rewards, bools(f"The third result of {what}, terminated,", given, count)


def observations_of(env: ArrayEnv, states: Batch, count: int) -> Batch:
    """Return the observations in new arrays, of the types of the observation space."""
    seen, space = env.observation(states), env.observation_space
    is_new = type(seen) is np.ndarray and seen.base is None and seen.flags.writeable
    if is_new and is_sound(seen, (count, *(space.shape or ())), space.dtype):
        return seen
    return _fitted(f"{type(env).__name__}.observation", seen, space, count)


def infos_of(env: ArrayEnv, states: Batch, count: int) -> dict[str, Batch]:
    if type(env).state_info is ArrayEnv.state_info:
        return {}
    what, info = f"{type(env).__name__}.state_info", env.state_info(states)
    if not isinstance(info, Mapping):
        raise InvalidTypeError(f"{what} must return a dict of arrays, not {type(info).__name__}.")
    return {key: per_copy(f"{what}, for {key!r},", value, count) for key, value in info.items()}


def is_sound(array: Array, shape: tuple[int, ...], dtype: object) -> bool:
    """Return whether a result needs no conversion and no complaint. The usual step asks no more."""
    if type(array) is not np.ndarray or array.dtype is not dtype or array.shape != shape:
        return False
    return array.dtype.kind in "biuf" and not holds_nan(array)


def read_only(array: Array) -> Array:
    array.setflags(False)  # type: ignore[call-arg]  # With write=, it takes three times as long.
    return array


def _like(what: str, after: Batch, before: Batch) -> Batch:
    """Return the next states, if they have the form of those before."""
    if after is before:  # As for the parts of a state that no step changes.
        return after
    if isinstance(before, np.ndarray) and not isinstance(after, (dict, tuple)):
        refuse_nan(what, after := shaped(f"The states of {what}", after, before.shape))
        return read_only(after)
    if isinstance(before, dict) and isinstance(after, dict) and after.keys() == before.keys():
        return {key: _like(what, after[key], before[key]) for key in before}
    if isinstance(before, tuple) and type(after) is type(before) and len(after) == len(before):
        parts = map(partial(_like, what), after, before)
        return after._make(parts) if hasattr(after, "_make") else tuple(parts)
    raise InvalidTypeError(
        f"{what} must return states of the form that initial gives: {mapped(np.shape, before)}."
    )


def _fitted(what: str, value: Batch, space: Space, count: int) -> Batch:
    if (shape := space.shape) is not None and not isinstance(value, (dict, tuple)):
        array = shaped(f"The result of {what}", value, (count, *shape))
        if array.flags.writeable:  # Otherwise it is of the states, which were checked.
            refuse_nan(what, array)
        fitted = array.astype(space.dtype)
        if fitted.dtype.kind == "f" or array.dtype.kind != "f" or (fitted == array).all():
            return fitted
    elif isinstance(space, spaces.Dict):
        parts = value._asdict() if hasattr(value, "_asdict") else value
        if isinstance(parts, dict) and parts.keys() == space.keys():
            return {key: _fitted(what, parts[key], own, count) for key, own in space.items()}
    elif isinstance(space, spaces.Tuple) and isinstance(value, tuple) and len(value) == len(space):
        return tuple(_fitted(what, *pair, count) for pair in zip(value, space, strict=True))
    raise InvalidValueError(
        f"The result of {what}, which by default is the states, does not fit {space}."
    )
