"""The command `train`."""

import operator
import re
from functools import reduce
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from masa_like._imports import load_reference
from masa_like.cli._config import read_table
from masa_like.cli._flags import ShieldBound, TaskFlags, pairs, takes_task
from masa_like.cli._output import Exit, show
from masa_like.cli._workers import Scheduler, Workers, executor_for
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.factory.stored import stored_task

_PAIR = "KEY=VALUE"
_FIXED_GAINS = {"kp", "ki", "kd", "smoothing"}


@takes_task
def train(
    task_flags: TaskFlags,
    out: Annotated[Path, Option(file_okay=False, help="The folder for the seeds' folders.")],
    shield: ShieldBound = None,
    algo: Annotated[str | None, Option(help="ppo (the default), trpo, cpo, focops or sac.")] = None,
    method: Annotated[
        str | None, Option(help="lagrangian, saute or plain. The first, or plain under a shield.")
    ] = None,
    steps: Annotated[
        str | None, Option(metavar="N", help="The steps of each seed, such as 500000 or 1e7.")
    ] = None,
    seeds: Annotated[str | None, Option(metavar="0,1,2", help="The seeds. By default, 0.")] = None,
    num_envs: Annotated[int | None, Option(help="The number of copies.")] = None,
    action_repeat: Annotated[
        int | None, Option(help="The steps that an action is held for.")
    ] = None,
    normalise: Annotated[
        bool | None, Option("--normalise/--raw", help="Whether to standardise observations.")
    ] = None,
    learner: Annotated[
        list[str] | None, Option(metavar=_PAIR, help="A keyword of the learner. Repeatable.")
    ] = None,
    method_option: Annotated[
        list[str] | None, Option(metavar=_PAIR, help="The method's keyword. Repeatable.")
    ] = None,
    episodes: Annotated[int | None, Option(help="How many episodes judge the result.")] = None,
    deterministic: Annotated[
        bool | None,
        Option(
            "--deterministic/--stochastic", help="Judge likeliest or (by default) sampled actions."
        ),
    ] = None,
    video: Annotated[bool, Option("--video", help="Record an episode of each result.")] = False,
    tensorboard: Annotated[
        bool, Option("--tensorboard", help="Log to seed-N/tensorboard.")
    ] = False,
    callback: Annotated[
        str | None, Option(metavar="MODULE:NAME", help="A Stable-Baselines3 callback.")
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Go on with the seeds in --out, from their checkpoints.")
    ] = False,
    checkpoint_seconds: Annotated[float, Option(help="The time between checkpoints.")] = 60.0,
    repeat: Annotated[
        Path | None, Option(metavar="RUN", help="Take the task and settings from a run folder.")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Train with Stable-Baselines3, and judge each seed. Exits as evaluate would for the worst."""
    from masa_like.adapters import sb3
    from masa_like.reports import comparison, runs

    if repeat is None and resume and not task_flags.names_environment():
        repeat = out
    if repeat is None:
        settings: dict[str, Any] = {"seeds": [0], "name": task_flags.task(shield)}
    elif algo or method or task_flags.names_environment():
        raise InvalidTypeError("Leave out the task, --algo and --method: the run has its own.")
    else:
        settings = _repeated(repeat, task_flags, shield)
    given = {
        "algo": algo,
        "method": method,
        "steps": None if steps is None else _count(steps),
        "seeds": None if seeds is None else _seeds(seeds),
        "num_envs": num_envs,
        "action_repeat": action_repeat,
        "normalise": normalise,
        "episodes": episodes,
        "deterministic": deterministic,
    }
    settings |= {name: value for name, value in given.items() if value is not None}
    for name, key, texts, override in (
        ("learner_kwargs", "learner", learner, operator.or_),
        ("method_kwargs", "method_option", method_option, _overridden_gains),
    ):
        flags = pairs("--" + key.replace("_", "-"), texts)
        settings[name] = reduce(
            override, [settings.get(name, {}), read_table(task_flags.config, key), flags]
        )
    folders = [runs.seed_folder(out, seed) for seed in settings["seeds"]]
    try:
        with executor_for(workers, scheduler) as executor:
            reports = sb3.train(
                out=out,
                callback=None if callback is None else load_reference(callback),
                resume=resume,
                checkpoint_seconds=checkpoint_seconds,
                tensorboard=tensorboard,
                video=video,
                executor=executor,
                **settings,
            )
    except KeyboardInterrupt:
        show(f"Interrupted. What was done is in {out}. Add --resume to go on.", err=True)
        raise typer.Exit(Exit.INTERRUPTED) from None
    show(comparison.compare(folders, same_task=True))
    for folder in folders:
        show(f"Saved: {folder}")
    stored, verdicts = runs.Settings.load(folders[0]), {report.verdict for report in reports}
    if stored.training["method"] == "plain" and "shield" not in stored.task:
        show("The plain method keeps to no bound, so the exit code ignores the verdicts.", err=True)
    else:
        worst = min(verdicts, key=["violated", "inconclusive", "holds"].index)
        raise typer.Exit(Exit[worst.upper()])


def _overridden_gains(saved: dict[str, object], given: dict[str, object]) -> dict[str, object]:
    """Override a method's options. Fixed gains and "auto" each take the place of the other."""
    dropped = {"gains"} if given.keys() & _FIXED_GAINS else set()
    dropped |= _FIXED_GAINS if given.get("gains") == "auto" else set()
    return {name: value for name, value in saved.items() if name not in dropped} | given


def _repeated(path: Path, task_flags: TaskFlags, shield: str | None) -> dict[str, object]:
    from masa_like.reports import runs

    each = list(map(runs.Settings.load, runs.seed_folders(path)))
    first = each[0]
    if any((own.task, own.training) != (first.task, first.training) for own in each):
        raise InvalidValueError(f"The seeds in {path} differ in their settings. Name one of them.")
    if first.not_data:
        raise InvalidValueError(
            f"The run's {', '.join(first.not_data)} could not be saved, so repeat it from Python. "
            'Next time, give each function as "module:name".'
        )
    if not {"algo", "method"} <= first.training.keys():
        raise InvalidValueError(f"{path} was written by a learner of your own, and not by train.")
    task = task_flags.task(shield, stored_task(first.task))
    return {"name": task, **first.training, "seeds": [own.seed for own in each]}


def _count(text: str) -> int:
    if not re.fullmatch(r"\d[\d_]{0,20}|\d{1,9}(\.\d+)?([eE]\+?\d{1,2})?", text) or (
        float(text.replace("_", "")) % 1
    ):
        raise InvalidValueError(
            f"--steps takes a whole number, such as 500000 or 1e7, not {text!r}."
        )
    return int(float(text.replace("_", "")))


def _seeds(text: str) -> list[int]:
    if not re.fullmatch(r"\s*\d{1,20}\s*(,\s*\d{1,20}\s*)*", text):
        raise InvalidValueError(f"--seeds takes whole numbers, as in 0,1,2, not {text!r}.")
    return list(map(int, text.split(",")))
