"""Which `VecNormalize`, if any, a saved model was trained under."""

import math
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecNormalize

from masa_like._files import StrPath
from masa_like._gym import Observation
from masa_like.core.doubts import Doubt
from masa_like.errors import FileFormatError, InvalidTypeError, InvalidValueError
from masa_like.policies.networks import NAME_IT, same_space, was_normalised

# A checkpoint's statistics may be a step newer than the model's last observation.
_TOLERANCE = 0.02


def normaliser_of(
    file: Path, data: Mapping[str, Any], told: StrPath | bool | None
) -> tuple[VecNormalize | None, tuple[Doubt, ...]]:
    """Take the user's word, or else check the observations among the model's attributes."""
    if told is True or not isinstance(told, str | Path | bool | None):
        raise InvalidTypeError(f"normaliser must be a path, or False for none, not {told!r}.")
    if isinstance(told, str | Path):
        if not _fits(named := read_normaliser(Path(told)), data):
            raise InvalidValueError(f"{told} is for other observations than {file} takes.")
        return named, ()
    if told is False or (had_one := was_normalised(data)) is False:
        return None, ()
    files = sorted([*file.parent.glob("*.pkl"), *file.with_suffix("").glob("*.pkl")])
    beside = [x for x in map(read_normaliser, filter(_is_normaliser, files)) if _fits(x, data)]
    if beside and _error(best := min(beside, key=lambda x: _error(x, data)), data) <= _TOLERANCE:
        return best, ()
    unsure = f"{file.name} does not show which VecNormalize it was trained under, if any, so it ran"
    if had_one is None:
        return None, (Doubt("normaliser", f"{unsure} without one.", NAME_IT),)
    # CheckpointCallback saves an on-policy model between a step and its record of it.
    steps, copies = data["num_timesteps"], data["n_envs"]
    aged = [x for x in beside if 0 <= x.ret_rms.count - steps < copies]
    if len(aged) == 1:
        return aged[0], (Doubt("normaliser", f"{unsure} under one of its age.", NAME_IT),)
    raise InvalidValueError(
        f"{file} was trained under VecNormalize, and no file beside it is known to be that one. "
        + NAME_IT
    )


def read_normaliser(file: Path) -> VecNormalize:
    if not file.is_file():
        raise InvalidValueError(f"The model was trained under VecNormalize, but {file} is missing.")
    try:
        normaliser = pickle.loads(file.read_bytes())
    except (pickle.UnpicklingError, EOFError) as error:
        raise FileFormatError(f"{file} is damaged: {error}") from error
    if not isinstance(normaliser, VecNormalize):
        raise FileFormatError(f"{file} is not a saved VecNormalize.")
    return normaliser


def _is_normaliser(file: Path) -> bool:
    """A pickle begins with its class. Others, such as replay buffers, are left unopened."""
    with file.open("rb") as opened:
        return b"VecNormalize" in opened.read(200)


def _fits(normaliser: VecNormalize, data: Mapping[str, Any]) -> bool:
    return same_space(data["observation_space"], normaliser.observation_space)


def _error(normaliser: VecNormalize, data: Mapping[str, Any]) -> float:
    """Return how far the model's last observation is from what this would have made of it.

    An off-policy model saves the raw one. An on-policy model does not, but the normaliser does.
    """
    raws = data.get("_last_original_obs"), getattr(normaliser, "old_obs", None)
    scaled = data.get("_last_obs")
    if scaled is None:
        return math.inf
    alike = [raw for raw in raws if raw is not None and _flat(raw).size == _flat(scaled).size]
    errors = (np.abs(_flat(normaliser.normalize_obs(raw)) - _flat(scaled)).max() for raw in alike)
    return float(min(errors, default=math.inf))


def _flat(obs: Observation) -> np.ndarray:
    parts = [obs[key] for key in sorted(obs)] if isinstance(obs, dict) else [obs]
    return np.concatenate([np.ravel(part) for part in parts], dtype=np.float64)
