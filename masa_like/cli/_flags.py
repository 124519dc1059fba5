"""The options that say which environment, constraint and policy a command is about."""

import inspect
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from masa_like._checks import did_you_mean, function, if_given, merged
from masa_like._gym import Env
from masa_like._imports import load_reference
from masa_like.cli._config import ConfigFile, read_task
from masa_like.constraints.named import ConstraintSet
from masa_like.errors import (
    FileFormatError,
    InvalidTypeError,
    InvalidValueError,
    UnknownNameError,
)
from masa_like.factory import Task
from masa_like.factory.stored import stored_task
from masa_like.plugins.choice import overridden, read_constraint, read_options, with_options
from masa_like.policies.forms import PolicyLike

PolicyName = Annotated[
    str,
    Option(
        "--policy", help='uniform, optimal, a "module:name", a run folder, a model.zip or a .npy.'
    ),
]
Normaliser = Annotated[
    str | None,
    Option(metavar="FILE|none", help="The saved VecNormalize of a model.zip, or that it has none."),
]
Deterministic = Annotated[
    bool | None,
    Option(
        "--deterministic/--stochastic",
        help="Whether a model takes its likeliest action. By default yes, or as in its run.",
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


_OF_A_BUDGET = ("budget", "max_step_cost", "cost_fn", "cost_key", "cost_when")
_NUMBER = re.compile(r"[+-]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][+-]?\d+)?")


def _pairs_option(flag: str, what: str) -> object:
    return Option(flag, metavar="KEY=VALUE", help=f"{what} The value is JSON or text. Repeatable.")


EnvName = Annotated[
    str | None, Argument(help="A registered environment or a Gymnasium id, unless in --config.")
]
LabelFnName = Annotated[str | None, Option(help='The labels, as "module:name".')]
CostFnName = Annotated[str | None, Option(help='The cost function, as "module:name".')]
StepTime = Annotated[float | None, Option(help="The seconds of a step, for windows in time.")]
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
    dt: StepTime = None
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

    def task(self, shield: str | None = None, base: Task | None = None) -> Task:
        """Return the task. Flags override the config file, and both override a stored `base`."""
        if base is None:
            return Task(**_named(self.rules(shield)))
        changes, options = self._read(shield, base)
        return base.replace(**changes, constraint_kwargs=options)

    def names_environment(self) -> bool:
        return self.name is not None or "name" in read_task(self.config, None)[0]

    def environment(self) -> dict[str, Any]:
        """Return the part of the task that `check_environment` takes."""
        task, options = self._read(None)
        costs = read_options(options)
        return {
            "name": _named(task)["name"],
            "env_kwargs": task.get("env_kwargs") or None,
            "label_fn": function("label_fn", task["label_fn"]) if "label_fn" in task else None,
            "cost_fn": costs.get("cost_fn"),
        }

    def rules(self, shield: str | None = None) -> dict[str, Any]:
        """Return the keywords of `task`, though they may lack an environment."""
        task, options = self._read(shield)
        choice = task.get("constraint")
        if isinstance(choice, Mapping):
            # Of named constraints, the one that has an option takes its flag.
            flags, step = self._options(), if_given(dt=options.get("dt"))
            options = read_task(self.config, self.name)[1]
            for each in (flags, options):  # But the time of a step is that of them all.
                each.pop("dt", None)
            choice = read_constraint(
                {k: x | step if isinstance(x, dict) else x for k, x in choice.items()}
            )
            choice = with_options(choice, {}, flags, ConstraintSet(choice))[0]
        elif choice is None:
            choice, options = _implied(options)
        return task | {"constraint": choice, "constraint_kwargs": options}

    def _read(
        self, shield: str | None, base: Task | None = None
    ) -> tuple[dict[str, object], dict[str, object]]:
        task, options = read_task(self.config, self.name)
        task |= if_given(name=self.name, constraint=self.constraint, horizon=self.horizon)
        task |= if_given(label_fn=self.label_fn, shield=shield)
        if isinstance(text := task.get("shield"), str):
            task["shield"] = _shield(text)
        for key, table in (
            ("signals", pairs("--signal", self.signal, str)),
            ("env_kwargs", pairs("--env-kwarg", self.env_kwarg)),
            ("shield_kwargs", pairs("--shield-kwarg", self.shield_kwarg)),
        ):
            if table or key in task:
                task[key] = {**getattr(base, key, {}), **merged({}, key, task.get(key)), **table}
        return task, overridden(options, self._options())

    def _options(self) -> dict[str, object]:
        if self.cost_fn is not None and self.cost_label:
            raise InvalidTypeError("Give --cost-fn or --cost-label, not both.")
        flags = if_given(formula=self.formula, dt=self.dt, budget=self.budget, alpha=self.alpha)
        flags |= if_given(cost_fn=self.cost_label or self.cost_fn, cost_when=self.cost_when)
        return merged(flags, "--option", pairs("--option", self.option))


def _named(task: dict[str, object]) -> dict[str, Any]:
    if "name" not in task:
        raise InvalidTypeError("Name an environment, or give a --config file that has name.")
    return task


def _implied(options: dict[str, object]) -> tuple[object, dict[str, object]]:
    """Return the constraint that a formula, a budget or both stand for, and its options."""
    if "formula" not in options:
        return "cmdp" if "budget" in options else None, options
    is_prism = re.match(r"\s*P(min|max)?\s*[<>=≤≥].*\[", str(options["formula"]), re.DOTALL)
    kind = "pctl" if is_prism else "ltl_safety"
    if "budget" not in options:
        if options.keys() & {"cost_fn", "cost_when"}:
            raise InvalidTypeError("Beside --formula, a cost counts only with --budget.")
        return kind, options
    own = {key: options.pop(key) for key in _OF_A_BUDGET if key in options}
    own |= if_given(dt=options.get("dt"))
    return {"budget": {"type": "cmdp", **own}, "formula": {"type": kind, **options}}, {}


def takes_task(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of `TaskFlags` in place of the command's first parameter."""
    shared = list(inspect.signature(TaskFlags).parameters.values())
    own = [
        each.replace(kind=each.KEYWORD_ONLY)
        for each in list(inspect.signature(command).parameters.values())[1:]
    ]

    @wraps(command)
    def with_flags(**given: object) -> None:
        flags: dict[str, Any] = {each.name: given.pop(each.name) for each in shared}
        command(TaskFlags(**flags), **given)

    with_flags.__signature__ = inspect.Signature([*shared, *own])  # type: ignore[attr-defined]
    with_flags.__annotations__ = {each.name: each.annotation for each in (*shared, *own)}
    return with_flags


def task_for(flags: TaskFlags, shield: str | None, policy: str) -> Task:
    """Return the task. If no environment is named, the options apply to a run folder's own."""
    from masa_like.reports import runs

    if not Path(policy).is_dir() or flags.names_environment():
        return flags.task(shield)
    settings = runs.Settings.load(runs.seed_folders(Path(policy))[0])
    if settings.task.keys() & settings.not_data:
        raise InvalidTypeError(f"The task of {policy} was not plain data. Give it as options.")
    return flags.task(shield, stored_task(settings.task))


@contextmanager
def loaded(task: Task, policy: str, normaliser: str | None) -> Iterator[tuple[Env, PolicyLike]]:
    """Yield the environment to judge and the policy. A trained model adds its wrappers."""
    if Path(policy).is_dir() or Path(policy).suffix == ".zip":
        from masa_like.adapters import sb3

        env, model = sb3.load(
            policy, task, normaliser=False if normaliser == "none" else normaliser
        )
        with closing(env):
            yield env, model
    elif normaliser is not None:
        raise InvalidTypeError("--normaliser is for a --policy that is a model's .zip.")
    else:
        with closing(task.make()) as env:
            yield env, _plain_policy(policy, env)


def _plain_policy(name: str, env: Env) -> PolicyLike:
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
        own: PolicyLike = load_reference(name)
        return own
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
    read: dict[str, object] = {}
    for text in texts or ():
        key, equals, value = text.partition("=")
        if not key or not equals:
            raise InvalidValueError(f"{flag} takes KEY=VALUE, not {text!r}.")
        read = merged(read, flag, {key: (read_value or typed_value)(value)})
    return read


def typed_value(text: str) -> object:
    """Read JSON or text, and also the numbers that JSON lacks, such as .01 and 10_000."""
    if _NUMBER.fullmatch(text) and not re.fullmatch(r"0\d+", text):  # 007 is a name.
        return float(text) if set(text) & set(".eE") else int(text)
    # As text, Python's spelling of False would count as true.
    with suppress(ValueError):
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    return text
