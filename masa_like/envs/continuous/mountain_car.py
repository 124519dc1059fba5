"""Gymnasium's MountainCar, with a cost for hitting the wall on the left."""

from collections.abc import Sequence

from masa_like.labels import LabelCost

__all__ = ["cost_fn", "label_fn"]

_WALL, _GOAL = -1.2, 0.5


def label_fn(obs: Sequence[float]) -> set[str]:
    """Give `wall` at the left end of the track, and `goal` from the flag on."""
    if obs[0] >= _GOAL:
        return {"goal"}
    return set() if obs[0] > _WALL else {"wall"}


cost_fn = LabelCost("wall")
label_fn.names = frozenset({"goal", "wall"})  # type: ignore[attr-defined]
