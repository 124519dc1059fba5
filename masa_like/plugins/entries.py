"""What the registry knows of an environment and of a constraint."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from masa_like._checks import flag, function, merged, whole_number
from masa_like.constraints import Constraint
from masa_like.constraints.by_agent import ByAgent, is_by_agent
from masa_like.errors import InvalidTypeError, InvalidValueError

Lazy = Callable[..., Any] | str
"""A callable, or a "module:name" that is imported when it is first needed."""

LazyByAgent = Lazy | Mapping[Any, Any]
"""One such function, or for a game a dict of them by agent."""

ConstraintChoice = str | Constraint | Mapping[str, Any]


def resolve(what: str, target: Any) -> Callable[..., Any]:
    return ByAgent(what, target) if is_by_agent(target) else function(what, target)


def _check_lazy(what: str, target: Any) -> None:
    if what in ("label_fn", "cost_fn") and is_by_agent(target):
        for agent, each in target.items():
            if not (what == "cost_fn" and isinstance(each, list)):
                _check_lazy(f"{what}[{agent!r}]", each)
    elif not callable(target) and not (isinstance(target, str) and ":" in target):
        raise InvalidTypeError(f'{what} must be a callable or a "module:name", not {target!r}.')


@dataclass(frozen=True)
class Entry:
    provider: str
    name: str
    factory: Lazy
    summary: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip("_ "):
            raise InvalidValueError(f"A registered name must be some text, not {self.name!r}.")
        if not isinstance(self.summary, str):
            raise InvalidTypeError(f"summary must be a str, not {self.summary!r}.")
        _check_lazy("factory", self.factory)


@dataclass(frozen=True, kw_only=True)
class EnvEntry(Entry):
    label_fn: LazyByAgent | None = None
    cost_fn: LazyByAgent | None = None
    horizon: int | None = None
    constraint: ConstraintChoice | None = None
    backup: Lazy | None = None
    shield_rule: Lazy | None = None
    signals: Mapping[str, Lazy] = field(default_factory=dict)
    training: Mapping[str, object] = field(default_factory=dict)
    approximate: str = ""
    multiagent: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for what in ("label_fn", "cost_fn", "backup", "shield_rule"):
            if (target := getattr(self, what)) is not None:
                _check_lazy(what, target)
        if self.horizon is not None:
            whole_number("horizon", self.horizon)
        merged({}, "signals", self.signals)
        merged({}, "training", self.training)
        if not isinstance(self.approximate, str):
            raise InvalidTypeError(f"approximate must say how, as a str, not {self.approximate!r}.")
        flag("multiagent", self.multiagent)
        if self.constraint is not None and not isinstance(self.constraint, Mapping):
            check_constraint_choice(self.constraint)


def check_constraint_choice(choice: object) -> None:
    parts = choice.values() if isinstance(choice, Mapping) else [choice]
    if not isinstance(choice, str) and not all(isinstance(part, Constraint) for part in parts):
        raise InvalidTypeError(
            "constraint must be a name, a result of make_constraint(name, **options), a dict such "
            f"as {{'type': 'cmdp', 'budget': 3}}, or a dict of those by name, not {choice!r}."
        )
