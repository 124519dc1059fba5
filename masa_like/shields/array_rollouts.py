"""Running a backup policy ahead, in forks of an `ArrayEnv`'s engine."""

from collections.abc import Callable
from copy import copy
from functools import partial
from inspect import isfunction

import numpy as np
from gymnasium.spaces import Box

from masa_like._arrays import EVERY, Array, Batch, Flags, Indices, mapped, row, rows
from masa_like._checks import parameters
from masa_like.batch.engine import Engine
from masa_like.core.actions import as_action, same
from masa_like.core.array_env import ArrayEnv, read_only
from masa_like.core.shield_rule import NO_WAY_BACK
from masa_like.core.vectorized import Vectorized, bools, refuse_nan
from masa_like.policies.base import ArrayPolicy
from masa_like.policies.in_batches import InBatches
from masa_like.shields.rollouts import Backup

_MOST_FORKS = 1 << 15  # More at once would not fit the processor's cache.
# Up to so many forks, the fixed cost of judging a step is more than that of taking it.
_FEW_FORKS = 2_000
# Most rollouts that fail do so early.
_FIRST_RUN, _RUN = 8, 30
_COPIES_TRIED = 32


class ArrayRollouts:
    """Simulates the rest of many episodes at once. The backup is reset before each step.

    Attributes:
        engine: One copy, without a shield.
        is_steady: Whether the backup was seen to neither draw nor remember.
    """

    def __init__(self, engine: Engine, backup: Backup) -> None:
        self.engine, self.backup = engine, backup
        self._final = [x for x in backup.guarded if engine.constraints.parts[x].type in NO_WAY_BACK]
        self._env: ArrayEnv = engine.dynamics.unwrapped.env  # type: ignore[attr-defined]
        # Whether the backup and the end of a rollout can do without each step's verdict.
        self._judges_late = not (
            backup.until
            or backup.cap
            or engine.constraints.monitor.reads_info
            or any(each.obs_type != "none" for each in engine.constraints.automata.values())
        )
        # The usual backup needs none of a policy's handling, which takes longer than it does.
        source, both = backup.policy.source, (self._env.action_space, self._env.observation_space)
        is_usual = isfunction(source) and len(parameters(source) or ()) == 1
        is_usual &= isinstance(backup.policy, InBatches) and all(isinstance(x, Box) for x in both)
        self._bare: Callable[[Array], Array] | None = source if is_usual else None  # type: ignore[assignment]
        is_repeated = same(self.fingerprint(0), self.fingerprint(1))
        self.is_steady = is_repeated and not hasattr(source, "reset")

    def starts(self, count: int, rng: np.random.Generator) -> Engine:
        """Return so many copies, each just reset."""
        forks = self.engine.fork(np.zeros(count, np.intp), rng)
        forks.reset()
        return forks

    def fingerprint(self, backup_seed: int = 0) -> object:
        """Return a value that changes if the simulator or the backup does."""
        self.backup.policy.seed(np.random.default_rng([backup_seed, 1]))
        forks = self.starts(_COPIES_TRIED, np.random.default_rng(0))
        taken: list[Array] = []
        while forks.running.any() and len(taken) < _FIRST_RUN:
            taken.append(self.actions(forks))
            forks.step(taken[-1])
        return forks.dynamics.states, forks.totals, *taken

    def actions(self, forks: Engine) -> Array:
        """Return the backup's action for each copy."""
        policy, space = self.backup.policy, forks.dynamics.action_space
        if not self.backup.sees_automata:
            forks = copy(forks)
            forks.observations = lambda: forks.dynamics.observe(EVERY)  # type: ignore[method-assign,misc,assignment]
        # An array of probabilities may depend on the step, at which the copies differ.
        if policy.acts_in_batches and not isinstance(policy, ArrayPolicy):
            policy.begin()
            return policy.act_in_batch(forks, 0)

        def act(obs: Batch, step: int) -> object:
            policy.begin()
            return as_action(space, policy.act(obs, step), "backup's action")

        return self._one_by_one(act, forks)

    def failures(
        self,
        engine: Engine,
        copies: Indices,
        actions: Array | None,
        counts: Indices | int,
        rng: np.random.Generator,
    ) -> Indices:
        """Return how many of so many rollouts fail, for each of the copies.

        A copy's rollouts begin with its action and stop at their first failure. Without actions,
        they begin with the backup's, and all are counted.
        """
        failures, every = np.zeros(len(copies), np.intp), np.arange(len(copies)).repeat(counts)
        for first in range(0, len(every), _MOST_FORKS):
            owners, steps = every[first : first + _MOST_FORKS], 0
            forks = engine.fork(copies[owners], rng)
            forks.running[:] = True
            while len(owners):
                chosen = self.actions(forks) if steps or actions is None else actions[owners]
                if self._judges_late and len(owners) <= _FEW_FORKS:
                    self._run(forks, chosen, _RUN if steps else _FIRST_RUN)
                else:
                    forks.step(chosen)
                if (over := self._over(forks, steps := steps + 1)) is None:
                    continue
                failures += np.bincount(owners[over & ~self._satisfied(forks)], None, len(copies))
                left = np.flatnonzero(~over if actions is None else ~over & (failures[owners] == 0))
                owners, forks = owners[left], forks.fork(left, rng) if len(left) else forks
        return failures

    def _run(self, forks: Engine, actions: Array, most: int) -> None:
        """Take these actions and then some steps of the backup, and check and label all at once."""
        inner, count, taken = forks.dynamics.unwrapped, forks.num_envs, []
        space, left = inner.action_space, min(most, forks.horizon - int(forks.lengths.max()))
        seen, shape = inner.observation_space.dtype, (count, *(space.shape or ()))
        while True:
            cast = read_only(np.array(actions, space.dtype).reshape(shape))
            states, _, terminated = self._env.transition(inner.states, cast, forks.rng)
            inner.states = mapped(read_only, states)
            forks.lengths += 1
            taken.append((states, cast, terminated))
            if len(taken) == left or np.count_nonzero(terminated):
                break
            if self._bare is None:
                actions = self.actions(forks)
            else:
                actions = self._bare(self._env.observation(states).astype(seen))
        every = forks.dynamics.fork(np.zeros(count * len(taken), np.intp))
        states, actions, ends = mapped(lambda *parts: np.concatenate(parts), *taken)
        mapped(partial(refuse_nan, f"{type(self._env).__name__}.transition"), states)
        letters = every.enter(states, every.checked(actions, np.ones(len(ends), np.bool_)), ends)
        is_even = not np.count_nonzero(letters != letters[0])
        for part in forks.parts:
            for step in letters.reshape(-1, count):
                before = np.array(part.memory())
                part.see(EVERY, step, None, first=False)
                # What the same letter leaves as it is once, it leaves so for ever.
                if is_even and np.array_equal(before, part.memory()):
                    break
        forks.running[:] = (forks.lengths < forks.horizon) & ~terminated

    def _over(self, forks: Engine, steps: int) -> Flags | None:
        """Return which rollouts end here, or None if none does."""
        until, is_cut = self.backup.until, steps == self.backup.cap
        over = ~forks.running | is_cut
        for part in map(forks.parts.__getitem__, self._final):
            over |= (part.totals > 0) & ~part.satisfied()
        if until is not None:
            if isinstance(until, Vectorized):
                settled = bools("until", until(forks.observations()), forks.num_envs)
            else:
                settled = self._one_by_one(lambda obs, _: bool(until(obs)), forks)
            for at in self.backup.guarded:
                settled = settled & (forks.parts[at].metrics().get("pending", 0) == 0)
            over |= settled & self._satisfied(forks)
        return over if over.any() else None

    def _satisfied(self, forks: Engine) -> Flags:
        satisfied: Flags = np.all([forks.parts[at].satisfied() for at in self.backup.guarded], 0)
        return satisfied

    def _one_by_one(self, ask: Callable[[Batch, int], object], forks: Engine) -> Array:
        """Ask about each copy. A function that refers to the environment finds it in that state."""
        real, observations, answers = self._env.states, forks.observations(), []
        try:
            for at, step in enumerate(forks.lengths.tolist()):
                self._env.states = rows(forks.dynamics.states, slice(at, at + 1))
                answers.append(ask(row(observations, at), step))
        finally:
            self._env.states = real
        return np.array(answers)
