"""`finished_episodes`."""

from collections.abc import Mapping, Sequence

from masa_like.constraints.monitor import Info
from masa_like.core.infos import FinishedEpisode, finished
from masa_like.errors import InvalidTypeError


def finished_episodes(infos: Info | Sequence[Info]) -> list[FinishedEpisode]:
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
        return finished(infos)
    if not isinstance(infos, Sequence) or not all(isinstance(info, Mapping) for info in infos):
        raise InvalidTypeError(
            f"infos must be the last value that step returned, not a {type(infos).__name__}."
        )
    # `reset_done` gives an empty info for the copies that it leaves alone.
    return [found for copy, info in enumerate(infos) if info for found in finished(info, copy)]
