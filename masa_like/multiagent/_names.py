"""The labels that a constraint names: checking them, and how a group's members supply them."""

import re
from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace

from masa_like._checks import did_you_mean
from masa_like.constraints import Constraint
from masa_like.constraints.formula import FormulaMonitor
from masa_like.constraints.monitor import declared_labels, signs_of
from masa_like.constraints.named import ConstraintSet
from masa_like.constraints.spelling import (
    check_labels,
    labels_read,
    mentioned_texts,
    named_labels,
    signs_by_trying,
)
from masa_like.core.label_names import check_label_names
from masa_like.core.labeller import Labeller
from masa_like.errors import FormulaError, UnknownNameError
from masa_like.labels import Labels, SignalLabel, no_labels
from masa_like.logic.expressions import comparison_of
from masa_like.logic.syntax import Atom

Qualified = dict[str, tuple[Hashable, str]]
"""For each "agent.label" that a constraint names, the agent and the label."""

_OR_LIST = "If label_fn gives this very label, list it in known_labels=."
_COMPUTED = re.compile(r"[<>=]|^(obs|action|info)[.\[]")


def check_names(
    versions: Mapping[Hashable, Constraint], labellers: Mapping[Hashable, Labeller], pooled: bool
) -> Qualified:
    """Have a constraint's signals computed, and refuse a label that none of its agents can have.

    Args:
        versions: The constraint, for each agent that it covers.
        labellers: The labeller of every agent of the game.
        pooled: Whether it reads the union of its agents' labels.
    """
    pairs = {(id(own), id(labellers[a])): (own, labellers[a]) for a, own in versions.items()}
    declared = [_declared(labeller) for _, labeller in pairs.values()]
    # One agent's label_fn need not have what another's has.
    names = frozenset[str]().union(*filter(None, declared))
    agents, members = ({str(agent): agent for agent in each} for each in (labellers, versions))
    qualified: Qualified = {}
    for part, labeller in pairs.values():
        listed, signals = part._known_labels, frozenset(labeller.signals)
        known = names | (listed or frozenset())
        qualified = _qualified(part, known | signals, agents, members if pooled else None)
        bare = [label for _, label in qualified.values()]
        labeller.watch(bare)
        known |= {label for text, (_, label) in qualified.items() if text in known}
        if None not in declared or listed is not None:
            check_labels((x for x in bare if not isinstance(x, SignalLabel)), known | signals)
            part = replace(part, _known_labels=known.union(qualified))
        elif _declared(labeller) is not None:
            # Another agent's labels are not known, so any name may be one of them.
            part = replace(part, _known_labels=known.union(named_labels(part) - signals, qualified))
        check_label_names(labeller, ConstraintSet(part))
    return qualified


def _declared(labeller: Labeller) -> Labels | None:
    """Return all the labels that `label_fn` can give, if they are known."""
    names = getattr(labeller.label_fn, "names", None)
    if isinstance(names, frozenset):
        return names
    return frozenset() if labeller.label_fn is no_labels else None


def _qualified(
    part: Constraint,
    known: Labels,
    agents: Mapping[str, Hashable],
    members: Mapping[str, object] | None,
) -> Qualified:
    """Find each "agent.label", and refuse one that could never hold."""
    for label in declared_labels(part.monitor):
        if isinstance(label, SignalLabel) and _split(label, agents):
            raise FormulaError(
                f'To name an agent, put the whole label in quotes: "{label}". That needs a '
                "constraint with agents=, of a kind other than cmdp."
            )
    dotted = {text for text in mentioned_texts(part.cost_fn) if "." in text}
    found: Qualified = {}
    for label in sorted(named_labels(part) | labels_read(part.cost_fn, dotted)):
        split = _split(label, agents)
        if split and members and str(split[0]) in members:
            found[label] = split[0], _as_signal(split[1])
        elif label in known:
            continue
        elif split and members:
            raise UnknownNameError(
                f"{label!r} names {split[0]!r}, which is not in the group. Add it to agents=. "
                + _OR_LIST
            )
        elif split:
            raise UnknownNameError(
                f"{label!r} names an agent, but this constraint reads each agent's labels apart. "
                f"Write {split[1]!r}, or use a kind other than cmdp with agents=. {_OR_LIST}"
            )
        elif members and "." in label:
            prefix = label.partition(".")[0]
            raise UnknownNameError(
                f"Unknown agent {prefix!r} in {label!r}.{did_you_mean(prefix, members)} {_OR_LIST}"
            )
    return found


def _split(label: str, agents: Mapping[str, Hashable]) -> tuple[Hashable, str] | None:
    # An agent's own name may have dots in it.
    for at in reversed(range(len(label))):
        if label[at] == "." and label[:at] in agents:
            return agents[label[:at]], label[at + 1 :]
    return None


def _as_signal(text: str) -> str:
    """Read what follows an agent's name as a comparison or a path, if it looks like one."""
    from masa_like.logic.parser import parse_ltl

    if not _COMPUTED.search(text):
        return text
    if not isinstance(atom := parse_ltl(text), Atom):
        raise FormulaError(f"An agent's name goes before one label or comparison, not {text!r}.")
    return atom.label


def needed_of_all(part: Constraint, signals: Collection[str]) -> Labels:
    """Return the comparisons and signals that a group has only if every member has them.

    Over a union, `G(speed <= 28)` would hold while one member is slow. So one that helps to
    satisfy the constraint must hold for all, and one that harms it for any.
    """
    if len(part._agents or ()) < 2:
        return frozenset()
    signs = signs_of(part.monitor) | signs_by_trying(part.cost_fn, signals)
    named = (*declared_labels(part.monitor), *labels_read(part.cost_fn, signals))
    computed = {
        x for x in named if isinstance(x, SignalLabel) or (x in signals and not part._is_old)
    }
    for label in sorted(computed):
        if ((label, True) in signs) == ((label, False) in signs):
            raise FormulaError(
                f"In a group, it is unclear whether {str(label)!r} is to hold for every member or "
                f'for any. Say whose it is, as in "{(part._agents or ("agent",))[0]}.{label}", or '
                "leave out agents=, so that the rule applies to each agent alone."
            )
    return frozenset(label for label in computed if (label, True) in signs)


def for_group(part: Constraint) -> Constraint:
    """Compile a group's formula anew, if it has comparisons that one agent would link."""
    monitor = part.monitor
    if len(part._agents or ()) < 2 or not isinstance(monitor, FormulaMonitor):
        return part
    if sum(comparison_of(label) is not None for label in monitor.labels) < 2:
        return part
    return replace(part, monitor=monitor.for_group())
