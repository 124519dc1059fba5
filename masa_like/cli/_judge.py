"""The commands whose exit code is a verdict."""

from concurrent.futures import Executor
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import numpy as np
import typer
from typer import Option

from masa_like._files import atomic_path
from masa_like._gym import Env
from masa_like.cli._output import AsJson, Exit, print_json
from masa_like.cli._setup import (
    Episodes,
    PolicyName,
    Seed,
    Setup,
    ShieldBound,
    load_policy,
    make_task,
    takes_setup,
)
from masa_like.cli._workers import Scheduler, Workers, executor_for
from masa_like.errors import InfeasibleError

if TYPE_CHECKING:
    from masa_like.evaluation import Report

SaveTo = Annotated[
    list[Path] | None,
    Option(
        "--save",
        dir_okay=False,
        help="Write the report (JSON) or its episodes (.csv). Repeatable.",
    ),
]


@takes_setup
def evaluate(
    setup: Setup,
    policy: PolicyName = "uniform",
    shield: ShieldBound = None,
    episodes: Episodes = 1000,
    seed: Seed = 0,
    confidence: Annotated[float, Option(help="The confidence of each interval.")] = 0.95,
    workers: Workers = None,
    scheduler: Scheduler = None,
    save: SaveTo = None,
    as_json: AsJson = False,
) -> None:
    """Judge a policy from episodes. Ctrl-C keeps those that have finished."""
    with setup.make(shield) as env, executor_for(workers, scheduler) as executor:
        report = sampled(env, policy, episodes, seed, confidence, executor)
    _conclude(report, save, as_json)


@takes_setup
def verify(
    setup: Setup, policy: PolicyName = "uniform", save: SaveTo = None, as_json: AsJson = False
) -> None:
    """Judge a policy exactly, on the environment's finite model."""
    from masa_like import evaluation

    with setup.make() as env:
        report = evaluation.verify(env, load_policy(policy, env))
    _conclude(report, save, as_json)


@takes_setup
def solve(
    setup: Setup,
    save_policy: Annotated[
        Path | None, Option(dir_okay=False, help="Write the policy as a .npy array.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find the best return that meets the bound. Exits with 1 if no policy does."""
    from masa_like import evaluation

    with make_task(setup.task() | {"shield": None, "shield_kwargs": None}) as env:
        try:
            solution = evaluation.solve(env)
        except InfeasibleError as error:
            if as_json:
                print_json({"feasible": False, "least": error.least, "message": str(error)})
            else:
                typer.echo(str(error))
            raise typer.Exit(Exit.VIOLATED) from None
        report = evaluation.verify(env, solution.policy)
    if as_json:
        print_json({"feasible": True, "value": solution.value, "report": report.to_dict()})
    else:
        typer.echo(f"Best expected return: {solution.value:.9g}\n\n{report}")
    if save_policy is not None:
        array = solution.policy.to_array()
        with atomic_path(save_policy) as scratch, scratch.open("wb") as file:
            np.save(file, array)
    raise typer.Exit(Exit[report.verdict.upper()])


def sampled(
    env: Env,
    policy: str,
    episodes: int,
    seed: int,
    confidence: float,
    executor: Executor | None = None,
) -> "Report":
    """Return the report of the episodes that finish before any Ctrl-C."""
    from masa_like.evaluation.sampled import Evaluation

    evaluation = Evaluation(env, load_policy(policy, env), episodes, seed, confidence)
    try:
        evaluation.run(executor)
    except KeyboardInterrupt:
        if not evaluation.samples:
            typer.echo("Interrupted before any episode finished.", err=True)
            raise typer.Exit(Exit.INTERRUPTED) from None
    return evaluation.report()


def _conclude(report: "Report", paths: list[Path] | None, as_json: bool) -> NoReturn:
    # Shown first, so that a path that cannot be written does not lose the result.
    if as_json:
        print_json(report.to_dict())
    else:
        typer.echo(report)
    for path in paths or ():
        report.save(path)
    raise typer.Exit(Exit.INTERRUPTED if report.partial else Exit[report.verdict.upper()])
