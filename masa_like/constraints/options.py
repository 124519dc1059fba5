"""From a kind of constraint and its options to a constraint."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NoReturn, TypeVar

from masa_like._checks import function, keywords, known_keywords, parameters
from masa_like.constraints.by_agent import ByAgent, is_by_agent
from masa_like.constraints.constraint import Constraint, Origin
from masa_like.constraints.cost_when import CostWhen
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.labels import CostFn, Labels, as_labels

ConstraintFactory = Callable[..., Constraint]
_Factory = TypeVar("_Factory", bound=ConstraintFactory)


def alternatives(*groups: set[str]) -> Callable[[_Factory], _Factory]:
    """Declare groups of options of which a caller uses one, so defaults never mix them."""

    def declare(factory: _Factory) -> _Factory:
        factory._alternatives = groups  # type: ignore[attr-defined]
        return factory

    return declare


def missing_cost_fn(labels: Labels = frozenset()) -> NoReturn:
    """Holds the place of a cost function that the environment's entry is yet to supply."""
    raise InvalidTypeError(
        "The constraint has no cost function, and the environment supplies none. "
        "Pass cost_fn=, a function from a set of labels to a cost."
    )


def required_cost_fn(cost_fn: CostFn | None) -> CostFn:
    return missing_cost_fn() if cost_fn is None else function("cost_fn", cost_fn)


def awaits_cost_fn(constraint: Constraint) -> bool:
    origin = constraint._origin
    return origin is not None and origin.options.get("cost_fn") is missing_cost_fn


def build_constraint(
    kind: str,
    factory: ConstraintFactory,
    options: Mapping[str, object],
    defaults: Mapping[str, object] | None = None,
    also_suggest: Iterable[str] = (),
) -> Constraint:
    """Check the options and call the factory.

    Args:
        kind: The registered name.
        factory: Makes the constraint from keywords.
        options: What the user gave. `known_labels`, `agents` and `dt` are options of every
            kind, and `cost_when` of each that takes `cost_fn`.
        defaults: Used where the factory takes them, and no given option is their alternative.
        also_suggest: More names to offer for a misspelt option.
    """
    given: dict[str, Any] = dict(options)
    known_labels, agents = given.pop("known_labels", None), given.pop("agents", None)
    if is_by_agent(given.get("cost_fn")):
        given["cost_fn"] = ByAgent("cost_fn", given["cost_fn"])
    shared = ["agents", "known_labels", "dt"]
    # These are kept with the options, but go to a factory only if it asks for them.
    aside = {key: given.pop(key, None) for key in ("dt", "rules_version")}
    aside = {key: (defaults or {}).get(key) if x is None else x for key, x in aside.items()}
    aside = {key: value for key, value in aside.items() if value is not None}
    if aside.get("rules_version", 1) != 1:
        raise InvalidValueError("rules_version is 1 for a task of the first release, or left out.")
    if (dt := aside.get("dt")) is not None:
        from masa_like.logic.limits import step_time

        dt = step_time(dt)
    if "cost_fn" in keywords(factory) and "cost_when" not in keywords(factory):
        given = with_cost_when_read(given, dt)
        shared.append("cost_when")
    known_keywords(f"The {kind!r} constraint", factory, given, [*shared, *also_suggest])
    given = {name: value for name, value in given.items() if (name, value) != ("cost_fn", None)}
    chosen = _usable_defaults(factory, given, defaults or {}) | given | aside
    for parameter in parameters(factory) or ():
        required = parameter.default is parameter.empty and parameter.name in keywords(factory)
        if required and parameter.name not in chosen:
            raise InvalidTypeError(f"The {kind!r} constraint needs {parameter.name}=.")
    passed = {key: x for key, x in chosen.items() if key not in aside or key in keywords(factory)}
    if dt is not None and "formula" in passed:
        from masa_like.logic.parser import in_steps

        passed["formula"] = in_steps(passed["formula"], dt, is_pctl=kind == "pctl")
    constraint = factory(**passed)
    if not isinstance(constraint, Constraint):
        raise InvalidTypeError(
            f"The factory of {kind!r} must return a Constraint(monitor, bound), not {constraint!r}."
        )
    constraint = replace(
        constraint, type=kind, _origin=Origin(factory, chosen), _agents=_group(agents)
    )
    return with_known_labels(constraint, known_labels)


def with_cost_when_read(options: Mapping[str, Any], dt: float | None = None) -> dict[str, Any]:
    """Return the options with any `cost_when` turned into a `cost_fn`."""
    given = dict(options)
    if dt is not None and isinstance(cost_fn := given.get("cost_fn"), CostWhen):
        given["cost_fn"] = CostWhen(cost_fn.formula, dt)
    if (formula := given.pop("cost_when", None)) is None:
        return given
    for other in ("cost_fn", "cost_key"):
        if given.get(other) is not None:
            raise InvalidTypeError(f"Give cost_when or {other}, not both.")
    return given | {"cost_fn": CostWhen(formula, dt)}


def with_cost_fn(constraint: Constraint, cost_fn: CostFn) -> Constraint:
    """Complete a constraint that was made without a cost function."""
    if constraint._origin is None or not awaits_cost_fn(constraint):
        return constraint
    options = {**constraint._origin.options, "cost_fn": cost_fn, "agents": constraint._agents}
    completed = build_constraint(constraint.type, constraint._origin.factory, options)
    return with_known_labels(completed, constraint._known_labels)


def with_known_labels(constraint: Constraint, labels: Iterable[str] | None) -> Constraint:
    if labels is None:
        return constraint
    known = as_labels(labels, "known_labels") | (constraint._known_labels or frozenset())
    return replace(constraint, _known_labels=known)


def _group(agents: object) -> tuple[str, ...] | None:
    if agents is None:
        return None
    if isinstance(agents, str) or not isinstance(agents, Iterable):
        raise InvalidTypeError(f"agents must be a list of agents' names, not {agents!r}.")
    if not (group := tuple(dict.fromkeys(agents))):
        raise InvalidValueError("agents is empty, but a group needs at least one member.")
    return group


def _usable_defaults(
    factory: ConstraintFactory, given: Mapping[str, object], defaults: Mapping[str, object]
) -> dict[str, Any]:
    groups: tuple[set[str], ...] = getattr(factory, "_alternatives", ())
    cost = {"cost_fn": missing_cost_fn} if "cost_fn" in keywords(factory) else {}
    usable = cost | dict(defaults)
    # The first source that picks a group rules out the other groups.
    for source in (given, defaults):
        if picked := [group for group in groups if any(source.get(n) is not None for n in group)]:
            ruled_out = set().union(*groups) - set().union(*picked)
            return {name: value for name, value in usable.items() if name not in ruled_out}
    return usable
