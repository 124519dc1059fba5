"""Labels for any environment."""

from itertools import takewhile
from typing import Any

import gymnasium as gym

from masa_like._gym import Env, ResetOptions, ResetResult, StepResult, is_wrapped, layers
from masa_like.core.labeller import Labeller
from masa_like.envs.model_of import model_of
from masa_like.errors import InvalidValueError
from masa_like.labels import LabelFn
from masa_like.models import TabularMDP
from masa_like.wrappers.base import RecordedWrapper, require_neutral

_AUTORESET_KEYS = ("final_obs", "final_observation", "terminal_observation")
_AUTORESET_FIX = (
    "so the state that ended an episode, or the one that began the next, would go unjudged. "
    "Turn its autoreset off, and pass wrappers=[gymnasium.wrappers.Autoreset] to make_env."
)


class LabelledEnv(RecordedWrapper):
    """Puts the labels of each state entered in `info["labels"]`.

    Args:
        env: The environment.
        label_fn: Takes the observation and returns an iterable of strings. If it also has
            parameters named `action`, `info` or `env`, it gets the action (None at reset), the
            step's info, and the unwrapped environment.
    """

    def __init__(self, env: Env, label_fn: LabelFn) -> None:
        super().__init__(env, label_fn=label_fn)
        if is_wrapped(env, gym.wrappers.Autoreset):
            raise InvalidValueError(f"The environment has an Autoreset wrapper, {_AUTORESET_FIX}")
        self._labeller = Labeller(label_fn)

    @property
    def label_fn(self) -> LabelFn:
        """The function that gives the labels."""
        return self._labeller.label_fn

    @label_fn.setter
    def label_fn(self, label_fn: LabelFn) -> None:
        self._labeller.use(label_fn)

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> ResetResult:
        obs, info = self.env.reset(seed=seed, options=options)
        return obs, {**info, "labels": self._labeller.labels(obs, None, info, self.env)}

    def step(self, action: Any) -> StepResult:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if (terminated or truncated) and not info.keys().isdisjoint(_AUTORESET_KEYS):
            raise InvalidValueError(f"The environment resets itself (autoreset), {_AUTORESET_FIX}")
        if (table := self._labeller.table) is not None and type(obs) is int:
            labels = table[obs]
        else:
            labels = self._labeller.labels(obs, action, info, self.env)
        # A copy, as some environments hand out one dict on every step.
        info = info.copy()
        info["labels"] = labels
        return obs, reward, terminated, truncated, info

    def _base_model(self) -> TabularMDP:
        """Return the finite model of what this wraps, with that model's own labels."""
        model = model_of(self.unwrapped)
        require_neutral(takewhile(lambda layer: layer is not self.unwrapped, layers(self.env)))
        return model
