"""MuJoCo puts an unstable simulation back to its start, and the rules then see a robot at rest."""

import sys
from collections.abc import Callable

from masa_like._gym import Env


def instability_of(env: Env, search: bool = True) -> Callable[[], bool] | None:
    """Return what tells whether that has happened since the reset, or None without MuJoCo.

    Gymnasium's environments keep the simulation as `data`. `search` also looks among the other
    attributes, after which CPython reads them all more slowly.
    """
    if (mujoco := sys.modules.get("mujoco")) is None:
        return None
    held = [getattr(base := env.unwrapped, "data", None)]
    if search:
        held += getattr(base, "__dict__", {}).values()
        held += [getattr(each, "__dict__", {}).get("data") for each in held]
    data = next((each for each in held if isinstance(each, mujoco.MjData)), None)
    if data is None:
        return None
    kinds = mujoco.mjtWarning
    numbers = data.warning.number[int(kinds.mjWARN_BADQPOS) : int(kinds.mjWARN_BADQACC) + 1]
    return lambda: any(numbers.tolist())
