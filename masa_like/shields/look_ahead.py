"""The shield of a deterministic simulator: model predictive shielding (Bastani, 2021).

An action passes if, in a copy, the backup can finish the episode satisfied after it. The steps of
that copy are kept as the *plan*. When a later action fails, the plan's next action runs, so the
real episode is always on a path that has been seen to end well.
"""

from collections import deque
from typing import NoReturn

import numpy as np

from masa_like._arrays import Array, Flags, Indices
from masa_like._gym import Action, StepResult
from masa_like.constraints import RiskBound
from masa_like.core.actions import every_action, same
from masa_like.core.dynamics import BatchDynamics
from masa_like.core.shield_rule import ShieldRule, Where
from masa_like.errors import InfeasibleError, InvalidValueError, NoModelError
from masa_like.shields.array_rollouts import ArrayRollouts
from masa_like.shields.rollouts import BACKUP, Backup, Plan, Rollouts

_BAD_START = (
    "The backup cannot keep the constraint from this reset state: its episode ends unsatisfied, or "
    "has a NaN observation. Give a better backup, or loosen the constraint."
)


class FallsBack(ShieldRule):
    """A rule that runs a backup ahead."""

    def __init__(self, bound: RiskBound, backup: Backup, count: int = 1) -> None:
        if not bound.admits(0.0):
            raise InfeasibleError(f"No shield can keep the {bound}.", 0.0)
        super().__init__(bound if backup.cap is None else None, count)
        self._bound, self._backup, self.source = bound, backup, backup.policy.source
        if backup.cap is not None:
            self.caveat = (
                f"The shield looks only {backup.cap} steps ahead, which gives no guarantee, so "
                "its steps are not certified."
            )

    @property
    def summary(self) -> str:
        return "look-ahead" if self._backup.until is None else "look-ahead, trusting until"


class LookAhead(FallsBack):
    """Tries each action, and the backup after it, in a single environment.

    Args:
        bound: The bound, which a risk of 0 keeps.
        rollouts: Runs the backup.
        arrays: Does so for a batch, or is the reason why nothing can.
    """

    def __init__(self, bound: RiskBound, rollouts: Rollouts, arrays: ArrayRollouts | str) -> None:
        super().__init__(bound, rollouts.backup)
        self._rollouts, self._arrays = rollouts, arrays
        self._plan = Plan(deque(), False, False)
        self._tried: dict[int, Plan] = {}

    @property
    def simulated(self) -> int:
        """How many steps have been simulated."""
        return self._rollouts.simulated

    def start(self, copies: object, states: object, chosen: bool) -> None:
        self._tried.clear()
        self._rollouts.sandbox.find_generators()
        self._backup.policy.seed(np.random.default_rng(0))
        self._plan = self._try(BACKUP)
        if not self._plan.safe:
            raise InfeasibleError(_BAD_START)
        self.certified[0] = self._plan.complete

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
        self._rollouts.confirm(self._plan, result)

    def mask(self, copies: object) -> Flags:
        actions = every_action(self._rollouts.env.action_space)
        return np.array([self._trial_of(each).safe for each in actions])

    def for_batch(self, dynamics: BatchDynamics) -> ShieldRule:
        if isinstance(self._arrays, str):
            raise NoModelError(f"The shield cannot look ahead on arrays. {self._arrays}")
        if not self._arrays.is_steady:
            raise NoModelError("A backup that draws or remembers runs only on single environments.")
        return ArrayLookAhead(self._bound, self._arrays, dynamics.num_envs)

    def _trial_of(self, action: Action) -> Plan:
        plan = self._plan
        if plan.steps and plan.safe and same(action, plan.steps[0][0]):
            return plan
        if type(action) is not int:
            return self._try(action)
        if action not in self._tried:
            self._tried[action] = self._try(action)
        return self._tried[action]

    def _plan_anew(self) -> Plan:
        """Go on from where the last plan stopped, at `until` or at the cap."""
        trial = self._try(BACKUP)
        if self._plan.safe and self._plan.complete and not trial.safe:
            raise InvalidValueError(
                f"until said that the backup is safe for ever from the state at step "
                f"{self._rollouts.judge.steps}, but it fails {len(trial.steps)} steps later. Make "
                "until stricter, or leave it out."
            )
        return trial

    def _try(self, action: Action) -> Plan:
        with self._rollouts.unseen() as generators:
            before = generators.states()
            trial = self._rollouts.run(self.observation, action)
            has_drawn = generators.states() != before
        # The backup may draw as it likes.
        if has_drawn and self._rollouts.draws([step[0] for step in trial.steps]):
            refuse_noise(self._bound)
        return trial


class ArrayLookAhead(FallsBack):
    """The same for a batch. It keeps no plans, and so tries the backup's own actions too."""

    def __init__(self, bound: RiskBound, rollouts: ArrayRollouts, count: int) -> None:
        super().__init__(bound, rollouts.backup, count)
        self._rollouts, self._rng = rollouts, np.random.default_rng(0)

    def start(self, copies: Indices, states: object, chosen: bool) -> None:
        if self._fail(copies, None).any():
            raise InfeasibleError(_BAD_START)

    def filter(self, copies: Indices, proposed: Array) -> Array:
        executed, refused = proposed.copy(), self._fail(copies, proposed)
        if refused.any():
            forks = self.engine.fork(copies[refused], self._rng)
            executed[refused] = forks.dynamics.checked(self._rollouts.actions(forks), forks.running)
            if self._fail(copies[refused], executed[refused]).any() and self.bound is not None:
                raise InvalidValueError(
                    "The backup no longer keeps the constraint, from a state where it was seen to "
                    "or until said that it does. The environment was changed from outside, or "
                    "until is wrong, or the backup draws or remembers."
                )
        return executed

    def mask(self, copies: Where) -> Flags:
        actions = every_action(self.engine.dynamics.action_space)
        copies = np.arange(self.engine.num_envs)[copies]
        counts = self.engine.running[copies].astype(np.intp)
        return ~np.transpose([self._fail(copies, np.full(len(copies), x), counts) for x in actions])

    def _fail(self, copies: Indices, actions: Array | None, counts: Indices | int = 1) -> Flags:
        before = self._rng.bit_generator.state
        failures = self._rollouts.failures(self.engine, copies, actions, counts, self._rng)
        if self._rng.bit_generator.state != before:
            refuse_noise(self._bound)
        return failures > 0


def refuse_noise(bound: RiskBound) -> NoReturn:
    if bound.limit:
        fix = "It drew none when the shield was made. Pass shield_kwargs={'noisy': True}."
    else:
        fix = "No sample can show a risk of 0. Give a bound above 0, such as shield=0.05."
    raise InvalidValueError(
        "A step of the environment, or of a wrapper inside the constraint, draws random numbers, "
        f"so one look-ahead proves nothing about the real episode. {fix}"
    )
