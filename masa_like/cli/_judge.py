"""The commands whose exit code is a verdict."""

from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import numpy as np
import typer
from typer import Option

from masa_like._files import atomic_path
from masa_like.cli._flags import (
    Deterministic,
    Episodes,
    Normaliser,
    PolicyName,
    Seed,
    ShieldBound,
    TaskFlags,
    loaded,
    takes_task,
    task_for,
)
from masa_like.cli._guard import with_suffix
from masa_like.cli._output import AsJson, Exit, exit_code, print_json, show, with_flags
from masa_like.cli._workers import Scheduler, Workers, executor_for
from masa_like.errors import InfeasibleError, InvalidValueError
from masa_like.factory.task import made

if TYPE_CHECKING:
    from masa_like.evaluation import Report
    from masa_like.evaluation.sampled import Evaluation

Confidence = Annotated[float, Option(help="The confidence of each interval.")]
Strict = Annotated[bool, Option("--strict/--no-strict", help='Let any doubt rule out "holds".')]
Accept = Annotated[
    list[str] | None, Option(metavar="NAME", help="Take your word on a doubt. Repeatable.")
]


def _report_suffixes() -> tuple[str, ...]:
    from masa_like.reports.report import SUFFIXES

    return SUFFIXES


SaveTo = Annotated[
    list[Path] | None,
    Option(
        "--save",
        dir_okay=False,
        callback=with_suffix(_report_suffixes),
        help="Write the report (.json, .html, .md) or its episodes (.csv). Repeatable.",
    ),
]


@takes_task
def evaluate(
    flags: TaskFlags,
    policy: PolicyName = "uniform",
    shield: ShieldBound = None,
    episodes: Episodes = 1000,
    seed: Seed = 0,
    confidence: Confidence = 0.95,
    until: Annotated[
        str | None, Option(metavar="decided", help="Stop at the first verdict, or at --episodes.")
    ] = None,
    normaliser: Normaliser = None,
    deterministic: Deterministic = None,
    strict: Strict = True,
    accept: Accept = None,
    mode: Annotated[str, Option(help="How episodes run: auto, batched or sync.")] = "auto",
    workers: Workers = None,
    scheduler: Scheduler = None,
    save: SaveTo = None,
    as_json: AsJson = False,
) -> None:
    """Judge a policy from episodes. Ctrl-C keeps those that have finished."""
    from masa_like.evaluation.sampled import Evaluation

    with (
        loaded(task_for(flags, shield, policy), policy, normaliser) as (env, actor),
        executor_for(workers, scheduler) as executor,
    ):
        evaluation = Evaluation(
            *(env, actor, episodes, seed, confidence),
            deterministic=deterministic,
            strict=strict,
            accept=accept or (),
            until=until,
            mode=mode,
        )
        report = sampled(evaluation, executor)
    conclude(replace(report, setup={**report.setup, "policy": policy}), save, as_json)


@takes_task
def verify(
    flags: TaskFlags,
    policy: PolicyName = "uniform",
    normaliser: Normaliser = None,
    deterministic: Deterministic = None,
    strict: Strict = True,
    accept: Accept = None,
    save: SaveTo = None,
    as_json: AsJson = False,
) -> None:
    """Judge a policy exactly, on the environment's finite model."""
    from masa_like import evaluation

    if any(path.suffix.lower() == ".csv" for path in save or ()):
        raise InvalidValueError("verify runs no episodes to put in a CSV. Save it as JSON.")
    with loaded(task_for(flags, None, policy), policy, normaliser) as (env, actor):
        report = evaluation.verify(
            env, actor, deterministic=deterministic, strict=strict, accept=accept or ()
        )
    conclude(report, save, as_json)


@takes_task
def solve(
    flags: TaskFlags,
    save_policy: Annotated[
        Path | None,
        Option(callback=with_suffix(lambda: [".npy"]), help="Write the policy, as .npy."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find the best return that meets the bound. Exits with 1 if no policy does."""
    from masa_like import evaluation

    with made(flags.task().replace(shield=None)) as env:
        try:
            solution = evaluation.solve(env)
        except InfeasibleError as error:
            if as_json:
                print_json({"feasible": False, "least": error.least, "message": str(error)})
            else:
                show(str(error))
            raise typer.Exit(Exit.VIOLATED) from None
        report = evaluation.verify(env, solution.policy)
    if as_json:
        print_json({"feasible": True, "value": solution.value, "report": report.to_dict()})
    else:
        show(f"Best expected return: {solution.value:.9g}\n\n{report}")
    if save_policy is not None:
        array = solution.policy.to_array()
        with atomic_path(save_policy) as scratch, scratch.open("wb") as file:
            np.save(file, array)
    raise typer.Exit(exit_code(report.verdict))


def sampled(evaluation: "Evaluation", executor: Executor | None = None) -> "Report":
    """Return the report of the episodes that finish before any Ctrl-C."""
    try:
        evaluation.run(executor)
    except KeyboardInterrupt:
        if not evaluation.samples:
            show("Interrupted before any episode finished.", err=True)
            raise typer.Exit(Exit.INTERRUPTED) from None
    return evaluation.report()


def conclude(report: "Report", paths: list[Path] | None, as_json: bool) -> NoReturn:
    # Shown first, so that a path that cannot be written does not lose the result.
    if as_json:
        print_json(report.to_dict())
    else:
        show(replace(report, warnings=tuple(map(with_flags, report.warnings))))
    for path in paths or ():
        report.save(path)
    raise typer.Exit(Exit.INTERRUPTED if report.partial else exit_code(report.verdict))
