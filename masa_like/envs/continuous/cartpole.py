"""Gymnasium's CartPole, with a cost from halfway to the limits at which an episode fails."""

import math
from collections.abc import Sequence

from masa_like.labels import LabelCost

__all__ = ["backup", "cost_fn", "label_fn"]

_MOST_OFFSET, _MOST_TILT = 1.2, math.radians(6)


def label_fn(obs: Sequence[float]) -> set[str]:
    """Give `off_centre` beyond 1.2 from the middle, and `tilted` beyond 6° from upright."""
    position, _, angle, _ = obs
    within = {"off_centre": abs(position) <= _MOST_OFFSET, "tilted": abs(angle) <= _MOST_TILT}
    return {label for label, is_within in within.items() if not is_within}


def backup(obs: Sequence[float]) -> int:
    """Balance the pole and bring the cart back to the middle, by the sign of a linear feedback."""
    return int(0.1 * obs[0] + 0.3 * obs[1] + 3.0 * obs[2] + 0.8 * obs[3] > 0.0)


cost_fn = LabelCost("off_centre", "tilted")
label_fn.names = cost_fn.labels  # type: ignore[attr-defined]
