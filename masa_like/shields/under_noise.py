"""The shield of a simulator whose steps draw random numbers. docs/shields.md has the proof.

An action passes if N rollouts of it and then of the backup, each with fresh noise, all end
satisfied. Over T steps, any policy's risk is then at most the backup's plus T / (e N).
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from masa_like._arrays import Array, Flags, Indices
from masa_like._gym import Action, StepResult
from masa_like.constraints import RiskBound
from masa_like.core.actions import as_action, copied, every_action, same
from masa_like.core.dynamics import BatchDynamics
from masa_like.core.randomness import SEEDS
from masa_like.core.shield_rule import ShieldRule, Where
from masa_like.errors import InfeasibleError, LimitError
from masa_like.shields.array_rollouts import ArrayRollouts
from masa_like.shields.look_ahead import FallsBack
from masa_like.shields.rollouts import BACKUP, Rollouts

_TAIL = 0.5e-5  # Each end of a 99.999% interval is wrong at most so often.
_MOST_ROLLOUTS = 1_000_000
# Divided by the bound, the episodes after which a backup that never fails takes a tenth of it.
_TRIALS = 120
# On arrays, so many steps take only a moment. Short episodes need no more than 60-step ones.
_ARRAY_STEPS, _AT_ONCE = 2_000_000, 100_000


def rollouts_needed(
    bound: RiskBound, horizon: int, failures: Callable[[int], int], least_trials: int = 0
) -> int:
    """Return N. `failures` runs so many episodes of the backup alone, and counts."""
    if horizon > _MOST_ROLLOUTS * math.e * bound.limit:
        raise LimitError(
            f"Under noise, the {bound} over {horizon:,} steps needs more than {_MOST_ROLLOUTS:,} "
            "rollouts a step. Give a larger bound, or a shorter horizon."
        )
    from scipy.special import betaincinv

    first = max(math.ceil(_TRIALS / bound.limit), least_trials)
    # Only the upper end counts, so a second and larger sample keeps the confidence.
    for trials in (first, 10 * first):
        risk = (failed := failures(trials)) / trials
        high = betaincinv(failed + 1, trials - failed, 1 - _TAIL) if failed < trials else 1.0
        if not risk < bound.limit < 2 * high:
            break
    if horizon > _MOST_ROLLOUTS * math.e * (left := bound.limit - float(high)):
        raise InfeasibleError(
            f"The backup's own risk is about {risk:.3g}, and may be {high:.3g}, which leaves "
            f"nothing of the {bound}. Give a safer backup, or a larger bound."
        )
    return math.ceil(horizon / (math.e * left))


class _UnderNoise(FallsBack):
    _usual: int

    @property
    def summary(self) -> str:
        return f"{super().summary}, with {self._usual:,} rollouts under noise"

    def _begin(self, real: np.random.Generator) -> None:
        """Take streams of its own: neither the real steps' nor a mask's may decide an action."""
        self._rng, self._mask_rng = real.spawn(2)


class SampledLookAhead(_UnderNoise):
    """For any single environment that can be copied."""

    def __init__(self, bound: RiskBound, rollouts: Rollouts) -> None:
        super().__init__(bound, rollouts.backup)
        self._rollouts, self._rng = rollouts, np.random.default_rng(0)
        rollouts.sandbox.find_generators()
        self._usual = rollouts_needed(bound, self._backup.horizon, self._start_failures)

    def start(self, copies: object, states: object, chosen: bool) -> None:
        self._rollouts.sandbox.find_generators()
        self._begin(self._rollouts.env.unwrapped.np_random)
        self._needed = self._usual
        if chosen:
            self._needed = rollouts_needed(
                self._bound,
                self._backup.horizon,
                lambda count: sum(not self._ends_well(BACKUP, self._rng) for _ in range(count)),
            )

    def filter(self, copies: object, proposed: Action) -> Action:
        executed = self._fallback(self._rng)
        if same(proposed, executed) or self._passes(proposed, self._rng):
            executed = proposed
        # Now that the choice is made, the real noise shows whether a copy behaves as it should.
        with self._rollouts.unseen() as generators, generators.restored():
            self._predicted = self._rollouts.run(self.observation, executed, cap=1)
        return executed

    def confirm(self, result: StepResult) -> None:
        self._rollouts.confirm(self._predicted, result)

    def mask(self, copies: object) -> Flags:
        actions = every_action(self._rollouts.env.action_space)
        own = self._fallback(self._mask_rng)
        return np.array([each == own or self._passes(each, self._mask_rng) for each in actions])

    def _fallback(self, rng: np.random.Generator) -> Action:
        policy, judge = self._backup.policy, self._rollouts.judge
        policy.seed(rng)
        policy.begin()
        seen = self.observation if self._backup.sees_automata else judge.observation
        action = policy.act(copied(seen), judge.steps)
        return as_action(self._rollouts.env.action_space, action, "backup's action")

    def _passes(self, action: Action, rng: np.random.Generator) -> bool:
        return all(self._ends_well(action, rng) for _ in range(self._needed))

    def _ends_well(self, action: Action, rng: np.random.Generator) -> bool:
        self._backup.policy.seed(rng)
        with self._rollouts.unseen() as generators, generators.restored():
            generators.scramble(rng)
            return self._rollouts.run(self.observation, action).safe

    def _start_failures(self, count: int) -> int:
        rollouts, seeds = self._rollouts, self._rng.integers(SEEDS, size=count).tolist()
        self._backup.policy.seed(self._rng)
        with rollouts.unseen() as generators, generators.restored():
            generators.scramble(self._rng)
            return sum(not rollouts.run(rollouts.env.reset(seed=x)[0], BACKUP).safe for x in seeds)


class SampledArrays(_UnderNoise):
    """For an `ArrayEnv`.

    Args:
        bound: The bound on the risk.
        arrays: Runs the backup.
        single: The single environment, or None for a batch of `count` copies.
        usual: N, if it is known.
    """

    def __init__(
        self,
        bound: RiskBound,
        arrays: ArrayRollouts,
        single: Rollouts | None,
        count: int = 1,
        usual: int = 0,
    ) -> None:
        super().__init__(bound, arrays.backup, count)
        self._arrays, self._single, self.engine = arrays, single, arrays.engine
        self._rng = np.random.default_rng(0)
        self._usual = usual or self._needed_from(None)
        self._needed = np.full(count, self._usual)

    def start(self, copies: Where, states: object, chosen: bool) -> None:
        self._begin(self._single.env.unwrapped.np_random if self._single else self.engine.rng)
        self._needed[copies] = self._needed_from(self._here(copies)) if chosen else self._usual

    def filter(self, copies: Where, proposed: Action) -> Action:
        here = self._here(copies)
        executed = self._fallback(here, self._rng)
        actions = np.reshape(proposed, executed.shape)
        passes = self._pass(here, actions, executed, self._rng)
        executed[passes] = actions[passes]
        return executed[0] if self._single else executed

    def mask(self, copies: Where) -> Flags:
        here, rng = self._here(copies), self._mask_rng
        own, actions = self._fallback(here, rng), every_action(self.engine.dynamics.action_space)
        mask = np.transpose([self._pass(here, np.full_like(own, x), own, rng) for x in actions])
        return mask[0] if self._single else mask

    def for_batch(self, dynamics: BatchDynamics) -> ShieldRule:
        return SampledArrays(self._bound, self._arrays, None, dynamics.num_envs, self._usual)

    def _here(self, copies: Where) -> Indices:
        if self._single:
            self.engine.load(self._single.env.unwrapped.states, self._single.judge)  # type: ignore[attr-defined]
        return np.atleast_1d(np.arange(self.engine.num_envs)[copies])

    def _fallback(self, copies: Indices, rng: np.random.Generator) -> Array:
        self._backup.policy.seed(rng)
        forks = self.engine.fork(copies, rng)
        return forks.dynamics.checked(self._arrays.actions(forks), forks.running)

    def _pass(self, copies: Indices, actions: Array, own: Array, rng: np.random.Generator) -> Flags:
        # The backup's own action would run either way.
        counts = self._needed[copies] * (actions != own).reshape(len(copies), -1).any(axis=1)
        counts *= self.engine.running[copies]
        passes: Flags = self._arrays.failures(self.engine, copies, actions, counts, rng) == 0
        return passes

    def _needed_from(self, copies: Indices | None) -> int:
        """Return N for episodes that start as these copies did, or as the environment draws."""
        horizon = self._backup.horizon
        self._backup.policy.seed(self._rng)
        failures = partial(self._start_failures, copies)
        return rollouts_needed(self._bound, horizon, failures, _ARRAY_STEPS // max(horizon, 60))

    def _start_failures(self, copies: Indices | None, count: int) -> int:
        total, rng = 0, self._rng
        for first in range(0, count, _AT_ONCE):
            size = min(_AT_ONCE, count - first)
            if copies is None:
                engine, starts = self._arrays.starts(size, rng), np.arange(size)
            else:
                engine, starts = self.engine, rng.choice(copies, size)
            total += int(self._arrays.failures(engine, starts, None, 1, rng).sum())
        return total
