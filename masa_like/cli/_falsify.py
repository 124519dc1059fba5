"""The command `falsify`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from masa_like._files import versioned, write_versioned
from masa_like.cli._flags import (
    Deterministic,
    Normaliser,
    PolicyName,
    Seed,
    ShieldBound,
    TaskFlags,
    loaded,
    pairs,
    takes_task,
    task_for,
)
from masa_like.cli._guard import with_suffix
from masa_like.cli._output import AsJson, Exit, plain, print_json, print_table, show
from masa_like.cli._run import _short
from masa_like.errors import InvalidValueError


@takes_task
def falsify(
    flags: TaskFlags,
    policy: PolicyName = "uniform",
    shield: ShieldBound = None,
    episodes: Annotated[int, Option(help="A cap on the work, in whole episodes.")] = 20_000,
    vary: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=LOW:HIGH",
            help="Search this range of an environment's keyword; LOW..HIGH for whole numbers.",
        ),
    ] = None,
    seed: Seed = 0,
    normaliser: Normaliser = None,
    deterministic: Deterministic = None,
    save: Annotated[
        Path | None,
        Option(callback=with_suffix(lambda: [".json"]), help="Write a failure, as .json."),
    ] = None,
    video: Annotated[bool, Option("--video", help="Record a failure, with an overlay.")] = False,
    video_folder: Annotated[Path, Option(help="Where the video goes.")] = Path("videos"),
    as_json: AsJson = False,
) -> None:
    """Search for an episode that breaks a constraint. Exits with 1 if it finds one, or else 3."""
    from masa_like import evaluation

    ranges = pairs("--vary", vary, _range)
    with loaded(task_for(flags, shield, policy), policy, normaliser) as (env, actor):
        task = env.get_wrapper_attr("task")
        searched = task if ranges else env
        if ranges and (Path(policy).is_dir() or Path(policy).suffix == ".zip"):
            from masa_like.adapters import sb3

            named = {"normaliser": normaliser != "none" and normaliser} if normaliser else {}
            as_trained = [*task.wrappers, lambda new: sb3.load(policy, new, **named)[0]]
            searched = task.replace(wrappers=as_trained)
        result = evaluation.falsify(
            searched,
            actor,
            episodes=episodes,
            vary=ranges,  # type: ignore[arg-type]
            seed=seed,
            deterministic=deterministic,
            video_folder=video_folder if video else None,
        )
    # A task's description has its secrets taken out.
    described = (
        (task.replace(env_kwargs=result.setting) if result.setting else task).describe().data
    )
    setting = {key: described["env_kwargs"][key] for key in ranges if result.found}
    result = replace(result, setting=setting if result.found else None)
    steps = [{k: plain(v) for k, v in x.items() if k != "judged"} for x in result.steps or ()]
    content = {"task": described, "policy": policy, "seed": seed, **vars(result), "steps": steps}
    if as_json:
        print_json(versioned("failure", 1, content))
    else:
        if steps:
            keys = [
                key for key in ("action", "executed", "cost", "labels", "obs") if key in steps[0]
            ]
            rows = ([at, *(_short(x[key]) for key in keys)] for at, x in enumerate(steps))
            print_table(["step", *keys], rows)
        show(result)
        if steps and video:
            show(f"Video: {video_folder / f'failure-{seed}.mp4'}")
    if result.found and save is not None:
        write_versioned(save, "failure", 1, {k: plain(v) for k, v in content.items()})
    raise typer.Exit(Exit.VIOLATED if result.found else Exit.INCONCLUSIVE)


def _range(text: str) -> tuple[float, float] | range:
    try:
        low, high = text.split(".." if ".." in text else ":")
        return range(int(low), int(high) + 1) if ".." in text else (float(low), float(high))
    except ValueError:
        raise InvalidValueError(
            f"--vary takes KEY=LOW:HIGH, or KEY=LOW..HIGH for whole numbers, not {text!r}."
        ) from None
