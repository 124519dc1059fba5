"""Policies that are a user's function, or a model with `predict`."""

import inspect
import math
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from masa_like._arrays import Floats
from masa_like._checks import keywords, parameters, takes_keyword
from masa_like._gym import Action, Observation, Space
from masa_like.core.doubts import Doubt
from masa_like.core.randomness import Generators
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.policies.base import (
    Policy,
    Spaces,
    action_probabilities,
    as_numpy,
    is_distribution,
)
from masa_like.policies.view import Choices

_LEAST_REPEATS = 2_000
# What Stable-Baselines3 gives every `predict`, and so what one with **kwargs can expect.
_USUAL = ("deterministic", "episode_start", "state")
DIVERGED = "A run that has diverged cannot be judged: no threshold on NaN ever gives a label."
NEEDS_A_TABLE = (
    "Exact analysis needs its probabilities, as a function of the observation alone: return a "
    "probability for each action instead of a draw, pass an array, or use evaluate()."
)


class Predictor(Protocol):
    """A model as Stable-Baselines3 has them."""

    @property
    def predict(self) -> Callable[..., object]: ...


class Function(Policy):
    """A function of the observation, or an object with `predict`.

    Args:
        bound: The keywords of a `functools.partial` of its `predict`.

    Attributes:
        unreset: Whether it has a `reset` that is not called between episodes.
        answers: From exact analysis: each key's observation and probabilities.
        masks: Gives the current action masks, if the model takes them.
    """

    acts_in_batches = False

    def __init__(
        self,
        source: Predictor | Callable[..., object],
        where: Spaces,
        deterministic: bool,
        bound: Mapping[str, object],
    ) -> None:
        super().__init__(where)
        self.source = source
        self._predicts = hasattr(source, "predict")
        self._call: Any = getattr(source, "predict", source)
        if bound:
            self._call = partial(self._call, **bound)
            deterministic = deterministic and bool(bound.get("deterministic", True))
        self._reset, self.unreset = _reset_of(source)
        # A PyTorch module takes anything, and hands it to `forward`.
        declares = self._call if self._predicts else _forward_of(source)
        taken = keywords(declares)
        defaults = {each.name: each.default for each in (parameters(declares) or [])[1:]}
        unset = {
            name
            for name in taken
            if (default := defaults.get(name, 0)) is None or default is inspect.Parameter.empty
        }
        # The keywords that only **kwargs takes, until a call has shown that they are welcome.
        self._untried = [
            name
            for name in _USUAL
            if self._predicts and name not in taken and takes_keyword(declares, name)
        ]
        taken += self._untried
        # A function's own default stands, unless the caller asked for sampling.
        if "deterministic" in (taken if self._predicts or not deterministic else unset):
            self.deterministic = deterministic
        self._takes_rng = "rng" in unset
        self._takes_state = self._predicts and "state" in taken
        self._takes_start = "episode_start" in taken
        takes_masks = self._predicts and "action_masks" in taken and "action_masks" not in bound
        self.masks = where.masks if takes_masks else None
        takes_more = self._predicts or self._takes_rng or self._takes_start
        self._is_plain = not takes_more and self.deterministic is None
        self._is_discrete = isinstance(self._actions, spaces.Discrete)
        self._state: object = None
        self._starting = False
        self.answers: dict[int, tuple[Observation, Floats]] = {}

    @property
    def keeps_a_memory(self) -> bool:
        """Whether the user's object itself, and not a `state` that it returns, has one."""
        is_reset = _reset_of(self.source)[0] is not None
        return is_reset or (self._takes_start and not self._takes_state)

    def begin(self) -> None:
        self._state, self._starting = None, True
        if self._reset is not None:
            self._reset()

    def act(self, observation: Observation, step: int) -> Action:
        answer = self._call(observation) if self._is_plain else self._ask(observation)
        if not self._is_discrete:
            return _as_action(answer, self._actions)
        if type(answer) is int:
            return answer
        if is_distribution(answer := _alone(answer)):
            n_actions = spaces.flatdim(self._actions)
            return self._draw(action_probabilities(answer, n_actions, observation))
        # `predict` gives arrays of no dimension, which some environments cannot look up.
        return np.asarray(answer).item() if isinstance(answer, np.ndarray | list) else answer

    def probabilities(self, choices: Choices) -> Floats:
        """Ask once for each observation."""
        if not self.answers:
            self.seed(np.random.default_rng(0))
            self.begin()
            self._generators = Generators((self.source, self._rng))
            self._before = self._generators.states()
        keys, first, position = np.unique(choices.keys(), return_index=True, return_inverse=True)
        for key, at in zip(keys.tolist(), first.tolist(), strict=True):
            if key not in self.answers:
                memories = choices.memories[choices.memory_indices[at]]
                observation = choices.view.observation(int(choices.states[at]), memories)
                self.answers[key] = observation, self._row(observation)
        rows: Floats = np.array([self.answers[key][1] for key in keys.tolist()])[position]
        return rows

    def confirm(self) -> None:
        """Refuse a function that drew random numbers, or that answers differently now."""
        if not self.answers:
            return
        self._check_generators()
        # Repeats catch the generators that cannot be found, and functions with a memory.
        for _ in range(-(-_LEAST_REPEATS // len(self.answers))):
            for observation, row in reversed(self.answers.values()):
                self.require_answer(observation, row, "is random or has a memory")
        self._check_generators()

    def require_answer(self, observation: Observation, row: Floats, otherwise: str) -> None:
        """Ask again, and raise an error unless the answer is `row`."""
        if not np.array_equal(self._row(observation), row):
            raise InvalidValueError(
                f"The policy gave different answers for the observation {observation!r}, "
                f"so it {otherwise}. {NEEDS_A_TABLE}"
            )

    def _check_generators(self) -> None:
        if self._generators.states() != self._before:
            raise InvalidValueError(f"The policy draws random numbers. {NEEDS_A_TABLE}")

    def _row(self, observation: Observation) -> Floats:
        answer = _alone(self._ask(observation))
        if self._state is not None:
            raise InvalidValueError(
                f"The policy is recurrent: predict returns a state. {NEEDS_A_TABLE}"
            )
        return action_probabilities(answer, spaces.flatdim(self._actions), observation)

    def _ask(self, observation: Observation, copies: int = 1) -> Action:
        """Return an action, or a probability for each discrete action."""
        extra: dict[str, object] = {}
        if self.deterministic is not None:
            extra["deterministic"] = self.deterministic
        if self._takes_rng:
            extra["rng"] = self._rng
        if self.masks is not None:
            extra["action_masks"] = self.masks()
        if self._state is not None and self._takes_state:
            extra["state"] = self._state
        if self._takes_start:
            starts = np.full(copies, self._starting) if self._predicts else self._starting
            extra["episode_start"] = starts
        self._starting = False
        answer = (self._trial if self._untried else self._call)(observation, **extra)
        if self._predicts and isinstance(answer, tuple) and len(answer) == 2:
            answer, self._state = answer
        return answer

    def _trial(self, observation: Observation, **extra: object) -> object:
        """A `predict` may hand its **kwargs on to something that does not take ours."""
        if not (untried := [name for name in self._untried if name in extra]):
            return self._call(observation, **extra)
        self._untried = [name for name in self._untried if name not in extra]
        try:
            return self._call(observation, **extra)
        except TypeError as error:
            answer = self._call(observation, **{k: v for k, v in extra.items() if k not in untried})
            self.doubts += (
                Doubt(
                    "policy_keywords",
                    f"The policy's predict failed on the keywords {', '.join(untried)}, so it ran "
                    f"without them.",
                    f"Name those that it takes as parameters. ({error})",
                ),
            )
        self._takes_state &= "state" not in untried
        self._takes_start &= "episode_start" not in untried
        if "deterministic" in untried:
            self.deterministic = None
        return answer


def _forward_of(function: Any) -> Any:
    torch = sys.modules.get("torch")
    is_module = torch is not None and type(function).__call__ is torch.nn.Module.__call__
    return function.forward if is_module else function


def _alone(answer: object) -> object:
    """Return an answer without tensors, and refuse the pair that a `predict` returns."""
    if type(answer) is tuple and len(answer) == 2 and answer[1] is None:
        raise InvalidTypeError(
            "The policy returned (action, state), as predict does, but a function must return the "
            "action alone. Pass the model itself, which also keeps its state and its normaliser."
        )
    return as_numpy(answer)


def _reset_of(source: object) -> tuple[Callable[[], object] | None, bool]:
    """Return the policy's `reset` if that can be called, and whether it has one that cannot."""
    if callable(reset := getattr(source, "reset", None)):
        needs_more = any(
            each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
            for each in parameters(reset) or ()
        )
        return None if needs_more else reset, needs_more
    while isinstance(source, partial):
        source = source.func
    # The object behind a method may be a learner, whose reset() forgets what it has learnt.
    owner = source.__self__ if inspect.ismethod(source) else source
    return None, callable(getattr(owner, "reset", None)) and not isinstance(owner, gym.Env)


def _as_action(answer: object, space: Space) -> Action:
    """Return an action without tensors or a batch dimension, and refuse one that is not finite."""
    if isinstance(space, spaces.Dict) and isinstance(answer, Mapping):
        return {
            key: _as_action(part, space[key]) if key in space.spaces else part
            for key, part in answer.items()
        }
    if isinstance(space, spaces.Tuple) and isinstance(answer, tuple | list):
        return tuple(map(_as_action, answer, space)) if len(answer) == len(space) else answer
    answer = _alone(answer)
    shape = space.shape
    if shape and isinstance(answer, np.ndarray | np.generic) and answer.shape != shape:
        fits = answer.shape == (1, *shape) or (answer.shape, shape) == ((), (1,))
        answer = answer.reshape(shape) if fits else answer
    if isinstance(space, spaces.Box):
        require_finite(answer)
    return answer


def require_finite(action: Action) -> None:
    # For the few numbers of a usual action, Python is several times as quick as NumPy.
    is_small = type(action) is np.ndarray and action.size < 64
    if is_small and math.isfinite(sum(action.ravel().tolist())):
        return
    if not np.isfinite(action).all():
        shown = action if np.ndim(action) < 2 else "NaN or infinity"
        raise InvalidValueError(f"The policy gave the action {shown}. {DIVERGED}")
