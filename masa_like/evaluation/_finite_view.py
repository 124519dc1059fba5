"""What a policy sees of a finite task, through the wrappers around its constraint."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from masa_like import wrappers
from masa_like._arrays import Indices
from masa_like.constraints.named import JointConstraint, Memories
from masa_like.errors import USE_EVALUATE, NoModelError
from masa_like.shields import Shield
from masa_like.video import RecordVideo
from masa_like.wrappers._model import require_neutral
from masa_like.wrappers._task import constraint_layer, horizon_of, outer_layers, task_of
from masa_like.wrappers.base import Env, get_wrapped

# These report, record or change only what a learner is paid. Reports hold the plain figures.
_BYSTANDERS = (
    wrappers.ConstraintMonitor,
    wrappers.LagrangianWrapper,
    wrappers.RewardMonitor,
    wrappers.RewardShapingWrapper,
    gym.wrappers.Autoreset,
    RecordVideo,
)
# Any other observation wrapper may keep state, or read the environment's.
_PURE_OBSERVERS = {
    wrappers.FlattenDictObsWrapper: "_get_obs",
    wrappers.OneHotObsWrapper: "_get_obs",
    gym.wrappers.FlattenObservation: "observation",
}


class FiniteView:
    """A stack's finite task, and the observation at each state and memory of it.

    A *key* numbers what the policy can tell apart: a state, with the automata that are shown.

    Raises:
        NoModelError: If the stack has no finite model, or a wrapper may make it untrue.
    """

    def __init__(self, env: Env) -> None:
        self.task = task_of(env)
        self.observation_space = env.observation_space
        self.shield: Shield | None = None
        self._automata = constraint_layer(env)._view
        self._observers: list[Callable[[Any], Any]] = []
        returns_counted = False
        for layer in reversed(outer_layers(env)):
            cls = type(layer)
            returns_counted |= cls is wrappers.RewardMonitor
            if cls in _PURE_OBSERVERS:
                self._observers.append(getattr(layer, _PURE_OBSERVERS[cls]))
            elif isinstance(layer, Shield) and cls is Shield and self.shield is None:
                self.shield = layer
            elif cls not in _BYSTANDERS and not (returns_counted and _only_pays(layer)):
                require_neutral(layer)
        if horizon_of(get_wrapped(env, wrappers.ConstraintMonitor) or env) != self.task.horizon:
            raise NoModelError(
                "A TimeLimit outside ConstraintMonitor ends episodes before they get a verdict. "
                "Pass the limit as horizon= instead."
            )

    def require_unshielded(self) -> None:
        if self.shield is not None:
            raise NoModelError(
                "A shield's allowance is a real number, so a shielded environment has no finite "
                f"model. Its risk is at most the shield's bound for any policy. {USE_EVALUATE}"
            )

    def keys(
        self, states: Indices, memories: Sequence[Memories], memory_indices: Indices
    ) -> Indices:
        """Return the keys of states that are not terminal, each with its index into `memories`."""
        if not self._automata.sizes:
            return states
        shown = np.array([self._automata.number(self._own(each)) for each in memories])
        keys: Indices = shown[memory_indices] * self.task.model._n_observations + states
        return keys

    def _own(self, memories: Memories) -> Any:
        """Turn a tuple of each part's memory into the memory of the stack's own monitor."""
        return memories if isinstance(self.task.constraint, JointConstraint) else memories[0]

    def observation(self, state: int, memories: Memories) -> Any:
        observation = self._automata.join(state, self._own(memories))
        for observe in self._observers:
            observation = observe(observation)
        return observation


def _only_pays(layer: Env) -> bool:
    cls = type(layer)
    return (cls.step, cls.reset) == (gym.RewardWrapper.step, gym.Wrapper.reset)
