"""Checkpoints: to go on from after an interruption, and to choose the result from."""

import math
import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from io import BytesIO
from pathlib import Path

from stable_baselines3.common.base_class import BaseAlgorithm

from masa_like._files import atomic_path
from masa_like.constraints.constraint import Bound, CostBound
from masa_like.errors import FileFormatError, InvalidValueError
from masa_like.learners.run import Curve
from masa_like.reports import runs
from masa_like.reports.report import Report
from masa_like.reports.results import ConstraintReport

_VERSION = 1
# A checkpoint holds if this share of the report's episodes would show it. The rest is for luck.
_SHARE = 0.75


@dataclass(frozen=True)
class Checkpoint:
    """The files of a model and its normaliser.

    Attributes:
        means: The curve's columns, over the tenth of training that led up to it.
    """

    steps: int
    model: bytes
    normaliser: bytes
    means: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, model: BaseAlgorithm) -> "Checkpoint":
        model.save(file := BytesIO())
        normaliser = pickle.dumps(model.get_vec_normalize_env())
        return cls(model.num_timesteps, file.getvalue(), normaliser)

    def write(self, folder: Path) -> None:
        for name, content in ((runs.NORMALISER, self.normaliser), (runs.MODEL, self.model)):
            with atomic_path(folder / name) as scratch:
                scratch.write_bytes(content)


@dataclass
class SeedState:
    """How far a seed has come: all that it needs to go on."""

    latest: Checkpoint | None = None
    curve: Curve | None = None
    replay_buffer: bytes | None = None
    candidates: list[Checkpoint] = field(default_factory=list)

    def add_candidate(self, new: Checkpoint, curve: Curve) -> None:
        recent = [point for point in curve.points[-10:] if point["episodes"]]
        episodes = sum(point["episodes"] for point in recent)
        means = {
            name: sum(point.get(name, 0.0) * point["episodes"] for point in recent) / episodes
            for name in (recent[-1] if recent else ())
        }
        earlier = [each for each in self.candidates if each.steps < new.steps]
        self.candidates = [*earlier, replace(new, means=means)]

    def save(self, folder: Path) -> None:
        with atomic_path(folder / runs.RESUME) as scratch:
            scratch.write_bytes(pickle.dumps((_VERSION, self)))

    @staticmethod
    def load(folder: Path) -> "SeedState":
        if not (file := folder / runs.RESUME).exists():
            if (folder / runs.MODEL).exists():
                raise InvalidValueError(
                    f"{folder} has a model, but no {runs.RESUME} to go on from."
                )
            return SeedState()
        try:
            version, found = pickle.loads(file.read_bytes())
        except (AttributeError, EOFError, ImportError, TypeError, pickle.UnpicklingError) as error:
            raise FileFormatError(f"{file} is damaged, or of another release: {error}") from error
        if version != _VERSION or not isinstance(found, SeedState):
            raise FileFormatError(
                f"{file} is of another release. Resume with the one that wrote it."
            )
        return found


def best_of(
    candidates: list[Checkpoint],
    bounds: Mapping[str, Bound],
    validated: Callable[[Checkpoint], Report],
    episodes: int,
) -> tuple[Checkpoint, list[dict[str, object]]]:
    """Return the best checkpoint that holds, or else the safest; and a record of each one tried.

    Validation is slow. It begins with the last, and once one holds, it is only for those that
    looked better in training.
    """
    if len(candidates) == 1 or not bounds:
        return candidates[-1], []

    def promise(each: Checkpoint) -> tuple[bool, float, int]:
        is_within = True
        for name, bound in bounds.items():
            column = "cost" if isinstance(bound, CostBound) else "violation_rate"
            mean = each.means.get(f"{column}[{name}]", each.means.get(column, 0.0))
            is_within &= bound.admits(mean)
        return is_within, each.means.get("return", math.inf), each.steps

    best, best_score = candidates[-1], (-math.inf, -math.inf)
    tried: list[dict[str, object]] = []
    for each in [best, *sorted(candidates[:-1], key=promise, reverse=True)]:
        if best_score[0] == math.inf and promise(each)[:2] <= (True, best_score[1]):
            break
        report = validated(each)
        parts = [report.constraints.get(name, report) for name in bounds]
        holds = all(_would_hold(part, report.episodes or 0, episodes) for part in parts)
        earned = report.expected_return.value
        score = math.inf if holds else -max(map(_excess, parts)), earned
        if score > best_score:
            best, best_score = each, score
        metrics = {
            "episodes": report.episodes,
            "return": earned,
            "cost": report.expected_cost.value,
        }
        tried.append({"steps": each.steps, **metrics, "holds": holds})
    return best, tried


def _would_hold(part: ConstraintReport, seen: int, episodes: int) -> bool:
    """Return whether a report of so many episodes like these would hold, with room to spare."""
    needed = math.inf if part.more_episodes is None else seen + part.more_episodes
    return part.verdict == "holds" or (_excess(part) <= 0.0 and needed <= _SHARE * episodes)


def _excess(part: ConstraintReport) -> float:
    """Return how far the mean is over the bound, as a share of that unless it is 0."""
    if part.alpha is None or part.violation_probability is None:
        mean, bound = part.expected_cost.value, part.budget
    else:
        mean, bound = part.violation_probability.value, part.alpha
    return mean / bound - 1.0 if bound else mean
