"""Who is judged: each agent and each group has a tracker, which is fed here."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from masa_like.constraints import Constraint
from masa_like.constraints.accumulators import TotalCost
from masa_like.constraints.monitor import Automaton, Info, Monitor, verdict_of
from masa_like.constraints.named import ConstraintSet
from masa_like.constraints.spelling import named_labels
from masa_like.core import infos
from masa_like.core.labeller import Labeller
from masa_like.core.tracker import EpisodeRecord, Outcome, Tracker
from masa_like.labels import LabelCost, Labels, as_cost

_NO_LABELS: Labels = frozenset()


class Judge:
    """A tracker, and how far its episode has come in this game.

    Attributes:
        begun: Whether it has seen a state.
        record: Its finished episode, once there is one.
    """

    def __init__(self, constraints: Mapping[str, Constraint]) -> None:
        self.tracker = Tracker(ConstraintSet(constraints))
        self.clear()

    def clear(self) -> None:
        self.begun = False
        self.record: EpisodeRecord | None = None

    def see(self, obs: Any, labels: Labels, info: Info) -> float:
        if self.begun:
            return self.tracker.step(obs, labels, info)
        self.begun = True
        return self.tracker.start(obs, labels, info)

    def finish(self, terminated: bool) -> None:
        self.record = self.tracker.finish()


class Case(NamedTuple):
    """One constraint on one agent or group: a place in a judge's tracker."""

    judge: Judge
    at: int

    @property
    def constraint(self) -> Constraint:
        return self.judge.tracker.constraints.parts[self.at]

    @property
    def memory(self) -> Any:
        judge = self.judge
        return judge.tracker.memories[self.at] if judge.begun else self.constraint.monitor.initial()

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
        return Outcome(self.cum_cost, satisfied, {})

    def report(self) -> infos.ConstraintInfo:
        tracker, at = self.judge.tracker, self.at
        report: infos.ConstraintInfo = {
            "type": tracker.constraints.parts[at].type,
            "step": infos.step_cost(tracker.costs[at], tracker.totals[at]),
        }
        if self.judge.record is not None:
            report["episode"] = infos.episode_verdict(self.judge.record.parts[at])
        return report


class _Meter:
    """What one agent adds to the shared budgets that have one source of cost."""

    def __init__(self, monitor: Monitor[Any]) -> None:
        self.monitor, self.cost = monitor, 0.0
        self.budgets: list[SharedBudget] = []


class Player:
    """An agent, with the constraints that cover it.

    Attributes:
        covering: Those constraints by name, with this agent's own `cost_fn`.
        judge: Runs those that apply to this agent alone, if there are any.
        cases: Where each of them is judged, in the order of their names.
        groups: Those that it shares with others.
        present: Whether it has joined and not left. It stays True on its last step.
        seen_at: The game's step at which it was last present, or -1.
        cost: Its own cost in the last state. `total` is the sum over its episode.
    """

    def __init__(
        self, agent: Any, labeller: Labeller, covering: Mapping[str, Constraint], named: bool
    ) -> None:
        self.agent, self.labeller, self.covering, self._named = agent, labeller, covering, named
        own = {name: part for name, part in covering.items() if not part._agents}
        self.judge = judge = Judge(own) if own else None
        self.cases = {name: Case(judge, at) for at, name in enumerate(own)} if judge else {}
        self._own = list(self.cases.items())
        self.groups: list[Group] = []
        self._meters: list[_Meter] = []
        self._sources: list[Any] = []
        # For each source, what charges for it: a meter, or a place in a tracker.
        self._charges: list[list[_Meter | Case]] = []
        for name, case in self._own:
            self._charges_for(name).append(case)
        self.clear()

    def enrol(self, group: "Group") -> None:
        """Become a member of a group."""
        self.groups.append(group)
        self.cases[group.name] = group.case
        charges = self._charges_for(group.name)
        if not isinstance(group, SharedBudget):
            charges.append(group.case)
            return
        monitor = self.covering[group.name].monitor
        meters = (each for each in charges if isinstance(each, _Meter))
        meter = next((m for m in meters if m.monitor.max_step_cost == monitor.max_step_cost), None)
        if meter is None:
            self._meters.append(meter := _Meter(monitor))
            charges.append(meter)
        meter.budgets.append(group)

    def ready(self) -> None:
        """Put the cases in order, once every group is known."""
        self.cases = dict(sorted(self.cases.items()))

    def _charges_for(self, name: str) -> list["_Meter | Case"]:
        part = self.covering[name]
        options = part._origin.options if part._origin else {}
        source = [options.get(key) for key in ("cost_fn", "cost_key", "cost_when")]
        if not any(each is not None for each in source):
            source = [name]
        if source not in self._sources:
            self._sources.append(source)
            self._charges.append([])
        return self._charges[self._sources.index(source)]

    def clear(self) -> None:
        self.present = self.joined = False
        self.labels = _NO_LABELS
        self.observation: Any = None
        self.info: infos.InfoDict = {}
        self.cost = self.total = self.total_reward = 0.0
        self.length, self.seen_at = 0, -1
        if self.judge is not None:
            self.judge.clear()

    def see(self, obs: Any, action: Any, info: Info, env: Any) -> None:
        """Enter a state: label it, judge it, and charge the shared budgets."""
        self.observation = obs
        self.labels = labels = self.labeller.labels(obs, action, info, env)
        # A copy, as an environment may hand one dict to every agent, on every step.
        self.info = info = {**info, "labels": labels}
        cost = 0.0 if self.judge is None else self.judge.see(obs, labels, info)
        for meter in self._meters:
            monitor = meter.monitor
            _, due = monitor.step(0.0, labels, info) if self.joined else monitor.start(labels, info)
            meter.cost = due
            if due:
                cost = due = as_cost(due)
                for budget in meter.budgets:
                    budget.due += due
        self.cost = cost  # Only whether it is 0 counts, until `write` settles it.
        self.joined = self.present = True

    def write(self, leaving: bool) -> infos.InfoDict:
        """Return this agent's info, once its groups have seen the state too."""
        info, reports, cost = self.info, {}, self.cost
        for name, case in self._own:
            reports[name] = case.report()
        for group in self.groups:
            reports[group.name] = group.report
            cost = cost or group.charge
        if cost:
            self.cost = cost = math.fsum([max(map(_charge, each)) for each in self._charges])
            self.total += cost
        info["cost"] = cost
        if self._named:
            info["constraints"] = reports
        elif reports:
            (info["constraint"],) = reports.values()
            return info
        info["constraint"] = whole = {"type": "joint", "step": infos.step_cost(cost, self.total)}
        if leaving:
            whole["episode"] = infos.episode_verdict(self._outcome())
        return info

    def _outcome(self) -> Outcome:
        """A group that plays on has no verdict yet. It counts once it has a cost and is unmet."""
        satisfied, metrics = True, {}
        for case in self.cases.values():
            outcome = case.outcome()
            if case.judge.record is None:
                metrics["pending"] = 1.0
                satisfied &= outcome.satisfied or not outcome.cum_cost
            else:
                satisfied &= outcome.satisfied
        return Outcome(self.total, satisfied, metrics)


def _charge(place: _Meter | Case) -> float:
    return place.cost if isinstance(place, _Meter) else place.judge.tracker.costs[place.at]


class Group:
    """One constraint on several agents. It sees a state whenever a member is present.

    Attributes:
        present: How many members are present. `to_leave` counts those yet to join too.
        report: What its members' infos say of it.
        charge: What the last state cost each member, beyond that member's own meters.
    """

    def __init__(self, name: str, constraint: Constraint, members: Sequence[Player]) -> None:
        self.name, self.members = name, members
        self.judge = Judge({name: constraint})
        self.case = Case(self.judge, 0)
        self.report: infos.ConstraintInfo | None = None
        self.clear()
        for member in members:
            member.enrol(self)

    def clear(self) -> None:
        self.present, self.to_leave = 0, len(self.members)
        self.due = self.charge = 0.0
        self.terminated = False
        self.judge.clear()

    def see(self) -> None:
        """Enter the state that the present members have just entered."""
        raise NotImplementedError


class _Sum(TotalCost):
    """A budget whose costs are handed to it, already added up over the members."""

    def __init__(self, constraint: Constraint, members: int) -> None:
        most = constraint.monitor.max_step_cost
        super().__init__(None, constraint.bound.limit, None if most is None else most * members)
        # Reports look for these among the labels that were seen.
        self.labels = named_labels(constraint)

    def step(self, memory: float, labels: Labels, info: Info) -> tuple[float, float]:
        return memory + info["cost"], info["cost"]


class SharedBudget(Group):
    """A `cmdp` on the sum of its members' costs."""

    def __init__(self, name: str, constraint: Constraint, members: Sequence[Player]) -> None:
        super().__init__(name, replace(constraint, monitor=_Sum(constraint, len(members))), members)

    def see(self) -> None:
        self.judge.see(None, _NO_LABELS, {"cost": self.due})
        self.due = 0.0


class SharedRule(Group):
    """A constraint on the union of its members' labels, each also as "agent.label".

    Args:
        name: The constraint's name.
        constraint: The constraint.
        members: The group.
        qualified: For each "agent.label" that the constraint names, the agent and the label.
    """

    def __init__(
        self,
        name: str,
        constraint: Constraint,
        members: Sequence[Player],
        qualified: Mapping[str, tuple[Any, str]],
    ) -> None:
        super().__init__(name, constraint, members)
        monitor, by_agent = constraint.monitor, {member.agent: member for member in members}
        self._named = named_labels(constraint)
        self._qualified = [(text, by_agent[a], label) for text, (a, label) in qualified.items()]
        # Then no other label matters, and a crowd's many labels need not be joined.
        self._reads_only_named = isinstance(monitor.cost_fn, LabelCost) or (
            isinstance(monitor, Automaton) and bool(self._named)
        )
        self._reads_info = monitor.reads_info

    def see(self) -> None:
        present = [member for member in self.members if member.present]
        labels: set[str] = set()
        if self._reads_only_named:
            labels.update(*(self._named & member.labels for member in present))
            labels.update(t for t, own, x in self._qualified if own.present and x in own.labels)
        else:
            for member in present:
                labels.update(member.labels, (f"{member.agent}.{x}" for x in member.labels))
        info = {member.agent: member.info for member in present}
        self.charge = self.judge.see(None, frozenset(labels), info)
