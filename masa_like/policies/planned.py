"""The policy that `solve` returns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import gymnasium as gym
import numpy as np
from numpy.typing import DTypeLike

from masa_like._arrays import Floats, Indices
from masa_like._gym import Env, Observation
from masa_like.batch.engine import Engine
from masa_like.constraints import Constraint
from masa_like.core.judge import Judge
from masa_like.core.observation import AutomatonObservation
from masa_like.errors import InvalidTypeError, InvalidValueError, ResetNeededError
from masa_like.policies.base import ArrayPolicy, Policy, Spaces, Stage
from masa_like.policies.view import Choices, FiniteView
from masa_like.solvers.optimum import Optimum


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
        if not (isinstance(env, gym.Env) and env.has_wrapper_attr("_judge")):
            raise InvalidTypeError(f"Expected a result of make_env, not {env!r}.")
        row = self._now(env.get_wrapper_attr("_judge"))
        choice = np.random.choice if rng is None else np.random.default_rng(rng).choice
        return int(choice(len(row), p=row))

    def to_array(self) -> Floats:
        """Return the [step, observation, action] probabilities. `numpy.asarray` does the same.

        If the policy acts on a rule's automaton, the second axis is as `obs_type="discrete"`
        has it. `verify` and `evaluate` take such an array under `obs_type="none"` too.

        Raises:
            InvalidValueError: If the policy needs another memory, such as the cost so far.
        """
        view = self._view
        if not isinstance(space := view.observation_space, gym.spaces.Discrete):
            raise InvalidValueError(f"An array needs Discrete observations, not {space}.")
        array = self._over(view, int(space.n))
        if array is None and not view.automata.sizes:
            joined = AutomatonObservation(space, self._task.constraints, hidden=True)
            array = self._over(replace(view, automata=joined), gym.spaces.flatdim(joined.space))
        if array is None:
            raise InvalidValueError(
                "This policy acts on the constraint's memory, which the observation does not "
                "show, so no array holds it. Use the policy itself or its act(env); on the "
                "command line, --policy optimal."
            )
        return array

    def _over(self, view: FiniteView, n_keys: int) -> Floats | None:
        """Return the probabilities by a view's keys, or None if those do not decide them."""
        optimum, model = self._optimum, self._task.model
        array = np.full((self._task.horizon, n_keys, model.n_actions), 1 / model.n_actions)
        for step, table in enumerate(optimum.probabilities):
            layer, visited = optimum.unrolled.layers[step], optimum.visited[step]
            # Choices that the policy never faces are written first, so that the others prevail.
            for mask in (~visited & ~model.terminal[:, None], visited):
                states, memories = np.nonzero(mask)
                keys = view.keys(states, layer.memories, memories)
                array[step, keys] = rows = table[states, memories]
            if not np.allclose(array[step, keys], rows, rtol=0, atol=1e-12):
                return None
        return array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Floats:
        return np.asarray(self.to_array(), dtype)

    def __repr__(self) -> str:
        return f"<PlannedPolicy for {self._task.horizon} steps>"

    def _memory_index(self, step: int, memories: Sequence[object]) -> int:
        return self._optimum.unrolled.index(step, memories) if self._remembers else 0

    def _now(self, judge: Judge) -> Floats:
        if not judge.running:
            raise ResetNeededError
        self._require_horizon(judge.steps + 1)
        table = self._optimum.probabilities[judge.steps]
        memory = self._memory_index(judge.steps, judge.memories)
        row: Floats = table[int(judge.observation), memory]
        return row

    def _require_horizon(self, horizon: int | None) -> None:
        if horizon is None or horizon > self._task.horizon:
            raise InvalidValueError(
                f"This policy depends on the step, and covers a horizon of "
                f"{self._task.horizon} only."
            )


class Planned(Policy):
    """A `PlannedPolicy`, checked against the stack that it acts in."""

    def __init__(self, plan: PlannedPolicy, stage: Stage, horizon: int | None) -> None:
        super().__init__(Spaces.of(stage))
        self._plan, self._judge = plan, stage.judge
        own, task = plan._task, stage.finite
        plan._require_horizon(horizon)
        sizes = [(each.model.n_states, each.model.n_actions) for each in (own, task)]
        if sizes[0] != sizes[1]:
            raise InvalidValueError(
                f"This policy was solved for (states, actions) = {sizes[0]}, not {sizes[1]}."
            )
        meanings = [
            (each.model._labelling, [_meaning(part) for part in each.constraints.parts])
            for each in (own, task)
        ]
        if plan._remembers and meanings[0] != meanings[1]:
            raise InvalidValueError(
                "This policy acts on the memory of the constraint that it was solved for, and "
                "this environment has another constraint or other labels."
            )

    def begin(self) -> None:
        # Where each copy of a batch is in the plan's own table of memories.
        self._memories: Indices | int = 0

    def act(self, observation: Observation, step: int) -> int:
        return self._draw(self._plan._now(self._judge))

    def act_in_batch(self, engine: Engine, step: int) -> Indices:
        optimum, states = self._plan._optimum, engine.dynamics.states
        letters = self._plan._task.model._labelling.letter_of[states]
        self._memories = optimum.unrolled.before(step).moves[self._memories, letters]
        table = optimum.probabilities[step]
        rows = states * table.shape[1] + self._memories
        return self._draw_each(table.reshape(-1, table.shape[2]), rows)

    def probabilities(self, choices: Choices) -> Floats:
        plan, step = self._plan, choices.step
        used, position = np.unique(choices.memory_indices, return_inverse=True)
        own = np.array([plan._memory_index(step, choices.memories[at]) for at in used])
        rows: Floats = plan._optimum.probabilities[step][choices.states, own[position]]
        return rows


class ArrayWithAutomata(ArrayPolicy):
    """An array that is also indexed by the automata which the observation does not show."""

    def __init__(
        self, array: Floats, stage: Stage, joined: AutomatonObservation, horizon: int | None
    ) -> None:
        super().__init__(array, Spaces.of(stage)._replace(observations=joined.space), horizon)
        self._judge, self._joined = stage.judge, joined

    @classmethod
    def of(cls, array: object, stage: Stage, horizon: int | None) -> Self | None:
        """Return the policy, if this is an array of the shape that `to_array` gives."""
        space = stage.env.observation_space
        is_plain = isinstance(space, gym.spaces.Discrete) and not stage.automata.sizes
        if not (isinstance(array, np.ndarray) and is_plain):
            return None
        joined = AutomatonObservation(space, stage.judge.constraints, hidden=True)
        fits = array.ndim == 3 and array.shape[1] == gym.spaces.flatdim(joined.space)
        return cls(array, stage, joined, horizon) if fits and joined.sizes else None

    def act(self, observation: Observation, step: int) -> int:
        return super().act(self._joined.join(observation, self._judge.memories), step)

    def act_in_batch(self, engine: Engine, step: int) -> Indices:
        keys = self._joined.join(engine.observations(), [part.memory() for part in engine.parts])
        return self._draw_each(self._at(step), keys - self._first_observation)

    def probabilities(self, choices: Choices) -> Floats:
        view = replace(choices.view, automata=self._joined)
        return super().probabilities(choices._replace(view=view))


def _meaning(part: Constraint) -> object:
    """Return a value that is equal for constraints whose memories mean the same."""
    if part._origin is None:
        return part.monitor
    unrelated = ("alpha", "budget", "obs_type")
    return part.type, {k: v for k, v in part._origin.options.items() if k not in unrelated}
