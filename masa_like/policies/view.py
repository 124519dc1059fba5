"""What a policy sees of a finite task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from masa_like._arrays import Indices
from masa_like._gym import Observation, Space
from masa_like.constraints.named import FiniteTask, Memories
from masa_like.core.observation import AutomatonObservation


@dataclass(frozen=True)
class FiniteView:
    """A finite task, and the observation at each state and memory of it.

    A *key* numbers what the policy can tell apart: a state, with the automata that are shown.

    Attributes:
        observers: What the wrappers outside the constraint do to an observation, innermost first.
    """

    task: FiniteTask
    observation_space: Space
    automata: AutomatonObservation
    observers: tuple[Callable[[Observation], object], ...]

    def keys(
        self, states: Indices, memories: Sequence[Memories], memory_indices: Indices
    ) -> Indices:
        """Return the keys of states that are not terminal, each with its index into `memories`."""
        if not self.automata.sizes:
            return states
        shown = np.array([self.automata.number(each) for each in memories])
        keys: Indices = shown[memory_indices] * self.task.model._n_observations + states
        return keys

    def observation(self, state: int, memories: Memories) -> Observation:
        observation = self.automata.join(state, memories)
        for observe in self.observers:
            observation = observe(observation)
        return observation


class Choices(NamedTuple):
    """Some states at one step, each with its index into `memories`, where a policy has to act."""

    view: FiniteView
    step: int
    states: Indices
    memories: Sequence[Memories]
    memory_indices: Indices

    def keys(self) -> Indices:
        return self.view.keys(self.states, self.memories, self.memory_indices)
