"""The options that say which environment, constraint and policy a command is about."""

import inspect
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from masa_like._checks import did_you_mean, function, merged
from masa_like._gym import Env
from masa_like._imports import load_reference
from masa_like.cli._config import ConfigFile, read_task
from masa_like.errors import (
    FileFormatError,
    InvalidTypeError,
    InvalidValueError,
    UnknownNameError,
)
from masa_like.factory import Task
from masa_like.factory.stored import stored_task
from masa_like.plugins.choice import overridden, read_options

PolicyName = Annotated[
    str,
    Option(
        "--policy", help='uniform, optimal, a "module:name", a run folder, a model.zip or a .npy.'
    ),
]
ShieldBound = Annotated[
    str | None,
    Option(
        "--shield",
        metavar="RISK",
        help="Bound the risk: a probability, or 'alpha'. Or an ActionFilter, as module:name.",
    ),
]
Episodes = Annotated[int, Option(help="How many episodes to run.")]
Seed = Annotated[int, Option(help="The seed of the episodes.")]


_COSTS = ("cost_fn", "cost_key", "cost_when")
_NUMBER = re.compile(r"[+-]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][+-]?\d+)?")


def _pairs_option(flag: str, what: str) -> object:
    return Option(flag, metavar="KEY=VALUE", help=f"{what} The value is JSON or text. Repeatable.")


EnvName = Annotated[
    str | None, Argument(help="A registered environment or a Gymnasium id, unless in --config.")
]
LabelFnName = Annotated[str | None, Option(help='The labels, as "module:name".')]
CostFnName = Annotated[str | None, Option(help='The cost function, as "module:name".')]
EnvKwargs = Annotated[list[str] | None, _pairs_option("--env-kwarg", "The environment's keyword.")]


@dataclass(frozen=True)
class TaskFlags:
    name: EnvName = None
    config: ConfigFile = None
    constraint: Annotated[
        str | None, Option(help="Its kind, if not the usual or what --formula or --budget imply.")
    ] = None
    horizon: Annotated[int | None, Option(help="The step limit.")] = None
    formula: Annotated[str | None, Option(help="A rule, in LTL or PRISM syntax.")] = None
    budget: Annotated[float | None, Option(help="A bound on the total cost.")] = None
    alpha: Annotated[float | None, Option(help="A bound on the violation probability.")] = None
    signal: Annotated[
        list[str] | None,
        Option(metavar="NAME=TEXT", help="Name a number, as in tilt=obs[2]. Repeatable."),
    ] = None
    label_fn: LabelFnName = None
    cost_fn: CostFnName = None
    cost_label: Annotated[list[str] | None, Option(help="A label that costs 1. Repeatable.")] = None
    cost_when: Annotated[str | None, Option(help="A condition that costs 1.")] = None
    option: Annotated[list[str] | None, _pairs_option("--option", "A constraint's option.")] = None
    env_kwarg: EnvKwargs = None
    shield_kwarg: Annotated[
        list[str] | None, _pairs_option("--shield-kwarg", "A shield's option, such as backup.")
    ] = None

    def task(self, shield: str | None = None) -> Task:
        """Return the task. Flags override the config file."""
        return Task(**_named(self.rules(shield)))

    def environment(self) -> dict[str, Any]:
        """Return the part of the task that `check_environment` takes."""
        task, options = self._overridden(None)
        costs = read_options(options | self._options())
        return {
            "name": _named(task)["name"],
            "env_kwargs": task.get("env_kwargs") or None,
            "label_fn": function("label_fn", task["label_fn"]) if "label_fn" in task else None,
            "cost_fn": costs.get("cost_fn"),
        }

    def rules(self, shield: str | None = None) -> dict[str, Any]:
        """Return the keywords of `task`, though they may lack an environment."""
        task, options = self._overridden(shield)
        return task | _constraint(task.get("constraint"), options, self._options())

    def _overridden(self, shield: str | None) -> tuple[dict[str, Any], dict[str, object]]:
        flags = {"name": self.name, "constraint": self.constraint, "horizon": self.horizon}
        flags |= {"label_fn": self.label_fn}
        tables = {
            "signals": pairs("--signal", self.signal, str),
            "env_kwargs": pairs("--env-kwarg", self.env_kwarg),
            "shield_kwargs": pairs("--shield-kwarg", self.shield_kwarg),
        }
        task, options = read_task(self.config)
        task |= _given(flags | {"shield": shield})
        if isinstance(task.get("shield"), str):
            task["shield"] = _shield(task["shield"])
        for key, table in tables.items():
            if table:
                task[key] = merged({}, key, task.get(key)) | table
        return task, options

    def _options(self) -> dict[str, object]:
        if self.cost_fn is not None and self.cost_label:
            raise InvalidTypeError("Give --cost-fn or --cost-label, not both.")
        flags = {"formula": self.formula, "budget": self.budget, "alpha": self.alpha}
        costs = {"cost_fn": self.cost_label or self.cost_fn, "cost_when": self.cost_when}
        return merged(_given(flags | costs), "--option", pairs("--option", self.option))


def _named(task: dict[str, object]) -> dict[str, Any]:
    if "name" not in task:
        raise InvalidTypeError("Name an environment, or give a --config file that has name.")
    return task


def _given(values: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}


def _constraint(
    choice: object, stored: dict[str, object], flags: dict[str, object]
) -> dict[str, object]:
    """Return the constraint with its options, of which the flags override the stored ones."""
    if isinstance(choice, Mapping):
        named = dict(choice)
        for key in list(flags):
            having = [
                name for name, part in named.items() if isinstance(part, dict) and key in part
            ]
            if len(having) > 1:
                raise InvalidTypeError(f"The constraints {having} each have {key}. Edit the file.")
            for name in having:
                named[name] = named[name] | {key: flags.pop(key)}
        return {"constraint": named, "constraint_kwargs": stored | flags}
    options: dict[str, Any] = overridden(stored, flags)
    if choice is None and "formula" in options:
        is_prism = re.match(r"\s*P(min|max)?\s*[<>=≤≥].*\[", str(options["formula"]), re.DOTALL)
        choice = "pctl" if is_prism else "ltl_safety"
        if "budget" in options:
            own = {k: options.pop(k) for k in ("budget", "max_step_cost", *_COSTS) if k in options}
            rules = {"budget": {"type": "cmdp", **own}, "formula": {"type": choice, **options}}
            return {"constraint": rules}
        if options.keys() & {"cost_fn", "cost_when"}:
            raise InvalidTypeError("Beside --formula, a cost counts only with --budget.")
    elif choice is None and "budget" in options:
        choice = "cmdp"
    return {"constraint": choice, "constraint_kwargs": options}


def takes_task(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of `TaskFlags` in place of the command's first parameter."""
    shared = list(inspect.signature(TaskFlags).parameters.values())
    own = [
        each.replace(kind=each.KEYWORD_ONLY)
        for each in list(inspect.signature(command).parameters.values())[1:]
    ]

    @wraps(command)
    def with_flags(**given: Any) -> None:
        command(TaskFlags(**{each.name: given.pop(each.name) for each in shared}), **given)

    with_flags.__signature__ = inspect.Signature([*shared, *own])  # type: ignore[attr-defined]
    with_flags.__annotations__ = {each.name: each.annotation for each in (*shared, *own)}
    return with_flags


def task_for(task_flags: TaskFlags, shield: str | None, policy: str) -> Task:
    """Return the task. If no option says anything of it, a run folder gives its own."""
    from masa_like.reports import runs

    if not Path(policy).is_dir() or any(task_flags.rules(shield).values()) or shield is not None:
        return task_flags.task(shield)
    settings = runs.Settings.load(runs.seed_folders(Path(policy))[0])
    if settings.not_data:
        raise InvalidTypeError(f"The task of {policy} was not plain data. Give it as options.")
    return stored_task(settings.task)


def load_policy(name: str, env: Env) -> tuple[Any, Any]:
    """Return the environment to judge and the policy. A trained model adds its wrappers."""
    if Path(name).is_dir() or Path(name).suffix == ".zip":
        from masa_like.adapters import sb3

        return sb3.load(name, env)
    return env, _plain_policy(name, env)


def _plain_policy(name: str, env: Env) -> object:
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
        f'The policy {name!r} is not a "module:name", a run folder, or a .zip or .npy file.'
        + did_you_mean(name, ["uniform", "optimal"])
    )


def _shield(text: str) -> float | bool | str:
    if text.lower() in ("alpha", "true"):
        return True
    if ":" in text:  # It stays text, so that a report or a run folder can hold it.
        return text
    try:
        return float(text)
    except ValueError:
        raise InvalidValueError(
            f"--shield takes a probability, 'alpha' or an ActionFilter's module:name, not {text!r}."
        ) from None


def pairs(
    flag: str, texts: list[str] | None, read_value: Callable[[str], object] | None = None
) -> dict[str, object]:
    read: dict[str, Any] = {}
    for text in texts or ():
        key, equals, value = text.partition("=")
        if not key or not equals:
            raise InvalidValueError(f"{flag} takes KEY=VALUE, not {text!r}.")
        read = merged(read, flag, {key: (read_value or typed_value)(value)})
    return read


def typed_value(text: str) -> object:
    """Read JSON or text, and also the numbers that JSON lacks, such as .01 and 10_000."""
    if not _NUMBER.fullmatch(text) or re.fullmatch(r"0\d+", text):  # 007 is a name.
        return _json_or_text(text)
    with suppress(ValueError):
        return int(text)
    return float(text)


def _json_or_text(text: str) -> object:
    # As text, Python's spelling of False would count as true.
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return text
