"""`Run`: a run folder for any learner."""

import platform
import shutil
import sys
import time
from collections import defaultdict
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from statistics import fmean
from typing import Any, Self

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from masa_like._arrays import Flags
from masa_like._checks import merged, whole_number
from masa_like._files import StrPath
from masa_like._gym import Action, Env, ResetOptions, ResetResult, VectorEnv, VectorStep
from masa_like.constraints.monitor import Info
from masa_like.core.infos import of_ended_episode, verdict_in
from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.evaluation import evaluate
from masa_like.factory import Task
from masa_like.factory.as_data import Description
from masa_like.policies.forms import PolicyLike
from masa_like.reports import runs
from masa_like.reports.report import Report
from masa_like.wrappers.multipliers import Penaliser
from masa_like.wrappers.vector_base import CopiesWrapper

_LIBRARIES = ("gymnasium", "numpy", "stable_baselines3", "torch")
_SECONDS_BETWEEN_WRITES = 1.0


class Run:
    """Writes the folder of one seed, for `compare` to read: its settings, curve and report.

    Use it in a `with` block. If that ends early, the curve so far is kept.

    Args:
        out: The folder for the seeds' folders. This one's is `out/seed-N`, and must be new.
        task: What is learnt, and what the policy is judged on.
        seed: The number of the seed. It also decides the report's episodes.
        settings: The learner's settings, to be recorded. `compare` pools only seeds with the same.
            If they have `steps`, the curve gets a point after each hundredth of those.

    Attributes:
        folder: The seed's folder, in which you can also save your model.
        curve: The learning curve so far. Set `curve.multipliers[NAME]` to record your own.

    Examples:
        >>> import tempfile
        >>> task = Task("media_streaming", "cmdp", budget=1)
        >>> with tempfile.TemporaryDirectory() as out, Run(out, task) as run:
        ...     envs = run.watch(task.make_vec(8))
        ...     _ = envs.reset(seed=0), envs.step([1] * 8)
        ...     run.curve.steps, run.finish(lambda obs: 1, episodes=10).episodes
        (8, 10)
    """

    def __init__(
        self, out: StrPath, task: Task, seed: int = 0, settings: Mapping[str, object] | None = None
    ) -> None:
        if not isinstance(task, Task):
            raise InvalidTypeError(f"Run takes a Task, such as Task('point_goal1'), not {task!r}.")
        self.task, seed = task, whole_number("seed", seed, 0)
        self.folder = runs.seed_folder(Path(out).absolute(), seed)
        given = merged({}, "settings", settings)
        parts = task.describe(), Description(given)
        versions = {x.replace("_", "-"): version(x) for x in _LIBRARIES if x in sys.modules}
        versions |= {"masa-like": version("masa-like"), "python": platform.python_version()}
        not_data = [key for each in parts for key in each.not_data]
        self.settings = runs.Settings(parts[0].data, parts[1].data, seed, not_data, versions)
        self.curve = Curve(whole_number("steps", given["steps"]) if "steps" in given else None)
        self._is_open, self._written = False, time.monotonic()

    def __enter__(self) -> Self:
        if not self._is_open:
            try:
                self.folder.mkdir(parents=True)
            except FileExistsError:
                raise runs.taken(self.folder) from None
            self.settings.save(self.folder)
        self._is_open = True
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        is_empty = [file.name for file in self.folder.glob("*")] == [runs.SETTINGS]
        if error is not None and is_empty and not self.curve.steps:
            shutil.rmtree(self.folder)  # It would be in the way of the next try.
        elif self.folder.exists():
            self._write_curve()
        self._is_open = False

    def reopen(self, curve: "Curve | None") -> None:
        """Go on in the folder of a run that did not finish, from an earlier curve or from none."""
        self.curve, self._is_open = curve or self.curve, True

    def watch(self, envs: VectorEnv) -> "Watched":
        """Return a vector whose steps, costs and episodes are added to the curve."""
        self._require_open()
        if not isinstance(envs, gym.vector.VectorEnv):
            raise InvalidTypeError(f"watch takes a vector, such as task.make_vec(1), not {envs!r}.")
        return Watched(envs, self)

    def finish(self, policy: PolicyLike, env: Env | None = None, **options: Any) -> Report:
        """Judge the policy, save its report, and return that.

        Args:
            policy: As for `evaluate`.
            env: The task within wrappers that the policy needs. By default, the task itself.
            **options: Other keywords of `evaluate`, such as `episodes`.
        """
        self._require_open()
        if (self.folder / runs.REPORT).exists():
            raise InvalidValueError(f"{self.folder} has its report already. A run finishes once.")
        self._write_curve()
        report = evaluate(env or self.task, policy, **{"seed": self.settings.seed, **options})
        report.save(self.folder / runs.REPORT)
        return report

    def _require_open(self) -> None:
        if not self._is_open:
            raise InvalidValueError("The run is not open. Write `with Run(...) as run:`.")

    def _write_curve(self) -> None:
        self.curve.add_point()
        if self.curve.steps:
            runs.save_curve(self.folder, self.curve.points)
        self._written = time.monotonic()

    def _after_step(self) -> None:
        if self.curve.is_due():
            self.curve.add_point()
            if time.monotonic() - self._written > _SECONDS_BETWEEN_WRITES:
                self._write_curve()


class Curve:
    """Counts of all steps so far, and points with the means of the episodes since the last one.

    Attributes:
        cost: That of all steps, those of unfinished episodes included.
        interventions: How many actions a shield has replaced, or None without one.
    """

    def __init__(self, planned_steps: int | None) -> None:
        self.steps, self.cost = 0, 0.0
        self.interventions: int | None = None
        self.multipliers: dict[str, float] = {}
        self.points: list[dict[str, float]] = []
        self._episodes: defaultdict[str, list[float]] = defaultdict(list)
        self._planned, self._last = planned_steps, 0

    def add_episodes(self, infos: Info, ended: Flags) -> None:
        named = infos.get("constraints", {})
        reports = {f"[{name}]": own for name, own in named.items() if isinstance(own, dict)}
        for suffix, report in ({"": infos["constraint"]} | reports).items():
            verdict = verdict_in(report, ended)
            self._episodes[f"cost{suffix}"] += verdict["cum_cost"][ended].tolist()
            self._episodes[f"violation_rate{suffix}"] += (1 - verdict["satisfied"][ended]).tolist()
        self._episodes["return"] += infos["metrics"]["episode"]["ep_reward"][ended].tolist()

    def is_due(self) -> bool:
        if self._planned is None:  # Points then thin out as the run goes on.
            return self.steps >= 1.02 * self._last + 1000
        return 100 * self.steps // self._planned > 100 * self._last // self._planned

    def add_point(self) -> None:
        if self.steps > self._last:
            count = len(self._episodes.get("cost", ()))
            point = {"steps": self.steps, "episodes": count, "total_cost": self.cost}
            point |= {name: fmean(values) for name, values in self._episodes.items()}
            if self.interventions is not None:
                point["interventions"] = self.interventions
            point |= {f"multiplier[{name}]": float(x) for name, x in self.multipliers.items()}
            self.points.append(point)
            self._episodes.clear()
            self._last = self.steps


class Watched(CopiesWrapper):
    """Adds a vector's steps to a run's curve, in any autoreset mode."""

    def __init__(self, env: VectorEnv, run: Run) -> None:
        super().__init__(env)
        self._run = run
        self._counted = np.zeros(env.num_envs)  # Of each running episode's cost.

    def reset(self, *, seed: Any = None, options: ResetOptions = None) -> ResetResult:
        mask = self.note_reset(options)
        obs, infos = self.env.reset(seed=seed, options=options)
        self._counted[mask] = 0.0
        self._count(infos, mask)
        return obs, infos

    def step(self, actions: Action) -> VectorStep:
        result = self.env.step(actions)
        curve, ended, infos = self._run.curve, result[2] | result[3], result[4]
        restarted = self.note_step(ended)
        curve.steps += self.num_envs - int(np.count_nonzero(restarted))
        self._counted[restarted] = 0.0
        if any_ended := ended.any():
            curve.add_episodes(of_ended_episode(infos), ended)
        if any_ended and self.autoreset_mode is AutoresetMode.SAME_STEP:
            self._count(of_ended_episode(infos), ended)
            self._counted[ended] = 0.0
        self._count(infos, self.every)
        if isinstance(self.env, Penaliser):
            curve.multipliers = self.env.multipliers
        self._run._after_step()
        return result

    def _count(self, infos: Info, copies: Flags) -> None:
        if "constraint" not in infos:
            raise InvalidValueError(
                "The vector's infos lack the constraint's report, so its costs would go unseen. "
                "Watch what task.make_vec returns, and put other wrappers around that."
            )
        curve = self._run.curve
        totals = np.where(copies, infos["constraint"]["step"]["cum_cost"], self._counted)
        curve.cost += float((totals - self._counted).sum())
        self._counted = totals
        if "shield" in infos:
            replaced = int(np.count_nonzero(infos["shield"]["intervened"] & copies))
            curve.interventions = (curve.interventions or 0) + replaced
