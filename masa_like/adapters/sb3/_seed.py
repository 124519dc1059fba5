"""One seed of `train`: learn, save, judge and record."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecNormalize

from masa_like._checks import real_number
from masa_like._files import atomic_path
from masa_like._gym import Space, get_wrapped
from masa_like._imports import load_reference
from masa_like.adapters.sb3._curve import CurveCallback
from masa_like.adapters.sb3._load import load
from masa_like.adapters.sb3._plan import ALGORITHMS, Training, observation_wrappers, with_wrappers
from masa_like.adapters.sb3._vec_env import SB3VecEnv
from masa_like.errors import InvalidValueError
from masa_like.evaluation import evaluate
from masa_like.factory import Task
from masa_like.reports import runs
from masa_like.reports.report import Report
from masa_like.wrappers.lagrangian import LagrangianWrapper
from masa_like.wrappers.multipliers import Penaliser


@dataclass(frozen=True)
class SeedRun:
    """Everything that one seed needs, so that a worker can run it."""

    task: Task
    training: Training
    settings: runs.Settings
    folder: Path
    video: bool

    def run(self, on_write: Callable[[], None] = lambda: None) -> Report:
        with _one_thread():
            with closing(self._vector()) as venv:
                self._learn(self._learner(venv), venv, on_write)
            report = self._judged(self.task, self.training.episodes)
            report.save(self.folder / runs.REPORT)
            if self.video:
                self._judged(with_video(self.task, self.folder), 1)
        return report

    def _vector(self) -> VecNormalize:
        training = self.training
        with closing(self.task.make()) as env:
            seen = observation_wrappers(
                env.observation_space, training.method, training.method_kwargs
            )
        task = with_wrappers(self.task, seen)
        envs: Any = task.make_vec(training.num_envs, autoreset_mode="same_step")
        if training.method == "lagrangian":
            envs = LagrangianWrapper(envs, **training.method_kwargs)
        space = envs.single_observation_space
        if isinstance(space, spaces.Dict):
            keys = [key for key, part in space.items() if _needs_scaling(part)]
            scaled: dict[str, Any] = {"norm_obs": bool(keys), "norm_obs_keys": keys or None}
        else:
            scaled = {"norm_obs": _needs_scaling(space)}
        gamma = real_number("gamma", training.learner_kwargs.get("gamma", 0.99), 0.0, 1.0)
        return VecNormalize(SB3VecEnv(envs), gamma=gamma, **scaled)

    def _learner(self, venv: VecNormalize) -> BaseAlgorithm:
        seed, options = self.settings.seed, _with_classes(self.training.learner_kwargs)
        is_dict = isinstance(venv.observation_space, spaces.Dict)
        options.setdefault("policy", "MultiInputPolicy" if is_dict else "MlpPolicy")
        last, first = options.pop("final_learning_rate", None), options.get("learning_rate", 3e-4)
        if last is not None and not callable(first):
            rates = real_number("learning_rate", first), real_number("final_learning_rate", last)
            options["learning_rate"] = LinearSchedule(*rates, 1.0)
        try:
            model: BaseAlgorithm = ALGORITHMS[self.training.algo](env=venv, seed=seed, **options)
        except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
            raise InvalidValueError(
                f"Stable-Baselines3 refused the task or the learner's options: {error}"
            ) from error
        # Copy i would get seed + i, so neighbouring seeds would share most of their copies.
        venv.seed(int(np.random.default_rng(seed).integers(2**31)))
        return model

    def _learn(
        self, model: BaseAlgorithm, venv: VecNormalize, on_write: Callable[[], None]
    ) -> None:
        try:
            self.folder.mkdir(parents=True)
        except FileExistsError:
            raise taken(self.folder) from None
        curve = CurveCallback(self.folder, self.training.steps, on_write)
        try:
            self.settings.save(self.folder)
            model.learn(self.training.steps, callback=curve)
        except BaseException:
            if model._n_updates:  # Ctrl-C and errors keep what has been learnt.
                self._save(model, venv, curve)
            else:
                shutil.rmtree(self.folder)
            raise
        self._save(model, venv, curve)

    def _save(self, model: BaseAlgorithm, venv: VecNormalize, curve: CurveCallback) -> None:
        with atomic_path(self.folder / runs.NORMALISER) as scratch:
            venv.save(str(scratch))
        with atomic_path(self.folder / runs.MODEL) as scratch:
            model.save(scratch)
        if (penaliser := get_wrapped(venv, Penaliser)) is not None:
            penaliser.save(self.folder / runs.MULTIPLIERS)
        curve.write()

    def _judged(self, task: Task, episodes: int) -> Report:
        """Judge the model as it was saved, which is what will be run."""
        with closing(task.make()) as env:
            return evaluate(
                *load(self.folder, env),
                episodes=episodes,
                seed=self.settings.seed,
                deterministic=self.training.deterministic,
            )


def with_video(task: Task, folder: Path) -> Task:
    settings = {"overlay": True, "name_prefix": "policy"}
    return task.replace(record_video=True, video_folder=folder, video_kwargs=settings)


def taken(folder: Path) -> InvalidValueError:
    return InvalidValueError(
        f"{folder} already exists, and train overwrites nothing. Choose other seeds or another "
        "folder, or delete it."
    )


def _needs_scaling(space: Space) -> bool:
    """Standardising a one-hot vector would blow up its rare entries."""
    if not isinstance(space, spaces.Box) or is_image_space(space):
        return False
    return not (np.all(space.high == 1) and np.all((space.low == 0) | (space.low == -1)))


def _with_classes(options: Mapping[str, object]) -> dict[str, object]:
    """Load each "module:name", such as an activation function. A device may have a colon too."""

    def read(key: str, value: object) -> Any:
        if isinstance(value, Mapping):
            return _with_classes(value)
        is_code = key.endswith(("_fn", "_class", "policy", "learning_rate", "clip_range"))
        return (
            load_reference(value) if is_code and isinstance(value, str) and ":" in value else value
        )

    return {key: read(key, value) for key, value in options.items()}


@contextmanager
def _one_thread() -> Iterator[None]:
    """Small networks gain nothing from threads, and their number changes the rounding."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
