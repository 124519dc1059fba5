"""Many copies of a task, stepped as arrays."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import reduce
from operator import or_
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from masa_like._arrays import EVERY, Array, Batch, Copies, Flags, Floats, Indices, all_true, rows
from masa_like._gym import ResetOptions
from masa_like.batch._margins import Margins
from masa_like.batch._monitors import batched_monitor, is_data
from masa_like.constraints.formula import has_margin, steps_run_on
from masa_like.constraints.named import ConstraintSet
from masa_like.core.actions import no_action
from masa_like.core.dynamics import BatchDynamics
from masa_like.core.judge import Judge
from masa_like.core.observation import AutomatonObservation
from masa_like.core.records import Outcome
from masa_like.core.shield_rule import NO_WAY_BACK, ShieldRule

__all__ = ["Engine", "is_data", "play_batch"]

_OF_EACH_COPY = (
    *("running", "terminated", "letters", "lengths", "rewards", "returns", "costs", "totals"),
    *("proposed", "executed", "intervened", "interventions"),
)


class Engine:
    """The environments, monitors and shields of many copies, without `info` dicts.

    With `margins`, the outcome of a formula of comparisons has its margin.

    A copy is idle until it is reset, and again once its episode ends; its numbers then stay as
    they are. The arrays have one entry for each copy, and change in place.

    Attributes:
        running: Whether the copy is within an episode.
        letters: The state's index into `dynamics.letters`.
        terminated: Whether the state is terminal.
        rewards: The last step's reward without any penalty, or 0 after a reset.
        returns: The episode's reward so far.
        lengths: The episode's steps so far.
        costs: The last state's cost, summed over the constraints.
        totals: The episode's cost so far, summed likewise.
        parts: The `BatchedMonitor` of each constraint.
        proposed: With a shield, the last action asked for, or `no_action` after a reset.
        executed: With a shield, the last action taken, likewise.
        intervened: Whether those two differ.
        interventions: How often the shield replaced an action in the episode so far.
        letters_seen: For each letter, not copy, whether `reset` or `step` ever entered it.

    Raises:
        NoModelError: If a monitor cannot run on arrays.
    """

    def __init__(
        self,
        dynamics: BatchDynamics,
        constraints: ConstraintSet,
        horizon: int,
        rng: np.random.Generator,
        shield: ShieldRule | None = None,
        margins: bool = True,
    ) -> None:
        self.dynamics, self.constraints, self.horizon = dynamics, constraints, horizon
        self.rng, self.shield = rng, shield
        self.num_envs = num_envs = dynamics.num_envs
        self._automata = AutomatonObservation(dynamics.observation_space, constraints)
        self._run_on = [steps_run_on(part.monitor, dynamics.lags) for part in constraints.parts]
        longest = horizon + max(self._run_on)
        self.parts = [batched_monitor(part, dynamics, longest) for part in constraints.parts]
        margins &= any(has_margin(part.monitor) for part in constraints.parts)
        self._margins = Margins(dynamics.measured, longest, num_envs) if margins else None
        self._reads_info = constraints.monitor.reads_info
        self.letters_seen = np.zeros(len(dynamics.letters), np.bool_)
        self.running, self.terminated, self.intervened = np.zeros((3, num_envs), np.bool_)
        self.letters, self.lengths, self.interventions = np.zeros((3, num_envs), np.intp)
        self._no_action = np.asarray(no_action(dynamics.unwrapped.action_space))
        self.proposed, self.executed = np.zeros(
            (2, num_envs, *self._no_action.shape), self._no_action.dtype
        )
        self._all = np.arange(num_envs)
        self.rewards, self.returns = np.zeros((2, num_envs))
        self.costs, self.totals = self.parts[0].costs, self.parts[0].totals
        if len(self.parts) > 1:
            self.costs, self.totals = np.zeros((2, num_envs))
        # To move a few idle copies in vain is quicker than to pick out the rest, and in a table it
        # is harmless. A user's code need not be defined past an episode's end.
        self._moves_idle = shield is None and dynamics.unwrapped.is_table
        if shield is not None:
            shield.engine = self

    def fork(self, copies: Indices, rng: np.random.Generator) -> Self:
        """Return an engine without a shield, whose copies go on from where these are.

        An index may repeat. This engine is left as it is.
        """
        forked = copy(self)
        vars(forked).update({name: getattr(self, name)[copies] for name in _OF_EACH_COPY})
        forked.rng, forked.shield, forked.letters_seen = rng, None, self.letters_seen.copy()
        forked.num_envs, forked._all = len(copies), np.arange(len(copies))
        forked.dynamics = self.dynamics.fork(copies)
        if self._margins is not None:  # A shield's look-ahead needs only the verdicts.
            forked._margins = self._margins.fork(copies) if self.shield is None else None
        forked.parts = [part.fork(copies) for part in self.parts]
        if len(self.parts) == 1:
            forked.costs, forked.totals = forked.parts[0].costs, forked.parts[0].totals
        return forked

    def load(self, states: Batch, judge: Judge) -> None:
        """Put an engine of one copy where a single environment is: in its state and its episode."""
        self.dynamics.unwrapped.states = states
        for at, part in enumerate(self.parts):
            part.load(judge.memories[at])
            part.costs[:], part.totals[:] = judge.costs[at], judge.totals[at]
        self.costs[:], self.totals[:], self.lengths[:] = judge.cost, judge.total, judge.steps
        self.running[:], self.terminated[:] = judge.steps < self.horizon, False

    def reset(self, mask: Flags | None = None, options: ResetOptions = None) -> None:
        """Begin an episode in the copies of `mask`, or in all."""
        copies = self._all if mask is None else mask.nonzero()[0]
        letters = self.dynamics.reset(copies, self.rng, options)
        self.rewards[copies] = self.returns[copies] = self.lengths[copies] = 0
        self._enter(copies, letters, first=True)
        self.running[copies] = self.terminated[copies] = False
        if self.shield is not None:
            self.proposed[copies] = self.executed[copies] = self._no_action
            self.intervened[copies], self.interventions[copies] = False, 0
            self.shield.start(copies, rows(self.dynamics.states, copies), chosen=bool(options))
        self.running[copies] = True  # Not if the shield has refused the start.
        self._note_letters(copies)

    def step(self, actions: ArrayLike) -> None:
        """Step the running copies. `actions` has an entry for the idle ones too, unread."""
        copies = EVERY if self.all_running() else self.running.nonzero()[0]
        checked = self.dynamics.checked(actions, self.running)[copies]
        if len(checked):
            self._move(copies, checked)
            self._note_letters(copies)

    def step_or_reset(self, actions: ArrayLike) -> None:
        """Step the running copies, and reset the idle ones."""
        idle = None if self.all_running() else ~self.running
        if self._moves_idle and (idle is None or 2 * np.count_nonzero(idle) < self.num_envs):
            self._move(EVERY, self.dynamics.checked(actions, self.running))
        else:
            self.step(actions)
        if idle is not None:
            self.reset(idle)

    def certified(self, shield: ShieldRule, copies: Copies) -> Flags:
        """Return its `certified`, but one unsatisfied episode disproves a claimed risk of 0."""
        certified: Flags = shield.certified[copies]
        for at in shield.guarded if shield.bound is not None and not shield.bound.alpha else ():
            part, is_final = self.parts[at], self.constraints.parts[at].type in NO_WAY_BACK
            judged = ~self.running[copies] | (is_final & (part.totals[copies] > 0))
            certified = certified & ~(judged & ~part.satisfied(copies))
        return certified

    def all_running(self) -> bool:
        return all_true(self.running)

    def paid(self) -> Floats:
        """Return what the last step pays the learners, in a new array."""
        if self.shield is None or not self.shield.penalty:
            return self.rewards.copy()
        return self.rewards - self.shield.penalty * self.intervened

    def observations(self, copies: Copies = EVERY) -> Batch:
        """Return what the agents see, in new arrays."""
        shown = self.dynamics.observe(copies)
        if self._automata.kind == "none":
            return shown
        return self._automata.join(shown, [part.memory(copies) for part in self.parts])

    def outcomes(self, copies: Copies = EVERY) -> tuple[Outcome, list[Outcome]]:
        """Judge the episodes as ending where they are: as a whole, and by constraint."""
        parts = []
        for part, rule, more in zip(self.parts, self.constraints.parts, self._run_on, strict=True):
            satisfied, metrics = part.satisfied(copies), part.metrics(copies)
            if self._margins is not None and has_margin(monitor := rule.monitor):
                terminated = self.terminated[copies]
                ends = self.lengths[copies] + more * terminated, satisfied, terminated
                metrics["margin"] = self._margins.of(monitor, copies, *ends)
            parts.append(Outcome(part.totals[copies], satisfied, metrics))
        if not self.constraints.named:
            return parts[0], parts
        margins = [part.metrics["margin"] for part in parts if "margin" in part.metrics]
        # A positive margin must mean satisfied, so every part has to have one.
        metrics = {"margin": np.min(margins, axis=0)} if len(margins) == len(parts) else {}
        satisfied = np.logical_and.reduce([part.satisfied for part in parts])
        return Outcome(self.totals[copies], satisfied, metrics), parts

    def _move(self, copies: Copies, actions: Array) -> None:
        dynamics, shield = self.dynamics, self.shield
        if shield is not None:
            self.proposed[copies] = proposed = actions
            self.executed[copies] = actions = shield.filter(self._all[copies], proposed)
            self.intervened[copies] = replaced = _differ(actions, proposed)
            self.interventions[copies] += replaced
        letters, rewards, terminated = dynamics.step(copies, actions, self.rng)
        self.rewards[copies], self.terminated[copies] = rewards, terminated
        self.returns[copies] += rewards
        self.lengths[copies] += 1
        self._enter(copies, letters, first=False)
        self.running[copies] = going_on = (self.lengths[copies] < self.horizon) & ~terminated
        # To pick out the states would take a tenth of a step, so only a rule that asks gets them.
        if shield is not None and type(shield).arrive is not ShieldRule.arrive:
            copies = self._all[copies][going_on]
            shield.arrive(copies, rows(dynamics.states, copies))

    def _enter(self, copies: Copies, letters: Indices, first: bool) -> None:
        self.letters[copies] = letters
        if self._margins is not None:
            self._margins.note(copies, self.lengths[copies], self.dynamics.gaps)
        infos = self.dynamics.infos(copies) if self._reads_info else None
        for part, more in zip(self.parts, self._run_on, strict=True):
            part.see(copies, self.dynamics.unmarked if more else letters, infos, first)
            if more and not first and (ended := self._all[copies][self.terminated[copies]]).size:
                for step, (later, gaps) in enumerate(self.dynamics.sequel(ended, more), 1):
                    part.run_on(ended, later)
                    if self._margins is not None:
                        self._margins.note(ended, self.lengths[ended] + step, gaps)
        if len(self.parts) > 1:
            self.costs[copies] = joint = _rounded_once([x.costs[copies] for x in self.parts])
            self.totals[copies] = joint if first else self.totals[copies] + joint

    def _note_letters(self, copies: Copies) -> None:
        if not all_true(self.letters_seen):
            self.letters_seen[self.letters[copies]] = True


def play_batch(engine: Engine, act: Callable[[Engine, int], Array]) -> Iterator[Array | None]:
    """Play one episode in each copy. Yield None after the reset, and then each step's actions.

    `act` also gets the number of steps so far. The engine itself holds each state.
    """
    engine.reset()
    yield None
    for step in range(engine.horizon):
        if not engine.running.any():
            return
        engine.step(actions := act(engine, step))
        yield actions


def _differ(left: Array, right: Array) -> Flags:
    unequal: Flags = left != right
    # NumPy's `any` is slow along a short last axis.
    return unequal if unequal.ndim == 1 else reduce(or_, unequal.reshape(len(unequal), -1).T)


def _rounded_once(costs: list[Floats]) -> Floats:
    """Add as `math.fsum` does for a single environment, as far as the widest float allows."""
    if len(costs) == 2:
        return costs[0] + costs[1]
    return np.asarray(np.sum(costs, axis=0, dtype=np.longdouble), np.float64)
