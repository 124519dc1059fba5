"""The one scan of a wrapper stack, for everything that takes an `env`."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from enum import IntEnum
from functools import cached_property, partial
from itertools import takewhile
from typing import Any, NoReturn

import gymnasium as gym
import numpy as np

from masa_like._arrays import rows
from masa_like._gym import Env, Observation, get_wrapped, is_wrapped, layers
from masa_like.batch.arrays import ArrayDynamics, require_own_draws
from masa_like.batch.engine import Engine, is_data
from masa_like.batch.finite import FiniteDynamics
from masa_like.constraints.monitor import Automaton
from masa_like.constraints.named import ConstraintSet, FiniteTask
from masa_like.core import infos
from masa_like.core.array_env import ArrayEnv
from masa_like.core.dynamics import BatchDynamics
from masa_like.core.labeller import Labeller
from masa_like.core.shield_rule import ShieldRule
from masa_like.core.tabulation import tabulated
from masa_like.envs import TabularEnv
from masa_like.errors import USE_EVALUATE, InvalidTypeError, InvalidValueError, NoModelError
from masa_like.labels import as_cost
from masa_like.policies.view import FiniteView
from masa_like.stack.base import Effect, effect_of, require_neutral
from masa_like.stack.constraint import BaseConstraintEnv
from masa_like.stack.labelled import LabelledEnv
from masa_like.stack.monitors import ConstraintMonitor, RewardMonitor
from masa_like.stack.time_limit import horizon_of


class Match(IntEnum):
    """How much of a stack's behaviour the batched engine has to reproduce."""

    EPISODES = 1
    STEPS = 2
    INFOS = 3


class Stack:
    """What a stack is made of. Analyses raise `NoModelError` with why they do not apply.

    Attributes:
        task: The `Task` that made it, or None if it was built by hand.
        spec: The labeller, the constraints and the horizon.
        judge: The running episode.
        automata: How the automata join the observation.
        meter: The `RewardMonitor`, if there is one.
        shield: The rule of the shield, if there is one.
        layers: Every layer, outermost first.
    """

    def __init__(self, env: Env) -> None:
        self.env, self.layers = env, list(layers(env))
        if not isinstance(env, gym.Env) and hasattr(env, "possible_agents"):
            raise NoModelError(
                "There are no shields or exact answers for several agents yet. Use evaluate() on "
                "a result of make_marl_env, to estimate the metrics from episodes."
            )
        source = get_wrapped(env, BaseConstraintEnv) if isinstance(env, gym.Env) else None
        labelled = get_wrapped(source, LabelledEnv)
        if source is None or labelled is None:
            raise InvalidTypeError(
                "Expected a single environment with a constraint, as make_env returns, "
                f"not {env!r}."
            )
        self.labelled, self._monitor = labelled, get_wrapped(env, ConstraintMonitor)
        self._outside = list(takewhile(lambda layer: layer is not source, self.layers))[::-1]
        self._between = list(takewhile(lambda layer: layer is not labelled, layers(source.env)))
        self.judge, self.automata = source._judge, source._automata
        self.constrained, self.spec = source, replace(self.judge.spec, horizon=horizon_of(env))
        self.meter = get_wrapped(env, RewardMonitor)
        self.task: Any = getattr(source, "_own_task", None)
        self.shield: ShieldRule | None = next(
            (x._rule for x in self._outside if getattr(x, "_effect", None) is Effect.SHIELDS),
            None,
        )

    def info_reader(self) -> infos.InfoReader:
        if self._monitor is None:
            raise InvalidValueError(
                "The stack writes no info['constraint']. Put ConstraintMonitor inside it."
            )
        return infos.InfoReader(self.spec.constraints)

    @cached_property
    def finite(self) -> FiniteTask:
        """The finite task of the layers up to and including the constraint."""
        require_neutral(self._between)
        return self.spec.task_on(self.labelled._base_model())

    @cached_property
    def view(self) -> FiniteView:
        """That task as a policy sees it, through the layers outside the constraint."""
        return FiniteView(self.finite, self.env.observation_space, self.automata, self.observers)

    @cached_property
    def observers(self) -> tuple[Callable[[Observation], object], ...]:
        """The maps from the constraint's observation to the policy's, if no layer does more."""
        observers = []
        returns_counted = shielded = False
        for layer in self._outside:
            effect = effect_of(layer)
            returns_counted |= layer is self.meter
            if effect is Effect.OBSERVES:
                observers.append(layer._get_obs)
            elif type(layer) is gym.wrappers.FlattenObservation:
                observers.append(layer.observation)
            elif effect is Effect.SHIELDS and not shielded:
                shielded = True
            elif not _is_bystander(layer, returns_counted):
                require_neutral([layer])
        if horizon_of(self._monitor or self.env) != self.spec.horizon:
            raise NoModelError(
                "A TimeLimit outside ConstraintMonitor ends episodes before they get a verdict. "
                "Pass the limit as horizon= instead."
            )
        return tuple(observers)

    def own_dynamics(self, num_envs: int) -> BatchDynamics:
        """Return copies of an `ArrayEnv`, with the stack's labels, if no layer may change it."""
        base = self.env.unwrapped
        if not isinstance(base, ArrayEnv):
            raise NoModelError(f"{type(base).__name__} is not an ArrayEnv.")
        require_neutral(self._between)
        require_neutral(takewhile(lambda layer: layer is not base, layers(self.labelled.env)))
        dynamics = _labelled_copies(base, self.spec.labeller, num_envs)
        require_own_draws(base)
        for part in self.spec.constraints.parts:
            if callable(part.cost_fn) and not isinstance(part.monitor, Automaton):
                tabulated("cost_fn", part.cost_fn, dynamics.letters, as_cost)
        return dynamics

    def require_plain(self) -> None:
        """Refuse any layer outside the constraint that does more than report."""
        require_neutral(x for x in self._outside if effect_of(x) is not Effect.REPORTS)

    def require_unshielded(self) -> None:
        if self.shield is not None:
            raise NoModelError(
                "A shield's allowance is a real number, so a shielded environment has no finite "
                f"model. Its risk is at most the shield's bound for any policy. {USE_EVALUATE}"
            )

    @property
    def is_fixed(self) -> bool:
        """Whether no code of the user's would become a table, which changes could make stale."""
        if isinstance(self.env.unwrapped, ArrayEnv):  # There it is called at each step.
            return True
        labeller, parts = self.spec.labeller, self.spec.constraints.parts
        has_functions = labeller.conditions is not None and labeller.conditions.extras
        return labeller.label_fn_is_data and not has_functions and all(map(is_data, parts))

    def require_fixed(self) -> None:
        if not self.is_fixed:
            raise NoModelError(
                "A table would not follow changes in your own functions. If their answers never "
                "change, pass mode='batched'."
            )

    def engine(self, num_envs: int, rng: np.random.Generator, margins: bool = False) -> Engine:
        """Return copies of an `ArrayEnv` with the labels and constraints, and no outer layer.

        With `margins` it is for whole episodes. Without, it can also go on from a single one's.
        """
        if self.spec.horizon is None:
            raise NoModelError("The environment has no horizon. Put a TimeLimit innermost.")
        if not margins and (conditions := self.spec.labeller.conditions) and conditions.lag:
            raise NoModelError("`Engine.load` does not take over what prev, mean and sum remember.")
        dynamics = self.own_dynamics(num_envs)
        return Engine(dynamics, self.spec.constraints, self.spec.horizon, rng, margins=margins)

    def batched(self, match: Match) -> Callable[[int, np.random.Generator], Engine]:
        """Return a function that makes an engine of so many copies, if that leaves nothing out."""
        base = self.env.unwrapped
        name = type(base).__name__
        watched = is_wrapped(self.env, gym.wrappers.RecordVideo) or self.env.render_mode == "human"
        if watched or (match > Match.EPISODES and self.env.render_mode is not None):
            raise NoModelError("Only single environments render.")
        if match > Match.EPISODES:
            if is_wrapped(self.env, gym.wrappers.RecordEpisodeStatistics):
                raise NoModelError("RecordEpisodeStatistics applies to single environments.")
            if hasattr(base, "action_masks") and self.shield is None:
                raise NoModelError(f"{name} has action masks of its own.")
        dynamics: Callable[[int], BatchDynamics]
        if isinstance(base, ArrayEnv):
            self.own_dynamics(1)  # Refuses labels and inner layers that it would leave out.
            dynamics = partial(_labelled_copies, base, self.spec.labeller)
        else:
            dynamics = self._finite_dynamics(match)
        if self.spec.horizon is None:
            raise NoModelError("The environment has no horizon. Put a TimeLimit innermost.")
        _ = self.observers  # Refuses an outer layer that may change the task.
        make = partial(_engine, dynamics, self.spec.constraints, self.spec.horizon, self.shield)
        make(1, np.random.default_rng(0))  # Refuses a monitor or a shield that it cannot run.
        return make

    def show(self, engine: Engine, at: int) -> None:
        """Put a copy's state into the unwrapped environment, whose `render` then draws it.

        Call this after the reset and after each step, as a frame may show a trail.
        """
        base: Env = self.env.unwrapped
        if isinstance(base, ArrayEnv):
            base.enter(rows(engine.dynamics.states, np.array([at])), not engine.lengths[at])
        else:
            # Gymnasium's toy-text environments keep their state as `s`.
            state = int(engine.dynamics.observe(np.array([at]))[0])
            setattr(base, "_state" if isinstance(base, TabularEnv) else "s", state)
        if engine.intervened[at] and hasattr(base, "mark_intervention"):
            base.mark_intervention()

    def _finite_dynamics(self, match: Match) -> Callable[[int], BatchDynamics]:
        base = self.env.unwrapped
        name = type(base).__name__
        # Toy-text environments follow their tables, but also report `prob` and the like.
        if not isinstance(base, TabularEnv) and (match is Match.INFOS or hasattr(base, "model")):
            raise NoModelError(f"{name} is not a TabularEnv, so its step is code of its own.")
        start = base._chosen_start if isinstance(base, TabularEnv) else partial(_no_options, name)
        model, labeller, gaps = self.finite.model, copy(self.spec.labeller), []
        for obs in range(model._n_observations if self.spec.has_margins else 0):
            labeller.labels(obs, 0, {}, None)
            gaps.append(labeller.gaps)
        by_label = dict(zip(labeller.measured, np.array(gaps).T, strict=False))
        return partial(FiniteDynamics, model, chosen_start=start, gaps=by_label)


def _labelled_copies(base: ArrayEnv, labeller: Labeller, num_envs: int) -> BatchDynamics:
    return labeller.in_batch(ArrayDynamics(base, labeller, num_envs))


def _engine(
    make_dynamics: Callable[[int], BatchDynamics],
    constraints: ConstraintSet,
    horizon: int,
    shield: ShieldRule | None,
    num_envs: int,
    rng: np.random.Generator,
) -> Engine:
    dynamics = make_dynamics(num_envs)
    if shield is None:
        return Engine(dynamics, constraints, horizon, rng)
    rule = shield.for_batch(dynamics.unwrapped)
    rule.penalty, rule.guarded = shield.penalty, shield.guarded
    return Engine(dynamics, constraints, horizon, rng, rule)


def _no_options(name: str, options: dict[str, object]) -> NoReturn:
    raise InvalidValueError(
        f"The batched mode cannot pass the options {sorted(options)} to {name}. Use mode='sync'."
    )


def _is_bystander(layer: Env, returns_counted: bool) -> bool:
    cls = type(layer)
    only_pays = (cls.step, cls.reset) == (gym.RewardWrapper.step, gym.Wrapper.reset)
    return (
        effect_of(layer) in (Effect.REPORTS, Effect.BYSTANDER)
        or cls is gym.wrappers.Autoreset
        or (only_pays and returns_counted)
    )
