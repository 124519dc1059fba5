"""Vector wrappers that turn a task's steps into a learner's decisions. Autoreset is disabled."""

from typing import Any, NamedTuple

import numpy as np

from masa_like._arrays import Flags, Floats, Indices
from masa_like._gym import Action, ResetOptions, ResetResult, VectorEnv, VectorStep
from masa_like.batch.writer import Rows
from masa_like.constraints.ltlf import FiniteTrace
from masa_like.constraints.named import ConstraintSet
from masa_like.core.infos import InfoDict, episode_totals
from masa_like.logic.potentials import goal_distances
from masa_like.vector.rows import merged_infos, merged_rows
from masa_like.wrappers.lagrangian import VectorLagrangian
from masa_like.wrappers.multipliers import Gains
from masa_like.wrappers.vector_base import CopiesWrapper

_PROGRESS, _FAILED = "progress", -0.5
# One copy in so many plays every episode out, in case rewards come after the goal.
_PLAYED_OUT = 8


class HeldActions(CopiesWrapper):
    """Holds each action for some steps, and adds up their rewards.

    The copies step together. So one whose episode ends on the way fills the time with the start of
    another, which the learner does not see, and is then reset again.
    """

    def __init__(self, env: VectorEnv, repeat: int) -> None:
        super().__init__(env)
        self._repeat = repeat

    def step(self, actions: Action) -> VectorStep:
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        ended = stopped = terminated | truncated
        for _ in range(self._repeat - 1):
            if not ended.any():
                obs, more, terminated, truncated, infos = self.env.step(actions)
                rewards, stopped = rewards + more, terminated | truncated
            elif not ended.all():
                if stopped.any():
                    self.env.reset(options={"reset_mask": stopped})
                after, more, *ends, later = self.env.step(actions)
                obs, infos = merged_rows(ended, obs, after), merged_infos(ended, infos, later)
                terminated, truncated = np.where(ended, [terminated, truncated], ends)
                rewards, stopped = rewards + more * ~ended, np.logical_or(*ends)
            ended = terminated | truncated
        return obs, rewards, terminated, truncated, infos


class Goal(NamedTuple):
    """For each state of a goal's automaton: how far along it is, and whether its verdict stays.

    A level is 0 at the farthest from the goal, 1 there, and -0.5 where it is out of reach.
    """

    levels: Floats
    settled: Flags

    @classmethod
    def of(cls, monitor: FiniteTrace) -> "Goal":
        met = np.array([monitor.satisfied(state) for state in range(monitor.n_states)])
        far, to_lose = goal_distances(monitor.machine, met), goal_distances(monitor.machine, ~met)
        stages = np.unique(far[np.isfinite(far)])
        levels = 1.0 - np.searchsorted(stages, far) / max(len(stages) - 1, 1)
        return cls(np.where(np.isinf(far), _FAILED, levels), np.isinf(far) | np.isinf(to_lose))


def goals_of(constraints: ConstraintSet) -> dict[str, Goal]:
    monitors = {name: part.monitor for name, part in constraints.items()}
    return {name: Goal.of(own) for name, own in monitors.items() if isinstance(own, FiniteTrace)}


class GoalProgress(CopiesWrapper):
    """Pays for each move through the automata of `ltlf`.

    Where a goal is all there is to a task, an episode ends once its verdict is settled.
    """

    def __init__(self, env: VectorEnv, constraints: ConstraintSet, repeat: int) -> None:
        super().__init__(env)
        self._goals, self._repeat = goals_of(constraints), repeat
        self._may_end = (np.arange(env.num_envs) % _PLAYED_OUT > 0) & (not constraints.named)
        self._lengths = np.zeros(env.num_envs, np.int64)
        self._first, self._gained = (
            {name: np.zeros(env.num_envs) for name in self._goals} for _ in range(2)
        )

    def reset(self, *, seed: Any = None, options: ResetOptions = None) -> ResetResult:
        mask = self.note_reset(options)
        obs, infos = self.env.reset(seed=seed, options=options)
        self._lengths[mask] = 0
        for name, goal in self._goals.items():
            self._first[name][mask] = goal.levels[_states(infos, name)[mask]]
            self._gained[name] = self._gained[name] * ~mask
        return obs, infos

    def step(self, actions: Action) -> VectorStep:
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        self._lengths += 1
        self._may_end &= not infos["metrics"]["step"]["reward"].any()
        for name, goal in self._goals.items():
            states = _states(infos, name)
            levels = goal.levels[states]
            gained = np.where(terminated & (levels < 1.0), _FAILED, levels) - self._first[name]
            rewards, self._gained[name] = rewards + gained - self._gained[name], gained
            over = self._may_end & goal.settled[states] & (self._lengths % self._repeat == 0)
            if (over := over & ~(terminated | truncated)).any():
                self._conclude(infos, over, levels == 1.0)
                terminated = terminated | over
        every = Rows(self.every)
        infos |= every.masked(**{_PROGRESS: every.masked(**self._gained)})
        return obs, rewards, terminated, truncated, infos

    def _conclude(self, infos: InfoDict, over: Flags, met: Flags) -> None:
        """Write what the stack would have written at the horizon."""
        rows, report = Rows(over), infos["constraint"]
        verdict = {"cum_cost": report["step"]["cum_cost"], "satisfied": met * 1.0}
        totals = episode_totals(np.zeros(self.num_envs), self._lengths.copy())
        for group, episode in ((report, verdict), (infos["metrics"], totals)):
            others = {key: group[key] for key in ("episode", "_episode") if key in group}
            group |= merged_infos(over, rows.masked(episode=rows.masked(**episode)), others)


class CostMeter(VectorLagrangian):
    """Measures costs for a learner that prices them itself. A goal's cost is lost progress.

    Under a price on failure alone, a learner that has not yet found the goal learns to stand still.
    """

    charges = False

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env, Gains(), True)
        self._gained: dict[str, Floats] = {}

    def step(self, actions: Action) -> VectorStep:
        result = super().step(actions)
        progress = result[4].get(_PROGRESS, {})
        for name in self.costs.keys() & progress.keys():
            self.costs[name] = self._gained.get(name, 0.0) - progress[name]
            self._gained[name] = progress[name] * ~(result[2] | result[3])
        return result


def _states(infos: InfoDict, name: str) -> Indices:
    is_alone = "automaton_state" in infos
    states: Indices = infos["automaton_state"] if is_alone else infos["automaton_states"][name]
    return states
