"""Many copies of an `ArrayEnv`."""

import math
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial

import numpy as np
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from numpy.typing import ArrayLike

from masa_like._arrays import (
    EVERY,
    Array,
    Batch,
    Copies,
    Flags,
    Floats,
    Indices,
    all_true,
    mapped,
    row,
    rows,
)
from masa_like._gym import ResetOptions, Space
from masa_like.batch.draws import draws_once
from masa_like.core.actions import as_action, no_action
from masa_like.core.array_env import (
    ArrayEnv,
    StateLabels,
    first_states,
    infos_of,
    next_states,
    observations_of,
    read_only,
    some_states,
)
from masa_like.core.dynamics import BatchDynamics, as_array, as_bits
from masa_like.core.labeller import Labeller
from masa_like.core.vectorized import OneAtATime, label_arrays
from masa_like.errors import InvalidValueError, NoModelError
from masa_like.labels import no_labels

_MOST_LABELS = 14  # Every set of them is a letter.
_PROBED, _COMPARED, _STEPS_APART = 32, 4, 4
SHARED_DRAW = (
    "gives every copy the same random number, so their episodes would not be independent. Draw "
    "one for each, as in rng.normal(size=n)."
)
_ARRAYS = spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary


class ArrayDynamics(BatchDynamics):
    """Its arrays never change, so forks and shields can share them.

    Attributes:
        env: The environment whose methods it calls.

    Raises:
        NoModelError: If single environments run code that arrays would leave out.
    """

    def __init__(self, env: ArrayEnv, labeller: Labeller, num_envs: int) -> None:
        for method in ("reset", "step"):
            if getattr(getattr(env, method), "__func__", None) is not getattr(ArrayEnv, method):
                raise NoModelError(
                    f"{type(env).__name__} has a {method}() of its own, which arrays would leave "
                    "out. Move that code into initial() or transition()."
                )
        if not isinstance(env.action_space, _ARRAYS):
            raise NoModelError(f"The actions of {env.action_space} do not make one array.")
        self._label_fn, self._context = labeller.label_fn, labeller.context
        if not (
            isinstance(self._label_fn, StateLabels | OneAtATime) or self._label_fn is no_labels
        ):
            raise NoModelError("label_fn takes one observation at a time. See vectorized().")
        self.env, self.num_envs = env, 2
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.states = some_states(env, 2)
        self._names = sorted(self._labels(EVERY, 2, None))
        if len(self._names) > _MOST_LABELS:
            raise NoModelError(f"Arrays take at most {_MOST_LABELS} labels.")
        self.letters = [
            frozenset(name for at, name in enumerate(self._names) if bits >> at & 1)
            for bits in range(1 << len(self._names))
        ]
        # Until its first reset, each copy holds a stand-in of the right form.
        self.states, self.num_envs = rows(self.states, np.zeros(num_envs, np.intp)), num_envs

    def checked(self, actions: ArrayLike, running: Flags) -> Array:
        return _checked_actions(self.action_space, actions, running)

    def reset(self, copies: Indices, rng: np.random.Generator, options: ResetOptions) -> Indices:
        count = len(copies)
        states = first_states(self.env, count, rng, options)
        return self._enter(EVERY if count == self.num_envs else copies, count, states, None)

    def step(
        self, copies: Copies, actions: Array, rng: np.random.Generator
    ) -> tuple[Indices, Floats, Flags]:
        count, before = len(actions), rows(self.states, copies)
        states, rewards, terminated = next_states(self.env, before, actions, count, rng)
        return self._enter(copies, count, states, actions), rewards, terminated

    def enter(self, states: Batch, actions: Array, terminated: Flags) -> Indices:
        return self._enter(EVERY, self.num_envs, states, actions)

    def observe(self, copies: Copies) -> Batch:
        return observations_of(self.env, rows(self.states, copies), self._size(copies))

    def infos(self, copies: Copies) -> dict[str, Batch]:
        infos = infos_of(self.env, rows(self.states, copies), self._size(copies))
        return {key: mapped(np.copy, value) for key, value in infos.items()}

    def _size(self, copies: Copies) -> int:
        return self.num_envs if isinstance(copies, slice) else len(copies)

    def _enter(self, copies: Copies, count: int, states: Batch, actions: Array | None) -> Indices:
        if copies is not EVERY:
            states = mapped(partial(_with_rows, copies), self.states, states)
        self.states = states
        labels = self._labels(copies, count, actions)
        if labels.keys() != self.letters[-1]:
            raise InvalidValueError(
                f"label_fn gave {self._names}, and then {sorted(labels)}. It must give the same "
                "names on every call."
            )
        return as_bits([labels[name] for name in self._names], count)

    def _labels(self, copies: Copies, count: int, actions: Array | None) -> Mapping[str, Flags]:
        label_fn = self._label_fn
        if isinstance(label_fn, StateLabels):
            return label_fn.arrays(self.env, rows(self.states, copies), count)
        if isinstance(label_fn, OneAtATime):
            answer = self.ask(label_fn.many, self._context, copies, actions)
            return label_arrays("label_fn", answer, count)
        return {}


def _with_rows(copies: Copies, held: Array, new: Array) -> Array:
    whole = held.astype(np.result_type(held, new))
    whole[copies] = new
    return read_only(whole)


def _checked_actions(space: Space, actions: ArrayLike, running: Flags) -> Array:
    """Return a new array of the space's type, with an action for each copy."""
    given, shape = as_array(actions), (len(running), *(space.shape or ()))
    is_usual = given.shape == shape and given.dtype.kind == "f" == getattr(space.dtype, "kind", "")
    if is_usual and all_true(np.isfinite(given)):
        return given.astype(space.dtype, order="C")
    if given.size == shape[0] == math.prod(shape) and given.shape[:1] == shape[:1]:
        given = given.reshape(shape)
    is_discrete = isinstance(space, spaces.Discrete)
    if given.shape != shape or given.dtype.kind not in ("biu" if is_discrete else "biuf"):
        raise InvalidValueError(
            f"Give an action of {space} for each of the {len(running)} copies, in the shape "
            f"{shape}, not an array of {given.dtype} with shape {given.shape}."
        )
    if isinstance(space, spaces.Discrete):
        fine = (given >= space.start) & (given < space.start + space.n)
    else:
        fine = np.isfinite(given) if np.dtype(space.dtype).kind == "f" else given == given.round()
    if not all_true(fine):
        wrong = ~fine.reshape(len(running), -1).all(axis=1)
        for at in np.flatnonzero(wrong & running):
            as_action(space, given[at], f"action of copy {at},")  # It says what is wrong.
        given = np.where(fine, given, no_action(space))
    return given.astype(space.dtype, order="C")


def require_own_draws(env: ArrayEnv) -> None:
    """Run a reset and a step of like copies, and refuse what would tie their episodes together."""
    start = some_states(env, 1)
    sampler = deepcopy(env.action_space)
    sampler.seed(0)
    action = np.array([sampler.sample()], sampler.dtype)

    def step(count: int, rng: np.random.Generator) -> Batch:
        like = np.zeros(count, np.intp)
        return next_states(env, rows(start, like), action[like], count, rng)

    calls: dict[str, Callable[[int, np.random.Generator], Batch]] = {
        "initial": partial(first_states, env),
        "transition": step,
    }
    for method, call in calls.items():
        what = f"{type(env).__name__}.{method}"
        *runs, again = (call(_PROBED, np.random.default_rng(seed)) for seed in (0, 1, 2, 3, 0))
        if not np.array_equal(_numbers(runs[0]), _numbers(again)):
            raise NoModelError(
                f"{what} gave two results for the same arguments. Draw only from rng, and keep all "
                "that changes in the states."
            )
        if shares_a_draw(runs) or draws_once(call):
            raise NoModelError(f"{what} {SHARED_DRAW}")
    states, rng = some_states(env, _COMPARED), np.random.default_rng(0)
    actions = np.array([sampler.sample() for _ in range(_COMPARED)], sampler.dtype)
    for _ in range(_STEPS_APART):  # Copies that start alike must first come to differ.
        after, _, ended = next_states(env, states, actions, _COMPARED, rng)
        if ended.any():
            break
        states = after
    require_apart(env, _COMPARED, states, actions)


def require_apart(env: ArrayEnv, count: int, states: Batch, actions: Batch) -> None:
    """Refuse a copy that goes otherwise among the others than among copies of itself."""

    def results(copies: Indices) -> Batch:
        own, rng = rows(states, copies), np.random.default_rng(0)
        moved = next_states(env, own, rows(actions, copies), count, rng)
        seen = observations_of(env, own, count), infos_of(env, own, count), dict(env.labels(own))
        return row(seen, 0), row(moved, 0), rng.bit_generator.state

    # The first copy has the same draws in both, as long as both make the same ones in all.
    for at in range(count):
        mixed, alike = results(np.roll(np.arange(count), -at)), results(np.full(count, at))
        compared = 2 if mixed[2] == alike[2] else 1
        if not data_equivalence(mixed[:compared], alike[:compared]):
            raise NoModelError(
                "A copy's step, observation, info or labels depend on the other copies."
            )


def shares_a_draw(runs: list[Batch]) -> bool:
    """Return whether some number differs between seeds, but never between like copies."""
    draws = np.stack(list(map(_numbers, runs)))  # [seed, copy, number]
    is_shared = (draws == draws[:, :1]).all(axis=(0, 1)) & (draws != draws[0]).any(axis=(0, 1))
    return bool(is_shared.any())


def _numbers(batch: Batch) -> Array:
    arrays: list[Array] = []
    mapped(lambda array: arrays.append(array.reshape(len(array), -1)), batch)
    return np.concatenate(arrays, axis=1)
