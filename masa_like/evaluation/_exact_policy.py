"""A policy's action probabilities on a finite task, for exact analysis."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from masa_like._arrays import Floats, Indices
from masa_like.constraints.named import Memories
from masa_like.errors import InvalidValueError
from masa_like.evaluation._finite_view import FiniteView
from masa_like.evaluation._planned import PlannedPolicy
from masa_like.evaluation._policies import Function, Policy, Table, action_probabilities
from masa_like.solvers.product import Chooser
from masa_like.solvers.unrolled import Layer
from masa_like.wrappers._randomness import Generators

_LEAST_REPEATS = 2_000
_FIX = (
    "Exact analysis needs its probabilities: return a probability for each action instead of a "
    "draw, pass an array, or use evaluate()."
)


class Answers:
    """Asks a function once per observation, and confirms that it is a function of that alone."""

    def __init__(self, function: Function, n_actions: int) -> None:
        self._function, self._n_actions = function, n_actions
        self._generators = Generators(function.policy)
        self._before = self._generators.fingerprint()
        self._given: list[tuple[Any, Floats]] = []

    def ask(self, observation: Any) -> Floats:
        row = self._row(observation)
        self._given.append((observation, row))
        return row

    def confirm(self) -> None:
        """Refuse a function that drew random numbers, or that answers differently now."""
        self._check_generators()
        # Repeats catch the generators that cannot be found, and functions with a memory.
        for _ in range(-(-_LEAST_REPEATS // max(len(self._given), 1))):
            for observation, row in reversed(self._given):
                if not np.array_equal(self._row(observation), row):
                    raise InvalidValueError(
                        f"The policy gave different answers for the observation {observation!r}, "
                        f"so it is random or has a memory. {_FIX}"
                    )
        self._check_generators()

    def _check_generators(self) -> None:
        if self._generators.fingerprint() != self._before:
            raise InvalidValueError(f"The policy draws random numbers. {_FIX}")

    def _row(self, observation: Any) -> Floats:
        answer = self._function(observation)
        if self._function.state is not None:
            raise InvalidValueError(f"The policy is recurrent: predict returns a state. {_FIX}")
        return action_probabilities(answer, self._n_actions, observation)


class ExactPolicy:
    """Gives the probabilities of any form of policy. Call `confirm` before trusting a result."""

    def __init__(self, policy: Policy, view: FiniteView) -> None:
        self._policy, self._view = policy, view
        self._n_actions = view.task.model.n_actions
        self._answers = Answers(policy, self._n_actions) if isinstance(policy, Function) else None
        self._rows: dict[int, Floats] = {}

    def chooser(self, layers: list[Layer]) -> Chooser:
        def choose(step: int, states: Indices, memory_indices: Indices) -> Floats:
            return self.rows(step, states, layers[step].memories, memory_indices)

        return choose

    def rows(
        self, step: int, states: Indices, memories: Sequence[Memories], memory_indices: Indices
    ) -> Floats:
        """Return [n, action] probabilities for states, each with its index into `memories`."""
        policy = self._policy
        if isinstance(policy, PlannedPolicy):
            used, position = np.unique(memory_indices, return_inverse=True)
            own = np.array([policy._memory_index(step, memories[at]) for at in used])
            return policy._rows(step, states, own[position])
        if isinstance(policy, Table):
            return policy.at(step)[self._view.keys(states, memories, memory_indices)]
        if self._answers is None:
            return np.full((len(states), self._n_actions), 1 / self._n_actions)
        keys = self._view.keys(states, memories, memory_indices)
        distinct, first, position = np.unique(keys, return_index=True, return_inverse=True)
        for key, at in zip(distinct.tolist(), first.tolist(), strict=True):
            if key not in self._rows:
                observation = self._view.observation(int(states[at]), memories[memory_indices[at]])
                self._rows[key] = self._answers.ask(observation)
        rows: Floats = np.array([self._rows[key] for key in distinct.tolist()])[position]
        return rows

    def confirm(self) -> None:
        if self._answers is not None:
            self._answers.confirm()
