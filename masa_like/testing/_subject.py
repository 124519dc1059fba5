"""The environment under test, and seeded runs of it."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from typing import Any, ClassVar

from gymnasium.utils.env_checker import data_equivalence

from masa_like._checks import takes_keyword
from masa_like._gym import Env, Space
from masa_like.constraints.named import ConstraintSet
from masa_like.core.episode import Act, Playable, play
from masa_like.core.records import Step
from masa_like.errors import NoModelError
from masa_like.factory.assembly import Parts, assemble
from masa_like.factory.base_env import Instance, make_base, own_label_fn
from masa_like.labels import CostFn, LabelFn, Labels
from masa_like.plugins.entries import EnvEntry, resolve
from masa_like.stack.time_limit import horizon_of
from masa_like.testing._results import Flaw
from masa_like.wrappers import LabelledEnv

_LONGEST_EPISODE = 200
SHORT_RUN = 100


@dataclass(frozen=True)
class Subject:
    entry: EnvEntry
    given_kwargs: Mapping[str, object]
    steps: int
    seed: int
    cleanup: ExitStack
    several: ClassVar[bool] = False

    @property
    def env_kwargs(self) -> Mapping[str, Any]:
        factory = resolve("factory", self.entry.factory)
        return self.given_kwargs or getattr(factory, "example_kwargs", {})

    @property
    def is_instance(self) -> bool:
        return isinstance(self.entry.factory, Instance)

    @property
    def horizon(self) -> int:
        return min(self.entry.horizon or _LONGEST_EPISODE, _LONGEST_EPISODE)

    def make(self, **env_kwargs: object) -> Env:
        """Return a new environment, without the stack. A caller's instance is all there is."""
        return self._closed_later(
            make_base(self.entry, {**self.env_kwargs, **env_kwargs}, self.several)
        )

    def rendering(self, mode: str) -> Env:
        """Return a new environment in this render mode, whether or not its factory takes one."""
        if takes_keyword(resolve("factory", self.entry.factory), "render_mode"):
            return self.make(render_mode=mode)
        env = self.make()
        env.unwrapped.render_mode = mode
        return env

    def label_fn(self, env: Env) -> LabelFn | None:
        return own_label_fn(self.entry, env)

    def cost_fn(self) -> CostFn | None:
        return None if self.entry.cost_fn is None else resolve("cost_fn", self.entry.cost_fn)

    def observation_space(self, env: Env, event: Step) -> Space:
        return env.observation_space

    def labelled(self, env: Env, label_fn: LabelFn) -> Any:
        """Return an environment that has the `label_fn`, and puts its labels in `info`."""
        return LabelledEnv(env, label_fn)

    def label_sets(self, env: Env) -> tuple[set[Labels], bool]:
        """Return the sets of labels that occur, and whether a finite model shows them to be all."""
        seen = {event.labels for event in self.run(env)}
        if isinstance(env, LabelledEnv):
            with suppress(NoModelError):
                return seen.union(env._labeller.label(env._base_model())._labelling.letters), True
        return seen, False

    def stack(self, constraints: ConstraintSet) -> Env:
        own_limit = None if self.entry.horizon else self._own_limit()
        horizon = min(self.horizon, own_limit or self.horizon)
        parts = Parts(self.entry, constraints, horizon, None, self.entry.signals, self.env_kwargs)
        return self._closed_later(assemble(parts, self.several))

    def verdicts(self, stack: Env) -> list[float]:
        return [
            event.info["constraint"]["episode"]["satisfied"]
            for event in self.run(stack, max(self.steps, self.horizon))
            if event.terminated or event.truncated
        ]

    def _own_limit(self) -> int | None:
        return horizon_of(self.make())

    def _closed_later(self, env: Env) -> Env:
        if not self.is_instance:
            self.cleanup.callback(env.close)
        return env

    def run(self, env: Env, steps: int | None = None) -> Iterator[Step]:
        """Take the same random actions on every call. Only the first reset has a seed."""
        actions = deepcopy(env.action_space)
        actions.seed(self.seed + 1)  # With one seed, actions and outcomes would be correlated.
        return self._episodes(env, lambda *_: actions.sample(), steps)

    def _episodes(self, env: Playable, act: Act, steps: int | None) -> Iterator[Step]:
        seed: int | None = self.seed
        left = steps or self.steps
        while left:
            for step in islice(play(env, act, seed), min(left, self.horizon) + 1):
                left -= step.action is not None
                yield step
            seed = None

    def trace(self, env: Env, steps: int | None = None) -> list[tuple[object, ...]]:
        return [summary(event) for event in self.run(env, steps)]


def summary(event: Step) -> tuple[object, ...]:
    """Return what must repeat. The rest of `info` may hold clocks, which need not."""
    safety = event.labels, event.cost
    return (deepcopy(event.obs), event.reward, event.terminated, event.truncated, *safety)


def require_same(
    first: list[tuple[object, ...]], second: list[tuple[object, ...]], what: str
) -> None:
    parts = ("observation", "reward", "termination", "truncation", "labels", "cost")
    for number, events in enumerate(zip(first, second, strict=False)):
        for part, one, other in zip(parts, *events, strict=True):
            if not data_equivalence(one, other, exact=True):
                raise Flaw(f"{what}: call {number + 1} gave the {part} {one!r}, then {other!r}.")
