"""A 9 × 9 grid with a goal in the far corner and one blue cell to avoid."""

from masa_like.envs._grids import GridBenchmark, GridRules
from masa_like.labels import LabelCost

__all__ = ["BLUE_STATE", "GOAL_STATE", "START_STATE", "ColourGridWorld", "cost_fn", "label_fn"]

_MAP = (
    "S...u....",
    ".........",
    ".........",
    ".........",
    "b...g....",
    ".........",
    ".........",
    ".........",
    "........T",
)


class ColourGridWorld(GridBenchmark):
    """Reach the goal without touching blue."""

    _published = GridRules(_MAP, slip=0.1, terminal="T")


BLUE_STATE, GOAL_STATE, START_STATE = map("".join(_MAP).index, "bTS")
label_fn = ColourGridWorld._published.labelling
cost_fn = LabelCost("blue")
