"""What the engine needs of an environment."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from masa_like._arrays import Array, Batch, Copies, Flags, Floats, Indices, rows
from masa_like._checks import scalar
from masa_like._gym import Action, ResetOptions, Space
from masa_like.errors import InvalidValueError, NoModelError
from masa_like.labels import Labels


class BatchDynamics(ABC):
    """The states of many copies of an environment. Arguments and results align with `copies`.

    Labels are given as *letters*: indices into the distinct label sets that can occur.

    Attributes:
        letters: Those label sets.
        states: Each copy's state, which is what a shield's rule reads.
        observation_space: The space of one copy's observation.
        action_space: The space of one copy's action.
        inner: The dynamics that these add labels to, if any.
        is_table: Whether they are a finite model's, and run no code of the user's.
        measured: The labels that are comparisons.
        gaps: Their left sides minus their right, as [copy, comparison], in the last states entered.
        lags: For each label, how many repeats of a state may still change it. The default is 0.
        unmarked: If there are lags, the letters of the last states entered, without `TERMINATED`.
    """

    letters: Sequence[Labels]
    states: Batch
    num_envs: int
    observation_space: Space
    action_space: Space
    inner: "BatchDynamics | None" = None
    is_table = False
    measured: Sequence[str] = ()
    gaps: Floats
    lags: Mapping[str, int] = {}
    unmarked: Indices

    @property
    def unwrapped(self) -> "BatchDynamics":
        """The innermost dynamics, which hold the states."""
        return self if self.inner is None else self.inner.unwrapped

    def fork(self, copies: Indices) -> Self:
        """Return new dynamics, whose copies are in the states of these. An index may repeat."""
        forked = copy(self)
        forked.states, forked.num_envs = rows(self.states, copies), len(copies)
        return forked

    def infos(self, copies: Copies) -> dict[str, Batch]:
        """Return what the environment itself puts into `info`."""
        return {}

    def ask(
        self,
        fn: Callable[..., object],
        wanted: Sequence[str],
        copies: Copies,
        actions: Array | None,
    ) -> object:
        """Call a vectorized `label_fn` or signal, with the parameters that it asks for."""
        if "env" in wanted:
            raise NoModelError("A label_fn or a signal reads `env`, which holds only one copy.")
        context = {name: actions if name == "action" else self.infos(copies) for name in wanted}
        return fn(self.observe(copies), **context)

    def sequel(self, copies: Indices, steps: int) -> Iterator[tuple[Indices, Floats]]:
        """Yield the letters and gaps of each repeat, for all the copies that just terminated."""
        raise NotImplementedError

    def enter(self, states: Batch, actions: Array, terminated: Flags) -> Indices:
        """Put every copy in these states, to which the actions led, and return their letters."""
        raise NotImplementedError

    @abstractmethod
    def checked(self, actions: ArrayLike, running: Flags) -> Array:
        """Return an action for every copy. Those of running copies must be valid."""

    @abstractmethod
    def reset(self, copies: Indices, rng: np.random.Generator, options: ResetOptions) -> Indices:
        """Begin episodes, and return the letters of their first states."""

    @abstractmethod
    def step(
        self, copies: Copies, actions: Array, rng: np.random.Generator
    ) -> tuple[Indices, Floats, Flags]:
        """Move, and return the letters, the rewards and whether each episode terminated."""

    @abstractmethod
    def observe(self, copies: Copies) -> Batch:
        """Return the observations, in new arrays."""


def as_bits(truths: Sequence[Flags] | Flags, count: int) -> Indices:
    """Return for each copy the number whose bits are its truths, the first lowest."""
    if not len(truths):
        return np.zeros(count, np.intp)
    bits = truths[-1].astype(np.intp)
    for truth in truths[-2::-1]:
        bits += bits
        bits += truth
    return bits


def as_array(actions: Action) -> Array:
    """Return a batch of actions as an array. It may be a tensor, or a list of arrays or tensors."""
    if type(actions) is np.ndarray:
        return actions
    if hasattr(actions, "detach"):
        actions = actions.detach().cpu()
    elif isinstance(actions, list | tuple):
        actions = [
            each.tolist() if hasattr(each, "tolist") else each for each in map(scalar, actions)
        ]
    try:
        return np.asarray(actions)
    except (TypeError, ValueError) as error:
        raise InvalidValueError(f"The actions do not make an array of numbers: {error}") from error
