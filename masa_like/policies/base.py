"""The one interface of a policy, and its simplest forms."""

from abc import ABC, abstractmethod
from copy import deepcopy
from typing import Any, Protocol

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from masa_like._arrays import Floats, Indices
from masa_like._checks import checked_index
from masa_like._gym import Env
from masa_like.batch.engine import Engine
from masa_like.constraints.named import Task
from masa_like.core.observation import AutomatonObservation
from masa_like.core.tracker import Tracker
from masa_like.errors import InvalidValueError
from masa_like.policies.view import Choices

_SUM_TOLERANCE = 1e-6
_SEES_AUTOMATON = " Its observations hold an automaton's state, unless you pass obs_type='none'."


class Stage(Protocol):
    """What a policy needs to know of the stack that it acts in. A `StackView` is one."""

    env: Env
    tracker: Tracker
    automata: AutomatonObservation

    @property
    def task(self) -> Task: ...


class Policy(ABC):
    """Acts in episodes, and where it can gives its probabilities for exact analysis.

    Attributes:
        source: The user's object, if it may hold random generators of its own.
        acts_in_batches: Whether it has `act_in_batch`.
    """

    source: object = None
    acts_in_batches = True

    def __init__(self, stage: Stage) -> None:
        self._actions = stage.env.action_space

    def seed(self, rng: np.random.Generator) -> None:
        """Take all later draws from `rng`."""
        self._rng = rng

    def begin(self) -> None:  # noqa: B027
        """Start an episode, or a batch of them."""

    @abstractmethod
    def act(self, observation: Any, step: int) -> Any:
        """Return the action for an observation, after `step` steps of the episode."""

    def act_in_batch(self, engine: Engine, step: int) -> NDArray[Any]:
        """Return an action for each copy, all of which began together."""
        raise NotImplementedError

    @abstractmethod
    def probabilities(self, choices: Choices) -> Floats:
        """Return [choice, action] probabilities. Call `confirm` before trusting a result."""

    def confirm(self) -> None:  # noqa: B027
        """Raise an error if the probabilities given so far do not describe the policy."""

    def _draw(self, row: Floats) -> int:
        cumulative = row.cumsum()
        index = cumulative.searchsorted(self._rng.random() * cumulative[-1], "right")
        return int(getattr(self._actions, "start", 0) + index)

    def _draw_each(self, table: Floats, rows: Indices) -> Indices:
        """Draw a column from each of these rows of probabilities."""
        if len(table) > len(rows):
            table, rows = table[rows], np.arange(len(rows))
        cumulative = table.cumsum(axis=1)
        # Scaled so that the last column with any probability ends at exactly 1.
        thresholds = (cumulative / cumulative[:, -1:]).T[:-1]
        draws, chosen = self._rng.random(len(rows)), np.zeros(len(rows), np.intp)
        for threshold in thresholds:
            chosen += draws >= threshold.take(rows)
        return chosen


class Uniform(Policy):
    """Every action is equally likely."""

    def seed(self, rng: np.random.Generator) -> None:
        super().seed(rng)
        self._sampler: spaces.Space[Any] | None = None

    def act(self, observation: Any, step: int) -> Any:
        if self._sampler is None:
            self._sampler = deepcopy(self._actions)
            self._sampler.seed(int(self._rng.integers(2**48)))
        return self._sampler.sample()

    def act_in_batch(self, engine: Engine, step: int) -> NDArray[Any]:
        return self._rng.integers(
            spaces.flatdim(self._actions), size=engine.num_envs, dtype=np.intp
        )

    def probabilities(self, choices: Choices) -> Floats:
        n_actions = choices.view.task.model.n_actions
        return np.full((len(choices.states), n_actions), 1 / n_actions)


class Table(Policy):
    """An array over discrete observations, held as [step, observation, action] probabilities."""

    def __init__(self, array: Any, stage: Stage, horizon: int | None) -> None:
        super().__init__(stage)
        observations, actions = stage.env.observation_space, stage.env.action_space
        if not isinstance(observations, spaces.Discrete) or not isinstance(
            actions, spaces.Discrete
        ):
            raise InvalidValueError(
                "An array policy needs Discrete observations and actions, but they are "
                f"{observations} and {actions}. Give a function of the observation."
            )
        self._first_observation = int(observations.start)
        n, n_actions = int(observations.n), int(actions.n)
        table = _numbers(array)
        self._timed = table.ndim == 3
        if table.shape == (n,):
            table = _one_hot(table - int(actions.start), actions)
        if table.shape[-2:] != (n, n_actions) or table.ndim > 3:
            raise InvalidValueError(
                f"The policy has shape {table.shape}, but this environment needs ({n},) for "
                f"actions, ({n}, {n_actions}) for probabilities, or (steps, {n}, {n_actions})."
                + (_SEES_AUTOMATON if stage.automata.sizes else "")
            )
        if self._timed and (horizon is None or len(table) < horizon):
            need = "that play no part here" if horizon is None else f"but the horizon is {horizon}"
            raise InvalidValueError(f"The policy's shape {table.shape} has steps {need}.")
        self._steps = distributions(table).reshape(-1, n, n_actions)

    def _at(self, step: int) -> Floats:
        """Return the [observation, action] probabilities of a step."""
        rows: Floats = self._steps[step if self._timed else 0]
        return rows

    def act(self, observation: Any, step: int) -> int:
        return self._draw(self._at(step)[int(observation) - self._first_observation])

    def act_in_batch(self, engine: Engine, step: int) -> Indices:
        return self._draw_each(self._at(step), engine.observations())

    def probabilities(self, choices: Choices) -> Floats:
        return self._at(choices.step)[choices.keys()]


def is_distribution(answer: Any) -> bool:
    """Return whether a function's answer, for Discrete actions, is a row of probabilities."""
    return type(answer) is not int and np.ndim(answer) > 0


def action_probabilities(answer: Any, n_actions: int, observation: Any) -> Floats:
    """Read a function's answer as a probability for each action."""
    if not is_distribution(answer):
        return np.eye(1, n_actions, checked_index("policy's action", answer, n_actions)).ravel()
    row = _numbers(answer)
    if row.shape != (n_actions,):
        raise InvalidValueError(
            f"For the observation {observation!r} the policy gave shape {row.shape}. It must give "
            f"one action, or {n_actions} probabilities."
        )
    return distributions(row)


def distributions(table: Floats) -> Floats:
    """Check that the last axis holds probabilities, and take the rounding out of their sums."""
    sums = table.sum(axis=-1)
    wrong = ~(np.abs(sums - 1) <= _SUM_TOLERANCE) | (table < 0).any(axis=-1)
    if wrong.any():
        at = tuple(int(i) for i in np.unravel_index(wrong.argmax(), wrong.shape))
        where = f"Row {list(at)} of the policy" if at else "The policy's answer"
        raise InvalidValueError(
            f"{where} is {table[at].tolist()}, which sums to {sums[at]:.9g}. Probabilities must "
            "be at least 0 and sum to 1."
        )
    scaled: Floats = table / sums[..., None]
    return scaled


def _numbers(array: Any) -> Floats:
    try:
        return np.asarray(array, np.float64)
    except (TypeError, ValueError) as error:
        raise InvalidValueError(f"The policy is not an array of numbers: {error}") from error


def _one_hot(chosen: Floats, space: spaces.Discrete[Any]) -> Floats:
    if (bad := np.flatnonzero(~np.isin(chosen, np.arange(space.n)))).size:
        raise InvalidValueError(
            f"Entry {bad[0]} of the policy is {chosen[bad[0]] + space.start:g}, which is not an "
            f"action of {space}."
        )
    return np.eye(int(space.n))[chosen.astype(np.intp)]
