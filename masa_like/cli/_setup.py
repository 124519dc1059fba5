"""The options that say which environment, constraint and policy a command is about."""

import inspect
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from masa_like._checks import did_you_mean, merged
from masa_like._gym import Env
from masa_like._imports import load_reference
from masa_like.errors import FileFormatError, InvalidTypeError, InvalidValueError, UnknownNameError
from masa_like.factory import make_constraint, make_env
from masa_like.labels import LabelCost

PolicyName = Annotated[
    str, Option("--policy", help='uniform, optimal, a "module:name", or an array saved as .npy.')
]
ShieldBound = Annotated[
    str | None,
    Option("--shield", metavar="RISK", help="Bound the risk: a probability, or 'alpha'."),
]
Episodes = Annotated[int, Option(help="How many episodes to run.")]
Seed = Annotated[int, Option(help="The seed of the episodes.")]


def _pairs_option(flag: str, what: str) -> Any:
    return Option(flag, metavar="KEY=VALUE", help=f"{what} The value is JSON or text. Repeatable.")


EnvName = Annotated[str, Argument(help="A registered environment, or a Gymnasium id.")]
LabelFnName = Annotated[str | None, Option(help='The labels, as "module:name".')]
CostFnName = Annotated[str | None, Option(help='The cost function, as "module:name".')]
EnvKwargs = Annotated[list[str] | None, _pairs_option("--env-kwarg", "The environment's keyword.")]


@dataclass(frozen=True)
class Setup:
    name: EnvName
    constraint: Annotated[
        str | None, Option(help="Its kind, if not the usual or what --formula or --budget imply.")
    ] = None
    horizon: Annotated[int | None, Option(help="The step limit.")] = None
    formula: Annotated[str | None, Option(help="A safety formula, in LTL or PRISM syntax.")] = None
    budget: Annotated[float | None, Option(help="A bound on the total cost.")] = None
    alpha: Annotated[float | None, Option(help="A bound on the violation probability.")] = None
    label_fn: LabelFnName = None
    cost_fn: CostFnName = None
    cost_label: Annotated[list[str] | None, Option(help="A label that costs 1. Repeatable.")] = None
    option: Annotated[list[str] | None, _pairs_option("--option", "A constraint's option.")] = None
    env_kwarg: EnvKwargs = None

    def make(self, shield: str | None = None, **keywords: Any) -> Env:
        constraint, options = self._constraint()
        return make_env(
            self.name,
            constraint,
            self.horizon,
            label_fn=loaded(self.label_fn),
            env_kwargs=pairs("--env-kwarg", self.env_kwarg),
            constraint_kwargs=options,
            shield=_shield(shield),
            **keywords,
        )

    def _constraint(self) -> tuple[Any, dict[str, Any]]:
        flags = {"formula": self.formula, "budget": self.budget, "alpha": self.alpha}
        given = {k: v for k, v in (flags | {"cost_fn": self._cost_fn()}).items() if v is not None}
        options = merged(given, "--option", pairs("--option", self.option))
        if self.constraint is not None:
            return self.constraint, options
        if "formula" not in options:
            return ("cmdp" if "budget" in options else None), options
        kind = "pctl" if re.match(r"\s*P(min|max)?\s*[<>=≤≥]", str(self.formula)) else "ltl_safety"
        if "budget" not in options:
            if "cost_fn" in options:
                raise InvalidTypeError("Beside --formula, a cost counts only with --budget.")
            return kind, options
        of_budget = {k: options.pop(k) for k in ("budget", "cost_fn", "cost_key") if k in options}
        budget, formula = make_constraint("cmdp", **of_budget), make_constraint(kind, **options)
        return {"budget": budget, "formula": formula}, {}

    def _cost_fn(self) -> Any:
        if self.cost_fn is not None and self.cost_label:
            raise InvalidTypeError("Give --cost-fn or --cost-label, not both.")
        return LabelCost(*self.cost_label) if self.cost_label else loaded(self.cost_fn)


def takes_setup(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of `Setup` in place of the command's first parameter."""
    shared = list(inspect.signature(Setup).parameters.values())
    own = list(inspect.signature(command).parameters.values())[1:]

    @wraps(command)
    def with_setup(**given: Any) -> None:
        command(Setup(**{each.name: given.pop(each.name) for each in shared}), **given)

    with_setup.__signature__ = inspect.Signature([*shared, *own])  # type: ignore[attr-defined]
    with_setup.__annotations__ = {each.name: each.annotation for each in (*shared, *own)}
    return with_setup


def loaded(reference: str | None) -> Any:
    return None if reference is None else load_reference(reference)


def load_policy(name: str, env: Env) -> Any:
    if name == "uniform":
        return name
    if name == "optimal":
        from masa_like.evaluation import solve

        return solve(env).policy
    if Path(name).suffix == ".npy" or Path(name).is_file():
        with Path(name).open("rb") as file:
            try:
                return np.lib.format.read_array(file, allow_pickle=False)
            except (ValueError, EOFError) as error:
                raise FileFormatError(f"{name} is not an array from numpy.save: {error}") from error
    if ":" in name:
        return load_reference(name)
    raise UnknownNameError(
        f'The policy {name!r} is not a "module:name" or a .npy file.'
        + did_you_mean(name, ["uniform", "optimal"])
    )


def _shield(text: str | None) -> float | bool | None:
    if text is None or text.lower() in ("alpha", "true"):
        return None if text is None else True
    try:
        return float(text)
    except ValueError:
        raise InvalidValueError(f"--shield takes a probability or 'alpha', not {text!r}.") from None


def pairs(flag: str, texts: list[str] | None) -> dict[str, Any]:
    read: dict[str, Any] = {}
    for text in texts or ():
        key, equals, value = text.partition("=")
        if not key or not equals:
            raise InvalidValueError(f"{flag} takes KEY=VALUE, not {text!r}.")
        read = merged(read, flag, {key: _value(value)})
    return read


def _value(text: str) -> Any:
    # As text, Python's spelling of False would count as true.
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return text
