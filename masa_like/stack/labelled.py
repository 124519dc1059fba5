"""Labels for any environment."""

import warnings
from itertools import takewhile

import gymnasium as gym
import numpy as np

from masa_like._checks import function
from masa_like._gym import (
    Action,
    Env,
    Observation,
    ResetOptions,
    ResetResult,
    StepResult,
    is_wrapped,
    layers,
)
from masa_like.constraints.named import ConstraintSet
from masa_like.core.label_names import check_label_names, needs_label_fn
from masa_like.core.labeller import Labeller, Signals
from masa_like.core.snapshots import kept, snapshot
from masa_like.envs.model_of import model_of
from masa_like.errors import InvalidTypeError, InvalidValueError, MasaLikeWarning
from masa_like.labels import LabelFn, no_labels
from masa_like.models import TabularMDP
from masa_like.stack.base import RecordedWrapper, normalisers_in, require_neutral

AUTORESET_KEYS = ("final_obs", "final_observation", "terminal_observation")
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
            step's info, and the unwrapped environment. It may be left out where the constraint
            reads only signals.
        signals: Names for the numbers that formulas compare. Each maps to an expression, such
            as "obs[2]", or to a function with the parameters of a `label_fn`.
    """

    def __init__(
        self, env: Env, label_fn: LabelFn = no_labels, signals: Signals | None = None
    ) -> None:
        super().__init__(env, label_fn=label_fn, **({"signals": signals} if signals else {}))
        if is_wrapped(env, gym.wrappers.Autoreset):
            raise InvalidValueError(f"The environment has an Autoreset wrapper, {_AUTORESET_FIX}")
        self._labeller = Labeller(function("label_fn", label_fn), signals)
        self._own_label_fn = self._labeller.label_fn
        self._may_read_action = "action" in self._labeller.context or bool(signals)

    def reset(self, *, seed: int | None = None, options: ResetOptions = None) -> ResetResult:
        obs, info = self.env.reset(seed=seed, options=options)
        return _own(obs), {**kept(info), "labels": self._labeller.labels(obs, None, info, self.env)}

    def step(self, action: Action) -> StepResult:
        labeller, given = self._labeller, action
        # An environment may convert the action to its own units in place.
        if self._may_read_action:
            given = snapshot(action)
        obs, reward, terminated, truncated, info = self.env.step(action)
        if (terminated or truncated) and not info.keys().isdisjoint(AUTORESET_KEYS):
            raise InvalidValueError(f"The environment resets itself (autoreset), {_AUTORESET_FIX}")
        if type(obs) is not int:
            labels, obs = labeller.labels(obs, given, info, self.env), _own(obs)
        elif (table := labeller.table) is not None:
            labels = table[obs]
        else:
            labels = labeller.labels(obs, given, info, self.env)
        # A copy, as some environments hand out one dict, or their own arrays, on every step.
        info = kept(info) if info else {}
        info["labels"] = labels
        return obs, reward, terminated, truncated, info

    def _serve(self, constraints: ConstraintSet) -> Labeller:
        """Give the labels that these constraints read, and refuse those that cannot come."""
        labeller = self._labeller
        check_label_names(labeller, constraints, self._base_model)
        self._may_read_action |= labeller.reads_action
        if labeller.label_fn is no_labels and needs_label_fn(constraints, labeller.signals):
            raise InvalidTypeError("The constraint reads labels. Give LabelledEnv a label_fn.")
        for name in normalisers_in(self.env)[:1] if self._reads_obs else ():
            warnings.warn(
                f"{name} is inside the labels, so label_fn and the signals see standardised "
                "observations, and not the real ones. Pass it to make_env in wrappers=.",
                MasaLikeWarning,
                stacklevel=3,
            )
        return labeller

    @property
    def _reads_obs(self) -> bool:
        inputs = getattr(self._labeller.conditions, "inputs", ())
        return self._labeller.label_fn is not no_labels or bool({*inputs} - {"action", "info"})

    def _base_model(self) -> TabularMDP:
        """Return the finite model of what this wraps, with that model's own labels."""
        model = model_of(self.unwrapped)
        require_neutral(takewhile(lambda layer: layer is not self.unwrapped, layers(self.env)))
        return model


def _own(obs: Observation) -> Observation:
    """Copy an observation that may be a view of the simulator's memory."""
    if type(obs) is np.ndarray:
        return obs if obs.base is None else obs.copy("K")
    return snapshot(obs) if isinstance(obs, dict) else obs
