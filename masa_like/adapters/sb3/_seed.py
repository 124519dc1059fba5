"""One seed of `train`, from top to bottom: learn, choose a checkpoint, judge and record."""

import math
import pickle
import shutil
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecNormalize

from masa_like._checks import real_number
from masa_like._gym import Env, Space, VectorEnv
from masa_like.adapters.sb3._checkpoints import Checkpoint, SeedState, best_of
from masa_like.adapters.sb3._decisions import CostMeter, GoalProgress, HeldActions, goals_of
from masa_like.adapters.sb3._learner_options import with_classes
from masa_like.adapters.sb3._load import describe_training, load
from masa_like.adapters.sb3._plan import Training
from masa_like.errors import InvalidValueError, MasaLikeError
from masa_like.evaluation import evaluate
from masa_like.factory import Task
from masa_like.learners import Run
from masa_like.learners.base import CostAware
from masa_like.learners.vec_env import SB3VecEnv
from masa_like.policies.networks import SavedModel
from masa_like.reports import runs
from masa_like.reports.report import Report
from masa_like.stack.scan import Stack

# A checkpoint is a candidate at each tenth of the steps from here on.
_FIRST_TENTH = 5
_LEAST_VALIDATION, _LEAST_IMAGE = 100, 36
# The names that SafetyCallback gives to the curve's columns.
_LOGGED = {"cost": "ep_cost_mean", "return": "ep_return_mean"}


@dataclass(frozen=True)
class SeedRun:
    """Everything that one seed needs, so that a worker can run it. `train` describes it."""

    task: Task
    training: Training
    out: Path
    seed: int
    callbacks: list[BaseCallback]
    checkpoint_seconds: float
    resume: bool
    tensorboard: bool
    video: bool

    @property
    def folder(self) -> Path:
        return runs.seed_folder(self.out, self.seed)

    def new_run(self) -> Run:
        return Run(self.out, self.task, self.seed, vars(self.training))

    def run(self, on_write: Callable[[], None] = lambda: None) -> None:
        with _alone_in(self.folder):
            self._run(on_write)

    def _run(self, on_write: Callable[[], None]) -> None:
        run, past = self.new_run(), SeedState()
        if self.resume and self.folder.exists():
            past = SeedState.load(self.folder)
            run.reopen(past.curve)
        with _one_thread(), sigterm_as_ctrl_c(), run:
            with closing(self._vector(run, past)) as venv:
                self._learn(run, self._learner(venv, past), venv, past, on_write)
            self._choose(run, past.candidates)
            with self._saved(self.task) as (env, policy):
                episodes = self.training.episodes
                run.finish(
                    policy, env, episodes=episodes, deterministic=self.training.deterministic
                )
            (self.folder / runs.RESUME).unlink()
            if self.video:
                self._judged(with_video(self.task, self.folder), 1, self.seed)
        on_write()

    def _vector(self, run: Run, past: SeedState) -> VecNormalize:
        task, training = self.task, self.training
        envs: VectorEnv = training.seen(task).make_vec(training.num_envs, autoreset_mode="disabled")
        if goals_of(task.constraints) and (training.method != "plain" or task.shield is not None):
            envs = GoalProgress(envs, task.constraints, training.action_repeat)
        venv = SB3VecEnv(CostMeter(HeldActions(run.watch(envs), training.action_repeat)))
        if past.latest is not None:
            normaliser: VecNormalize = pickle.loads(past.latest.normaliser)
            normaliser.set_venv(venv)
            return normaliser
        space = envs.single_observation_space
        parts = space.spaces if isinstance(space, spaces.Dict) else {"": space}
        keys = [key for key, part in parts.items() if training.normalise and _needs_scaling(part)]
        named = keys if keys and isinstance(space, spaces.Dict) else None
        gamma = real_number("gamma", training.learner_kwargs["gamma"], 0.0, 1.0)
        return VecNormalize(venv, norm_obs=bool(keys), norm_obs_keys=named, gamma=gamma)

    def _learner(self, venv: VecNormalize, past: SeedState) -> CostAware:
        training, options = self.training, with_classes(self.training.learner_kwargs)
        options.setdefault("policy", _policy_for(venv.observation_space))
        last, first = options.pop("final_learning_rate", None), options.get("learning_rate", 3e-4)
        if last is not None and not callable(first):
            rates = real_number("learning_rate", first), real_number("final_learning_rate", last)
            options["learning_rate"] = LinearSchedule(*rates, 1.0)
        if priced := training.priced(self.task):
            options["gains"] = training.method_kwargs
        if past.latest is not None:
            model = training.learner.load(BytesIO(past.latest.model), venv, options["device"])
            if past.replay_buffer is not None:
                model.load_replay_buffer(BytesIO(past.replay_buffer))  # type: ignore[attr-defined]
        else:
            try:
                model = training.learner(env=venv, seed=self.seed, constraints=priced, **options)
            except MasaLikeError:
                raise
            except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
                raise InvalidValueError(
                    f"Stable-Baselines3 refused the task or the learner's options: {error}"
                ) from error
        with closing(self.task.make()) as env:
            describe_training(model, env, training.action_repeat)
            decisions = math.ceil((Stack(env).spec.horizon or 1) / training.action_repeat)
        for gauge in model.controller.gauges.values():
            gauge.judged_on = training.episodes, decisions
        # Copy i gets seed + i, so neighbouring seeds would share most of their copies.
        mixed = np.random.default_rng([self.seed, model.num_timesteps])
        model.set_random_seed(int(mixed.integers(2**31)))
        return model

    def _learn(
        self,
        run: Run,
        model: CostAware,
        venv: VecNormalize,
        past: SeedState,
        on_write: Callable[[], None],
    ) -> None:
        keeper = _Keeper(self, run, past, on_write)
        with ExitStack() as stack:
            if self.tensorboard:
                logs = str(self.folder / "tensorboard")
                model.set_logger(configure(logs, ["tensorboard", *["stdout"] * model.verbose]))
                stack.callback(model.logger.close)
            try:
                left, callbacks = self.training.steps - run.curve.steps, [keeper, *self.callbacks]
                model.learn(left, callbacks, reset_num_timesteps=False)
            except BaseException:
                if model._n_updates:  # Ctrl-C and errors keep what has been learnt.
                    keeper.save()
                elif not self.resume:
                    shutil.rmtree(self.folder)
                raise
        past.add_candidate(Checkpoint.of(model), run.curve)
        keeper.save()

    def _choose(self, run: Run, candidates: list[Checkpoint]) -> None:
        """Put the best checkpoint in the folder, and say which it is."""
        training, seed = self.training, self.seed + 2**32  # The report's episodes are others.
        # Where a shield keeps the bounds, or nothing does, the last checkpoint is the result.
        names = training.priced(self.task) if training.method != "saute" else self.task.constraints
        episodes = min(max(training.episodes // 4, _LEAST_VALIDATION), training.episodes)

        def validated(checkpoint: Checkpoint) -> Report:
            checkpoint.write(self.folder)
            return self._judged(self.task, episodes, seed)

        bounds = {name: self.task.constraints[name].bound for name in names}
        best, tried = best_of(candidates, bounds, validated, training.episodes)
        best.write(self.folder)
        record = {"steps": best.steps, "validation": tried}
        replace(run.settings, checkpoint=record).save(self.folder)

    def _judged(self, task: Task, episodes: int, seed: int) -> Report:
        with self._saved(task) as saved:
            deterministic = self.training.deterministic
            return evaluate(*saved, episodes=episodes, seed=seed, deterministic=deterministic)

    @contextmanager
    def _saved(self, task: Task) -> Iterator[tuple[Env, SavedModel]]:
        """Yield the model as it was saved, which is what will be run, after its environment."""
        env, policy = load(self.folder, task)
        with closing(env):
            yield env, policy


class _Keeper(BaseCallback):
    """Keeps the learner's count of steps true, logs the curve, and takes checkpoints."""

    model: Any

    def __init__(
        self, job: SeedRun, run: Run, past: SeedState, on_write: Callable[[], None]
    ) -> None:
        super().__init__()
        self._job, self._curve, self._past, self._on_write = job, run.curve, past, on_write
        self._logged = len(run.curve.points)
        self._saved = self._shown = time.monotonic()

    def _on_step(self) -> bool:
        self.model.num_timesteps = self._curve.steps  # A decision may be of several steps.
        for point in self._curve.points[self._logged :]:
            self._log(point)
        if time.monotonic() - self._shown > 1.0:
            self._shown = time.monotonic()
            self._on_write()
        return True

    def _on_rollout_start(self) -> None:
        self._curve.multipliers = self.model.multipliers if self.model.controller.moves else {}
        tenths, candidates = 10 / self._job.training.steps, self._past.candidates
        last = math.floor(candidates[-1].steps * tenths) if candidates else _FIRST_TENTH - 1
        has_bounds = self.model.controller.bounds or self._job.training.method == "saute"
        if has_bounds and math.floor(self._curve.steps * tenths) > last:
            self._past.add_candidate(Checkpoint.of(self.model), self._curve)
        if self.model._n_updates and time.monotonic() - self._saved >= self._job.checkpoint_seconds:
            self.save()

    def _log(self, point: Mapping[str, float]) -> None:
        for column, value in point.items():
            kind, _, name = column.removesuffix("]").partition("[")
            named = f"{name}/" if name and self._job.task.constraints.named else ""
            self.logger.record(f"safety/{named}{_LOGGED.get(kind, kind)}", value, "stdout")
        self._logged += 1

    def save(self) -> None:
        """Write what resuming needs, and then the model as it is now."""
        model, past, folder = self.model, self._past, self._job.folder
        past.latest, past.curve = Checkpoint.of(model), deepcopy(self._curve)
        if hasattr(model, "replay_buffer"):
            model.save_replay_buffer(buffer := BytesIO())
            past.replay_buffer = buffer.getvalue()
        past.save(folder)
        past.latest.write(folder)
        if self._curve.multipliers:
            model._meter.save(folder / runs.MULTIPLIERS)
        self._saved = time.monotonic()


def with_video(task: Task, folder: Path) -> Task:
    settings = {"overlay": True, "name_prefix": "policy"}
    return task.replace(record_video=True, video_folder=folder, video_kwargs=settings)


def _needs_scaling(space: Space) -> bool:
    """Standardising a one-hot vector would blow up its rare entries."""
    if not isinstance(space, spaces.Box) or is_image_space(space):
        return False
    return not (np.all(space.high == 1) and np.all((space.low == 0) | (space.low == -1)))


def _policy_for(space: Space) -> str:
    if isinstance(space, spaces.Dict):
        return "MultiInputPolicy"
    # Stable-Baselines3's convolutions do not fit a smaller image.
    is_large = is_image_space(space) and sorted(space.shape or ())[1] >= _LEAST_IMAGE
    return "CnnPolicy" if is_large else "MlpPolicy"


@contextmanager
def sigterm_as_ctrl_c() -> Iterator[None]:
    """A job scheduler stops a run by SIGTERM. A handler that the program has set stays."""

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A second must not cut the saving short.
        raise KeyboardInterrupt

    with ExitStack() as restore:
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            restore.callback(
                signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, interrupt)
            )
        yield


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Two processes would overwrite each other's checkpoints. One that dies loses its lock."""
    file = folder.with_name(f".{folder.name}.lock")
    try:
        held = FileLock(file).acquire(blocking=False)
    except Timeout:
        raise InvalidValueError(f"{folder} is being trained now. Let that run end.") from None
    with held:
        try:
            yield
        finally:
            with suppress(OSError):
                file.unlink()


@contextmanager
def _one_thread() -> Iterator[None]:
    """Small networks gain nothing from threads, and their number changes the rounding."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
