"""`Judge`: a task's rules over one stream of steps."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from masa_like._arrays import Floats, has_nan
from masa_like._checks import as_reward, keywords, merged, whole_number
from masa_like._gym import Action, Observation
from masa_like.constraints.formula import has_margin, steps_run_on
from masa_like.constraints.monitor import AnyMonitor, Info, moved, verdict_of
from masa_like.constraints.named import Memories
from masa_like.core.label_names import check_label_names, needs_label_fn
from masa_like.core.labeller import Labeller, Signals
from masa_like.core.records import EpisodeRecord, Outcome, Step
from masa_like.core.spec import SafetySpec
from masa_like.errors import InvalidTypeError, InvalidValueError, MasaLikeWarning, ResetNeededError
from masa_like.labels import TERMINATED, LabelFn, Labels, as_cost, missing_in
from masa_like.plugins.choice import constraints_alone
from masa_like.plugins.entries import ConstraintChoice

if TYPE_CHECKING:
    from masa_like.logic.robustness import Trace

# Past so many gaps, a long episode's are folded into what its margins need.
_MOST_GAPS = 16_384
_NOT_RUNNING = (
    "Call start() first: no episode has begun, or the last step ended it or raised an error."
)


class Judge:
    """Judges episodes one at a time, with no environment: `start`, each `step`, then `finish`.

    It serves a robot's own loop, or any simulator that Gymnasium does not wrap. A stack, a log and
    each agent of a game have one too, so all of them give the same verdicts.

    Args:
        constraint: As for `make_env`.
        horizon: The step limit, if there is one. A step past it is an error.
        label_fn: As for `make_env`, but there is no `env` to ask for.
        signals: Likewise.
        constraint_kwargs: Options of the constraint, as a dict.
        **constraint_options: Options of the constraint, such as `formula` or `cost_when`.

    Examples:
        >>> judge = Judge("ltl_safety", formula="G(speed <= 28)", signals={"speed": "info.speed"})
        >>> judge.start(None, {"speed": 25}).cost, judge.step(None, info={"speed": 31}).cost
        (0.0, 1.0)
        >>> record = judge.finish()
        >>> record.satisfied, record.margin, record.first_failure
        (False, -3.0, 1)
    """

    def __init__(
        self,
        constraint: ConstraintChoice,
        horizon: int | None = None,
        *,
        label_fn: LabelFn | str | None = None,
        signals: Signals | None = None,
        constraint_kwargs: Mapping[str, object] | None = None,
        **constraint_options: object,
    ) -> None:
        options = merged(constraint_options, "constraint_kwargs", constraint_kwargs)
        constraints = constraints_alone(constraint, options, keywords(Judge))
        labeller = Labeller(label_fn, signals, offered=("action", "info"))
        check_label_names(labeller, constraints)
        if label_fn is None and needs_label_fn(constraints, labeller.signals):
            raise InvalidTypeError(
                "The constraint reads labels. Pass label_fn=, a function from an observation to "
                "a set of strings."
            )
        horizon = None if horizon is None else whole_number("horizon", horizon)
        self._attach(SafetySpec(labeller, constraints, horizon), collects_labels=True)

    def start(self, obs: Observation, info: Info | None = None) -> Step:
        """Begin an episode in this state, which is judged too. An unfinished one is dropped."""
        self.running, info = False, info or {}
        labels = self.labeller.labels(obs, None, info, None)
        self._failed = False
        self._last_move: tuple[Memories | None, Labels, Info] = None, labels, info
        self._return = 0.0
        return Step(obs, labels=labels, cost=self.begin(obs, labels, info), info=info)

    def step(
        self,
        obs: Observation,
        *,
        action: Action = None,
        info: Info | None = None,
        reward: float = 0.0,
        terminated: bool = False,
    ) -> Step:
        """Judge the next state. `action` and `reward` are those of the move that led to it."""
        if not self.running:
            raise ResetNeededError(_NOT_RUNNING)
        self.running, self._failed, info = False, True, info or {}  # Stay so if anything raises.
        if action is None and self.labeller.reads_action:
            raise InvalidValueError("The rule reads the action. Pass it to step(), as action=.")
        labels = self.labeller.labels(obs, action, info, None, first=False)
        self._last_move = tuple(self.memories), labels, info
        self._return += (reward := as_reward(reward))
        cost = self.enter(obs, labels, info, terminated)
        truncated = self.steps == self.spec.horizon
        self.running, self._failed = not (terminated or truncated), False
        return Step(obs, action, action, reward, labels, cost, bool(terminated), truncated, info)

    def finish(self, terminated: bool = False) -> EpisodeRecord:
        """End the episode, and return its record. `terminated` says that its last state is final.

        The record has `satisfied`, `cum_cost`, `margin` and `first_failure`.
        """
        if self.finished == self.started or self._failed:
            raise ResetNeededError(_NOT_RUNNING)
        if terminated and not self._terminated:
            # Take the last move again as one into a terminal state, and charge what that adds.
            before, labels, info = self._last_move
            self._terminated: bool = True
            if self.reads_end:
                self.memories[:], costs = self.ended(before, labels | self.labeller.missing, info)
                self._charge([new - old for new, old in zip(costs, self.costs, strict=True)])
        self.running = False
        record = self.conclude(self._return)
        self.warn_of_nan()
        return record

    # The rest is for the library's own layers, which label the states themselves. A step makes no
    # NumPy call, as one would take about as long as the whole step. CPython reads attributes more
    # slowly once an object has 30, so a stack's judge has no more than it needs.

    @classmethod
    def of(cls, spec: SafetySpec, collects_labels: bool = True) -> Self:
        """Return a judge of checked rules. `collects_labels` puts those seen in its records."""
        judge = cls.__new__(cls)
        judge._attach(spec, collects_labels)
        return judge

    def _attach(self, spec: SafetySpec, collects_labels: bool) -> None:
        self.spec, self.labeller, self.constraints = spec, spec.labeller, spec.constraints
        monitors = spec.constraints.monitor.monitors
        self.measured = self.labeller.measured if spec.has_margins else ()
        self._collects_labels = collects_labels
        self._only = monitors[0] if len(monitors) == 1 else None
        self._run_on = [steps_run_on(monitor, self.labeller.lags) for monitor in monitors]
        # Whether a step may come. The owner clears this at an episode's end or an error.
        self.running = False
        # The last state seen, before any automaton joins it.
        self.observation: Observation = None
        self.memories = list(spec.constraints.monitor.initial())
        # How many actions a shield has replaced in this episode, or None without a shield.
        self.interventions: int | None = None
        # Episodes count from 1. Of those before this one, so many took a step or had a cost.
        self.started = self.finished = self.eventful_before = 0
        self.record: EpisodeRecord | None = None
        # If set, it is called after each state.
        self.observer: Callable[[Judge, Labels], None] | None = None
        self._gaps: list[float] = []
        self._folded: dict[int, Trace] = {}
        self.cost: float = 0.0
        self._clear()

    @property
    def reads_end(self) -> bool:
        """Whether it matters that an episode's last state is terminal."""
        return self.constraints.monitor._reads_end or any(self._run_on)

    @property
    def eventful(self) -> int:
        """How many episodes, the current one included, have taken a step or had a cost."""
        return self.eventful_before + bool(self.steps or self.total)

    @property
    def waiting(self) -> bool:
        """Whether the last state lacked a value, so that some rule may not have started."""
        return bool(self.labeller.missing)

    def begin(
        self, obs: Observation, labels: Labels, info: Info, terminated: bool = False
    ) -> float:
        """Begin an episode in a state that has these labels, and return its cost."""
        self.eventful_before = self.eventful
        self._clear()
        self.started += 1
        self.observation, self._labels = obs, labels
        self._seen = set(labels if self._collects_labels else ())
        if self.measured:
            self._gaps += self.labeller.gaps
        self._move(None, labels, info, terminated)
        if self.observer is not None:
            self.observer(self, labels)
        self.running = True
        return self.cost

    def enter(
        self, obs: Observation, labels: Labels, info: Info, terminated: bool = False
    ) -> float:
        """Enter the next state, which has these labels, and return its cost."""
        self.steps += 1
        self.observation = obs
        if labels is not self._labels and self._collects_labels:
            self._labels = labels
            self._seen.update(labels)
        if self.measured:
            self._gaps += self.labeller.gaps
            if len(self._gaps) > _MOST_GAPS:
                self._fold_gaps()
        memories, only = self.memories, self._only
        if only is None or terminated or self.labeller.missing:
            self._move(tuple(memories), labels, info, terminated)
        else:
            memories[0], cost = only.step(memories[0], labels, info)
            # A free step after a free step leaves every cost as it is.
            if not (type(cost) is float and cost == self.cost == 0.0):
                self._charge([as_cost(cost, "The monitor's cost")])
        if self.observer is not None:
            self.observer(self, labels)
        return self.cost

    def ended(
        self, before: Memories | None, labels: Labels, info: Info
    ) -> tuple[Memories, list[float]]:
        """Return the memories and the costs of a move into a terminal state, the last labelled.

        Where its labels go on changing, a rule reads them all, and is charged for one state.
        """
        memories, costs, labels = [], [], frozenset(labels)
        for at, monitor in enumerate(self.constraints.monitor.monitors):
            sequel = self.labeller.sequel(labels, self._run_on[at])
            *states, last = labels, *(state for state, _ in sequel)
            memory, most = None if before is None else before[at], 0.0
            for state in (*states, last | {TERMINATED}):
                memory, cost = moved(monitor, memory, state, info)
                most = max(most, as_cost(cost, "A monitor's cost"))
            memories.append(memory)
            costs.append(most)
        return tuple(memories), costs

    def conclude(self, total_reward: float = math.nan) -> EpisodeRecord:
        """Judge the episode as ending in its last state."""
        monitors = self.constraints.monitor.monitors
        parts = list(map(_outcome, monitors, self.memories, self.totals))
        if self.measured:
            self._add_margins(parts)
        whole = together(parts, self.total) if self.constraints.named else parts[0]
        first_failure = None
        if not whole.satisfied:
            failed = (at for at, part in enumerate(parts) if not part.satisfied)
            first_failure = min(self._failures.get(at, self.steps) for at in failed)
        self.record = EpisodeRecord(
            total_reward,
            self.steps,
            whole,
            parts,
            self._most_costly,
            frozenset(self._seen),
            self.interventions,
            first_failure,
        )
        self.finished = self.started
        return self.record

    def warn_of_nan(self) -> None:
        """Warn if the episode that has just ended is satisfied only because it diverged."""
        if self.record is not None and self.record.whole.satisfied and has_nan(self.observation):
            warnings.warn(
                "An episode counts as satisfied, but its last observation holds NaN, on which "
                "no threshold gives a label. If the run diverged, the verdict means nothing.",
                MasaLikeWarning,
                stacklevel=3,
            )

    def _move(self, before: Memories | None, labels: Labels, info: Info, terminated: bool) -> None:
        if self.labeller.missing:
            # Only now is it known that the reset lacks a key of `info`, which delays a rule.
            self.spec.require_time(missing_in(self.labeller.missing), self.steps + 1)
            labels = labels | self.labeller.missing
        self._terminated = bool(terminated)
        move = self.ended if terminated else self.constraints.monitor.step_each
        self.memories[:], costs = move(before, labels, info)
        self._charge(costs)

    def _columns(self, gaps: Floats) -> dict[str, Floats]:
        return dict(zip(self.measured, gaps.reshape(-1, len(self.measured)).T, strict=True))

    def _fold_gaps(self) -> None:
        columns = self._columns(np.array(self._gaps))
        self._folded = {
            at: each.folded(columns, self._folded.get(at))
            for at, each in enumerate(self.constraints.monitor.monitors)
            if has_margin(each)
        }
        self._gaps = []

    def _add_margins(self, parts: list[Outcome]) -> None:
        gaps, before = np.array(self._gaps), self._folded
        for at, monitor in enumerate(self.constraints.monitor.monitors):
            if has_margin(monitor):
                total, satisfied, metrics = parts[at]
                sequel = self.labeller.sequel(frozenset(), self._run_on[at] * self._terminated)
                later = [row for _, row in sequel]
                own = self._columns(np.append(gaps, later) if later else gaps)
                margin = monitor.margin(own, satisfied, self._terminated, before.get(at))
                parts[at] = Outcome(total, satisfied, {**metrics, "margin": float(margin)})

    def _clear(self) -> None:
        self._gaps, self._folded = [], {}
        self._failures: dict[int, int] = {}
        self._terminated = False
        self.steps: int = 0
        # What each constraint charged for the last state and in this episode, and their sums.
        free = [0.0] * len(self.memories)
        self.costs, self.totals, self._most_costly = free, free.copy(), free.copy()
        self.cost = self.total = 0.0
        if self.interventions is not None:
            self.interventions = 0

    def _charge(self, costs: list[float]) -> None:
        self.costs = costs
        self.cost = cost = math.fsum(costs)
        if not cost:
            return
        self.total += cost
        for at, own in enumerate(costs):
            self.totals[at] += own
            if own > self._most_costly[at]:
                self._most_costly[at] = own
            monitor = self.constraints.parts[at].monitor
            if own and at not in self._failures and not monitor.satisfied(self.memories[at]):
                self._failures[at] = self.steps


def together(parts: Sequence[Outcome], total: float) -> Outcome:
    """Return the outcome of several constraints as a whole."""
    margins = [part.metrics["margin"] for part in parts if "margin" in part.metrics]
    # A positive margin must mean satisfied, so every part has to have one.
    metrics = {"margin": min(margins)} if len(margins) == len(parts) else {}
    return Outcome(total, all(part.satisfied for part in parts), metrics)


def _outcome(monitor: AnyMonitor, memory: object, total: float) -> Outcome:
    metrics = {name: float(value) for name, value in monitor.metrics(memory).items()}
    return Outcome(total, verdict_of(monitor, memory), metrics)
