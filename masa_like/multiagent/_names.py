"""Checking the labels that constraints name, of which a group's may be "agent.label"."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NoReturn

from masa_like._checks import did_you_mean
from masa_like.constraints import Constraint
from masa_like.constraints.accumulators import TotalCost
from masa_like.constraints.named import ConstraintSet
from masa_like.constraints.spelling import mentioned_texts, named_labels
from masa_like.core.labeller import Labeller
from masa_like.errors import NoModelError, UnknownNameError
from masa_like.labels import LabelCost, Labels

Qualified = dict[str, tuple[Any, str]]
"""For each "agent.label" that a constraint names, the agent and the label."""

_OR_LIST = "If label_fn gives this very label, list it in known_labels=."


def check_names(
    versions: Mapping[Any, Constraint], labellers: Mapping[Any, Labeller], pooled: bool
) -> Qualified:
    """Refuse a constraint that names a label which none of its agents can have.

    Args:
        versions: The constraint, for each agent that it covers.
        labellers: The labeller of every agent of the game.
        pooled: Whether it reads the union of its agents' labels.
    """
    pairs = {(id(own), id(labellers[a])): (own, labellers[a]) for a, own in versions.items()}
    declared = [getattr(labeller.label_fn, "names", None) for _, labeller in pairs.values()]
    names = frozenset[str]().union(*(each for each in declared if isinstance(each, frozenset)))
    complete = all(isinstance(each, frozenset) for each in declared)
    agents, members = ({str(agent): agent for agent in each} for each in (labellers, versions))
    qualified: Qualified = {}
    for part, labeller in pairs.values():
        known, named = names | (part._known_labels or frozenset()), named_labels(part)
        for label in sorted(named | mentioned_texts(part.cost_fn)):
            if pooled and (split := _split(label, members)):
                qualified[label] = split
            elif label not in known:
                _refuse_stranger(label, agents, members if pooled else None, label in named)
        bare = named.difference(qualified).union(label for _, label in qualified.values())
        known |= {own for label, (_, own) in qualified.items() if label in known}
        # One agent's label_fn need not have what another's has.
        checked = known.union(qualified) if complete or part._known_labels is not None else None
        if checked is None and isinstance(getattr(labeller.label_fn, "names", None), frozenset):
            checked = known | bare.union(qualified)
        stand_in = replace(part, monitor=_Naming(bare, part.cost_fn), _known_labels=checked)
        labeller.check_names(ConstraintSet(stand_in), _no_model)
    return qualified


class _Naming(TotalCost):
    """Names a constraint's labels as one agent has them. It is never stepped."""

    def __init__(self, labels: Labels, cost_fn: Any) -> None:
        super().__init__(None if isinstance(cost_fn, LabelCost) else cost_fn, 0.0)
        self.labels = labels


def _no_model() -> NoReturn:
    raise NoModelError("A game has no finite model.")


def _split(label: str, agents: Mapping[str, Any]) -> tuple[Any, str] | None:
    # An agent's own name may have dots in it.
    for at in reversed(range(len(label))):
        if label[at] == "." and label[:at] in agents:
            return agents[label[:at]], label[at + 1 :]
    return None


def _refuse_stranger(
    label: str, agents: Mapping[str, Any], members: Mapping[str, Any] | None, is_label: bool
) -> None:
    """Refuse an "agent.label" that could never hold. A text in a `cost_fn` may be no label."""
    if (split := _split(label, agents)) and members is None:
        raise UnknownNameError(
            f"{label!r} names an agent, but this constraint reads each agent's labels apart. "
            f"Write {split[1]!r}, or use a kind other than cmdp with agents=. {_OR_LIST}"
        )
    if split:
        raise UnknownNameError(
            f"{label!r} names {split[0]!r}, which is not in the group (agents=). {_OR_LIST}"
        )
    prefix, dot, rest = label.partition(".")
    if members is not None and dot and (is_label or (prefix + rest).isidentifier()):
        raise UnknownNameError(
            f"Unknown agent {prefix!r} in {label!r}.{did_you_mean(prefix, members)} {_OR_LIST}"
        )
