"""A run folder or a saved model, as a policy."""

import pickle
import re
import zipfile
from importlib import import_module
from pathlib import Path
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.vec_env import VecNormalize

from masa_like._files import StrPath
from masa_like._gym import Env, Space, is_wrapped
from masa_like.adapters.sb3._plan import observation_wrappers
from masa_like.errors import FileFormatError, InvalidValueError
from masa_like.factory import Task, make_env
from masa_like.factory.stored import stored_task
from masa_like.policies.networks import WithNormaliser
from masa_like.reports import runs
from masa_like.wrappers.observations import FlattenDictObsWrapper, OneHotObsWrapper
from masa_like.wrappers.saute import SauteWrapper


def load(path: StrPath, env: Env | Task | None = None) -> tuple[Env, Any]:
    """Return an environment and a policy for `evaluate`, from what training saved.

    Loading runs code that is in the files, as they hold pickles. Load only what you trust.

    Args:
        path: One seed's folder from `train`, or a .zip from a Stable-Baselines3 model's `save`.
            A model that was trained under `VecNormalize` needs that saved beside it.
        env: A `Task`, or a result of `make_env`. For a run folder, it defaults to the run's own.

    Returns:
        `env` inside the observation wrappers that the model was trained with, and the model with
        its frozen normaliser.
    """
    file = _model_file(Path(path))
    is_run = file.name == runs.MODEL and runs.is_seed_folder(file.parent)
    settings = runs.Settings.load(file.parent) if is_run else None
    model, was_normalised = _read_model(file)
    normaliser = _read_normaliser(file) if was_normalised or is_run else None
    if env is None or isinstance(env, Task):
        env = make_env(env or _own_task(file, settings))
    if settings is not None:
        env = _as_in_training(env, settings)
    env = _fitting(env, model, file)
    return env, model if normaliser is None else WithNormaliser(model, normaliser)


def _model_file(path: Path) -> Path:
    if path.is_dir():
        path = runs.only_seed_folder(path) / runs.MODEL
    elif not path.exists() and Path(f"{path}.zip").exists():  # As `model.save` names it.
        path = Path(f"{path}.zip")
    if not path.is_file():
        raise InvalidValueError(f"There is no saved model at {path}.")
    return path


def _read_model(file: Path) -> tuple[BaseAlgorithm, bool]:
    """Return the model, and whether it may have seen normalised observations."""
    data = load_from_zip_file(file, device="cpu")[0] if zipfile.is_zipfile(file) else None
    if not data or "policy_class" not in data:
        raise FileFormatError(f"{file} is damaged, or is not a Stable-Baselines3 model.")
    for base in data["policy_class"].__mro__:
        package = base.__module__.partition(".")[0]
        if package not in ("stable_baselines3", "sb3_contrib"):
            continue
        # A file does not name its algorithm. Those that share a policy act alike.
        for algorithm in vars(import_module(package)).values():
            if base in getattr(algorithm, "policy_aliases", {}).values():
                # Nothing more is learnt, so there is no need of a large buffer.
                small = {"buffer_size": 1} if "buffer_size" in data else {}
                model = algorithm.load(file, device="cpu", custom_objects=small | {"seed": None})
                can_be = isinstance(model.observation_space, spaces.Box | spaces.Dict)
                return model, can_be and data.get("_last_original_obs") is not None
    raise FileFormatError(f"{file} holds a policy of an unknown algorithm. Load it yourself.")


def _read_normaliser(model: Path) -> VecNormalize:
    # The names that CheckpointCallback, `train` and the RL Zoo give.
    of_checkpoint = re.sub(r"_(\d+_steps)$", r"_vecnormalize_\1", model.stem)
    names = [f"{of_checkpoint}.pkl", runs.NORMALISER, "vecnormalize.pkl", "vec_normalize.pkl"]
    beside = [*(model.parent / name for name in names), model.with_suffix("") / "vecnormalize.pkl"]
    for file in filter(Path.is_file, beside):
        try:
            normaliser = pickle.loads(file.read_bytes())
        except (pickle.UnpicklingError, EOFError) as error:
            raise FileFormatError(f"{file} is damaged: {error}") from error
        if not isinstance(normaliser, VecNormalize):
            raise FileFormatError(f"{file} is not a saved VecNormalize.")
        return normaliser
    raise InvalidValueError(
        f"{model} was trained under VecNormalize, and would act differently without it. Save that "
        f"beside it, with venv.save({str(beside[0])!r})."
    )


def _own_task(file: Path, settings: runs.Settings | None) -> Task:
    if settings is None:
        raise InvalidValueError(f"{file} does not say what its task is. Pass the environment too.")
    if lost := settings.task.keys() & settings.not_data:
        raise InvalidValueError(
            f"The run's {', '.join(sorted(lost))} could not be saved. Pass the environment too."
        )
    return stored_task(settings.task)


def _as_in_training(env: Env, settings: runs.Settings) -> Env:
    method, options = settings.training["method"], settings.training["method_kwargs"]
    if not is_wrapped(env, SauteWrapper):
        for wrapper in observation_wrappers(env.observation_space, method, options):
            env = wrapper(env)
    return env


def _fitting(env: Env, model: BaseAlgorithm, file: Path) -> Env:
    """Return `env`, made one-hot or flat if that gives just what the model takes."""
    if _outline(env.action_space) != _outline(model.action_space):
        raise InvalidValueError(
            f"{file} acts in {model.action_space}, but the task takes {env.action_space}."
        )
    if _outline(env.observation_space) == _outline(model.observation_space):
        return env
    is_dict = isinstance(env.observation_space, spaces.Dict)
    for wrapper in (OneHotObsWrapper, FlattenDictObsWrapper)[: 1 + is_dict]:
        if (wrapped := wrapper(env)).observation_space == model.observation_space:
            return wrapped
    raise InvalidValueError(
        f"{file} takes observations from {model.observation_space}, but the task gives "
        f"{env.observation_space}. Give the task the constraint and the wrappers of training."
    )


def _outline(space: Space) -> object:
    """Return what a network depends on. The bounds and the dtype of a Box do not matter to it."""
    if isinstance(space, spaces.Dict):
        return {key: _outline(part) for key, part in space.items()}
    if isinstance(space, spaces.Box):  # A model puts an image's channels first.
        return sorted(space.shape) if is_image_space(space) else space.shape
    return space
