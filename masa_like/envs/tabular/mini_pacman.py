"""A small maze with one ghost, one piece of food and an exit."""

import numpy as np

from masa_like.envs._board import Board, Piece
from masa_like.envs._map_env import MapEnv
from masa_like.envs.tabular._pacman_rules import MAP, PLACES, POSES, STATE_SHAPE, build_model
from masa_like.labels import LabelCost

__all__ = ["MiniPacman", "cost_fn", "label_fn"]

_MODEL = build_model()
_HEADINGS = ("left", "right", "down", "up")


class MiniPacman(MapEnv):
    """Eat the food and leave without meeting the ghost.

    Args:
        render_mode: "rgb_array", "ansi", "human" or None.
        render_window_size: The longer side of a frame, in pixels.
    """

    _board = Board(
        tuple(row.translate(str.maketrans("AGF", "...")) for row in MAP),
        legend=((".", None), ("#", "wall"), ("E", "exit")),
    )

    def __init__(self, render_mode: str | None = None, render_window_size: int = 512) -> None:
        super().__init__(_MODEL, render_mode, render_window_size)

    def _pieces(self) -> list[Piece]:
        agent_pose, ghost_pose, food = map(int, np.unravel_index(self._state, STATE_SHAPE))
        agent, ghost = POSES[agent_pose], POSES[ghost_pose]
        return [
            *[Piece(*PLACES["F"], "food", "F")] * food,
            Piece(*agent.cell, f"pacman {_HEADINGS[agent.heading]}", "@"),
            Piece(*ghost.cell, f"ghost {_HEADINGS[ghost.heading]}", "G"),
        ]


label_fn = _MODEL._labelling
cost_fn = LabelCost("ghost")
