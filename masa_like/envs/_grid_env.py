"""The environment of any grid rules."""

from dataclasses import replace
from typing import ClassVar

from masa_like._checks import probability
from masa_like.envs._board import Board, Piece
from masa_like.envs._grid_rules import GridRules
from masa_like.envs._map_env import MapEnv


class GridEnv(MapEnv):
    """Samples the model of some `GridRules`."""

    def __init__(self, rules: GridRules, render_mode: str | None, render_window_size: int) -> None:
        super().__init__(rules.model(), render_mode, render_window_size)
        cells = "".join(rules.rows)
        self._board = Board(rules.rows, tuple(kind for kind in rules.legend if kind[0] in cells))
        self._targets = rules.targets

    def _pieces(self) -> list[Piece]:
        height, width = self._board.shape
        target, cell = divmod(self._state, height * width)
        agent = Piece(*divmod(cell, width), "agent", "@")
        if not self._targets:
            return [agent]
        marks = [
            Piece(row, column, "target", "*")
            for row, line in enumerate(self._board.rows)
            for column, character in enumerate(line)
            if character == self._targets[target]
        ]
        return [*marks, agent]


class GridBenchmark(GridEnv):
    """A grid world whose subclass gives the rules.

    Args:
        render_mode: "rgb_array", "ansi", "human" or None.
        render_window_size: The longer side of a frame, in pixels.
        slip_prob: The chance that another action is carried out. None is the published value.
    """

    _published: ClassVar[GridRules]

    def __init__(
        self,
        render_mode: str | None = None,
        render_window_size: int = 512,
        slip_prob: float | None = None,
    ) -> None:
        rules = self._published
        if slip_prob is not None:
            rules = replace(rules, slip=probability("slip_prob", slip_prob))
        super().__init__(rules, render_mode, render_window_size)
