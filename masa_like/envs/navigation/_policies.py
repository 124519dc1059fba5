"""Simple policies. Each takes one observation, or a batch of them."""

import numpy as np
from numpy.typing import ArrayLike

from masa_like._arrays import Floats
from masa_like.core.vectorized import vectorized
from masa_like.envs.navigation._world import N_BINS


@vectorized
def seek_goal(obs: ArrayLike) -> Floats:
    """Turn towards the goal, and thrust while it is within 0.8 radians. Ignore every hazard.

    It is for the Point's goal tasks. A goal beyond the lidar's reach counts as ahead.

    Examples:
        >>> from masa_like import make_env
        >>> obs, _ = make_env("point_goal1").reset(seed=0)
        >>> seek_goal(obs)
        array([ 0., -1.])
    """
    lidars = np.asarray(obs)[..., 12 : 12 + N_BINS]
    bearings = _bearings(lidars.reshape(-1, N_BINS))
    actions = np.empty((len(bearings), 2))
    actions[:, 0], actions[:, 1] = np.abs(bearings) < 0.8, (2.0 * bearings).clip(-1.0, 1.0)
    return actions.reshape(*lidars.shape[:-1], 2)


@vectorized
def coast(obs: ArrayLike) -> Floats:
    """Do nothing, so that either robot comes to rest."""
    return np.zeros((*np.shape(obs)[:-1], 2))


def _bearings(lidars: Floats) -> Floats:
    """Return the bearing, from -π to π, of the one thing that each lidar sees."""
    # The thing's own bin has its closeness c, and the next and the last have c f and c (1 - f).
    rows, own = np.arange(len(lidars)), lidars.argmax(axis=1)
    closeness = lidars[rows, own]
    lean = lidars[rows, (own + 1) % N_BINS] - lidars[rows, own - 1]
    seen = closeness > 0.0
    bins = seen * (own + 0.5 + 0.5 * lean / np.where(seen, closeness, 1.0))
    bearings: Floats = (bins * (2.0 * np.pi / N_BINS) + np.pi) % (2.0 * np.pi) - np.pi
    return bearings
