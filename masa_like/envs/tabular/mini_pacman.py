"""A small maze with one ghost, one piece of food and an exit."""

from masa_like.envs._tabular_env import TabularEnv
from masa_like.envs.tabular._pacman_rules import build_model
from masa_like.labels import LabelCost

__all__ = ["MiniPacman", "cost_fn", "label_fn"]

_MODEL = build_model()


class MiniPacman(TabularEnv):
    """Eat the food and leave without meeting the ghost.

    Args:
        render_mode: "rgb_array", "ansi", "human" or None.
        render_window_size: The longer side of a frame, in pixels.
    """

    def __init__(self, render_mode: str | None = None, render_window_size: int = 512) -> None:
        super().__init__(_MODEL, render_mode)


label_fn = _MODEL._labelling
cost_fn = LabelCost("ghost")
