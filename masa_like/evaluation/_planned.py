"""The policy that `solve` returns."""

from typing import Any, Self

import gymnasium as gym
import numpy as np

from masa_like._arrays import Floats, Indices
from masa_like.constraints import Constraint
from masa_like.constraints.named import parts_of
from masa_like.errors import InvalidValueError, ResetNeededError
from masa_like.evaluation._finite_view import FiniteView
from masa_like.solvers.optimum import Optimum
from masa_like.wrappers._task import constraint_layer, task_of
from masa_like.wrappers.base import Env, get_wrapped


class PlannedPolicy:
    """A randomised policy that depends on the step, the state and the constraint's memory.

    `verify` and `evaluate` take it as it is. In a loop of your own, call `act`.
    """

    def __init__(self, optimum: Optimum, view: FiniteView) -> None:
        self._optimum = optimum
        self._task = view.task
        self._view = view
        self._remembers = any(len(layer) > 1 for layer in optimum.unrolled.layers)

    def act(self, env: Env, rng: np.random.Generator | None = None) -> int:
        """Draw the action for the state that `env` is in now, by default with `numpy.random`."""
        row = self._now(env)
        choice = np.random.choice if rng is None else np.random.default_rng(rng).choice
        return int(choice(len(row), p=row))

    def to_array(self) -> Floats:
        """Return the [step, observation, action] probabilities. `numpy.asarray` does the same.

        Raises:
            InvalidValueError: If the policy needs a memory that the observation does not show.
        """
        space, n_actions = self._view.observation_space, self._task.model.n_actions
        if not isinstance(space, gym.spaces.Discrete):
            raise InvalidValueError(f"An array needs Discrete observations, not {space}.")
        array = np.full((self._task.horizon, int(space.n), n_actions), 1 / n_actions)
        optimum = self._optimum
        for step, table in enumerate(optimum.probabilities):
            layer = optimum.unrolled.layers[step]
            visited = optimum.visited[step]
            # Choices that the policy never faces are written first, so that the others prevail.
            for mask in (~visited & ~self._task.model.terminal[:, None], visited):
                states, memories = np.nonzero(mask)
                keys = self._view.keys(states, layer.memories, memories)
                array[step, keys] = rows = table[states, memories]
            if not np.allclose(array[step, keys], rows, rtol=0, atol=1e-12):
                raise InvalidValueError(
                    "This policy acts on the constraint's memory, which the observation does not "
                    "show, so no array holds it. Use the policy itself or its act(env); on the "
                    "command line, --policy optimal."
                )
        return array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.asarray(self.to_array(), dtype)

    def __repr__(self) -> str:
        return f"<PlannedPolicy for {self._task.horizon} steps>"

    def _for(self, env: Env, horizon: int | None) -> Self:
        """Check that the policy can act in `env`."""
        own, task = self._task, task_of(env)
        if horizon is None or horizon > own.horizon:
            raise InvalidValueError(
                f"This policy depends on the step, and covers a horizon of {own.horizon} only."
            )
        sizes = [(each.model.n_states, each.model.n_actions) for each in (own, task)]
        if sizes[0] != sizes[1]:
            raise InvalidValueError(
                f"This policy was solved for (states, actions) = {sizes[0]}, not {sizes[1]}."
            )
        meanings = [
            (each.model._labelling, [_meaning(part) for part in parts_of(each.constraint)])
            for each in (own, task)
        ]
        if self._remembers and meanings[0] != meanings[1]:
            raise InvalidValueError(
                "This policy acts on the memory of the constraint that it was solved for, and "
                "this environment has another constraint or other labels."
            )
        return self

    def _memory_index(self, step: int, memories: tuple[Any, ...]) -> int:
        return self._optimum.unrolled.index(step, memories) if self._remembers else 0

    def _follow(self, step: int, memory_indices: Indices, states: Indices) -> Indices:
        """Return the memories' indices after entering `states` at `step`."""
        letters = self._task.model._labelling.letter_of[states]
        moved: Indices = self._optimum.unrolled.before(step).moves[memory_indices, letters]
        return moved

    def _rows(self, step: int, states: Indices, memory_indices: Indices) -> Floats:
        rows: Floats = self._optimum.probabilities[step][states, memory_indices]
        return rows

    def _now(self, env: Env) -> Floats:
        layer, clock = constraint_layer(env), get_wrapped(env, gym.wrappers.TimeLimit)
        step = None if clock is None else clock._elapsed_steps
        if not layer._running or step is None:
            raise ResetNeededError
        if step >= self._task.horizon:
            self._for(env, step + 1)
        table = self._optimum.probabilities[step]
        row: Floats = table[int(layer._inner_obs), self._memory_index(step, layer._memories)]
        return row


def _meaning(part: Constraint) -> Any:
    """Return a value that is equal for constraints whose memories mean the same."""
    if part._origin is None:
        return part.monitor
    unrelated = ("alpha", "budget", "obs_type")
    return part.type, {k: v for k, v in part._origin.options.items() if k not in unrelated}
