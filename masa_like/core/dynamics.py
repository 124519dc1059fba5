"""What the engine needs of an environment."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from masa_like._arrays import Copies, Flags, Floats, Indices
from masa_like._gym import ResetOptions
from masa_like.labels import Labels


class BatchDynamics(ABC):
    """The states of many copies of an environment. Arguments and results align with `copies`.

    Labels are given as *letters*: indices into the distinct label sets that can occur.

    Attributes:
        letters: Those label sets.
        states: Each copy's state, which is what a shield's rule reads.
        observation_space: The space of one copy's observation.
    """

    letters: Sequence[Labels]
    states: NDArray[Any]
    observation_space: spaces.Space[Any]

    @abstractmethod
    def checked(self, actions: ArrayLike, running: Flags) -> NDArray[Any]:
        """Return an action for every copy. Those of running copies must be valid."""

    @abstractmethod
    def reset(self, copies: Indices, rng: np.random.Generator, options: ResetOptions) -> Indices:
        """Begin episodes, and return the letters of their first states."""

    @abstractmethod
    def step(
        self, copies: Copies, actions: NDArray[Any], rng: np.random.Generator
    ) -> tuple[Indices, Floats, Flags]:
        """Move, and return the letters, the rewards and whether each episode terminated."""

    @abstractmethod
    def observe(self, copies: Copies) -> NDArray[Any]:
        """Return the observations, in a new array."""
