"""Labels for any environment."""

from typing import Any

import gymnasium as gym

from masa_like._checks import function, parameters
from masa_like.constraints.spelling import check_produced
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.labels import LabelFn, Labels, as_labels
from masa_like.models.labelling import Labelling
from masa_like.wrappers.base import Env, RecordedWrapper, ResetResult, StepResult, is_wrapped

_CONTEXT = ("action", "info", "env")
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
        self.label_fn = function("label_fn", label_fn)
        # The `known_labels` that nothing could check in advance, and others that passed since.
        self._promised: Labels = frozenset()
        self._passed: Labels = frozenset()

    @property
    def label_fn(self) -> LabelFn:
        """The function that gives the labels."""
        return self._label_fn

    @label_fn.setter
    def label_fn(self, label_fn: LabelFn) -> None:
        self._context = _context_parameters(label_fn)
        self._label_fn = label_fn
        # A model's labels were checked when it was built.
        self._table = label_fn.table if type(label_fn) is Labelling else None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> ResetResult:
        obs, info = self.env.reset(seed=seed, options=options)
        return obs, {**info, "labels": self._labels(obs, None, info)}

    def step(self, action: Any) -> StepResult:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if (terminated or truncated) and not info.keys().isdisjoint(_AUTORESET_KEYS):
            raise InvalidValueError(f"The environment resets itself (autoreset), {_AUTORESET_FIX}")
        if self._table is not None and type(obs) is int:
            labels = self._table[obs]
        else:
            labels = self._labels(obs, action, info)
        # A copy, as some environments hand out one dict on every step.
        info = info.copy()
        info["labels"] = labels
        return obs, reward, terminated, truncated, info

    def _labels(self, obs: Any, action: Any, info: dict[str, Any]) -> Labels:
        if self._context:
            context = {"action": action, "info": info, "env": self.env.unwrapped}
            labels = as_labels(self._label_fn(obs, **{key: context[key] for key in self._context}))
        else:
            labels = as_labels(self._label_fn(obs))
        if self._promised and not labels <= self._passed:
            check_produced(labels, self._promised)
            self._passed |= labels
        return labels


def _context_parameters(label_fn: LabelFn) -> tuple[str, ...]:
    """Return which of `action`, `info` and `env` the function asks for."""
    declared = parameters(label_fn)
    if declared is None:
        return ()
    usage = "It takes the observation first, then any of action, info and env by those names."
    if not declared or declared[0].name in _CONTEXT:
        raise InvalidTypeError(f"label_fn has no parameter for the observation. {usage}")
    for parameter in declared[1:]:
        variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if parameter.default is parameter.empty and not variadic and parameter.name not in _CONTEXT:
            raise InvalidTypeError(f"label_fn has the parameter {parameter.name!r}. {usage}")
    return tuple(parameter.name for parameter in declared[1:] if parameter.name in _CONTEXT)
