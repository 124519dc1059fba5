"""Comparisons in the batched engine."""

import math
from copy import copy
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from masa_like._arrays import Array, Batch, Copies, Flags, Floats, Indices
from masa_like._gym import Action, ResetOptions
from masa_like.core.dynamics import BatchDynamics
from masa_like.core.signals import Conditions
from masa_like.errors import NoModelError
from masa_like.labels import TERMINATED
from masa_like.logic.expressions import related

_MOST_LETTERS = 20_000
_MOST_CONDITIONS = 62  # Their truths are the bits of one integer.


class SignalDynamics(BatchDynamics):
    """Adds to the labels of other dynamics those of `conditions`, and `TERMINATED` if asked.

    Attributes:
        inner: The other dynamics.
    """

    inner: BatchDynamics

    def __init__(self, inner: BatchDynamics, conditions: Conditions, marks_end: bool) -> None:
        if others := [name for name in conditions.inputs if name not in ("obs", "action", "info")]:
            raise NoModelError(f"The signal {others[0]!r} is read from single environments.")
        self.inner, self._conditions = inner, conditions
        self.observation_space, self.action_space = inner.observation_space, inner.action_space
        groups = [
            [sum(truth << at for at, truth in zip(places, row, strict=True)) for row in rows]
            for places, rows in related(conditions.sources)
        ]
        ends = [frozenset[str](), frozenset({TERMINATED})][: 1 + marks_end]
        count = len(inner.letters) * math.prod(map(len, groups)) * len(ends)
        if count > _MOST_LETTERS or len(conditions.labels) > _MOST_CONDITIONS:
            raise NoModelError("The comparisons can hold in too many ways for a table.")
        possible = sorted(map(sum, product(*groups)))
        self._possible, self._marks_end = np.array(possible), marks_end
        self._bits = 1 << np.arange(len(conditions.labels))
        added = [conditions.letter(bits) for bits in possible]
        self.letters = [own | more | end for own, more, end in product(inner.letters, added, ends)]

    @property
    def states(self) -> Batch:
        return self.inner.states

    @property
    def num_envs(self) -> int:
        return self.inner.num_envs

    def fork(self, copies: Indices) -> Self:
        forked = copy(self)
        forked.inner = self.inner.fork(copies)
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

    def observe(self, copies: Copies) -> Batch:
        return self.inner.observe(copies)

    def _joined(
        self, letters: Indices, copies: Copies, actions: Action, terminated: Any
    ) -> Indices:
        inputs = {"action": actions}
        if "obs" in self._conditions.inputs:
            inputs["obs"] = self.inner.observe(copies)
        if "info" in self._conditions.inputs:
            inputs["info"] = self.inner.infos(copies)
        truths = self._conditions.read_arrays(inputs, len(letters))[0]
        letters = letters * len(self._possible) + self._possible.searchsorted(truths @ self._bits)
        return 2 * letters + terminated if self._marks_end else letters
