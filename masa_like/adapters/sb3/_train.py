"""`train`: Stable-Baselines3 within a constraint, over several seeds."""

import json
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from pathlib import Path
from typing import Any

import gymnasium as gym
from stable_baselines3.common.callbacks import BaseCallback, ConvertCallback

from masa_like._checks import flag, function, real_number, whole_number
from masa_like._files import StrPath
from masa_like._imports import require
from masa_like.adapters.sb3._plan import planned
from masa_like.adapters.sb3._progress import Progress
from masa_like.adapters.sb3._seed import SeedRun, sigterm_as_ctrl_c, with_video
from masa_like.adapters.sb3._workers import run_on
from masa_like.errors import InvalidTypeError, InvalidValueError, LimitError
from masa_like.factory import Task
from masa_like.factory.base_env import EnvChoice, entry_for
from masa_like.factory.stored import with_defaults_of
from masa_like.plugins import load_plugins
from masa_like.plugins.entries import ConstraintChoice
from masa_like.reports import runs
from masa_like.reports.report import Report

_MOST_SEEDS = 1000
# Without a price, a learner leans on the shield, and stalls where it blocks the way.
_SHIELD_PENALTY = 0.03


def train(
    name: EnvChoice | Task,
    constraint: ConstraintChoice | None = None,
    horizon: int | None = None,
    *,
    out: StrPath,
    algo: str = "ppo",
    method: str | None = None,
    steps: int | None = None,
    seeds: int | Iterable[int] = (0,),
    num_envs: int | None = None,
    action_repeat: int | None = None,
    normalise: bool | None = None,
    learner_kwargs: Mapping[str, object] | None = None,
    method_kwargs: Mapping[str, object] | None = None,
    episodes: int | None = None,
    deterministic: bool = False,
    callback: BaseCallback | Callable[..., bool] | list[BaseCallback] | None = None,
    resume: bool = False,
    checkpoint_seconds: float = 60.0,
    tensorboard: bool = False,
    video: bool = False,
    executor: Executor | None = None,
    progress: bool = True,
    **make_env_keywords: Any,
) -> list[Report]:
    """Train a model for each seed, judge it, and return the reports in the order of the seeds.

    `out/seed-N/` gets the model, its normaliser, the settings, the learning curve and the report.
    The model is the best checkpoint that holds on validation episodes, and the report is from
    others. Nothing is overwritten. Ctrl-C and SIGTERM keep all that has been learnt.
    What is None is chosen to suit the task, and written to the settings.

    Args:
        name: As for `make_vec_env`: a `Task`, a name, or a function that makes an environment.
        constraint: As for `make_env`.
        horizon: As for `make_env`.
        out: The folder for the seeds' folders.
        algo: "ppo", "trpo", "cpo", "focops" or "sac": one of `masa_like.learners`.
        method: "lagrangian", "saute" or "plain". By default the first, on the constraints that no
            shield keeps, or "plain" if there are none.
        steps: How many steps each seed learns from, in all copies together.
        seeds: The seeds themselves, such as `[0, 1, 2]`.
        num_envs: The number of copies.
        action_repeat: For how many steps each action is held, also by the saved policy.
        normalise: Whether observations are standardised.
        learner_kwargs: Keywords of the learner; and `final_learning_rate`, to which
            `learning_rate` falls in a straight line.
        method_kwargs: The gains of `LagrangianWrapper`, or the keywords of `SauteWrapper`.
        episodes: How many episodes judge the result.
        deterministic: Whether the model is judged on its likeliest actions. Training bounds the
            cost of the policy that samples, so that is the default.
        callback: A Stable-Baselines3 callback, or a list. If it stops a seed, that is judged.
        resume: Whether seeds that are in `out` go on from their last checkpoint. The other
            arguments must be as they were. This loads pickles, so the folder must be trusted.
        checkpoint_seconds: The time between checkpoints, which is what a kill can lose.
        tensorboard: Whether to log the curve and the learner's metrics to `seed-N/tensorboard`.
        video: Whether to record an episode of the result.
        executor: Where to run the seeds, such as a process pool or a Dask cluster's.
        progress: Whether to show progress on stderr.
        **make_env_keywords: Any other keyword of `make_env`. A shield's `penalty` defaults to 0.03.
    """
    for keyword in make_env_keywords:
        if keyword == "seed" or keyword.startswith(("record_video", "video_")):
            fix = "seeds=[...]" if keyword == "seed" else "video=True"
            raise InvalidTypeError(f"train takes {fix}, not {keyword}.")
    if executor is not None and not isinstance(executor, Executor):
        raise InvalidTypeError(f"executor must be a concurrent.futures.Executor, not {executor!r}.")
    _check_name(name)
    task = Task(name, constraint, horizon, **make_env_keywords)
    task = with_defaults_of(task, obs_type="auto")  # A learner has to see what a rule remembers.
    if task.shield is not None:
        task = task.replace(shield_kwargs={"penalty": _SHIELD_PENALTY, **task.shield_kwargs})
    training = planned(
        task,
        algo=algo,
        method=method,
        steps=steps,
        num_envs=num_envs,
        action_repeat=action_repeat,
        normalise=normalise,
        learner_kwargs=learner_kwargs,
        method_kwargs=method_kwargs,
        episodes=episodes,
        deterministic=deterministic,
    )
    # Learn now, and not in an hour, that something is missing.
    if flag("video", video):
        with_video(task, Path(out)).make().close()
    if flag("tensorboard", tensorboard):
        require("tensorboard", "tensorboard")
    home, seconds = Path(out).absolute(), real_number("checkpoint_seconds", checkpoint_seconds)
    extras = _callbacks(callback), seconds, flag("resume", resume), tensorboard, video
    jobs = [SeedRun(task, training, home, seed, *extras) for seed in _seeds(seeds)]
    unfinished = [job for job in jobs if not _is_finished(job)]
    is_new, folders = not home.exists(), {job.seed: job.folder for job in unfinished}
    try:
        with (
            sigterm_as_ctrl_c(),
            Progress(folders, training.steps, flag("progress", progress)) as shown,
        ):
            if executor is not None and unfinished:
                run_on(executor, unfinished, shown.update)
            else:
                for job in unfinished:
                    job.run(shown.update)
    finally:
        if is_new:  # If it is empty, it would be in the way of `compare runs/*`.
            with suppress(OSError):
                home.rmdir()
    return [Report.load(job.folder / runs.REPORT) for job in jobs]


def _is_finished(job: SeedRun) -> bool:
    """Also refuse a folder that this job must not write to."""
    if not job.folder.exists():
        return False
    if not job.resume:
        raise runs.taken(job.folder)
    old, new = runs.Settings.load(job.folder), job.new_run().settings
    then, now = old.task | old.training, json.loads(json.dumps(new.task | new.training))
    if changed := sorted(key for key in then.keys() | now.keys() if then.get(key) != now.get(key)):
        raise InvalidValueError(
            f"{job.folder} was trained with another {', '.join(changed)}. Resume it with the "
            f"settings in its {runs.SETTINGS}."
        )
    return (job.folder / runs.REPORT).exists()


def _callbacks(given: object) -> list[BaseCallback]:
    each = [] if given is None else given if isinstance(given, list) else [given]
    return [
        own if isinstance(own, BaseCallback) else ConvertCallback(function("callback", own))
        for own in each
    ]


def _check_name(name: EnvChoice | Task) -> None:
    name = name.name if isinstance(name, Task) else name
    if isinstance(name, gym.Env):
        raise InvalidTypeError(
            "train makes many copies of its task, so it takes the arguments of make_env, and not "
            "an environment. Pass a name, or a function that makes the base environment."
        )
    load_plugins()
    if entry_for(name).multiagent:
        raise InvalidTypeError(f"{name} has several agents, and Stable-Baselines3 trains one.")


def _seeds(given: int | Iterable[int]) -> list[int]:
    seeds: list[int] = []
    for each in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        seed = whole_number("A seed", each, 0)
        if seed >= 2**32 or len(seeds) == _MOST_SEEDS:
            raise LimitError(f"train takes at most {_MOST_SEEDS:,} seeds, each below 2**32.")
        if seed in seeds:
            raise InvalidValueError(f"The seed {seed} is given twice.")
        seeds.append(seed)
    if not seeds:
        raise InvalidValueError("Give at least one seed.")
    return seeds
