"""Many copies of a finite task, stepped as arrays."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from masa_like._arrays import EVERY, Copies, Flags, Floats, Indices
from masa_like._checks import checked_index
from masa_like.constraints.named import JointConstraint, parts_of
from masa_like.errors import InvalidValueError
from masa_like.shields._batched import BatchedShield
from masa_like.shields._shield import NO_ACTION
from masa_like.solvers.task import Task
from masa_like.vector._batched_monitors import batched_monitor
from masa_like.vector._sampler import Sampler
from masa_like.wrappers._automaton_observation import AutomatonObservation


class Engine:
    """The environments, monitors and shields of `num_envs` copies, without `info` dicts.

    A copy is idle until it is reset, and again once its episode ends; its figures then stay as
    they are. The attributes have one entry for each copy, and change in place.

    Attributes:
        running: Whether the copy is within an episode.
        states: The model's state.
        letters: The state's index into `task.model._labelling.letters`.
        rewards: The last step's reward, or 0 after a reset.
        returns: The episode's reward so far.
        lengths: The episode's steps so far.
        costs: The last state's cost, summed over the constraints.
        totals: The episode's cost so far, summed likewise.
        parts: The `BatchedMonitor` of each of `parts_of(task.constraint)`.
        shield: The `BatchedShield`, or None.
        proposed: With a shield, the last action asked for, or -1 after a reset.
        executed: With a shield, the last action taken, likewise.
        interventions: How often the shield replaced an action in the episode so far.
        letters_seen: For each letter, not copy, whether `reset` or `step` ever entered it.

    Raises:
        NoModelError: If a monitor cannot run on arrays.

    Examples:
        >>> from masa_like import make_env
        >>> from masa_like.wrappers._task import task_of
        >>> env = make_env("colour_grid_world", "cmdp", 4, env_kwargs={"slip_prob": 0.0})
        >>> engine = Engine(task_of(env), 2, np.random.default_rng(0))
        >>> engine.reset()
        >>> while engine.running.any():
        ...     engine.step([2, 4])
        >>> engine.totals, engine.satisfied()
        (array([1., 0.]), array([False,  True]))
    """

    def __init__(
        self,
        task: Task,
        num_envs: int,
        rng: np.random.Generator,
        shield: float | bool | None = None,
    ) -> None:
        model = task.model
        self.task, self.num_envs, self.rng = task, num_envs, rng
        self._sampler = Sampler(model)
        self._letter_of = model._labelling.letter_of
        self._observation_of = model._observations.astype(np.int64)
        self._view = AutomatonObservation(spaces.Discrete(model._n_observations), task.constraint)
        self._is_joint = isinstance(task.constraint, JointConstraint)
        self.parts = [
            batched_monitor(part.monitor, model._labelling.letters, task.horizon, num_envs)
            for part in parts_of(task.constraint)
        ]
        self.letters_seen = np.zeros(len(model._labelling.letters), np.bool_)
        self.running = np.zeros(num_envs, np.bool_)
        self.states, self.letters, self.lengths = np.zeros((3, num_envs), np.intp)
        self.proposed, self.executed, self.interventions = np.zeros((3, num_envs), np.intp)
        self.rewards, self.returns = np.zeros((2, num_envs))
        self.costs, self.totals = self.parts[0].costs, self.parts[0].totals
        if len(self.parts) > 1:
            self.costs, self.totals = np.zeros((2, num_envs))
        self.shield = None if shield is None else BatchedShield(task, shield, num_envs)

    def reset(self, mask: Flags | None = None, start_state: int | None = None) -> None:
        """Begin an episode in the copies of `mask`, or in all."""
        copies = np.arange(self.num_envs) if mask is None else mask.nonzero()[0]
        if start_state is None:
            states = self._sampler.starts(len(copies), self.rng)
        else:
            states = np.full(len(copies), start_state, np.intp)
        if self.shield is not None:
            self.running[copies] = False  # Stays so if the shield refuses the start.
            self.shield.reset(copies, states, chosen=start_state is not None)
            self.proposed[copies] = self.executed[copies] = NO_ACTION
            self.interventions[copies] = 0
        self.rewards[copies] = self.returns[copies] = self.lengths[copies] = 0
        self._enter(copies, states, first=True)
        self.running[copies] = True
        self._note_letters(copies)

    def step(self, actions: ArrayLike) -> None:
        """Step the running copies. `actions` has an entry for the idle ones too, unread."""
        copies = EVERY if self.running.all() else self.running.nonzero()[0]
        self._move(copies, self._checked(actions)[copies])
        self._note_letters(copies)

    def step_or_reset(self, actions: ArrayLike) -> None:
        """Step the running copies, and reset the idle ones."""
        idle = ~self.running
        n_idle = np.count_nonzero(idle)
        if self.shield is None and 2 * n_idle < self.num_envs:
            # To move a few copies in vain is quicker than to pick out the rest.
            self._move(EVERY, self._checked(actions))
        else:
            self.step(actions)
        if n_idle:
            self.reset(idle)

    def terminated(self) -> Flags:
        return self.task.model.terminal.take(self.states)

    def truncated(self) -> Flags:
        return self.lengths >= self.task.horizon

    def memory(self, copies: Copies = EVERY) -> Any:
        """Return the constraint's memory, with an array in place of each number."""
        memories = tuple(part.memory(copies) for part in self.parts)
        return memories if self._is_joint else memories[0]

    def satisfied(self, copies: Copies = EVERY) -> Flags:
        """Return whether each episode is satisfied, if it ends where it is."""
        verdicts: Flags = np.logical_and.reduce([part.satisfied(copies) for part in self.parts])
        return verdicts

    def observations(self, copies: Copies = EVERY) -> Any:
        """Return what the agents see, in new arrays."""
        shown = self._observation_of.take(self.states[copies])
        return shown if self._view.kind == "none" else self._view.join(shown, self.memory(copies))

    def _move(self, copies: Copies, actions: Indices) -> None:
        if self.shield is None:
            states, rewards = self._sampler.moves(self.states[copies], actions, self.rng)
        else:
            copies = np.arange(self.num_envs)[copies]
            self.proposed[copies] = actions
            self.executed[copies] = executed = self.shield.choose(copies, actions)
            self.interventions[copies] += executed != actions
            states, rewards = self._sampler.moves(self.states[copies], executed, self.rng)
            self.shield.advance(copies, states)
        self.rewards[copies] = rewards
        self.returns[copies] += rewards
        self.lengths[copies] += 1
        self._enter(copies, states, first=False)
        in_time = self.lengths[copies] < self.task.horizon
        self.running[copies] = in_time & ~self.task.model.terminal.take(states)

    def _enter(self, copies: Copies, states: Indices, first: bool) -> None:
        self.states[copies] = states
        self.letters[copies] = letters = self._letter_of.take(states)
        costs = [part.see(copies, letters, first) for part in self.parts]
        if len(costs) > 1:
            self.costs[copies] = joint = _rounded_once(costs)
            self.totals[copies] = joint if first else self.totals[copies] + joint

    def _note_letters(self, copies: Copies) -> None:
        if not self.letters_seen.all():
            self.letters_seen[self.letters[copies]] = True

    def _checked(self, actions: ArrayLike) -> Indices:
        given = np.asarray(actions)
        if given.shape != (self.num_envs,) or given.dtype.kind not in "iu":
            raise InvalidValueError(
                f"Give one whole number for each of the {self.num_envs} copies as actions, not "
                f"an array of {given.dtype} with shape {given.shape}."
            )
        n_actions = self.task.model.n_actions
        checked = given.astype(np.intp, copy=False)
        # Read as unsigned, a negative action is too large as well.
        if checked.view(np.uintp).max() >= n_actions:
            checked = np.where(self.running, checked, 0)
            checked_index("action", int(checked[checked.view(np.uintp).argmax()]), n_actions)
        return checked


def _rounded_once(costs: list[Floats]) -> Floats:
    """Add as `math.fsum` does for a single environment, as far as the widest float allows."""
    if len(costs) == 2:
        return costs[0] + costs[1]
    return np.asarray(np.sum(costs, axis=0, dtype=np.longdouble), np.float64)
