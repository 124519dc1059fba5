"""The one interface of a policy, and its simplest forms."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple, Protocol

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from masa_like._arrays import Array, Flags, Floats, Indices
from masa_like._checks import checked_index
from masa_like._gym import Action, Env, Observation, Space
from masa_like.batch.engine import Engine
from masa_like.constraints.named import FiniteTask
from masa_like.core.doubts import Doubt
from masa_like.core.judge import Judge
from masa_like.core.observation import AutomatonObservation
from masa_like.core.randomness import SEEDS
from masa_like.errors import InvalidValueError, LimitError
from masa_like.policies.view import Choices

_SUM_TOLERANCE = 1e-6
_MOST_ENTRIES = 100_000_000
_SEES_AUTOMATON = " Its observations hold an automaton's state, as obs_type asks."


class Stage(Protocol):
    """What a policy needs to know of the stack that it acts in. A `Stack` is one."""

    env: Env
    judge: Judge
    automata: AutomatonObservation

    @property
    def finite(self) -> FiniteTask: ...


class Spaces(NamedTuple):
    """All that most policies need to know of where they act.

    Attributes:
        masks: Gives the current action masks, if there are any.
        shows_automata: Whether the observations hold an automaton's state.
    """

    observations: Space
    actions: Space
    masks: Callable[[], Flags] | None = None
    shows_automata: bool = False

    @classmethod
    def of(cls, stage: Stage) -> "Spaces":
        env = stage.env
        masked = env.has_wrapper_attr("action_masks")
        masks = env.get_wrapper_attr("action_masks") if masked else None
        return cls(env.observation_space, env.action_space, masks, bool(stage.automata.sizes))


class Policy(ABC):
    """Acts in episodes, and where it can gives its probabilities for exact analysis.

    Attributes:
        source: The user's object, if it may hold random generators of its own.
        acts_in_batches: Whether it has `act_in_batch`.
        deterministic: What the user's model is given by that name, if it takes it.
        doubts: Why this may not be the policy that will really run.
    """

    source: object = None
    acts_in_batches = True
    deterministic: bool | None = None
    doubts: tuple[Doubt, ...] = ()

    def __init__(self, where: Spaces) -> None:
        self._actions = where.actions

    def seed(self, rng: np.random.Generator) -> None:
        """Take all later draws from `rng`."""
        self._rng = rng

    def begin(self) -> None:  # noqa: B027
        """Start an episode, or a batch of them."""

    @abstractmethod
    def act(self, observation: Observation, step: int) -> Action:
        """Return the action for an observation, after `step` steps of the episode."""

    def act_in_batch(self, engine: Engine, step: int) -> Array:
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
        chosen += int(getattr(self._actions, "start", 0))
        for threshold in thresholds:
            chosen += draws >= threshold.take(rows)
        return chosen


class Uniform(Policy):
    """Every action is equally likely."""

    def __init__(self, where: Spaces) -> None:
        super().__init__(where)
        self._sampler, self._is_seeded = deepcopy(where.actions), False
        actions = where.actions
        self.acts_in_batches = isinstance(actions, spaces.Discrete) or (
            isinstance(actions, spaces.Box)
            and actions.is_bounded()
            and actions.low.dtype.kind == "f"
        )

    def seed(self, rng: np.random.Generator) -> None:
        super().seed(rng)
        self._is_seeded = False

    def act(self, observation: Observation, step: int) -> Action:
        if not self._is_seeded:
            self._sampler.seed(int(self._rng.integers(SEEDS)))
            self._is_seeded = True
        return self._sampler.sample()

    def act_in_batch(self, engine: Engine, step: int) -> Array:
        actions = self._actions
        if isinstance(actions, spaces.Box):
            shape = engine.num_envs, *actions.shape
            return self._rng.uniform(actions.low, actions.high, shape).astype(actions.dtype)
        first = int(getattr(actions, "start", 0))
        return self._rng.integers(first, first + spaces.flatdim(actions), engine.num_envs, np.intp)

    def probabilities(self, choices: Choices) -> Floats:
        n_actions = choices.view.task.model.n_actions
        return np.full((len(choices.states), n_actions), 1 / n_actions)


class ArrayPolicy(Policy):
    """An array over discrete observations, held as [step, observation, action] probabilities."""

    def __init__(self, array: ArrayLike, where: Spaces, horizon: int | None) -> None:
        super().__init__(where)
        observations, actions = where.observations, where.actions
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
                + (_SEES_AUTOMATON if where.shows_automata else "")
            )
        if self._timed and (horizon is None or len(table) < horizon):
            need = "that play no part here" if horizon is None else f"but the horizon is {horizon}"
            raise InvalidValueError(f"The policy's shape {table.shape} has steps {need}.")
        self._steps = distributions(table).reshape(-1, n, n_actions)

    def _at(self, step: int) -> Floats:
        """Return the [observation, action] probabilities of a step."""
        rows: Floats = self._steps[step if self._timed else 0]
        return rows

    def act(self, observation: Observation, step: int) -> int:
        return self._draw(self._at(step)[int(observation) - self._first_observation])

    def act_in_batch(self, engine: Engine, step: int) -> Indices:
        return self._draw_each(self._at(step), engine.observations() - self._first_observation)

    def probabilities(self, choices: Choices) -> Floats:
        return self._at(choices.step)[choices.keys()]


def is_distribution(answer: Action) -> bool:
    """Return whether a function's answer, for Discrete actions, is a row of probabilities."""
    if type(answer) is int or np.ndim(answer) == 0:
        return False
    return np.size(answer) != 1 or np.asarray(answer).dtype.kind not in "iub"


def as_numpy(answer: object) -> object:
    """Return a PyTorch tensor as an array, and anything else as it is."""
    return answer.detach().cpu().numpy() if hasattr(answer, "detach") else answer


def action_probabilities(answer: object, n_actions: int, observation: Observation) -> Floats:
    """Read a function's answer as a probability for each action."""
    if not is_distribution(answer):
        action = answer[0] if isinstance(answer, list | tuple) else answer
        return np.eye(1, n_actions, checked_index("policy's action", action, n_actions)).ravel()
    row = _numbers(answer)
    if row.shape not in ((n_actions,), (1, n_actions)):
        raise InvalidValueError(
            f"For the observation {observation!r} the policy gave shape {row.shape}. It must give "
            f"one action, or {n_actions} probabilities."
        )
    return distributions(row.ravel())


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


def _numbers(array: object) -> Floats:
    try:
        return np.asarray(array, np.float64)
    except (TypeError, ValueError) as error:
        raise InvalidValueError(f"The policy is not an array of numbers: {error}") from error


def _one_hot(chosen: Floats, space: spaces.Discrete[np.int64]) -> Floats:
    if (bad := np.flatnonzero(~np.isin(chosen, np.arange(space.n)))).size:
        raise InvalidValueError(
            f"Entry {bad[0]} of the policy is {chosen[bad[0]] + space.start:g}, which is not an "
            f"action of {space}."
        )
    if len(chosen) * int(space.n) > _MOST_ENTRIES:
        raise LimitError(
            f"An array policy over {len(chosen):,} observations and {space.n:,} actions is past "
            f"the limit of {_MOST_ENTRIES:,} pairs. Give a function of the observation."
        )
    table = np.zeros((len(chosen), int(space.n)))
    table[np.arange(len(chosen)), chosen.astype(np.intp)] = 1.0
    return table
