"""The shield of a deterministic simulator: model predictive shielding (Bastani, 2021).

An action passes if, in a copy, the backup can finish the episode satisfied after it. The steps of
that copy are kept as the *plan*. When a later action fails, the plan's next action runs, so the
real episode is always on a path that has been seen to end well.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np
from gymnasium import spaces

from masa_like._arrays import Flags, has_nan
from masa_like._gym import Action, Env, Space, StepResult
from masa_like.constraints import RiskBound
from masa_like.constraints.monitor import verdict_of
from masa_like.core.actions import as_action, copied, every_action, same
from masa_like.core.judge import Judge
from masa_like.core.shield_rule import NO_WAY_BACK, ShieldRule
from masa_like.errors import InfeasibleError, InvalidValueError
from masa_like.policies.base import Policy
from masa_like.shields.sandbox import Sandbox, refuse_random

_BACKUP: object = object()
_PREDICTED = ("observation", "reward", "terminated", "truncated", "labels", "constraint's memory")


@dataclass
class _Plan:
    """What came of one look-ahead.

    Attributes:
        steps: For each simulated step, the action and then what `_PREDICTED` names.
        safe: Whether the episode was satisfied where the look-ahead stopped.
        complete: Whether it stopped for another reason than the cap.
    """

    steps: deque[tuple[Any, ...]]
    safe: bool
    complete: bool


@dataclass(frozen=True)
class Backup:
    """A backup policy, and where a look-ahead that runs it may stop.

    Attributes:
        sees_automata: Whether it takes the learner's observation, and not the environment's own.
        until: From the learner's observation to whether the backup is safe for ever from there.
        cap: The most steps of one look-ahead.
    """

    policy: Policy
    sees_automata: bool
    until: Callable[[Any], object] | None
    cap: int | None


class LookAhead(ShieldRule):
    """Tries each action, and the backup after it, on the real layers within a sandbox.

    Args:
        bound: The bound, which a risk of 0 keeps.
        env: The layer that runs the constraints.
        judge: Its judge.
        sandbox: Undoes the steps of `env`.
        backup: What acts after the action that is tried.
        horizon: The most steps of an episode.

    Attributes:
        simulated: How many steps have been simulated.
    """

    def __init__(
        self,
        bound: RiskBound,
        env: Env,
        judge: Judge,
        sandbox: Sandbox,
        backup: Backup,
        horizon: int,
    ) -> None:
        if not bound.admits(0.0):
            raise InfeasibleError(f"No shield can keep the {bound}.", 0.0)
        is_capped = backup.cap is not None and backup.cap < horizon
        super().__init__(None if is_capped else bound)
        if is_capped:
            self.caveat = (
                f"The shield looks only {backup.cap} steps ahead, which gives no guarantee, so "
                "its steps are not certified."
            )
        self._env, self._judge, self._sandbox, self._backup = env, judge, sandbox, backup
        self.source = backup.policy.source
        self._plan = _Plan(deque(), False, False)
        self._tried: dict[int, _Plan] = {}
        self.simulated = 0

    @property
    def summary(self) -> str:
        return "look-ahead" if self._backup.until is None else "look-ahead, trusting until"

    def start(self, copies: object, states: object, chosen: bool) -> None:
        self._tried.clear()
        self._sandbox.find_generators()
        self._backup.policy.seed(np.random.default_rng(0))
        self._plan = plan = self._try(_BACKUP)
        if not plan.safe:
            raise InfeasibleError(
                "The backup cannot keep the constraint from this reset state: after "
                f"{len(plan.steps)} steps of it, the episode is unsatisfied or has a NaN "
                "observation. Give a better backup, or loosen the constraint."
            )
        self.certified[0] = plan.complete

    def filter(self, copies: object, proposed: Action) -> Action:
        trial = self._trial_of(proposed)
        if trial.safe:
            self._plan = trial
        elif not self._plan.steps:
            self._plan = self._plan_anew()
        # The guarantee is about whole episodes, so one step without it ends it.
        self.certified[0] &= self._plan.safe and self._plan.complete
        return self._plan.steps[0][0]

    def confirm(self, result: StepResult) -> None:
        self._tried.clear()
        _, *predicted = self._plan.steps.popleft()
        real = *result[:4], result[4].get("labels"), tuple(self._judge.memories)
        for what, expected, found in zip(_PREDICTED, predicted, real, strict=True):
            if not same(expected, found):
                self.certified[0] = False
                raise InvalidValueError(
                    f"The look-ahead predicted the {what} {expected!r} at step "
                    f"{self._judge.steps}, but the real step gave {found!r}, so the shield has "
                    "no guarantee. The environment is random, or was changed from outside, or "
                    "it or label_fn has state that a copy misses. For such state, pass "
                    "shield_kwargs={'simulator': ...}, with save(env) and restore(env, state)."
                )

    def mask(self, copies: object) -> Flags:
        return np.array(
            [self._trial_of(each).safe for each in every_action(self._env.action_space)]
        )

    def _trial_of(self, action: Action) -> _Plan:
        plan = self._plan
        if plan.steps and plan.safe and same(action, plan.steps[0][0]):
            return plan
        if type(action) is not int:
            return self._try(action)
        if action not in self._tried:
            self._tried[action] = self._try(action)
        return self._tried[action]

    def _plan_anew(self) -> _Plan:
        """Go on from where the last plan stopped, at `until` or at the cap."""
        trial = self._try(_BACKUP)
        if self._plan.safe and self._plan.complete and not trial.safe:
            raise InvalidValueError(
                f"until said that the backup is safe for ever from the state at step "
                f"{self._judge.steps}, but it fails {len(trial.steps)} steps later. Make until "
                "stricter, or leave it out."
            )
        return trial

    def _try(self, action: Action) -> _Plan:
        with self._unseen() as read:
            before = read()
            trial = self._simulate(action)
            has_drawn = read() != before
        if has_drawn:
            self._probe([step[0] for step in trial.steps])
        self.simulated += len(trial.steps)
        if trial.safe:
            trial.safe = not _has_nan(self._env.observation_space, [s[1] for s in trial.steps])
        return trial

    @contextmanager
    def _unseen(self) -> Iterator[Callable[[], object]]:
        """Yield a function that reads the states of the generators."""
        with self._sandbox.undone() as generators:
            # Nobody is told of simulated states, and a verdict needs no margin.
            self._judge.observer, self._judge.measured = None, ()
            yield generators.states

    def _simulate(self, action: Action) -> _Plan:
        judge, backup, space = self._judge, self._backup, self._env.action_space
        step, act, until, cap = self._env.step, backup.policy.act, backup.until, backup.cap
        steps: deque[tuple[Any, ...]] = deque()
        # This loop is most of a shielded run, so the usual actions and observations skip calls.
        valid = every_action(space) if isinstance(space, spaces.Discrete) else ()
        # A policy has itself refused an action for a Box that is not finite.
        form = (space.dtype, space.shape) if isinstance(space, spaces.Box) else None
        obs = copied(self.observation)
        backup.policy.begin()
        while True:
            if action is _BACKUP:
                seen = obs if backup.sees_automata else judge.observation
                action = act(seen, judge.steps)
                if type(action) is np.ndarray and (action.dtype, action.shape) == form:
                    action = action.copy()
                elif type(action) is not int or action not in valid:
                    action = as_action(space, action, "backup's action")
            obs, reward, terminated, truncated, info = step(action if valid else copied(action))
            kept = obs.copy() if type(obs) is np.ndarray else copied(obs)
            steps.append(
                (action, kept, reward, terminated, truncated, info["labels"], (*judge.memories,))
            )
            action = _BACKUP
            if terminated or truncated:
                return _Plan(steps, not is_lost(judge, self.guarded, ended=True), True)
            if judge.cost and is_lost(judge, self.guarded, ended=False):
                return _Plan(steps, False, True)
            if until is not None and until(obs) and self._is_settled():
                return _Plan(steps, True, True)
            if len(steps) == cap:
                return _Plan(steps, not is_lost(judge, self.guarded, ended=True), False)

    def _is_settled(self) -> bool:
        """Return whether staying safe is enough: no goal is unreached, and no obligation open."""
        parts = self._judge.conclude().parts
        return all(
            parts[at].satisfied and not parts[at].metrics.get("pending") for at in self.guarded
        )

    def _probe(self, actions: list[object]) -> None:
        """Run a look-ahead's actions again without the backup, which may draw as it likes."""
        with self._unseen() as read:
            before = read()
            deque(self._replayed(actions), 0)
            if read() == before:
                return
        # The environment draws at the same step on every pass, and another thread does not.
        suspects = set(range(len(actions)))
        for _ in range(3):
            with self._unseen() as read:
                readings = chain([read()], (read() for _ in self._replayed(actions)))
                suspects &= {at for at, (old, new) in enumerate(pairwise(readings)) if old != new}
            if not suspects:
                return
            actions = actions[: max(suspects) + 1]
        refuse_random(self._env.unwrapped)

    def _replayed(self, actions: list[object]) -> Iterator[None]:
        for action in actions:
            ended = any(self._env.step(copied(action))[2:4])
            yield
            if ended:
                return


def is_lost(judge: Judge, guarded: Sequence[int], ended: bool) -> bool:
    """Return whether one of these constraints is unsatisfied, and will stay so."""
    parts = judge.constraints.parts
    return any(
        (ended or (judge.costs[at] and parts[at].type in NO_WAY_BACK))
        and not verdict_of(parts[at].monitor, judge.memories[at])
        for at in guarded
    )


def _has_nan(space: Space, observations: list[object]) -> bool:
    """No threshold on NaN gives a label, so a run that diverged would look safe."""
    is_box = isinstance(space, spaces.Box)
    return has_nan(np.array(observations)) if is_box else any(map(has_nan, observations))
