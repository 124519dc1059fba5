"""`finished_episodes`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from masa_like.errors import InvalidTypeError, InvalidValueError
from masa_like.wrappers._list_vec import UNJUDGED

_Info = Mapping[str, Any]


def finished_episodes(infos: _Info | Sequence[_Info]) -> list[dict[str, Any]]:
    """Return one dict for each episode that ended in the step that gave `infos`.

    Args:
        infos: Of a vector environment in any autoreset mode; or a list with one `info` for each
            copy, as the list API and Stable-Baselines3 give; or a single environment's `info`.

    Returns:
        In the order of the copies, dicts with `env` (the copy's index), `ep_reward`, `ep_length`,
        `cum_cost` and `satisfied` (True or False).

    Examples:
        >>> from masa_like import make_vec_env
        >>> envs = make_vec_env("colour_grid_world", "cmdp", 1, num_envs=1)
        >>> _ = envs.reset(seed=0)
        >>> finished_episodes(envs.step([4])[-1])
        [{'env': 0, 'ep_reward': 0.0, 'ep_length': 1, 'cum_cost': 0.0, 'satisfied': True}]
    """
    if isinstance(infos, Mapping):
        return _finished(infos, 0)
    if not isinstance(infos, Sequence) or not all(isinstance(info, Mapping) for info in infos):
        raise InvalidTypeError(
            f"infos must be the last value that step returned, not a {type(infos).__name__}."
        )
    # `reset_done` gives an empty info for the copies that it leaves alone.
    return [found for copy, info in enumerate(infos) if info for found in _finished(info, copy)]


def _finished(infos: _Info, copy: int) -> list[dict[str, Any]]:
    if UNJUDGED in infos:
        raise InvalidValueError(
            "An episode ended without a verdict: a wrapper outside the constraint ended it, or "
            "dropped its info. Put that wrapper inside, by passing a function that makes the "
            "wrapped environment as the name."
        )
    # With same-step autoreset, the top level is already of the next episode.
    infos = infos.get("final_info", infos)
    if "constraint" not in infos:
        raise InvalidValueError(
            "infos has no 'constraint', so it cannot say how episodes ended. Make the "
            "environments with make_vec_env or make_env, and let no wrapper drop their info."
        )
    verdicts = infos["constraint"].get("episode")
    totals = infos.get("metrics", {}).get("episode")
    if verdicts is None and totals is None:
        return []
    if verdicts is None or totals is None or not _same_masks(infos):
        raise InvalidValueError(
            "An episode ended with only one of a verdict and a return. Put the TimeLimit "
            "innermost, and both ConstraintMonitor and RewardMonitor outside the constraint."
        )
    columns = totals["ep_reward"], totals["ep_length"], verdicts["cum_cost"], verdicts["satisfied"]
    if "_episode" in infos["constraint"]:
        copies = np.flatnonzero(infos["constraint"]["_episode"])
        rows = zip(copies.tolist(), *(column[copies].tolist() for column in columns), strict=True)
        return [_episode(*row) for row in rows]
    return [_episode(copy, *columns)]


def _same_masks(infos: _Info) -> bool:
    masks = infos["constraint"].get("_episode"), infos["metrics"].get("_episode")
    return bool(np.all(masks[0] == masks[1]))


def _episode(copy: int, reward: Any, length: Any, cost: Any, satisfied: Any) -> dict[str, Any]:
    return {
        "env": copy,
        "ep_reward": float(reward),
        "ep_length": int(length),
        "cum_cost": float(cost),
        "satisfied": bool(satisfied),
    }
