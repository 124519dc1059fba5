"""The commands `run` and `replay`."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from masa_like._gym import layers
from masa_like.cli._config import ConfigFile
from masa_like.cli._flags import (
    Deterministic,
    EnvKwargs,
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
from masa_like.cli._judge import sampled
from masa_like.cli._output import AsJson, Exit, plain, print_json, print_table, show
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.factory.stored import stored_task
from masa_like.reports.text import printable

_HEADINGS = {
    "ep_reward": "return",
    "ep_length": "steps",
    "cum_cost": "cost",
    "satisfied": "verdict",
}


@takes_task
def run(
    flags: TaskFlags,
    policy: PolicyName = "uniform",
    shield: ShieldBound = None,
    episodes: Episodes = 1,
    seed: Seed = 0,
    normaliser: Normaliser = None,
    deterministic: Deterministic = None,
    video: Annotated[bool, Option("--video", help="Record the episodes, with an overlay.")] = False,
    video_folder: Annotated[Path, Option(help="Where videos go.")] = Path("videos"),
    keep: Annotated[str, Option(help="Which videos to keep: all, or violations.")] = "all",
    as_json: AsJson = False,
) -> None:
    """Roll out episodes, and show each one's cost and verdict. Exits with 0 whatever they are."""
    from masa_like.evaluation.sampled import Evaluation

    if keep != "all" and not video:
        raise InvalidTypeError("--keep would have no effect without --video.")
    task = task_for(flags, shield, policy)
    name = task.entry.name
    recording = {
        "record_video": video,
        "record_video_episode_trigger": _every_episode,
        "video_folder": video_folder,
        "video_kwargs": {"overlay": True, "keep": keep, "name_prefix": Path(name).name},
    }
    with loaded(task.replace(**recording), policy, normaliser) as (env, actor):
        report = sampled(Evaluation(env, actor, episodes, seed, 0.95, deterministic=deterministic))
    recorders = (each for each in layers(env) if hasattr(each, "video_paths"))
    videos = [str(path) for path in next(recorders).video_paths] if video else []
    columns = {key: each.tolist() for key, each in report.per_episode.items() if key != "seed"}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if as_json:
        print_json({"episodes": rows, "videos": videos, "partial": report.partial})
    else:
        show(printable(f"{name}, horizon {report.horizon}, {report.type}: {report.bound}") + "\n")
        print_table(
            ["episode", *map(_heading, columns)],
            ([number, *map(_cell, row.items())] for number, row in enumerate(rows)),
        )
        for path in videos:
            show(f"Video: {path.removeprefix(os.getcwd() + os.sep)}")
    if report.partial:
        raise typer.Exit(Exit.INTERRUPTED)


def _every_episode(episode: int) -> bool:
    return True


def _heading(column: str) -> str:
    name, bracket, rest = column.partition("[")
    return _HEADINGS.get(name, name) + bracket + rest


def _cell(item: tuple[str, object]) -> str:
    column, value = item
    if column.startswith("satisfied"):
        return "satisfied" if value else "UNSATISFIED"
    return f"{value:g}"


def replay(
    context: typer.Context,
    report_file: Annotated[
        Path, Argument(metavar="REPORT", help="A report that evaluate or train saved, or a run.")
    ],
    episode: Annotated[int | None, Option(help="Which episode. By default, the worst.")] = None,
    policy: Annotated[str | None, Option(help="The policy, if it has moved since.")] = None,
    normaliser: Normaliser = None,
    config: ConfigFile = None,
    env_kwarg: EnvKwargs = None,
    video: Annotated[bool, Option("--video", help="Record the episode, with an overlay.")] = False,
    video_folder: Annotated[Path, Option(help="Where the video goes.")] = Path("videos"),
    as_json: AsJson = False,
) -> None:
    """Run an episode of a report again, and show its steps. It imports what the report names."""
    from masa_like import evaluation
    from masa_like.reports import runs
    from masa_like.reports.why import as_text

    if report_file.is_dir():
        report_file = _report_in(report_file)
    report, run = evaluation.Report.load(report_file), report_file.parent
    flags, base = TaskFlags(config=config, env_kwarg=env_kwarg), None
    if not flags.names_environment():
        if report.setup.get("not_data") or "name" not in report.setup.get("task", ()):
            raise InvalidTypeError(
                "The report does not say how to make its task. Give it as --config."
            )
        base = stored_task(report.setup["task"])
    own = (
        report.setup.get("policy")
        or (report.policy == "uniform" and "uniform")
        or (runs.is_seed_folder(run) and str(run))
    )
    # A config file's policy is for evaluate, where a flag may have overridden it.
    is_flag = getattr(context.get_parameter_source("policy"), "name", None) == "COMMANDLINE"
    policy = (policy if is_flag else own or policy) or None
    if policy is None:
        raise InvalidTypeError("The report does not say where its policy is. Give it as --policy.")
    episode = report.worst(1)[0] if episode is None else episode
    before = set(video_folder.glob("*.mp4"))
    with loaded(flags.task(base=base), policy, normaliser) as (env, actor):
        steps = evaluation.replay(env, actor, report, episode, video_folder if video else None)
    for step in steps:
        step.pop("judged", None)  # Its infos may hold anything, which JSON cannot.
    videos = sorted(map(str, set(video_folder.glob("*.mp4")) - before))
    if as_json:
        why = list(map(asdict, steps.explanations))
        print_json({"episode": episode, "steps": steps, "explanations": why, "videos": videos})
        return
    verdict = _cell(("satisfied", report.per_episode["satisfied"][episode]))
    show(f"Episode {episode}: {verdict}, cost {report.per_episode['cum_cost'][episode]:g}\n")
    shown = [key for key in ("action", "executed", "reward", "cost", "labels") if key in steps[-1]]
    rows = ([at, *(_short(plain(x.get(key))) for key in shown)] for at, x in enumerate(steps))
    print_table(["step", *shown], rows)
    if steps.explanations:
        show(f"\n{as_text(steps.explanations)}")
    for path in videos:
        show(f"Video: {path}")


def _report_in(folder: Path) -> Path:
    from masa_like.reports import runs

    if not (folder / runs.REPORT).exists():
        folder = runs.only_seed_folder(folder)
    if not (folder / runs.REPORT).exists():
        raise InvalidValueError(f"{folder} has no {runs.REPORT}, as its training did not finish.")
    return folder / runs.REPORT


def _short(value: object) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_short(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_short, value))
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
