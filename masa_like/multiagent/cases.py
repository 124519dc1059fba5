"""One constraint on one agent or group, whose episode may begin late and end early."""

import math

from masa_like.constraints.formula import has_margin
from masa_like.constraints.monitor import Info, verdict_of
from masa_like.constraints.named import ConstraintSet
from masa_like.core import infos
from masa_like.core.infos import step_cost
from masa_like.core.judge import Judge
from masa_like.core.labeller import Labeller
from masa_like.core.records import Outcome
from masa_like.core.spec import SafetySpec
from masa_like.labels import Labels


def judge_of(constraints: ConstraintSet, labeller: Labeller | None = None) -> Judge:
    """Return a judge for one game, which has begun once `started` and ended with a `record`."""
    # The referee collects the labels, once for all the agents that share them.
    spec = SafetySpec(labeller or Labeller(None), constraints, None)
    return Judge.of(spec, collects_labels=False)


def see(judge: Judge, labels: Labels, info: Info, terminated: bool) -> float:
    """Enter a state, which may be the judge's first, and return its cost."""
    return (judge.enter if judge.started else judge.begin)(None, labels, info, terminated)


class Case:
    """One constraint on one agent or group."""

    def __init__(self, judge: Judge, at: int) -> None:
        self.judge, self.at = judge, at
        self.constraint = judge.constraints.parts[at]

    @property
    def memory(self) -> object:
        judge = self.judge
        return judge.memories[self.at] if judge.started else self.constraint.monitor.initial()

    @property
    def cost(self) -> float:
        return self.judge.costs[self.at]

    @property
    def cum_cost(self) -> float:
        return self.judge.totals[self.at] if self.judge.started else 0.0

    def outcome(self) -> Outcome:
        """Return the result, or without one what an episode that ended here would get."""
        if self.judge.record is not None:
            return self.judge.record.parts[self.at]
        # An agent that never took part broke no rule. A group that never did reached no goal.
        excused = not (self.judge.started or self.constraint._agents)
        satisfied = excused or verdict_of(self.constraint.monitor, self.memory)
        margin = {"margin": math.inf} if excused and has_margin(self.constraint.monitor) else {}
        return Outcome(self.cum_cost, satisfied, margin)

    def report(self) -> infos.ConstraintInfo:
        judge, at = self.judge, self.at
        step = step_cost(judge.costs[at], judge.totals[at])
        report: infos.ConstraintInfo = {"type": self.constraint.type, "step": step}
        if judge.record is not None:
            report["episode"] = infos.episode_verdict(judge.record.parts[at])
        return report
