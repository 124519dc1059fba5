"""Checking the names and the actions of several agents."""

from collections.abc import Collection, Mapping

from masa_like._checks import did_you_mean
from masa_like._gym import Action
from masa_like.errors import InvalidTypeError, InvalidValueError, UnknownNameError


def check_agents(what: str, names: Collection[object], known: Collection[object]) -> None:
    """Refuse any of `names` that is not one of the `known` agents."""
    agents = set(known)
    for name in names:
        if name not in agents:
            raise UnknownNameError(
                f"Unknown agent {name!r} in {what}.{did_you_mean(name, map(str, known))}"
            )


def check_actions(actions: Action, live: Collection[object], known: Collection[object]) -> None:
    """Refuse actions that name a stranger, or that leave a live agent out."""
    if not isinstance(actions, Mapping):
        raise InvalidTypeError(f"step takes a dict of actions by agent, not {actions!r}.")
    check_agents("the actions", actions, known)
    for agent in live:
        if actions.get(agent) is None:
            raise InvalidValueError(
                f"The agent {agent!r} has no action. Give one to each of env.agents."
            )
