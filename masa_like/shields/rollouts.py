"""Running a backup policy ahead, on the real layers within a sandbox."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np
from gymnasium import spaces

from masa_like._arrays import has_nan
from masa_like._gym import Action, Env, Observation, StepResult
from masa_like.constraints.monitor import verdict_of
from masa_like.core.actions import as_action, copied, every_action, same
from masa_like.core.judge import Judge
from masa_like.core.randomness import Generators
from masa_like.core.shield_rule import NO_WAY_BACK
from masa_like.core.vectorized import singly
from masa_like.errors import InvalidValueError
from masa_like.policies.base import Policy
from masa_like.shields.sandbox import Sandbox

BACKUP: object = object()
"""In place of an action, lets the backup choose."""
_PREDICTED = ("observation", "reward", "terminated", "truncated", "labels", "constraint's memory")


@dataclass(frozen=True)
class Backup:
    """A backup policy, what it is to keep, and where a look-ahead that runs it may stop.

    Attributes:
        sees_automata: Whether it takes the learner's observation, and not the environment's own.
        guarded: The positions of the constraints.
        horizon: The most steps of an episode.
        until: From the learner's observation to whether the backup is safe for ever from there.
        cap: The most steps of one look-ahead, if that is less than the horizon.
        has_memory: Whether it may keep one between steps. Otherwise it is reset before each.
    """

    policy: Policy
    sees_automata: bool
    guarded: Sequence[int]
    horizon: int
    until: Callable[[Observation], object] | None
    cap: int | None
    has_memory: bool = True


@dataclass
class Plan:
    """What came of one look-ahead.

    Attributes:
        steps: For each simulated step, the action and then what `_PREDICTED` names.
        safe: Whether the episode was satisfied where the look-ahead stopped.
        complete: Whether it stopped for another reason than the cap.
    """

    steps: deque[tuple[Any, ...]]
    safe: bool
    complete: bool


@dataclass
class Rollouts:
    """Simulates the rest of a single environment's episode.

    Attributes:
        env: The layer that runs the constraints.
        judge: Its judge.
        sandbox: Undoes the steps of `env`.
        simulated: How many steps have been simulated.
    """

    env: Env
    judge: Judge
    sandbox: Sandbox
    backup: Backup
    simulated: int = 0

    @contextmanager
    def unseen(self) -> Iterator[Generators]:
        """Undo the steps of the block, and yield the generators that they could draw from."""
        with self.sandbox.undone() as generators:
            # Nobody is told of simulated states, and a verdict needs no margin.
            self.judge.observer, self.judge.measured = None, ()
            yield generators

    def run(self, obs: Observation, action: Action, cap: int | None = None) -> Plan:
        """Within `unseen`, take the action and then follow the backup."""
        plan = self._simulate(copied(obs), action, cap or self.backup.cap)
        self.simulated += len(plan.steps)
        if plan.safe:  # No threshold on NaN gives a label, so a run that diverged would look safe.
            seen = [step[1] for step in plan.steps]
            is_box = isinstance(self.env.observation_space, spaces.Box)
            plan.safe = not has_nan(np.array(seen) if is_box else seen)
        return plan

    def confirm(self, plan: Plan, result: StepResult) -> None:
        """Take the plan's first step off it, and raise an error if the real one differs."""
        _, *predicted = plan.steps.popleft()
        real = *result[:4], result[4].get("labels"), tuple(self.judge.memories)
        for what, expected, found in zip(_PREDICTED, predicted, real, strict=True):
            if not same(expected, found):
                raise InvalidValueError(
                    f"The look-ahead predicted the {what} {expected!r} at step "
                    f"{self.judge.steps}, but the real step gave {found!r}, so the shield has no "
                    "guarantee. The environment has noise that is not from its np_random, or was "
                    "changed from outside, or it or label_fn has state that a copy misses. For "
                    "such state, pass shield_kwargs={'simulator': ...}, with save(env) and "
                    "restore(env, state)."
                )

    def draws(self, actions: list[Action]) -> bool:
        """Return whether the environment itself draws random numbers on these actions."""
        with self.unseen() as generators, generators.restored():
            before = generators.states()
            deque(self._replayed(actions), 0)
            if generators.states() == before:
                return False
        # The environment draws at the same step on every pass, and another thread does not.
        suspects = set(range(len(actions)))
        for _ in range(3):
            with self.unseen() as generators, generators.restored():
                read = generators.states
                readings = chain([read()], (read() for _ in self._replayed(actions)))
                suspects &= {at for at, (old, new) in enumerate(pairwise(readings)) if old != new}
            if not suspects:
                return False
            actions = actions[: max(suspects) + 1]
        return True

    def meets_noise(self, strays: int) -> bool:
        """Return whether a step draws in an episode of the backup, or so many of other actions."""
        sampler, horizon = deepcopy(self.env.action_space), self.backup.horizon
        sampler.seed(0)
        self.backup.policy.seed(np.random.default_rng(0))
        for episode in range(1 + strays):
            self.sandbox.find_generators()
            with self.unseen() as generators, generators.restored():
                obs, _ = self.env.reset(seed=episode)
                self.sandbox.find_generators()
                if episode:  # An action that is held goes further than one that keeps changing.
                    held = horizon if episode % 4 else 1
                    actions = [
                        x for _ in range(0, horizon, held) for x in [sampler.sample()] * held
                    ]
                else:
                    with self.unseen():
                        actions = [step[0] for step in self.run(obs, BACKUP).steps]
                if self.draws(actions):
                    return True
        return False

    def _simulate(self, obs: Observation, action: Action, cap: int | None) -> Plan:
        judge, backup, space = self.judge, self.backup, self.env.action_space
        step, act, guarded = self.env.step, backup.policy.act, backup.guarded
        until = None if backup.until is None else singly(backup.until)
        steps: deque[tuple[Any, ...]] = deque()
        # This loop is most of a shielded run, so the usual actions and observations skip calls.
        valid = every_action(space) if isinstance(space, spaces.Discrete) else ()
        # A policy has itself refused an action for a Box that is not finite.
        form = (space.dtype, space.shape) if isinstance(space, spaces.Box) else None
        has_memory, sees_automata = backup.has_memory, backup.sees_automata
        backup.policy.begin()
        while True:
            if action is BACKUP:
                if not has_memory:
                    backup.policy.begin()
                action = act(obs if sees_automata else judge.observation, judge.steps)
                if type(action) is np.ndarray and (action.dtype, action.shape) == form:
                    action = action.copy()
                elif type(action) is not int or action not in valid:
                    action = as_action(space, action, "backup's action")
            obs, reward, terminated, truncated, info = step(action if valid else copied(action))
            kept = obs.copy() if type(obs) is np.ndarray else copied(obs)
            steps.append(
                (action, kept, reward, terminated, truncated, info["labels"], (*judge.memories,))
            )
            action = BACKUP
            if terminated or truncated:
                return Plan(steps, not is_lost(judge, guarded, ended=True), True)
            if judge.cost and is_lost(judge, guarded, ended=False):
                return Plan(steps, False, True)
            if until is not None and until(obs) and self._is_settled():
                return Plan(steps, True, True)
            if len(steps) == cap:
                return Plan(steps, not is_lost(judge, guarded, ended=True), False)

    def _is_settled(self) -> bool:
        """Return whether staying safe is enough: no goal is unreached, and no obligation open."""
        parts = map(self.judge.conclude().parts.__getitem__, self.backup.guarded)
        return all(part.satisfied and not part.metrics.get("pending") for part in parts)

    def _replayed(self, actions: list[Action]) -> Iterator[None]:
        for action in actions:
            ended = any(self.env.step(copied(action))[2:4])
            yield
            if ended or is_lost(self.judge, self.backup.guarded, ended=False):
                return


def is_lost(judge: Judge, guarded: Sequence[int], ended: bool) -> bool:
    """Return whether one of these constraints is unsatisfied, and will stay so."""
    parts = judge.constraints.parts
    return any(
        (ended or (judge.costs[at] and parts[at].type in NO_WAY_BACK))
        and not verdict_of(parts[at].monitor, judge.memories[at])
        for at in guarded
    )
