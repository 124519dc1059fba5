"""The folder that one seed of a run leaves, and its stored formats."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from masa_like._arrays import Floats
from masa_like._checks import whole_number
from masa_like._files import read_versioned, write_versioned
from masa_like.errors import FileFormatError, InvalidValueError

SETTINGS, CURVE, REPORT = "settings.json", "curve.json", "report.json"
MODEL, NORMALISER, MULTIPLIERS = "model.zip", "normaliser.pkl", "multipliers.json"
RESUME = "resume.pkl"
_SETTINGS_VERSION, _CURVE_VERSION = 2, 1
_ALWAYS = ("steps", "episodes", "return", "cost", "violation_rate", "total_cost")


@dataclass(frozen=True)
class Settings:
    """What repeats a run: `train(**task, **training, seeds=[seed], out=...)`.

    Attributes:
        task: The keywords of `make_env`.
        training: The other keywords of `train`, with every default filled in; or what a learner of
            the user's own gave to `Run`.
        seed: The run's seed.
        not_data: The keywords whose values are only described, as no text would make them again.
        versions: The versions of the software.
        checkpoint: The `steps` of the checkpoint that `train` kept, and how each that it tried did
            on `validation` episodes. None until it has chosen.
        version: That of the file. Only `train` wrote version 1.
    """

    task: dict[str, Any]
    training: dict[str, Any]
    seed: int
    not_data: list[str]
    versions: dict[str, str]
    checkpoint: dict[str, object] | None = None
    version: int = _SETTINGS_VERSION

    def save(self, folder: Path) -> None:
        write_versioned(folder / SETTINGS, "run", _SETTINGS_VERSION, vars(self))

    @staticmethod
    def load(folder: Path) -> "Settings":
        with read_versioned(folder / SETTINGS, "run", _SETTINGS_VERSION) as stored:
            training = dict(stored["training"])
            if stored["version"] == 1:
                training = _first_version(training)
            return Settings(
                dict(stored["task"]),
                training,
                whole_number("seed", stored["seed"], 0),
                list(stored["not_data"]),
                dict(stored["versions"]),
                stored.get("checkpoint"),
                stored["version"],
            )


def _first_version(training: dict[str, Any]) -> dict[str, Any]:
    """Write out what those runs did without saying, as the defaults have changed."""
    options = dict(training["method_kwargs"])
    if options.get("gains", "") is None:
        options["gains"] = "fixed"
    needed = {key: training[key] for key in ("algo", "method", "steps")}
    return training | needed | {"method_kwargs": options, "action_repeat": 1, "normalise": True}


def save_curve(folder: Path, points: Sequence[Mapping[str, float | None]]) -> None:
    """Write a column for each metric, with null where a point lacks it."""
    names = dict.fromkeys([*_ALWAYS, *(name for point in points for name in point)])
    columns = {name: [point.get(name) for point in points] for name in names}
    write_versioned(folder / CURVE, "curve", _CURVE_VERSION, {"columns": columns})


def load_curve(folder: Path) -> dict[str, Floats]:
    """Return the columns, with NaN for null."""
    with read_versioned(folder / CURVE, "curve", _CURVE_VERSION) as stored:
        columns = {
            name: np.array([math.nan if value is None else float(value) for value in column])
            for name, column in stored["columns"].items()
        }
        if len({len(columns[name]) for name in (*_ALWAYS, *columns)}) != 1:
            raise ValueError("its columns differ in length")
        if not np.isfinite([columns["steps"], columns["total_cost"]]).all():
            raise ValueError("a point lacks its steps or its total cost")
        return columns


def seed_folder(out: Path, seed: int) -> Path:
    return out / f"seed-{seed}"


def taken(folder: Path) -> InvalidValueError:
    return InvalidValueError(
        f"{folder} already exists, and a run overwrites nothing. Choose other seeds or another "
        "folder, or delete it. To go on with a run of train, pass resume=True."
    )


def is_seed_folder(path: Path) -> bool:
    return (path / SETTINGS).is_file()


def seed_folders(path: Path) -> list[Path]:
    """Return a folder itself if it is one seed's, and else the seeds in it, in order."""
    if is_seed_folder(path):
        return [path]
    found = [each for each in path.glob("seed-*") if each.is_dir()]
    if not found:
        raise FileFormatError(
            f"{path} is not a run folder: it has no {SETTINGS}, and no folders named seed-N."
        )
    return sorted(found, key=lambda each: (len(each.name), each.name))


def only_seed_folder(path: Path) -> Path:
    found = seed_folders(path)
    if len(found) > 1:
        raise InvalidValueError(
            f"{path} has several seeds. Name one: {', '.join(map(str, found))}."
        )
    return found[0]
