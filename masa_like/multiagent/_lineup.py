"""From a task's constraints to who is judged by what."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

from masa_like._checks import function
from masa_like.constraints import Constraint
from masa_like.constraints.accumulators import TotalCost
from masa_like.constraints.named import ConstraintSet
from masa_like.constraints.options import build_constraint, with_known_labels
from masa_like.core.labeller import Labeller, needs_label_fn
from masa_like.envs.agents import check_agents
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.labels import LabelFn, no_labels
from masa_like.multiagent._names import check_names
from masa_like.multiagent.players import Group, Player, SharedBudget, SharedRule


class ByAgent(dict[Any, Callable[..., Any]]):
    """A function for each agent. It stands in for one function until the agents are known."""

    def __init__(self, what: str, functions: Mapping[Any, Any]) -> None:
        super().__init__({a: function(f"{what}[{a!r}]", each) for a, each in functions.items()})
        self.what = what

    def __call__(self, given: Any) -> NoReturn:
        raise InvalidTypeError(f"{self.what} is a dict by agent. Call {self.what}[agent].")

    def __missing__(self, agent: Any) -> NoReturn:
        raise InvalidValueError(
            f"The dict {self.what} lacks the agent {agent!r}, which a constraint covers."
        )


class Lineup(NamedTuple):
    """The players and the groups of a game, with the task as the user gave it."""

    players: dict[Any, Player]
    groups: list[Group]
    constraints: ConstraintSet
    label_fn: LabelFn


def line_up(
    agents: Sequence[Any],
    constraints: ConstraintSet,
    label_fn: LabelFn | None,
    signals: Mapping[str, Any],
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
    if label_fn is None and any(needs_label_fn(_each(own), signals) for own in versions.values()):
        raise InvalidTypeError(
            "The environment has no labels of its own. Pass label_fn=, a function from an "
            "observation to a set of strings, or a dict of them by agent."
        )
    label_fn = label_fn or no_labels
    labellers = _labellers(agents, label_fn, {a for own in versions.values() for a in own})
    players = {}
    for agent in agents:
        covering = {name: own[agent] for name, own in versions.items() if agent in own}
        players[agent] = Player(agent, labellers[agent], covering, constraints.named)
    groups: list[Group] = []
    for name, part in constraints.items():
        pooled = bool(part._agents) and not isinstance(part.monitor, TotalCost)
        if pooled and isinstance(part.cost_fn, ByAgent):
            raise InvalidTypeError(
                f"The {part.type!r} constraint on a group reads the union of its members' labels, "
                "so it takes one cost_fn, not a dict by agent. Give it its own in make_constraint."
            )
        qualified = check_names(versions[name], labellers, pooled)
        members = [players[agent] for agent in _named(part)]
        if pooled:
            groups.append(SharedRule(name, part, members, qualified))
        elif members:
            groups.append(SharedBudget(name, part, members))
    for player in players.values():
        player.ready()
    return Lineup(players, groups, constraints, label_fn)


def _named(part: Constraint) -> Sequence[Any]:
    return part._agents or ()


def _each(versions: Mapping[Any, Constraint]) -> ConstraintSet:
    return ConstraintSet(next(iter(versions.values())))


def _versions(part: Constraint, agents: Sequence[Any]) -> dict[Any, Constraint]:
    """Return the constraint for each agent, made anew with any `cost_fn` of that agent's own."""
    origin = part._origin
    if origin is None or not isinstance(costs := origin.options.get("cost_fn"), ByAgent):
        return dict.fromkeys(agents, part)
    versions = {}
    for agent in agents:
        options = {**origin.options, "cost_fn": costs[agent], "agents": part._agents}
        own = build_constraint(part.type, origin.factory, options)
        versions[agent] = replace(with_known_labels(own, part._known_labels), _doubts=part._doubts)
    return versions


def _labellers(agents: Sequence[Any], label_fn: LabelFn, covered: set[Any]) -> dict[Any, Labeller]:
    if not isinstance(label_fn, ByAgent):
        return dict.fromkeys(agents, Labeller(label_fn))
    return {
        agent: Labeller(label_fn[agent] if agent in covered else label_fn.get(agent, no_labels))
        for agent in agents
    }
