"""From a task's constraints to who is judged by what."""

from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import NamedTuple

from masa_like.constraints import Constraint
from masa_like.constraints.accumulators import TotalCost
from masa_like.constraints.by_agent import ByAgent
from masa_like.constraints.named import ConstraintSet
from masa_like.constraints.options import build_constraint, with_known_labels
from masa_like.constraints.spelling import named_labels
from masa_like.core.label_names import needs_label_fn
from masa_like.core.labeller import CONTEXT, Labeller, Signals
from masa_like.envs.agents import check_agents
from masa_like.errors import InvalidTypeError
from masa_like.labels import LabelFn, no_labels
from masa_like.multiagent._names import check_names, for_group, needed_of_all
from masa_like.multiagent.players import Group, Player, SharedBudget, SharedRule


class Lineup(NamedTuple):
    """The players and the groups of a game, with the task as the user gave it."""

    players: dict[Hashable, Player]
    groups: list[Group]
    constraints: ConstraintSet
    label_fn: LabelFn


def line_up(
    agents: Sequence[Hashable],
    constraints: ConstraintSet,
    label_fn: LabelFn | None,
    signals: Signals,
) -> Lineup:
    for name, part in constraints.items():
        check_agents(
            f"agents= of {name!r}" if constraints.named else "agents=", _named(part), agents
        )
    for given in (label_fn, *(part.cost_fn for part in constraints.parts)):
        if isinstance(given, ByAgent):
            check_agents(f"the dict {given.what}", given, agents)
    # For each constraint, what it is for each agent that it covers.
    versions = {name: _versions(part, part._agents or agents) for name, part in constraints.items()}
    pooled = {
        name: part
        for name, part in constraints.items()
        if part._agents and not isinstance(part.monitor, TotalCost)
    }
    for part in pooled.values():
        if isinstance(part.cost_fn, ByAgent):
            raise InvalidTypeError(
                f"The {part.type!r} constraint on a group reads the union of its members' labels, "
                "so it takes one cost_fn, not a dict by agent. Give it its own in make_constraint."
            )
    for name, own in versions.items() if label_fn is None else ():
        _refuse_without_labels(own, signals, name in pooled)
    label_fn = no_labels if label_fn is None else label_fn
    covered = {agent for own in versions.values() for agent in own}
    labellers = _labellers(agents, label_fn, signals, covered)
    for labeller in set(labellers.values()):
        labeller.configure(constraints)
    # Before any tracker is made, as this settles which signals are computed.
    qualified = {n: check_names(own, labellers, n in pooled) for n, own in versions.items()}
    # Agents share a labeller, unless each has a history for it to keep.
    labellers = {
        a: copy(x) if x.conditions and x.conditions.lag else x for a, x in labellers.items()
    }
    of_all = {name: needed_of_all(part, signals) for name, part in pooled.items()}
    constraints = constraints.changed(for_group)
    versions |= {name: dict.fromkeys(versions[name], constraints[name]) for name in pooled}
    players = {}
    # Agents that are alike share one set, which keeps a crowd within the processor's cache.
    alike: dict[tuple[int, ...], ConstraintSet | None] = {(): None}
    for agent in agents:
        covering = {name: own[agent] for name, own in versions.items() if agent in own}
        alone = {name: part for name, part in covering.items() if not part._agents}
        if (key := tuple(map(id, alone.values()))) not in alike:
            alike[key] = ConstraintSet(alone)
        players[agent] = Player(agent, labellers[agent], covering, alike[key], constraints.named)
    groups: list[Group] = []
    for name, part in constraints.items():
        members = [players[agent] for agent in _named(part)]
        if name in pooled:
            groups.append(SharedRule(name, part, members, qualified[name], of_all[name]))
        elif members:
            groups.append(SharedBudget(name, part, members))
    return Lineup(players, groups, constraints, label_fn)


def _named(part: Constraint) -> Sequence[Hashable]:
    return part._agents or ()


def _refuse_without_labels(
    versions: Mapping[Hashable, Constraint], signals: Mapping[str, object], pooled: bool
) -> None:
    for part in {id(own): own for own in versions.values()}.values():
        # What follows an agent's name may be a signal. `check_names` refuses it if it is not.
        if pooled and any("." in text for text in named_labels(part)):
            continue
        names = [*signals, *(f"{a}.{name}" for a in versions for name in signals if pooled)]
        if needs_label_fn(ConstraintSet(part), dict.fromkeys(names)):
            raise InvalidTypeError(
                "The environment has no labels of its own. Pass label_fn=, a function from an "
                "observation to a set of strings, or a dict of them by agent."
            )


def _versions(part: Constraint, agents: Sequence[Hashable]) -> dict[Hashable, Constraint]:
    """Return the constraint for each agent, made anew with any `cost_fn` of that agent's own."""
    origin = part._origin
    if origin is None or not isinstance(costs := origin.options.get("cost_fn"), ByAgent):
        return dict.fromkeys(agents, part)
    versions = {}
    for agent in agents:
        options = {**origin.options, "cost_fn": costs[agent], "agents": part._agents}
        own = build_constraint(part.type, origin.factory, options)
        versions[agent] = with_known_labels(own, part._known_labels)
    return versions


def _labellers(
    agents: Sequence[Hashable], label_fn: LabelFn, signals: Signals, covered: set[object]
) -> dict[Hashable, Labeller]:
    make = partial(Labeller, signals=signals, offered=(*CONTEXT, "agent"))
    if isinstance(label_fn, ByAgent):
        return {a: make(label_fn[a] if a in covered else label_fn.get(a)) for a in agents}
    return dict.fromkeys(agents, make(label_fn))
