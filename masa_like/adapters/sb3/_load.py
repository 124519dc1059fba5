"""A run folder or a saved model, as a policy."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.save_util import json_to_data, load_from_zip_file

from masa_like._checks import keywords
from masa_like._files import StrPath
from masa_like._gym import Env, is_wrapped, layers
from masa_like.adapters.sb3._normalisers import normaliser_of, read_normaliser
from masa_like.adapters.sb3._spaces import for_actions, for_observations
from masa_like.errors import FileFormatError, InvalidTypeError, InvalidValueError
from masa_like.factory import Task
from masa_like.factory.stored import stored_task, with_defaults_of
from masa_like.policies.networks import SavedModel, require_actions, same_space
from masa_like.reports import runs
from masa_like.stack.scan import Stack
from masa_like.wrappers import FlattenDictObsWrapper, OneHotObsWrapper, SauteWrapper

_SPACES = ("observation_space", "action_space")
# The rest, such as schedules and buffers, plays no part in acting, and may need others' code.
_PICKLES = (*_SPACES, "policy_class", "policy_kwargs", "_last_obs", "_last_original_obs")


def load(
    path: StrPath, env: Env | Task | None = None, *, normaliser: StrPath | bool | None = None
) -> tuple[Env, SavedModel]:
    """Return an environment and a policy for `evaluate`, from what training saved.

    Loading runs code that is in the files, as they hold pickles. Load only what you trust.

    Args:
        path: One seed's folder from `train`, or a .zip from a Stable-Baselines3 model's `save`.
        env: A `Task`, or a result of `make_env`. For a run folder, it defaults to the run's own.
            Its spaces must be those of training.
        normaliser: For a .zip, the file of the `VecNormalize` that it was trained under, or False
            if there was none. If it is left out, the observations that the model saved are
            checked against the normalisers beside it. Where that settles nothing, reports doubt.

    Returns:
        `env` as the model saw it in training, and the policy with its frozen normaliser.
    """
    file = _model_file(Path(path))
    is_run = file.name == runs.MODEL and runs.is_seed_folder(file.parent)
    settings = runs.Settings.load(file.parent) if is_run else None
    network, data = _read_model(file)
    is_ours = settings is not None and ("trained_in" in data or settings.version == 1)
    training = settings.training if settings is not None and is_ours else {}
    if not is_ours:
        found, doubts = normaliser_of(file, data, normaliser)
    elif normaliser is None:
        found, doubts = read_normaliser(file.parent / runs.NORMALISER), ()
    else:
        raise InvalidTypeError(f"{file.parent} has its own normaliser. Leave that argument out.")
    policy = SavedModel(
        training["algo"].upper() if training else type(network).__name__,
        network,
        found,
        doubts,
        action_repeat=data.get("action_repeat", 1),
        exploration_rate=data.get("exploration_rate"),
        judged_deterministically=training.get("deterministic", True),
    )
    given = _own_task(file, settings) if env is None else env
    return _as_in_training(given, network, data.get("trained_in"), training, file), policy


def describe_training(model: BaseAlgorithm, env: Env, action_repeat: int) -> None:
    """Have a model save what `load` must know of how it was trained."""
    trained_in = {"automata": _shown_automata(env), "actions": _actions_of(env)}
    vars(model).update(action_repeat=action_repeat, trained_in=trained_in)


def _model_file(path: Path) -> Path:
    if path.is_dir():
        path = runs.only_seed_folder(path) / runs.MODEL
    elif not path.exists() and Path(f"{path}.zip").exists():  # As `model.save` names it.
        path = Path(f"{path}.zip")
    if not path.is_file():
        raise InvalidValueError(f"There is no saved model at {path}.")
    return path


def _read_model(file: Path) -> tuple[BasePolicy, dict[str, Any]]:
    """Return the network, and the model's attributes that are plain data or that acting needs."""
    try:
        with zipfile.ZipFile(file) as archive:
            text = archive.read("data").decode()
        pickled = [k for k, v in json.loads(text).items() if type(v) is dict and ":type:" in v]
        data = json_to_data(text, dict.fromkeys(set(pickled) - set(_PICKLES)))
        weights = load_from_zip_file(file, load_data=False, device="cpu")[1]["policy"]
        cls, options = data["policy_class"], dict(data["policy_kwargs"])
    except ImportError as error:
        raise InvalidValueError(f"The network in {file} needs its own code: {error}") from error
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise FileFormatError(f"{file} is damaged, or is not a Stable-Baselines3 model.") from error
    options.pop("device", None)
    if data.get("use_sde"):
        options["use_sde"] = True
    # Those of evolution strategies have no optimiser.
    is_plain = "lr_schedule" not in keywords(cls) and "with_bias" in keywords(cls)
    schedule = [] if is_plain else [lambda _: 0.0]
    network = cls(*(data[key] for key in _SPACES), *schedule, **options)
    network.load_state_dict(weights)
    return network, data


def _own_task(file: Path, settings: runs.Settings | None) -> Task:
    if settings is None:
        raise InvalidValueError(f"{file} does not say what its task is. Pass the environment too.")
    if lost := settings.task.keys() & settings.not_data:
        raise InvalidValueError(
            f"The run's {', '.join(sorted(lost))} could not be saved. Pass the environment too."
        )
    return stored_task(settings.task)


def _as_in_training(
    given: Env | Task,
    network: BasePolicy,
    trained_in: dict[str, Any] | None,
    training: dict[str, Any],
    file: Path,
) -> Env:
    """Return the environment with the observations and actions of training, or refuse it."""
    env = given.make() if isinstance(given, Task) else given
    if trained_in is not None:
        if (shown := trained_in["automata"]) and not _shown_automata(env):
            env = _showing(env, shown[0][1])
        if [rule for rule, _ in _shown_automata(env)] != [rule for rule, _ in shown]:
            raise InvalidValueError(
                f"{file} learnt to read the states of {[rule for rule, _ in shown]}, but this task "
                "shows others. Keep those rules, and give any other obs_type='none'."
            )
        if trained_in["actions"] != _actions_of(env):
            raise InvalidValueError(f"{file} acts in another space than {env.action_space}.")
        for wrapper in for_actions(env):
            env = wrapper(env)
    require_actions(network, env.action_space)
    if (fitted := _fitting(env, network, training)) is None and not _shown_automata(env):
        # In release 0.1.0, the observation held the states of automata by default.
        fitted = _fitting(_showing(env, "auto"), network, training)
    if fitted is None:
        raise InvalidValueError(
            f"{file} takes observations from {network.observation_space}, but the task gives "
            f"{env.observation_space}. Give the task the wrappers and the obs_type of training."
        )
    return fitted


def _fitting(env: Env, network: BasePolicy, training: dict[str, Any]) -> Env | None:
    """Return `env`, made one-hot or flat if that gives just what the network takes."""
    if training and not is_wrapped(env, SauteWrapper):
        for wrapper in for_observations(env, training["method"], training["method_kwargs"]):
            env = wrapper(env)
    is_dict = isinstance(env.observation_space, spaces.Dict)
    for wrapper in (lambda env: env, OneHotObsWrapper, FlattenDictObsWrapper)[: 2 + is_dict]:
        if same_space(network.observation_space, (wrapped := wrapper(env)).observation_space):
            return wrapped
    return None


def _showing(env: Env, obs_type: str) -> Env:
    """Return the task made again with its automata in view, unless a layer would be lost."""
    task = env.get_wrapper_attr("task") if env.has_wrapper_attr("task") else None
    if task is None or not task.constraints.automata:
        return env
    again: Env = with_defaults_of(task, obs_type=obs_type).make()
    return again if [*map(type, layers(again))] == [*map(type, layers(env))] else env


def _shown_automata(env: Env) -> list[list[str]]:
    """Return the formula, or else the kind, and the obs_type of each rule that is observed."""
    return [
        [getattr(part.monitor, "formula", None) or part.type, obs_type]
        for part in Stack(env).spec.constraints.parts
        if (obs_type := getattr(part.monitor, "obs_type", "none")) != "none"
    ]


def _actions_of(env: Env) -> list[object]:
    """Return what the wrappers of `for_actions` hide from a model."""
    space = env.action_space
    return [np.ravel(getattr(space, key, 0)).tolist() for key in ("low", "high", "start")]
