"""Asking `label_fn` which labels it can give, as a safe policy never shows the hazards."""

import pickle
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from itertools import cycle, islice
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from masa_like._gym import Action, Env, Observation, Space, StepResult, layers
from masa_like.constraints import CostBound
from masa_like.constraints.monitor import reads_any_label
from masa_like.core.doubts import REFUSALS
from masa_like.core.episode import Playable, play
from masa_like.core.labeller import CONTEXT, Labeller
from masa_like.core.randomness import SEEDS, Generators
from masa_like.core.records import Step
from masa_like.core.spec import SafetySpec
from masa_like.evaluation._runner import _GLOBAL_GENERATORS
from masa_like.labels import LabelFn, Labels, no_labels
from masa_like.multiagent.turns import AllAgents
from masa_like.reports.cautions import dearer_labels, label_doubts
from masa_like.reports.sample import Sample

_LEAST_TRIES, _OBSERVATIONS, _STEPS = 256, 4096, 4096
_UNCOPYABLE = (*REFUSALS, RuntimeError, OSError, pickle.PicklingError)


def learn_labels(spec: SafetySpec, sample: Sample, letters: Iterable[Labels]) -> None:
    """Add the labels of `letters` to those that the labeller knows, until no doubt is left."""
    labeller = spec.labeller
    plain = [x for x in spec.constraints.parts if reads_any_label(x.monitor) and x.cost_fn]
    unbounded = [
        part
        for part in plain
        if isinstance(part.bound, CostBound) and part.monitor.max_step_cost is None
    ]

    def is_settled() -> bool:
        known = sample.labels | labeller.known
        doubts = label_doubts(spec, sample.labels, sample.failed(spec.constraints))
        return not (any(doubts) or any(dearer_labels(part, known) for part in unbounded))

    # The greatest cost of a step depends on every label, so a few tries are always made for it.
    settled, least = is_settled(), _LEAST_TRIES if unbounded else 0
    if settled and not least:
        return
    seeded = Generators(labeller.label_fn).seeded(np.random.SeedSequence(0))
    with _GLOBAL_GENERATORS, seeded, np.errstate(all="ignore"):
        for tried, labels in enumerate(letters):
            if not labels <= labeller.known and len(labeller.known) < _LEAST_TRIES:
                labeller.known |= labels
                settled = is_settled()
            if settled and tried >= least:
                return


def letters_in(env: Env, label_fn: LabelFn) -> Iterator[Labels]:
    """Yield the labels of sampled observations, and then of random episodes in a copy of `env`."""
    if not _may_give_more(label_fn):
        return
    asker, rng = Asker(label_fn), np.random.default_rng(0)
    observe = sampler(env.observation_space, rng)
    if not asker.reads_more:
        yield from (asker.labels(Step(observe())) for _ in range(_OBSERVATIONS))
    if (copy := copy_of(env)) is not None:
        for step in random_steps(copy, sampler(env.action_space, rng, wild=False), rng):
            yield asker.labels(step, copy)
            if asker.reads_more:
                yield asker.labels(step._replace(obs=observe(), info=varied(step.info, rng)), copy)


def letters_in_game(game: Any, label_fns: Mapping[Hashable, LabelFn]) -> Iterator[Labels]:
    """Do as `letters_in` does for a `ParallelEnv`, whose agents have these functions."""
    rng = np.random.default_rng(0)
    askers = {
        agent: (Asker(each), sampler(game.observation_space(agent), rng))
        for agent, each in label_fns.items()
        if _may_give_more(each)
    }
    for agent, (asker, observe) in islice(cycle(askers.items()), _OBSERVATIONS):
        if not asker.reads_more:
            yield asker.labels(Step(observe()), None, agent)
    if askers and (copy := copy_of(game)) is not None:
        draw = sampler(spaces.Tuple(map(game.action_space, game.possible_agents)), rng, wild=False)
        for step in random_steps(played := _Present(copy), draw, rng):
            for agent in filter(step.obs.__contains__, askers):
                action, info = step.action and played.last.get(agent), step.info.get(agent, {})
                yield askers[agent][0].labels(Step(step.obs[agent], action, info=info), copy, agent)


class _Present(AllAgents):
    """Takes an action for every agent, and passes on those of the agents that are present."""

    def step(self, action: Action) -> StepResult:
        each = dict(zip(self.game.possible_agents, action, strict=True))
        self.last = {agent: each[agent] for agent in self.game.agents}
        return super().step(self.last)


def _may_give_more(label_fn: LabelFn) -> bool:
    return label_fn is not no_labels and not hasattr(label_fn, "names")


def letters_near(steps: list[Step], label_fn: LabelFn) -> Iterator[Labels]:
    """Yield the labels of variations on recorded steps, where there is no environment to ask."""
    asker, rng = Asker(label_fn), np.random.default_rng(0)
    for at in rng.integers(len(steps), size=_OBSERVATIONS):
        obs, action, info = varied((steps[at].obs, steps[at].action, steps[at].info), rng)
        yield asker.labels(Step(obs, action, info=info))


class Asker:
    """Calls a `label_fn` on states that may be made up, and which it is free to refuse."""

    def __init__(self, label_fn: LabelFn) -> None:
        self._labeller = Labeller(label_fn, offered=(*CONTEXT, "agent"))
        self.reads_more = bool(set(self._labeller.context) - {"agent"})

    def labels(self, step: Step, env: Env | None = None, agent: Hashable = None) -> Labels:
        with suppress(*REFUSALS):
            return self._labeller.labels(step.obs, step.action, step.info, env, agent)
        return frozenset()


def copy_of(env: Env) -> Env | None:
    """Return a copy, unless there can be none, or running or dropping it would leave a trace."""
    shows = getattr(env, "render_mode", None) == "human"
    if not shows and not any(
        isinstance(each, gym.wrappers.RecordVideo) or hasattr(type(each), "__del__")
        for each in layers(env)
    ):
        with suppress(*_UNCOPYABLE):
            return deepcopy(env)
    return None


def random_steps(
    env: Playable, draw: Callable[[], Action], rng: np.random.Generator
) -> Iterator[Step]:
    """Play at random. Actions are held for a while, as changing them at each step goes nowhere."""

    def steps() -> Iterator[Step]:
        while True:
            held, patience = [draw()], rng.choice([1, 4, 16, 64])

            def act(obs: Observation, step: int, held: list[Action] = held) -> Action:
                if rng.random() * patience < 1:  # noqa: B023  It is used within this episode.
                    held[0] = draw()
                return deepcopy(held[0])

            yield from play(env, act, int(rng.integers(SEEDS)))

    with suppress(*_UNCOPYABLE):  # A copy may be broken, and not every action need be legal.
        yield from islice(steps(), _STEPS)


def sampler(space: Space, rng: np.random.Generator, wild: bool = True) -> Callable[[], Observation]:
    """Return what draws from a space. If `wild`, numbers come in all the sizes that it allows."""
    if isinstance(space, spaces.Dict):
        named = {key: sampler(each, rng, wild) for key, each in space.items()}
        return lambda: {key: draw() for key, draw in named.items()}
    if isinstance(space, spaces.Tuple):
        parts = [sampler(each, rng, wild) for each in space]
        return lambda: tuple(draw() for draw in parts)
    own = deepcopy(space)
    own.seed(int(rng.integers(SEEDS)))
    if not (wild and isinstance(own, spaces.Box) and own.low.dtype.kind == "f"):
        return own.sample

    def draw() -> Observation:
        if rng.random() < 0.5 and np.isfinite(own.high - own.low).all():
            return own.sample()
        return np.clip(_noise(own.shape, rng), own.low, own.high).astype(own.dtype)

    return draw


def varied(value: Observation, rng: np.random.Generator) -> Observation:
    """Return a value like this one, in which about half of the numbers and flags have changed."""
    if isinstance(value, Mapping):
        return {key: varied(each, rng) for key, each in value.items()}
    if type(value) in (tuple, list):
        return type(value)(varied(each, rng) for each in value)
    if not isinstance(value, int | float | np.generic | np.ndarray):
        return value
    if (array := np.asarray(value)).dtype.kind not in "biuf":
        return value
    other = ~array if array.dtype.kind == "b" else array + _noise(array.shape, rng)
    mixed = np.where(rng.random(array.shape) < 0.5, other, array).astype(array.dtype)
    return mixed if isinstance(value, np.ndarray) else mixed.item()


def _noise(shape: tuple[int, ...], rng: np.random.Generator) -> Observation:
    return rng.normal(size=shape) * 10 ** rng.uniform(-2, 4)
