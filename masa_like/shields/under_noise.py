"""The shield of a simulator whose steps draw random numbers. docs/shields.md has the proof.

An action passes if N rollouts of it and then of the backup, each with fresh noise, all end
satisfied. Over T steps, any policy's risk is then at most the backup's plus T / (e N).
"""

import math
from abc import abstractmethod
from copy import copy

import numpy as np

from masa_like._arrays import Array, Flags, Indices
from masa_like._gym import Action, StepResult
from masa_like.batch.engine import Engine
from masa_like.constraints import RiskBound
from masa_like.core.actions import every_action, same
from masa_like.core.dynamics import BatchDynamics
from masa_like.core.randomness import SEEDS
from masa_like.core.shield_rule import ShieldRule, Where
from masa_like.errors import InfeasibleError, LimitError
from masa_like.shields.array_rollouts import ArrayRollouts
from masa_like.shields.look_ahead import FallsBack
from masa_like.shields.rollouts import BACKUP, Backup, Plan, Rollouts

_TAIL = 0.5e-5  # Each end of a 99.999% interval is wrong at most so often.
_MOST_ROLLOUTS = 1_000_000
# Divided by the bound, the episodes after which a backup that never fails takes a tenth of it.
_TRIALS = 120
# On arrays, so many steps take only a moment. Short episodes need no more than 60-step ones.
_ARRAY_STEPS, _AT_ONCE = 2_000_000, 100_000


class _UnderNoise(FallsBack):
    """Chooses N. A subclass runs the rollouts.

    Attributes:
        usual: N for the starts that the environment draws.
        needed: N in each copy's episode.
    """

    _least_trials = 0

    def __init__(self, bound: RiskBound, backup: Backup) -> None:
        if backup.horizon > _MOST_ROLLOUTS * math.e * bound.limit:
            raise LimitError(
                f"Under noise, the {bound} over {backup.horizon:,} steps needs more than "
                f"{_MOST_ROLLOUTS:,} rollouts a step. Give a larger bound, or a shorter horizon."
            )
        super().__init__(bound, backup)
        self._known, self.usual = self._fingerprint(), self._needed_from(None)
        self._repeats = same(self._known, self._fingerprint())
        self.needed = np.full(1, self.usual)

    @property
    def summary(self) -> str:
        return f"{super().summary}, with {self.usual:,} rollouts under noise"

    @abstractmethod
    def _fingerprint(self) -> object:
        """Return some steps of the backup, under noise that is always the same."""

    @abstractmethod
    def _failures(self, copies: Where, count: int, rng: np.random.Generator) -> int:
        """Return how many episodes of the backup fail: from these copies, or else from resets."""

    def _begin(self, copies: Where, chosen: bool, real: np.random.Generator) -> None:
        # Streams of its own, as neither the real step's nor a mask's may decide an action.
        self._rng, self._mask_rng = real.spawn(2)
        if self._repeats and not same(self._known, now := self._fingerprint()):
            self._known, self.usual = now, self._needed_from(None)
        self.needed[copies] = self._needed_from(copies) if chosen else self.usual

    def _needed_from(self, copies: Where) -> int:
        from scipy.special import betaincinv

        limit, horizon, rng = self._bound.limit, self._backup.horizon, np.random.default_rng(0)
        self._backup.policy.seed(rng)
        first = max(math.ceil(_TRIALS / limit), self._least_trials)
        # Only the upper end counts, so a second and larger sample keeps the confidence.
        for trials in (first, 10 * first):
            risk = (failed := self._failures(copies, trials, rng)) / trials
            high = betaincinv(failed + 1, trials - failed, 1 - _TAIL) if failed < trials else 1.0
            if not risk < limit < 2 * high:
                break
        if horizon > _MOST_ROLLOUTS * math.e * (left := limit - float(high)):
            raise InfeasibleError(
                f"The backup's own risk is about {risk:.3g}, and may be {high:.3g}, which leaves "
                f"nothing of the {self._bound}. Give a safer backup, or a larger bound."
            )
        return math.ceil(horizon / (math.e * left))


class SampledLookAhead(_UnderNoise):
    """For any single environment that can be copied."""

    def __init__(self, bound: RiskBound, rollouts: Rollouts) -> None:
        self._rollouts = rollouts
        rollouts.sandbox.find_generators()
        super().__init__(bound, rollouts.backup)

    def start(self, copies: Where, states: object, chosen: bool) -> None:
        self._rollouts.sandbox.find_generators()
        self._begin(copies, chosen, self._rollouts.env.unwrapped.np_random)

    def filter(self, copies: Where, proposed: Action) -> Action:
        executed = self._fallback(self._rng)
        if same(proposed, executed) or self._passes(proposed, self._rng):
            executed = proposed
        # Now that the choice is made, the real noise shows whether a copy behaves as it should.
        with self._rollouts.unseen() as generators, generators.restored():
            self._predicted = self._rollouts.run(self.observation, executed, cap=1)
        return executed

    def confirm(self, result: StepResult) -> None:
        self._rollouts.confirm(self._predicted, result)

    def mask(self, copies: Where) -> Flags:
        actions = every_action(self._rollouts.env.action_space)
        own = self._fallback(self._mask_rng)
        return np.array([each == own or self._passes(each, self._mask_rng) for each in actions])

    def _fallback(self, rng: np.random.Generator) -> Action:
        return self._rollout(BACKUP, rng, cap=1).steps[0][0]

    def _passes(self, action: Action, rng: np.random.Generator) -> bool:
        return all(self._rollout(action, rng).safe for _ in range(self.needed[0]))

    def _rollout(
        self, action: Action, rng: np.random.Generator, cap: int | None = None, anew: bool = False
    ) -> Plan:
        """Look ahead under fresh noise: from here, or `anew` from a reset."""
        rollouts, obs = self._rollouts, self.observation
        self._backup.policy.seed(rng)
        with rollouts.unseen() as generators, generators.restored():
            generators.scramble(rng)
            if anew:
                obs, _ = rollouts.env.reset(seed=int(rng.integers(SEEDS)))
            return rollouts.run(obs, action, cap)

    def _fingerprint(self) -> object:
        return tuple(self._rollout(BACKUP, np.random.default_rng(0), anew=True).steps)

    def _failures(self, copies: Where, count: int, rng: np.random.Generator) -> int:
        return sum(not self._rollout(BACKUP, rng, anew=copies is None).safe for _ in range(count))


class SampledArrays(_UnderNoise):
    """For an `ArrayEnv`. `single` is its single environment, which a batch's rule has not."""

    def __init__(self, bound: RiskBound, arrays: ArrayRollouts, single: Rollouts) -> None:
        self._single: Rollouts | None = single
        self._arrays, self.engine = arrays, arrays.engine
        self._least_trials = _ARRAY_STEPS // max(arrays.backup.horizon, 60)
        super().__init__(bound, arrays.backup)

    def start(self, copies: Where, states: object, chosen: bool) -> None:
        real = self._single.env.unwrapped.np_random if self._single else self.engine.rng
        self._begin(self._here(copies), chosen, real)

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
        rule, count = copy(self), dynamics.num_envs
        ShieldRule.__init__(rule, self.bound, count)
        rule._single, rule.needed = None, np.full(count, self.usual)
        return rule

    def _here(self, copies: Where) -> Indices:
        if self._single:
            self.engine.load(self._single.env.unwrapped.states, self._single.judge)  # type: ignore[attr-defined]
        return np.atleast_1d(np.arange(self.engine.num_envs)[copies])

    def _fallback(self, copies: Indices, rng: np.random.Generator) -> Array:
        self._backup.policy.seed(rng)
        forks: Engine = self.engine.fork(copies, rng)
        return forks.dynamics.checked(self._arrays.actions(forks), forks.running)

    def _pass(self, copies: Indices, actions: Array, own: Array, rng: np.random.Generator) -> Flags:
        # The backup's own action would run either way.
        tried = (actions != own).reshape(len(copies), -1).any(axis=1) & self.engine.running[copies]
        counts = self.needed[copies] * tried
        passes: Flags = self._arrays.failures(self.engine, copies, actions, counts, rng) == 0
        return passes

    def _fingerprint(self) -> object:
        return self._arrays.fingerprint()

    def _failures(self, copies: Where, count: int, rng: np.random.Generator) -> int:
        total = 0
        for first in range(0, count, _AT_ONCE):
            size = min(_AT_ONCE, count - first)
            if copies is None:
                engine, starts = self._arrays.starts(size, rng), np.arange(size)
            else:
                engine, starts = self.engine, rng.choice(copies, size)
            total += int(self._arrays.failures(engine, starts, None, 1, rng).sum())
        return total
