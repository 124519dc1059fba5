"""Comparisons in the batched engine."""

import math
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from masa_like._arrays import EVERY, Array, Batch, Copies, Flags, Floats, Indices, rows
from masa_like._gym import ResetOptions
from masa_like.core.dynamics import BatchDynamics, as_bits
from masa_like.core.signals import Conditions
from masa_like.core.vectorized import OneAtATime, per_copy
from masa_like.errors import NoModelError
from masa_like.labels import TERMINATED

_MOST_LETTERS = 20_000
_MOST_CONDITIONS = 62  # Their truths are the bits of one integer.
_MOST_LOOKED_UP = 16  # Up to so many, a table has an entry for each such integer.


class SignalDynamics(BatchDynamics):
    """Adds to the labels of other dynamics those of `conditions`, and `TERMINATED` if asked.

    Args:
        functions: The signals that are functions, each with the parameters that it asks for.
    """

    inner: BatchDynamics

    def __init__(
        self,
        inner: BatchDynamics,
        conditions: Conditions,
        marks_end: bool,
        functions: Mapping[str, tuple[Callable[..., object], tuple[str, ...]]],
    ) -> None:
        if inner.is_table and "info" in conditions.inputs:
            raise NoModelError("A signal reads `info`, which a finite model does not have.")
        self._functions = {}
        for name in conditions.extras:
            signal, wanted = functions[name]
            if not isinstance(signal, OneAtATime) or "env" in wanted:
                raise NoModelError(f"The signal {name!r} reads one copy. See vectorized().")
            self._functions[name] = signal.many, wanted
        self.inner, self._inputs, self.measured = inner, conditions.inputs, conditions.measured
        self.observation_space, self.action_space = inner.observation_space, inner.action_space
        groups, bits = conditions.groups(), len(conditions.columns)
        ends = [frozenset[str](), frozenset({TERMINATED})][: 1 + marks_end]
        count = len(inner.letters) * math.prod(map(len, groups)) * len(ends)
        if count > _MOST_LETTERS or bits > _MOST_CONDITIONS:
            raise NoModelError("The comparisons can hold in too many ways for a table.")
        possible = sorted(map(sum, product(*groups)))
        self._possible, self._marks_end = np.array(possible), marks_end
        self._position: Callable[[Indices], Indices] = self._possible.searchsorted
        if possible[-1] < len(possible):  # Each is its own position.
            self._position = np.asarray
        elif bits <= _MOST_LOOKED_UP:
            self._position = self._position(np.arange(1 << bits)).take
        added = [conditions.letter(bits) for bits in possible]
        self.letters = [own | more | end for own, more, end in product(inner.letters, added, ends)]
        self.lags = conditions.lags
        self.num_envs, self._reader = inner.num_envs, conditions.for_copies(inner.num_envs)

    @property
    def states(self) -> Batch:
        return self.inner.states

    def fork(self, copies: Indices) -> Self:
        forked = copy(self)
        forked.inner, forked._reader = self.inner.fork(copies), self._reader.fork(copies)
        forked.num_envs = len(copies)
        return forked

    def infos(self, copies: Copies) -> dict[str, Batch]:
        return self.inner.infos(copies)

    def checked(self, actions: ArrayLike, running: Flags) -> Array:
        return self.inner.checked(actions, running)

    def reset(self, copies: Indices, rng: np.random.Generator, options: ResetOptions) -> Indices:
        return self._joined(self.inner.reset(copies, rng, options), copies, None, False)

    def step(
        self, copies: Copies, actions: Array, rng: np.random.Generator
    ) -> tuple[Indices, Floats, Flags]:
        letters, rewards, terminated = self.inner.step(copies, actions, rng)
        return self._joined(letters, copies, actions, terminated), rewards, terminated

    def enter(self, states: Batch, actions: Array, terminated: Flags) -> Indices:
        letters = self.inner.enter(states, actions, terminated)
        return self._joined(letters, EVERY, actions, terminated)

    def sequel(self, copies: Indices, steps: int) -> Iterator[tuple[Indices, Floats]]:
        letters, inputs, ends = self._last
        reader, letters = self._reader.fork(copies), letters[ends]
        inputs = {name: rows(inputs[name], ends.nonzero()[0]) for name in self._inputs}
        for step in range(1, steps + 1):
            truths, gaps = reader.read(inputs, EVERY, first=False)
            yield self._letters_of(letters, truths, step == steps), gaps

    def observe(self, copies: Copies) -> Batch:
        return self.inner.observe(copies)

    def _joined(
        self, letters: Indices, copies: Copies, actions: Array | None, terminated: Flags | bool
    ) -> Indices:
        inputs: dict[str, Batch] = {"action": actions}
        if "obs" in self._inputs:
            inputs["obs"] = self.inner.observe(copies)
        if "info" in self._inputs:
            inputs["info"] = self.inner.infos(copies)
        for name, function in self._functions.items():
            answer = self.inner.ask(*function, copies, actions)
            inputs[name] = per_copy(f"The signal {name!r}", answer, len(letters))
        truths, self.gaps = self._reader.read(inputs, copies, first=actions is None)
        joined = self._letters_of(letters, truths, terminated)
        if self.lags:
            self._last = letters, inputs, np.asarray(terminated)
            self.unmarked = joined - terminated if self._marks_end else joined
        return joined

    def _letters_of(self, letters: Indices, truths: Flags, terminated: Flags | bool) -> Indices:
        joined = self._position(as_bits(truths.T, len(letters)))
        if len(self.inner.letters) > 1:
            joined += letters * len(self._possible)
        return 2 * joined + terminated if self._marks_end else joined
