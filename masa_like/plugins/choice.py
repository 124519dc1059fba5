"""Choosing the constraint from what the caller gave and what the environment's entry has."""

from collections.abc import Iterable, Mapping
from typing import Any

from masa_like._checks import did_you_mean, keywords, near_matches, unexpected
from masa_like.constraints import Constraint
from masa_like.constraints.by_agent import as_cost_fn
from masa_like.constraints.named import UNNAMED, ConstraintSet
from masa_like.constraints.options import (
    awaits_cost_fn,
    build_constraint,
    with_cost_fn,
    with_cost_when_read,
    with_known_labels,
)
from masa_like.errors import InvalidTypeError
from masa_like.plugins.entries import (
    ConstraintChoice,
    EnvEntry,
    check_constraint_choice,
    resolve,
)
from masa_like.plugins.helpers import load_plugins
from masa_like.plugins.registry import BUILT_IN, CONSTRAINTS

_COSTS = ("cost_fn", "cost_key", "cost_when")


def make_constraint(name: str, /, **options: object) -> Constraint:
    """Make a constraint, to pass to `make_env` alone or in a dict with others.

    Args:
        name: A registered kind of constraint. Case and underscores do not matter.
        **options: That kind's options, and `known_labels` for any kind. If `cost_fn` is left
            out, `make_env` supplies its own or the environment's. For `make_marl_env` it may be
            a dict by agent.

    Examples:
        >>> print(make_constraint("cmdp", budget=5).bound)
        expected cost <= 5
    """
    if not isinstance(name, str):
        raise InvalidTypeError(f"The name of a constraint must be a str, not {name!r}.")
    load_plugins()
    entry = CONSTRAINTS.get(name)
    return build_constraint(entry.name, resolve("factory", entry.factory), options)


def choose_constraint(
    choice: ConstraintChoice | None,
    options: Mapping[str, object],
    entry: EnvEntry,
    caller_keywords: Iterable[str],
) -> ConstraintSet:
    """Return the complete constraint. `caller_keywords` are offered for a misspelt option."""
    choice, options = read_constraint(choice), read_options(options)
    if choice is None:
        choice = _usual_choice(entry)
        _refuse_options_of_another_kind(choice, options, entry)
    check_constraint_choice(choice)
    if isinstance(choice, str):
        return ConstraintSet(
            _with_entry_cost(_by_name(choice, options, entry, caller_keywords), entry)
        )
    given = ConstraintSet(choice)
    _refuse_late_options(options, given.parts, caller_keywords)

    options = with_cost_when_read(options)

    def completed(part: Constraint) -> Constraint:
        if "cost_fn" in options:
            part = with_cost_fn(part, options["cost_fn"])
        return with_known_labels(_with_entry_cost(part, entry), options.get("known_labels"))

    return given.changed(completed)


def _usual_choice(entry: EnvEntry) -> ConstraintChoice:
    usual = entry.constraint
    if usual is None:
        kinds = ", ".join(kind.name for kind in CONSTRAINTS)
        raise InvalidTypeError(
            f"{entry.name} has no usual constraint. Pass constraint=, one of: {kinds}."
        )
    # By name, so that the caller's options can replace the usual ones.
    return usual.type if isinstance(usual, Constraint) and usual._origin is not None else usual


def _refuse_options_of_another_kind(
    usual: ConstraintChoice, options: Mapping[str, object], entry: EnvEntry
) -> None:
    built_in = (kind for kind in CONSTRAINTS if options and kind.provider == BUILT_IN)
    taken = {kind.name: keywords(resolve("factory", kind.factory)) for kind in built_in}
    for name in options if isinstance(usual, str) and usual in taken else ():
        kinds = [
            kind for kind, names in taken.items() if name.replace("cost_when", "cost_fn") in names
        ]
        if kinds and usual not in kinds:
            raise InvalidTypeError(
                f"Unknown keyword {name!r} for {entry.name}'s usual constraint, {usual!r}. "
                f"Pass constraint={' or '.join(map(repr, kinds))}."
            )


def _by_name(
    name: str, options: Mapping[str, object], entry: EnvEntry, caller_keywords: Iterable[str]
) -> Constraint:
    kind = CONSTRAINTS.get(name)
    factory, usual = resolve("factory", kind.factory), entry.constraint
    if not isinstance(usual, Constraint) or usual._origin is None or usual.type != kind.name:
        return build_constraint(kind.name, factory, options, None, caller_keywords)
    options = {"agents": usual._agents, **options}
    built = build_constraint(kind.name, factory, options, usual._origin.options, caller_keywords)
    return with_known_labels(built, usual._known_labels)


def _with_entry_cost(constraint: Constraint, entry: EnvEntry) -> Constraint:
    if entry.cost_fn is None or not awaits_cost_fn(constraint):
        return constraint
    return with_cost_fn(constraint, resolve("cost_fn", entry.cost_fn))


def _refuse_late_options(
    options: Mapping[str, object], parts: Iterable[Constraint], caller_keywords: Iterable[str]
) -> None:
    for name in options:
        awaited = name in ("cost_fn", "cost_when") and any(map(awaits_cost_fn, parts))
        if name == "known_labels" or awaited:
            continue
        matches = near_matches(name, set(caller_keywords) - {name})
        raise InvalidTypeError(
            f"{name}= would have no effect, as the constraint is already made. Give its options "
            f"once, to make_constraint.{did_you_mean(name, matches)}{unexpected(name)}"
        )


def read_constraint(choice: Any) -> Any:
    """Make each dict such as {"type": "cmdp", "budget": 3} a constraint, alone or under a name."""
    if is_constraint_data(choice):
        options = read_options(choice)
        return make_constraint(options.pop("type"), **options)
    if isinstance(choice, Mapping) and not isinstance(choice, ConstraintSet):
        return {name: read_constraint(part) for name, part in choice.items()}
    return choice


def is_constraint_data(value: object) -> bool:
    return isinstance(value, Mapping) and isinstance(value.get("type"), str)


def read_options(options: Mapping[str, object]) -> dict[str, Any]:
    """Read a `cost_fn` that is a "module:name", or a list of the labels that cost 1."""
    cost_fn = options.get("cost_fn")
    if isinstance(cost_fn, str | list):
        return {**options, "cost_fn": as_cost_fn("cost_fn", cost_fn)}
    return dict(options)


def constraints_alone(
    choice: ConstraintChoice, options: Mapping[str, object], caller_keywords: Iterable[str]
) -> ConstraintSet:
    """Return the constraints on one stream of states, which no environment supplies a part of."""
    load_plugins()
    entry = EnvEntry("caller", "A stream of states", list)
    constraints = choose_constraint(choice, options, entry, caller_keywords)
    if any(part._agents for part in constraints.parts):
        raise InvalidTypeError(
            "agents= is for make_marl_env. Judge each agent's states on their own."
        )
    return constraints


def with_options(
    choice: ConstraintChoice | None,
    options: Mapping[str, object],
    changes: Mapping[str, object],
    chosen: ConstraintSet,
) -> tuple[ConstraintChoice | None, dict[str, object]]:
    """Return a choice of constraint and its options, with some of those changed.

    `chosen` is what the two gave. Of several constraints, the one that has an option takes it.
    """
    if not changes:
        return choice, dict(options)
    if not chosen.named and (choice is None or isinstance(choice, str)):
        return choice, overridden(options, changes)
    by_name: dict[str, dict[str, object]] = {name: {} for name in chosen}
    for key, value in changes.items():
        having = [name for name, part in chosen.items() if not chosen.named or _has(part, key)]
        # A cmdp may take alpha too, but one that was given none is not meant.
        having = [name for name in having if key in _given(chosen[name])] or having
        if len(having) != 1 and key != "dt":
            raise InvalidTypeError(
                f"{key} is an option of {' and '.join(map(repr, having)) or 'no constraint'}. "
                "Give the whole dict of constraints, as constraint=."
            )
        for name in chosen if key == "dt" else having:
            by_name[name][key] = value
    parts = {name: _remade(part, by_name[name]) for name, part in chosen.items()}
    return parts if chosen.named else parts[UNNAMED], {}


def overridden(options: Mapping[str, object], changes: Mapping[str, object]) -> dict[str, object]:
    """Return a constraint's options with some changed. A new cost replaces one of any form."""
    dropped = _COSTS if changes.keys() & _COSTS else ()
    return {key: value for key, value in options.items() if key not in dropped} | dict(changes)


def with_defaults(constraints: ConstraintSet, **defaults: object) -> ConstraintSet:
    """Give these options to each constraint that takes them, and was not given them."""

    def completed(part: Constraint) -> Constraint:
        return _remade(
            part, {k: v for k, v in defaults.items() if _has(part, k) and k not in _given(part)}
        )

    return constraints.changed(completed)


def _given(part: Constraint) -> Mapping[str, object]:
    return {} if part._origin is None else part._origin.options


def _has(part: Constraint, option: str) -> bool:
    taken = () if part._origin is None else keywords(part._origin.factory)
    return option.replace("cost_when", "cost_fn") in (*taken, "dt")


def _remade(part: Constraint, changes: Mapping[str, object]) -> Constraint:
    if not changes:
        return part
    if part._origin is None:
        raise InvalidTypeError(f"The constraint was made by hand, so it has no {min(changes)}.")
    own = {**part._origin.options, "agents": part._agents, "known_labels": part._known_labels}
    return build_constraint(part.type, part._origin.factory, read_options(overridden(own, changes)))
