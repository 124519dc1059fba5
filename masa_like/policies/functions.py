"""Policies that are a user's function, or a model with `predict`."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from gymnasium import spaces

from masa_like._arrays import Floats
from masa_like._checks import keywords
from masa_like.core.randomness import Generators
from masa_like.errors import InvalidValueError
from masa_like.policies.base import Policy, Stage, action_probabilities, is_distribution
from masa_like.policies.view import Choices

_LEAST_REPEATS = 2_000
DIVERGED = "A run that has diverged cannot be judged: no threshold on NaN ever gives a label."


_FIX = (
    "Exact analysis needs its probabilities: return a probability for each action instead of a "
    "draw, pass an array, or use evaluate()."
)


class Predictor(Protocol):
    """A model as Stable-Baselines3 has them."""

    predict: Callable[..., Any]


class Function(Policy):
    """A function of the observation, or an object with `predict`."""

    acts_in_batches = False

    def __init__(self, source: Predictor | Callable[..., Any], stage: Stage) -> None:
        super().__init__(stage)
        self.source, env = source, stage.env
        self._predicts = hasattr(source, "predict")
        self._call: Any = getattr(source, "predict", source)
        taken = keywords(self._call) if self._predicts else []
        self._fixed = {"deterministic": True} if "deterministic" in taken else {}
        self._takes_state = "state" in taken
        masked = "action_masks" in taken and env.has_wrapper_attr("action_masks")
        self._masks = env.get_wrapper_attr("action_masks") if masked else None
        self._state: Any = None
        # For exact analysis: each key's observation and probabilities.
        self._answers: dict[int, tuple[Any, Floats]] = {}

    def begin(self) -> None:
        self._state = None

    def act(self, observation: Any, step: int) -> Any:
        answer, space = self._ask(observation), self._actions
        if isinstance(space, spaces.Box) and not np.isfinite(answer).all():
            raise InvalidValueError(f"The policy gave the action {answer}. {DIVERGED}")
        if not isinstance(space, spaces.Discrete):
            return answer
        if is_distribution(answer):
            return self._draw(action_probabilities(answer, int(space.n), observation))
        # `predict` gives arrays of no dimension, which some environments cannot look up.
        return answer.item() if isinstance(answer, np.ndarray) else answer

    def probabilities(self, choices: Choices) -> Floats:
        """Ask once for each observation."""
        if not self._answers:
            self._generators = Generators(self.source)
            self._before = self._generators.fingerprint()
        keys, first, position = np.unique(choices.keys(), return_index=True, return_inverse=True)
        for key, at in zip(keys.tolist(), first.tolist(), strict=True):
            if key not in self._answers:
                memories = choices.memories[choices.memory_indices[at]]
                observation = choices.view.observation(int(choices.states[at]), memories)
                self._answers[key] = observation, self._row(observation)
        rows: Floats = np.array([self._answers[key][1] for key in keys.tolist()])[position]
        return rows

    def confirm(self) -> None:
        """Refuse a function that drew random numbers, or that answers differently now."""
        if not self._answers:
            return
        self._check_generators()
        # Repeats catch the generators that cannot be found, and functions with a memory.
        for _ in range(-(-_LEAST_REPEATS // len(self._answers))):
            for observation, row in reversed(self._answers.values()):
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
        answer = self._ask(observation)
        if self._state is not None:
            raise InvalidValueError(f"The policy is recurrent: predict returns a state. {_FIX}")
        return action_probabilities(answer, spaces.flatdim(self._actions), observation)

    def _ask(self, observation: Any) -> Any:
        """Return an action, or a probability for each discrete action."""
        if not self._predicts:
            return self._call(observation)
        extra: dict[str, Any] = dict(self._fixed)
        if self._masks is not None:
            extra["action_masks"] = self._masks()
        if self._state is not None and self._takes_state:
            extra["state"] = self._state
        answer = self._call(observation, **extra)
        if isinstance(answer, tuple) and len(answer) == 2:
            answer, self._state = answer
        return answer
