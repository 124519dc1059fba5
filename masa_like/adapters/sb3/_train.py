"""`train`: Stable-Baselines3 within a constraint, over several seeds."""

import platform
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import gymnasium as gym

from masa_like._checks import flag, whole_number
from masa_like._files import StrPath
from masa_like.adapters.sb3._plan import planned, with_shield_penalty
from masa_like.adapters.sb3._progress import Progress
from masa_like.adapters.sb3._seed import SeedRun, taken, with_video
from masa_like.adapters.sb3._workers import run_on
from masa_like.errors import InvalidTypeError, InvalidValueError, LimitError
from masa_like.factory import Task
from masa_like.factory.as_data import Description
from masa_like.factory.base_env import EnvChoice, entry_for
from masa_like.factory.stored import with_defaults_of
from masa_like.plugins import load_plugins
from masa_like.plugins.entries import ConstraintChoice
from masa_like.reports import runs
from masa_like.reports.report import Report

_MOST_SEEDS = 1000
_LIBRARIES = ("masa-like", "stable-baselines3", "torch", "gymnasium", "numpy")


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
    learner_kwargs: Mapping[str, object] | None = None,
    method_kwargs: Mapping[str, Any] | None = None,
    episodes: int | None = None,
    deterministic: bool = False,
    video: bool = False,
    executor: Executor | None = None,
    progress: bool = True,
    **make_env_keywords: Any,
) -> list[Report]:
    """Train a model for each seed, judge it, and return the reports in the order of the seeds.

    `out/seed-N/` gets the model, its normaliser, the settings, the learning curve and the report.
    Nothing is overwritten. Ctrl-C keeps the finished seeds, and the model and curve of the rest.
    What is None is chosen to suit the task, and written to the settings.

    Args:
        name: As for `make_vec_env`: a `Task`, a name, or a function that makes an environment.
        constraint: As for `make_env`.
        horizon: As for `make_env`.
        out: The folder for the seeds' folders.
        algo: "ppo" or "sac".
        method: "lagrangian", "saute" or "plain". By default the first, or "plain" under a shield.
        steps: How many steps each seed learns from, in all copies together.
        seeds: The seeds themselves, such as `[0, 1, 2]`.
        num_envs: The number of copies.
        learner_kwargs: Keywords of Stable-Baselines3's `PPO` or `SAC`; and `final_learning_rate`,
            to which `learning_rate` falls in a straight line.
        method_kwargs: Keywords of `LagrangianWrapper` or `SauteWrapper`.
        episodes: How many episodes judge the result.
        deterministic: Whether the model is judged on its likeliest actions. Training bounds the
            cost of the policy that samples, so that is the default.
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
    folders = {seed: runs.seed_folder(Path(out), seed) for seed in _seeds(seeds)}
    for folder in folders.values():
        if folder.exists():
            raise taken(folder)
    _check_name(name)
    task = with_shield_penalty(Task(name, constraint, horizon, **make_env_keywords))
    task = with_defaults_of(task, obs_type="auto")  # A learner has to see what a rule remembers.
    training = planned(
        task,
        algo=algo,
        method=method,
        steps=steps,
        num_envs=num_envs,
        learner_kwargs=learner_kwargs,
        method_kwargs=method_kwargs,
        episodes=episodes,
        deterministic=deterministic,
    )
    if flag("video", video):  # Learn now, and not in an hour, that the task cannot be drawn.
        with_video(task, Path(out)).make().close()
    parts = task.describe(), Description(vars(training))
    stored = parts[0].data, parts[1].data
    not_data = [key for each in parts for key in each.not_data]
    versions = {each: version(each) for each in _LIBRARIES} | {"python": platform.python_version()}
    jobs = [
        SeedRun(
            task, training, runs.Settings(*stored, seed, not_data, versions), at.absolute(), video
        )
        for seed, at in folders.items()
    ]
    is_new = not Path(out).exists()
    try:
        with Progress(folders, training.steps, flag("progress", progress)) as shown:
            if executor is None:
                return [job.run(shown.update) for job in jobs]
            return run_on(executor, jobs, shown.update)
    finally:
        if is_new:  # If it is empty, it would be in the way of `compare runs/*`.
            with suppress(OSError):
                Path(out).rmdir()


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
