"""Constraints and costs as TOML, YAML and JSON can hold them."""

from collections.abc import Mapping
from typing import Any

from masa_like.constraints.by_agent import as_cost_fn
from masa_like.factory.constraints import make_constraint


def read_constraint(choice: Any) -> Any:
    """Make each dict such as {"type": "cmdp", "budget": 3} a constraint, alone or under a name."""
    if is_constraint_data(choice):
        options = read_options(choice)
        return make_constraint(options.pop("type"), **options)
    if isinstance(choice, Mapping) and any(map(is_constraint_data, choice.values())):
        return {name: read_constraint(part) for name, part in choice.items()}
    return choice


def is_constraint_data(value: object) -> bool:
    return isinstance(value, Mapping) and isinstance(value.get("type"), str)


def read_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Read a `cost_fn` that is a "module:name", or a list of the labels that cost 1."""
    cost_fn = options.get("cost_fn")
    if isinstance(cost_fn, str | list):
        return {**options, "cost_fn": as_cost_fn("cost_fn", cost_fn)}
    return dict(options)
