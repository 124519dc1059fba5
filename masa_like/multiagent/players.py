"""Who is judged: each agent, and each group of agents."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from masa_like._gym import Action, Env, Observation
from masa_like.constraints import Constraint
from masa_like.constraints.accumulators import TotalCost
from masa_like.constraints.cost_when import CostWhen
from masa_like.constraints.formula import FormulaMonitor
from masa_like.constraints.monitor import (
    AnyMonitor,
    Automaton,
    Info,
    declared_labels,
    moved,
    signs_of,
)
from masa_like.constraints.named import ConstraintSet
from masa_like.constraints.spelling import named_labels
from masa_like.core import infos
from masa_like.core.labeller import Labeller
from masa_like.core.records import Outcome
from masa_like.core.snapshots import kept
from masa_like.labels import LabelCost, Labels, missing, missing_in
from masa_like.multiagent._names import Qualified
from masa_like.multiagent.cases import Case, judge_of, see

_NO_LABELS: Labels = frozenset()


class _Meter:
    """What one agent adds to the shared budgets that have one source of cost."""

    def __init__(self, monitor: AnyMonitor) -> None:
        self.monitor, self.cost = monitor, 0.0
        self.charged = monitor.cost_fn.labels if type(monitor.cost_fn) is LabelCost else None
        self.budgets: list[SharedBudget] = []


class Player:
    """An agent, with the constraints that cover it.

    Attributes:
        covering: Those constraints by name, with this agent's own `cost_fn`.
        cases: Where each of them is judged.
        judge: Runs those that apply to this agent alone, if there are any.
        groups: Those that it shares with others.
        present: Whether it has joined and not left. It is True while its last state is judged.
        action: The action that leads to its next state, or None before its first.
        terminated: Whether its next state terminates it.
        seen_at: The game's step of its last state, or -1. `joined_at` is that of its first.
        cost: Its own cost in its last state. `total` is the sum so far.
        reward: Its last reward. `total_reward` is the sum so far.
    """

    def __init__(
        self,
        agent: Any,
        labeller: Labeller,
        covering: Mapping[str, Constraint],
        own: ConstraintSet | None,
        named: bool,
    ) -> None:
        self.agent, self.labeller, self.covering, self._named = agent, labeller, covering, named
        self.judge = judge = judge_of(own, labeller) if own else None
        self.cases = {name: Case(judge, at) for at, name in enumerate(own or ()) if judge}
        self._own = list(self.cases.items())
        self.groups: list[Group] = []
        self._has_rules = False
        self._meters: list[_Meter] = []
        self._sources: list[object] = []
        # For each source of cost, all that charge this agent for it.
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
            self._has_rules = True
            charges.append(group.case)
            return
        monitor = self.covering[group.name].monitor
        meters = (each for each in charges if isinstance(each, _Meter))
        meter = next((m for m in meters if m.monitor.max_step_cost == monitor.max_step_cost), None)
        if meter is None:
            self._meters.append(meter := _Meter(monitor))
            charges.append(meter)
        meter.budgets.append(group)

    def _charges_for(self, name: str) -> list[_Meter | Case]:
        part = self.covering[name]
        key = part._origin.options.get("cost_key") if part._origin else None
        source = (part.cost_fn, key, name if part.cost_fn is None and key is None else None)
        if source not in self._sources:
            self._sources.append(source)
            self._charges.append([])
        return self._charges[self._sources.index(source)]

    @property
    def length(self) -> int:
        """The steps that it has taken."""
        return self.seen_at - self.joined_at

    def clear(self) -> None:
        self.present = self.terminated = False
        self.labels = self.missing = _NO_LABELS
        self.info: infos.InfoDict = {}
        self.observation: Observation = None
        self.action: Action = None
        self.cost = self.total = self.reward = self.total_reward = 0.0
        self.joined_at = self.seen_at = -1
        if self.judge is not None:
            self.judge.started, self.judge.record = 0, None

    def see(self, obs: Observation, given: Info, env: Env) -> infos.InfoDict:
        """Enter a state: label it, judge it, and charge the shared budgets."""
        self.labels = labels = self.labeller.labels(obs, self.action, given, env, self.agent)
        self.missing = self.labeller.missing
        # A copy, as an environment may hand one dict to every agent, on every step.
        self.info = info = kept(given) if given else {}
        info["labels"] = labels
        charged = 0.0
        if self.judge is not None:
            charged = see(self.judge, labels, info, self.terminated)
        for meter in self._meters:
            if meter.charged is not None and meter.charged.isdisjoint(labels):
                meter.cost = 0.0  # Most states are free, and this way make no call.
                continue
            if self.present and not self.missing:
                meter.cost = cost = meter.monitor.step(0.0, labels, info)[1]
            else:
                memory = 0.0 if self.present else None
                meter.cost = cost = moved(meter.monitor, memory, labels | self.missing, info)[1]
            if cost:
                charged = cost
                for budget in meter.budgets:
                    budget.due += cost
        # Until `write` settles the cost, all that counts is whether it is 0.
        self.cost = charged
        self.observation = obs
        self.present = True
        return info

    def write(self, leaving: bool) -> infos.InfoDict:
        """Return this agent's info, once its groups have seen the state too."""
        info, reports, cost = self.info, {}, self.cost
        if self._own:  # Quicker than an empty loop.
            for name, case in self._own:
                reports[name] = case.report()
        for group in self.groups:
            reports[group.name] = group.report
        if cost or self._has_rules:
            self.cost = cost = self._own_cost()
            self.total += cost
        info["cost"] = cost
        if self._named:
            info["constraints"] = reports
        elif reports:
            (lone,) = reports.values()
            if leaving and "episode" not in lone:  # Its group plays on, and shares the report.
                so_far = self._outcome()._replace(cum_cost=lone["step"]["cum_cost"])
                lone = lone | {"episode": infos.episode_verdict(so_far)}
            info["constraint"] = lone
            return info
        step = {"cost": cost, "violation": 1.0 if cost else 0.0, "cum_cost": self.total}
        info["constraint"] = whole = {"type": "joint", "step": step}
        if leaving:
            whole["episode"] = infos.episode_verdict(self._outcome())
        return info

    def _own_cost(self) -> float:
        """Return the last state's cost, with each source counted once."""
        total = 0.0
        for charges in self._charges:
            most = 0.0
            for each in charges:
                if (cost := each.cost) > most:
                    most = cost
            total += most
        return total

    def _outcome(self) -> Outcome:
        """A group that plays on has no verdict yet. It counts once it has a cost and is unmet."""
        satisfied, metrics, margins = True, {}, []
        for case in self.cases.values():
            outcome = case.outcome()
            margins.append(outcome.metrics.get("margin", math.nan))
            if case.judge.record is None:
                metrics["pending"] = 1.0
                satisfied &= outcome.satisfied or not outcome.cum_cost
            else:
                satisfied &= outcome.satisfied
        if margins and not any(map(math.isnan, margins)):
            metrics["margin"] = min(margins)
        return Outcome(self.total, satisfied, metrics)


class Group:
    """One constraint on several agents. It sees a state whenever a member is present.

    Attributes:
        present: How many members are present. `to_leave` counts those yet to join too.
        terminated: Whether this state is the last of all those present, and terminates one.
        qualified: For each "agent.label" that its constraint names, the agent and the label.
        report: What its members' infos say of it.
        due: For a budget, what its members have been charged in this state.
    """

    def __init__(
        self,
        name: str,
        constraint: Constraint,
        members: Sequence[Player],
        labeller: Labeller | None = None,
    ) -> None:
        self.name, self.members = name, members
        self.judge = judge_of(ConstraintSet({name: constraint}), labeller)
        self.case = Case(self.judge, 0)
        self.qualified: Qualified = {}
        self.report: Any = None
        self._type = constraint.type
        self.clear()
        for member in members:
            member.enrol(self)

    def clear(self) -> None:
        self.present, self.to_leave = 0, len(self.members)
        self.due = 0.0
        self.terminated = False
        self.judge.started, self.judge.record = 0, None
        self.judge.labeller.missing = _NO_LABELS

    def see(self) -> None:
        """Enter the state that the present members have just entered, and report it."""
        raise NotImplementedError


class _Sum(TotalCost):
    """A budget whose costs are handed to it, already added up over the members."""

    def __init__(self, constraint: Constraint, members: Sequence[Player], name: str) -> None:
        own = [member.covering[name] for member in members]
        limits = [_greatest_cost(each.monitor) for each in own]
        most = None if None in limits else math.fsum(filter(None, limits))
        # A report takes a LabelCost to mean that no step costs more than 1.
        cost_fn = None if isinstance(own[0].cost_fn, LabelCost) else own[0].cost_fn
        super().__init__(cost_fn, cast(TotalCost, constraint.monitor).budget, most)
        self.labels = _NO_LABELS.union(*map(named_labels, own))
        self.reads_labels = constraint.monitor.reads_labels

    def step(self, memory: float, labels: Labels, info: Info) -> tuple[float, float]:
        return memory + info["cost"], info["cost"]


def _greatest_cost(monitor: AnyMonitor) -> float | None:
    return 1.0 if type(monitor.cost_fn) is LabelCost else monitor.max_step_cost


class SharedBudget(Group):
    """A `cmdp` on the sum of its members' costs."""

    def __init__(self, name: str, constraint: Constraint, members: Sequence[Player]) -> None:
        super().__init__(
            name, replace(constraint, monitor=_Sum(constraint, members, name)), members
        )

    def see(self) -> None:
        judge = self.judge
        if self.due or not judge.started:
            cost = see(judge, _NO_LABELS, {"cost": self.due}, False)
            step = infos.step_cost(cost, judge.total)
            self.due = 0.0
        else:  # A free state changes nothing in a sum.
            step = {"cost": 0.0, "violation": 0.0, "cum_cost": judge.total}
        self.report = {"type": self._type, "step": step}


class SharedRule(Group):
    """A constraint on the union of its members' labels, each also as "agent.label".

    Args:
        name: The constraint's name.
        constraint: The constraint.
        members: The group.
        qualified: For each "agent.label" that the constraint names, the agent and the label.
        of_all: The comparisons that the group has only if each present member has them.
    """

    def __init__(
        self,
        name: str,
        constraint: Constraint,
        members: Sequence[Player],
        qualified: Qualified,
        of_all: Labels,
    ) -> None:
        super().__init__(name, constraint, members, _Repeats(self, constraint, members))
        monitor, by_agent = constraint.monitor, {member.agent: member for member in members}
        self._named, self._of_all = frozenset(map(str, declared_labels(monitor))), of_all
        self.qualified = qualified
        self._qualified = [(text, by_agent[a], label) for text, (a, label) in qualified.items()]
        # Then no other label matters, and a crowd's many labels need not be joined.
        self._reads_only_named = isinstance(monitor.cost_fn, LabelCost | CostWhen) or (
            isinstance(monitor, Automaton | FormulaMonitor) and bool(monitor.labels)
        )

    def see(self) -> None:
        present = [member for member in self.members if member.present]
        markers = {member: member.missing for member in present}
        labels = self.pooled({member: member.labels for member in present}, markers)
        if self.judge.waiting or any(markers.values()):
            unknown = self.unknown(markers)
            if self.judge.started and not self.judge.waiting:  # A newcomer cannot halt the rule.
                signs = signs_of(self.case.constraint.monitor)
                labels |= {label for label in unknown if (label, True) in signs}
            else:
                self.judge.labeller.missing = missing(unknown)
        info: infos.InfoDict = {member.agent: member.info for member in present}
        see(self.judge, frozenset(labels), info, self.terminated)
        self.report = self.case.report()

    def pooled(self, own: Mapping[Player, Labels], markers: Mapping[Player, Labels]) -> set[str]:
        """Return the group's labels, from those of the members that are present."""
        labels = {text for text, member, x in self._qualified if x in own.get(member, ())}
        for member, given in own.items():
            if self._reads_only_named:
                labels |= self._named & given
            else:
                labels.update(given, (f"{member.agent}.{x}" for x in given))
        for member, given in own.items() if self._of_all else ():
            labels -= self._of_all - given - missing_in(markers[member])
        return labels

    def unknown(self, markers: Mapping[Player, Labels]) -> set[str]:
        """Return the labels that no member has a value for."""
        lacks = {member: missing_in(own) for member, own in markers.items()}
        qualified = {text for text, own, x in self._qualified if x in lacks.get(own, ())}
        return qualified | (frozenset.intersection(*lacks.values()) & self._named)


class _Repeats(Labeller):
    """Tells a group's judge how the labels go on changing while a terminal state repeats."""

    def __init__(self, group: SharedRule, rule: Constraint, members: Sequence[Player]) -> None:
        super().__init__(None)
        longest = max(max(member.labeller.lags.values(), default=0) for member in members)
        self._group, self.lags = group, dict.fromkeys(rule.monitor.labels, longest)

    def sequel(self, labels: Labels, steps: int) -> Iterator[tuple[Labels, list[float]]]:
        group = self._group
        present = [member for member in group.members if member.present]
        # Without a history, a member's labels stay as they are.
        later = [
            [x for x, _ in each.labeller.sequel(each.labels, steps)] or [each.labels] * steps
            for each in present
        ]
        for states in zip(*later, strict=True):
            own = dict(zip(present, states, strict=True))  # Markers are among these labels.
            yield missing(group.unknown(own)) | group.pooled(own, own), []
