"""The arguments of `make_env`, checked and looked up, from which stacks are assembled."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym

from masa_like._checks import known_keywords, takes_keyword
from masa_like._gym import Env, layers
from masa_like.constraints.by_agent import ByAgent
from masa_like.constraints.named import ConstraintSet
from masa_like.core.labeller import needs_label_fn
from masa_like.errors import InvalidTypeError
from masa_like.factory.base_env import make_base, with_time_limit
from masa_like.labels import LabelFn, no_labels
from masa_like.models import TabularMDP
from masa_like.plugins.entries import EnvEntry, resolve
from masa_like.wrappers import ConstraintMonitor, LabelledEnv, RewardMonitor
from masa_like.wrappers.base import Effect, effect_of
from masa_like.wrappers.constraint import constrain


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Needs no registry to build, so it can be sent to a worker process."""

    entry: EnvEntry
    constraints: ConstraintSet
    horizon: int | None
    label_fn: LabelFn | None = None
    signals: Mapping[str, Any] = field(default_factory=dict)
    env_kwargs: Mapping[str, Any]
    shield: Any = None
    shield_kwargs: Mapping[str, Any] = field(default_factory=dict)
    wrappers: tuple[Callable[[Env], Env], ...] = ()
    # The keywords of RecordVideo, or None if nothing is recorded.
    video: Mapping[str, Any] | None = None

    def build(self) -> Env:
        base = make_base(self.entry, self._base_kwargs())
        if self.video is not None and base.render_mode is None:
            _select_rgb_array(base)
        env: Env = with_time_limit(base, self.horizon, self.entry, self.env_kwargs)
        signals: dict[str, Any] = {"signals": self.signals} if self.signals else {}
        label_fn = self._label_fn(base)
        for given in (label_fn, *(part.cost_fn for part in self.constraints.parts)):
            if isinstance(given, ByAgent):
                given.refuse()
        constrained = constrain(LabelledEnv(env, label_fn, **signals), self.constraints)
        constrained._made_from = self.entry.name, self.env_kwargs
        env = RewardMonitor(ConstraintMonitor(constrained))
        if self.shield is not None:
            from masa_like.wrappers.shield import shielded

            env = shielded(
                env, self.shield, self.shield_kwargs, self.entry.backup, self.entry.shield_rule
            )
        for wrapper in self.wrappers:
            env = wrapper(env)
            if not isinstance(env, gym.Env):
                raise InvalidTypeError(
                    f"Each of wrappers must return a single gymnasium.Env, but {wrapper!r} "
                    f"returned {env!r}."
                )
        if self.video is not None:
            from masa_like.video import RecordVideo

            known_keywords("video_kwargs", RecordVideo, self.video)
            env = RecordVideo(env, **self.video)
        return env

    def _base_kwargs(self) -> Mapping[str, Any]:
        if self.video is None or self.env_kwargs.get("render_mode") is not None:
            return self.env_kwargs
        factory = resolve("factory", self.entry.factory)
        if takes_keyword(factory, "render_mode"):
            return {**self.env_kwargs, "render_mode": "rgb_array"}
        return self.env_kwargs

    def _label_fn(self, base: Env) -> LabelFn:
        if self.label_fn is not None:
            return self.label_fn
        if self.entry.label_fn is not None:
            return resolve("label_fn", self.entry.label_fn)
        model = getattr(base.unwrapped, "model", None)
        # Under another wrapper, the observation may no longer be the model's state.
        shows_states = all(
            effect_of(w) is Effect.NEUTRAL for w in layers(base) if isinstance(w, gym.Wrapper)
        )
        if isinstance(model, TabularMDP) and model.label_names and shows_states:
            return model._labelling
        if not needs_label_fn(self.constraints, self.signals):
            return no_labels
        raise InvalidTypeError(
            f"{self.entry.name} has no labels of its own. Pass label_fn=, a function from an "
            "observation to a set of strings."
        )


def _select_rgb_array(base: Env) -> None:
    """Set the render mode of an environment whose factory could not be told one."""
    if "rgb_array" in base.metadata.get("render_modes", ()):
        base.unwrapped.render_mode = "rgb_array"
