"""One running episode, and the record that it ends in."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from masa_like._arrays import Floats
from masa_like.constraints.ltl_safety import has_margin
from masa_like.constraints.monitor import Info, Monitor, verdict_of
from masa_like.constraints.named import ConstraintSet
from masa_like.labels import TERMINATED, Labels, as_cost


class Outcome(NamedTuple):
    """How an episode ended under one constraint, or under all of them together.

    Attributes:
        cum_cost: The total cost, the reset's included.
        satisfied: The verdict.
        metrics: The monitor's own metrics, such as `pending`, and any `margin`.
    """

    cum_cost: Any
    satisfied: Any
    metrics: Mapping[str, Any]


class EpisodeRecord(NamedTuple):
    """A finished episode. In the record of a batch, each number is an array by episode.

    Attributes:
        total_reward: The return.
        length: The number of steps. The episode saw one state more.
        whole: The outcome of all constraints together.
        parts: The outcome of each constraint, in the order of their names.
        most_costly: For each constraint, the greatest cost of one state.
        labels: Every label that was seen.
        interventions: How many actions a shield replaced, or None without a shield.
    """

    total_reward: Any
    length: Any
    whole: Outcome
    parts: Sequence[Outcome]
    most_costly: Sequence[float]
    labels: Labels
    interventions: Any


class Tracker:
    """Judges episodes one at a time: `start`, `step` for each later state, then `finish`.

    A step makes no NumPy call, as one would take about as long as the whole step.

    Args:
        constraints: What judges the episodes.
        measured: The labeller's `measured`. With its `gaps` for every state, margins are given.
        collects_labels: Whether a record lists the labels that were seen.

    Attributes:
        running: Whether a step may come. Its owner clears this at an episode's end or an error.
        observation: The last state seen, before any automaton joins it.
        memories: Each constraint's memory. This and the next two change in place.
        costs: What each constraint charged for the last state. `cost` is their sum.
        totals: What each has charged in this episode. `total` is their sum.
        interventions: How many actions a shield has replaced, or None without a shield.
        started: How many episodes have begun.
        eventful_before: How many of those before the current one took a step or had a cost.
        observer: If set, it is called with the tracker and the labels after each state.
        record: The last finished episode. `finished` is its number, counted as `started` is.

    Examples:
        >>> from masa_like import make_constraint
        >>> tracker = Tracker(ConstraintSet(make_constraint("ltl_safety", formula="G !lava")))
        >>> tracker.start(0, frozenset(), {}), tracker.step(1, frozenset({"lava"}), {})
        (0.0, 1.0)
        >>> tracker.finish().whole.satisfied
        False
    """

    def __init__(
        self, constraints: ConstraintSet, measured: Sequence[str] = (), collects_labels: bool = True
    ) -> None:
        self.constraints = constraints
        monitors = constraints.monitor.monitors
        self._measured = tuple(measured) if any(map(has_margin, monitors)) else ()
        self._collects_labels = collects_labels
        self._only = monitors[0] if len(monitors) == 1 else None
        self.running = False
        self.observation: Any = None
        self.memories = list(constraints.monitor.initial())
        self.interventions: int | None = None
        self.started = self.finished = self.eventful_before = 0
        self.record: EpisodeRecord | None = None
        self.observer: Callable[[Tracker, Labels], None] | None = None
        self._clear()

    @property
    def eventful(self) -> int:
        """How many episodes, the current one included, have taken a step or had a cost."""
        return self.eventful_before + bool(self.steps or self.total)

    def start(
        self,
        obs: Any,
        labels: Labels,
        info: Info,
        gaps: Sequence[float] = (),
        terminated: bool = False,
    ) -> float:
        """Begin an episode in this state, and return the state's cost."""
        self.eventful_before = self.eventful
        self._clear()
        self.started += 1
        self.observation, self._labels = obs, labels
        self._seen = set(labels if self._collects_labels else ())
        if self._measured:
            self._gaps += gaps
        read = self._at_the_end(labels) if terminated else labels
        self.memories[:], costs = self.constraints.monitor.step_each(None, read, info)
        self._charge(costs)
        if self.observer is not None:
            self.observer(self, labels)
        self.running = True
        return self.cost

    def step(
        self,
        obs: Any,
        labels: Labels,
        info: Info,
        terminated: bool = False,
        gaps: Sequence[float] = (),
    ) -> float:
        """Enter the next state, and return its cost. `on_termination` needs `terminated`."""
        self.steps += 1
        self.observation = obs
        if labels is not self._labels and self._collects_labels:
            self._labels = labels
            self._seen.update(labels)
        if self._measured:
            self._gaps += gaps
        memories, only = self.memories, self._only
        read = self._at_the_end(labels) if terminated else labels
        if only is None:
            memories[:], costs = self.constraints.monitor.step_each(tuple(memories), read, info)
            self._charge(costs)
        else:
            memories[0], cost = only.step(memories[0], read, info)
            # A free step after a free step leaves every cost as it is.
            if not (type(cost) is float and cost == self.cost == 0.0):
                self._charge([as_cost(cost, "The monitor's cost")])
        if self.observer is not None:
            self.observer(self, labels)
        return self.cost

    def finish(self, total_reward: float = math.nan, gaps: Floats | None = None) -> EpisodeRecord:
        """Judge the episode as ending in its last state.

        `gaps` are the [state, comparison] gaps of the episode, if they were not given step by step.
        """
        monitors = self.constraints.monitor.monitors
        parts = list(map(_outcome, monitors, self.memories, self.totals))
        if self._measured:
            self._add_margins(parts, gaps)
        whole, _ = self.constraints.whole_and_parts(parts, lambda: _together(parts, self.total))
        seen = frozenset(self._seen)
        self.record = EpisodeRecord(
            total_reward, self.steps, whole, parts, self._most_costly, seen, self.interventions
        )
        self.finished = self.started
        return self.record

    def _at_the_end(self, labels: Labels) -> Labels:
        self._terminated: bool = True
        return frozenset([*labels, TERMINATED]) if self.constraints.monitor._reads_end else labels

    def _add_margins(self, parts: list[Outcome], gaps: Floats | None) -> None:
        if gaps is None:
            if len(self._gaps) != (self.steps + 1) * len(self._measured):
                return
            gaps = np.array(self._gaps).reshape(-1, len(self._measured))
        columns = {label: gaps[:, at] for at, label in enumerate(self._measured)}
        for at, monitor in enumerate(self.constraints.monitor.monitors):
            if has_margin(monitor):
                total, satisfied, metrics = parts[at]
                margin = monitor.margin(columns, satisfied, self._terminated)
                parts[at] = Outcome(total, satisfied, {**metrics, "margin": margin})

    def _clear(self) -> None:
        self._gaps: list[float] = []
        self._terminated = False
        self.steps: int = 0
        self.cost: float = 0.0
        self.total: float = 0.0
        self.costs, self.totals, self._most_costly = ([0.0] * len(self.memories) for _ in range(3))
        if self.interventions is not None:
            self.interventions = 0

    def _charge(self, costs: list[float]) -> None:
        self.costs = costs
        for at, cost in enumerate(costs):
            self.totals[at] += cost
            if cost > self._most_costly[at]:
                self._most_costly[at] = cost
        self.cost = cost = math.fsum(costs)
        self.total += cost


def _together(parts: Sequence[Outcome], total: float) -> Outcome:
    margins = [part.metrics["margin"] for part in parts if "margin" in part.metrics]
    # A positive margin must mean satisfied, so every part has to have one.
    metrics = {"margin": min(margins)} if len(margins) == len(parts) else {}
    return Outcome(total, all(part.satisfied for part in parts), metrics)


def _outcome(monitor: Monitor[Any], memory: Any, total: float) -> Outcome:
    metrics = {name: float(value) for name, value in monitor.metrics(memory).items()}
    return Outcome(total, verdict_of(monitor, memory), metrics)
