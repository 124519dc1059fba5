"""A tracker in a game, and the place of one constraint in it."""

import math
from collections.abc import Sequence
from typing import Any

from masa_like.constraints.ltl_safety import has_margin
from masa_like.constraints.monitor import Info, verdict_of
from masa_like.constraints.named import ConstraintSet
from masa_like.core import infos
from masa_like.core.infos import step_cost
from masa_like.core.tracker import EpisodeRecord, Outcome, Tracker
from masa_like.labels import Labels


class Judge:
    """An agent's or a group's tracker, whose episode may begin late and end early.

    Attributes:
        begun: Whether it has seen a state of this game.
        record: Its finished episode, once there is one.
        cases: Its constraints, by name.
    """

    def __init__(self, constraints: ConstraintSet, measured: Sequence[str] = ()) -> None:
        # The referee collects the labels, once for all the agents that share them.
        self.tracker = Tracker(constraints, measured, collects_labels=False)
        self.cases = {name: Case(self, at) for at, name in enumerate(self.tracker.constraints)}
        self.clear()

    def clear(self) -> None:
        self.begun = False
        self.record: EpisodeRecord | None = None

    def see(
        self, labels: Labels, info: Info, terminated: bool, gaps: Sequence[float] = ()
    ) -> float:
        """Enter a state, and return its cost."""
        tracker = self.tracker
        if self.begun:
            return tracker.step(None, labels, info, terminated, gaps)
        self.begun = True
        return tracker.start(None, labels, info, gaps, terminated)

    def finish(self) -> None:
        self.record = self.tracker.finish()


class Case:
    """One constraint on one agent or group."""

    def __init__(self, judge: Judge, at: int) -> None:
        self.judge, self.at = judge, at
        self.constraint = judge.tracker.constraints.parts[at]

    @property
    def memory(self) -> Any:
        judge = self.judge
        return judge.tracker.memories[self.at] if judge.begun else self.constraint.monitor.initial()

    @property
    def cost(self) -> float:
        return self.judge.tracker.costs[self.at]

    @property
    def cum_cost(self) -> float:
        return self.judge.tracker.totals[self.at] if self.judge.begun else 0.0

    def outcome(self) -> Outcome:
        """Return the result, or without one what an episode that ended here would get."""
        if self.judge.record is not None:
            return self.judge.record.parts[self.at]
        # An agent that never took part broke no rule. A group that never did reached no goal.
        excused = not (self.judge.begun or self.constraint._agents)
        satisfied = excused or verdict_of(self.constraint.monitor, self.memory)
        margin = {"margin": math.inf} if excused and has_margin(self.constraint.monitor) else {}
        return Outcome(self.cum_cost, satisfied, margin)

    def report(self) -> infos.ConstraintInfo:
        judge, at = self.judge, self.at
        step = step_cost(judge.tracker.costs[at], judge.tracker.totals[at])
        report: infos.ConstraintInfo = {"type": self.constraint.type, "step": step}
        if judge.record is not None:
            report["episode"] = infos.episode_verdict(judge.record.parts[at])
        return report
