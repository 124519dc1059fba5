"""The `run` command."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from masa_like.cli._judge import sampled
from masa_like.cli._output import AsJson, Exit, print_json, print_table
from masa_like.cli._setup import Episodes, PolicyName, Seed, Setup, ShieldBound, takes_setup
from masa_like.errors import InvalidTypeError

_HEADINGS = {
    "ep_reward": "return",
    "ep_length": "steps",
    "cum_cost": "cost",
    "satisfied": "verdict",
}


@takes_setup
def run(
    setup: Setup,
    policy: PolicyName = "uniform",
    shield: ShieldBound = None,
    episodes: Episodes = 1,
    seed: Seed = 0,
    video: Annotated[bool, Option("--video", help="Record the episodes, with an overlay.")] = False,
    video_folder: Annotated[Path, Option(help="Where videos go.")] = Path("videos"),
    keep: Annotated[str, Option(help="Which videos to keep: all, or violations.")] = "all",
    as_json: AsJson = False,
) -> None:
    """Roll out episodes, and show each one's cost and verdict. Exits with 0 whatever they are."""
    if keep != "all" and not video:
        raise InvalidTypeError("--keep would have no effect without --video.")
    name = setup.task()["name"]
    with setup.make(
        shield,
        record_video=video,
        record_video_episode_trigger=_every_episode,
        video_folder=video_folder,
        video_kwargs={"overlay": True, "keep": keep, "name_prefix": Path(name).name},
    ) as env:
        report = sampled(env, policy, episodes, seed, 0.95)
    videos = [str(path) for path in env.get_wrapper_attr("video_paths")] if video else []
    columns = {key: each.tolist() for key, each in report.per_episode.items() if key != "seed"}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if as_json:
        print_json({"episodes": rows, "videos": videos, "partial": report.partial})
    else:
        typer.echo(f"{name}, horizon {report.horizon}, {report.type}: {report.bound}\n")
        print_table(
            ["episode", *map(_heading, columns)],
            ([number, *map(_cell, row.items())] for number, row in enumerate(rows)),
        )
        for path in videos:
            typer.echo(f"Video: {path.removeprefix(os.getcwd() + os.sep)}")
    if report.partial:
        raise typer.Exit(Exit.INTERRUPTED)


def _every_episode(episode: int) -> bool:
    return True


def _heading(column: str) -> str:
    name, bracket, rest = column.partition("[")
    return _HEADINGS.get(name, name) + bracket + rest


def _cell(item: tuple[str, Any]) -> str:
    column, value = item
    if column.startswith("satisfied"):
        return "satisfied" if value else "UNSATISFIED"
    return f"{value:g}"
