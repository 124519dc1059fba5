"""Many copies of a finite model."""

from collections.abc import Callable, Mapping
from types import MappingProxyType

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from masa_like._arrays import Array, Copies, Flags, Floats, Indices
from masa_like._checks import checked_index
from masa_like._gym import ResetOptions
from masa_like.core.dynamics import BatchDynamics, as_array
from masa_like.errors import InvalidValueError
from masa_like.models import TabularMDP


class FiniteDynamics(BatchDynamics):
    """Picks by cumulative probability, so a draw gives the outcome it gives in `TabularEnv`.

    Args:
        model: The model, with the task's labels.
        num_envs: The number of copies.
        chosen_start: From the options of a reset to the state to start in.
        gaps: For each comparison that a margin needs, its gap in each observation.
    """

    is_table = True

    def __init__(
        self,
        model: TabularMDP,
        num_envs: int,
        chosen_start: Callable[[dict[str, object]], int],
        gaps: Mapping[str, Floats] = MappingProxyType({}),
    ) -> None:
        self.measured, self._gaps = list(gaps), np.array(list(gaps.values())).T
        self.letters, self._letter_of = model._labelling.letters, model._labelling.letter_of
        self.states, self.num_envs = np.zeros(num_envs, np.intp), num_envs
        self.observation_space = spaces.Discrete(model._n_observations)
        self.action_space = spaces.Discrete(model.n_actions)
        self._observations, self._terminal = model._observations.astype(np.int64), model.terminal
        self._chosen_start = chosen_start
        offsets = model._offsets.astype(np.intp)
        self._first, self._last = offsets[:-1], offsets[1:] - 1
        self._successors = model._successors.astype(np.intp)
        self._rewards = model._rewards
        self._n_actions = model.n_actions
        self._thresholds = _running_sums(model._probabilities, self._first, self._last)
        # The last outcome takes whatever rounding leaves over.
        self._thresholds[self._last] = np.inf
        rounds = int((self._last - self._first).max()).bit_length()
        self._strides = [1 << power for power in reversed(range(rounds))]
        self._starts = np.flatnonzero(model.initial)
        self._start_thresholds = np.cumsum(model.initial[self._starts])[:-1]

    def reset(self, copies: Indices, rng: np.random.Generator, options: ResetOptions) -> Indices:
        if options:
            states = np.full(len(copies), self._chosen_start(options), np.intp)
        elif len(self._starts) == 1:
            states = self._starts.repeat(len(copies))
        else:
            states = self._starts[
                self._start_thresholds.searchsorted(rng.random(len(copies)), "right")
            ]
        return self._enter(copies, states)

    def step(
        self, copies: Copies, actions: Array, rng: np.random.Generator
    ) -> tuple[Indices, Floats, Flags]:
        rows = self.states[copies] * self._n_actions
        rows += actions
        draws = rng.random(len(rows))
        at, last = self._first.take(rows), self._last.take(rows)
        # A binary search in every row at once. A probe past a row's end meets its infinity.
        for stride in self._strides:
            if stride == 1:
                at += self._thresholds.take(at) <= draws
            else:
                probe = np.minimum(at + (stride - 1), last)
                at += (self._thresholds.take(probe) <= draws) * stride
        states = self._successors.take(at)
        return self._enter(copies, states), self._rewards.take(at), self._terminal.take(states)

    def _enter(self, copies: Copies, states: Indices) -> Indices:
        self.states[copies] = states
        if self.measured:
            self.gaps = self._gaps[self._observations.take(states)]
        letters: Indices = self._letter_of.take(states)
        return letters

    def observe(self, copies: Copies) -> Array:
        observations: Array = self._observations.take(self.states[copies])
        return observations

    def checked(self, actions: ArrayLike, running: Flags) -> Indices:
        given = as_array(actions)
        if given.shape == (len(running), 1):
            given = given[:, 0]
        if given.shape != running.shape or given.dtype.kind not in "iu":
            raise InvalidValueError(
                f"Give one whole number for each of the {len(running)} copies as actions, not "
                f"an array of {given.dtype} with shape {given.shape}."
            )
        n_actions = self._n_actions
        checked = given.astype(np.intp, copy=False)
        # Read as unsigned, a negative action is too large as well.
        if checked.view(np.uintp).max() >= n_actions:
            checked = np.where(running, checked, 0)
            checked_index("action", int(checked[checked.view(np.uintp).argmax()]), n_actions)
        return checked


def _running_sums(values: Floats, first: Indices, last: Indices) -> Floats:
    """Sum within each row: differences of one long cumsum would lose small probabilities."""
    sums = values.copy()
    at = first
    while (longer := at < last).any():
        at, last = at[longer] + 1, last[longer]
        sums[at] += sums[at - 1]
    return sums
